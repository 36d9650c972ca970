"""From operations on arrays to loops over memory. Start at `lower.py`."""

from ..._deferred import defer

defer(__name__, "library_calls overlap sorting")
