"""Loops."""

from .._names import missing
from . import scan_op, scan_utils
from .scan import foldl, foldr, map, reduce, scan
from .scan_utils import clone, until

__all__ = ["clone", "foldl", "foldr", "map", "reduce", "scan", "scan_op", "scan_utils", "until"]
__getattr__ = missing(__name__)
