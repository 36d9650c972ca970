"""Traced arrays and scalars, with NumPy's broadcasting, indexing and ufuncs. Start at `array.py`."""

from ..._deferred import defer

defer(__name__, "indexing library_calls")
