"""Traced arrays and scalars, with NumPy's broadcasting, indexing and ufuncs. Start at `array.py`."""
