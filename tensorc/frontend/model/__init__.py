"""Python's variables and objects as a trace sees them. Start at `stand_ins.py`."""
