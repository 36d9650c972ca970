"""Lists, deques, dicts and sets that live at run time, made of arrays and loops. Start at `containers.py`."""
