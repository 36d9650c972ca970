"""Graphs of variables and operations."""

from .._names import missing
from . import fg, graph
from .fg import FunctionGraph, MissingInputError
from .graph import Apply, Constant, Op, Variable

__all__ = ["Apply", "Constant", "FunctionGraph", "MissingInputError", "Op", "Variable", "fg", "graph"]
__getattr__ = missing(__name__)
