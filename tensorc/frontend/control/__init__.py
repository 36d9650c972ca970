"""Branches and loops on traced values, and how their paths join. Start at `flow.py`."""
