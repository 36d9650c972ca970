"""What the function reads from outside or changes there, and the guards on it. Start at `outside_objects.py`."""

from ..._deferred import defer

defer(__name__, "edits untraced")
