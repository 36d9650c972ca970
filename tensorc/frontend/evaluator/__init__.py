"""Runs syntax trees over traced values. Start at `calls.py`, which leads to `statements.py` and `expressions.py`.

Evaluation is recursive, so these files import each other. They load in a working order only from `calls.py`.
"""

from .calls import call

__all__ = ["call"]
