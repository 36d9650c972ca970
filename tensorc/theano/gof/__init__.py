"""Graphs of variables and operations."""

from .._names import missing
from . import fg, graph, op
from .fg import FunctionGraph, MissingInputError
from .graph import Apply, Constant, Op, Variable

__all__ = ["Apply", "Constant", "FunctionGraph", "MissingInputError", "Op", "Variable", "fg", "graph", "op"]
__getattr__ = missing(__name__)
