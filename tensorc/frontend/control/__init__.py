"""Branches and loops on traced values, and how their paths join. Start at `flow.py`."""

from ..._deferred import defer

defer(__name__, "endless_loops flow identities")
