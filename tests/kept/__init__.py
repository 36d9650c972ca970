"""Files that released versions stored, which every later version must open. Never rewrite one.

`programs.py` has what they were made from, and `python -m tests.kept.record` writes those that are missing.
"""
