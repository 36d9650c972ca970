"""The intermediate representation: sizes, types, operations, and their text, checks and meaning."""

from .._deferred import defer
from . import sizes
from .array_ops import (
    Cast,
    Constant,
    Copy,
    Elementwise,
    Empty,
    Iota,
    Nonzero,
    Reduce,
    Scan,
    SetSubtensor,
    Sort,
    Subtensor,
)
from .builder import Builder, constant_of, size_of
from .control import Check, Checkpoint, CustomGradient, ExternalCall, HostCall, If, Loop, Prefix
from .core import (
    BOOL,
    DTYPES,
    F32,
    F64,
    I64,
    Block,
    Function,
    Index,
    IRError,
    Location,
    Op,
    Type,
    UnsupportedError,
    Value,
)
from .draws import Draw
from .facts import Facts
from .interpreter import interpret
from .library_ops import LibraryCall, StridedCall
from .loop_ops import Free, Load, Parallel, Store
from .sizes import Poly, Shape, Size

defer(__name__, "abi_cuda parser")

__all__ = [
    "BOOL", "DTYPES", "F32", "F64", "I64", "Block", "Builder", "Cast", "Check", "Checkpoint", "Constant", "Copy",
    "CustomGradient", "Draw", "Elementwise", "Empty", "ExternalCall", "Facts", "Free", "Function", "HostCall",
    "IRError", "If", "Index", "Iota", "LibraryCall", "Load", "Location", "Loop", "Nonzero", "Op", "Parallel", "Poly",
    "Prefix", "Reduce", "Scan", "SetSubtensor", "Shape", "Size", "Sort", "Store", "StridedCall", "Subtensor", "Type",
    "UnsupportedError", "Value", "constant_of", "interpret", "size_of", "sizes",
]  # fmt: skip
