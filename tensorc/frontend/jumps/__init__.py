"""Errors that are caught, and recursion, as plain branches and loops. Start at `unwinding.py`."""

from ..._deferred import defer

defer(__name__, "catching recursion")
