"""Python's variables and objects as a trace sees them. Start at `stand_ins.py`."""

from ..._deferred import defer

defer(__name__, "bytecode")
