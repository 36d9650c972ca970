"""From operations on arrays to loops over memory. Start at `lower.py`."""
