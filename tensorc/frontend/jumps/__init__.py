"""Errors that are caught, and recursion, as plain branches and loops. Start at `unwinding.py`."""
