"""Functions, and the state that they keep between calls."""

from .._names import missing
from . import builders, function_module, io, mode, ops, pfunc, sharedvalue
from .builders import OpFromGraph
from .function_module import Function, UnusedInputError, function
from .io import In, Out, Param, SymbolicInput, SymbolicOutput
from .mode import FAST_COMPILE, FAST_RUN, Mode, get_default_mode, get_mode
from .ops import as_op
from .pfunc import rebuild_collect_shared
from .sharedvalue import SharedVariable, shared

__all__ = [
    "FAST_COMPILE", "FAST_RUN", "Function", "In", "Mode", "OpFromGraph", "Out", "Param", "SharedVariable",
    "SymbolicInput", "SymbolicOutput", "UnusedInputError", "as_op", "builders", "function", "function_module",
    "get_default_mode", "get_mode", "io", "mode", "ops", "pfunc", "rebuild_collect_shared", "shared", "sharedvalue",
]  # fmt: skip
__getattr__ = missing(__name__)
