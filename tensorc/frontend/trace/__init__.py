"""One trace: the program so far, what is known of its sizes, its regions and its storages. Start at `active.py`."""

from ..._deferred import defer

defer(__name__, "examples")
