"""Lists, deques, dicts and sets that live at run time, made of arrays and loops. Start at `containers.py`."""

from . import items, methods
from .containers import Growing, Sort, View, cells, from_known, new, viewed
from .conversion import as_array

__all__ = ["Growing", "Sort", "View", "as_array", "cells", "from_known", "items", "methods", "new", "viewed"]
