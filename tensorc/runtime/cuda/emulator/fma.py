"""`a * b + c` rounded once. NumPy has no such function, and it takes forty of its others to make one in float64."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from ...._llvm import translation
from ...._llvm.target import cpu_target
from ...._llvm.writer import Module
from ... import linker
from ...locks import COMPILING
from ...native.objects import Object, verify_layouts

_ELEMENTS = {4: "float", 8: "double"}


@functools.cache
def _loops() -> tuple[linker.Linked, dict[int, Any]]:
    """Loops over the arrays `out, a, b, c`, each of which is followed by its step. Without FMA they call libm's."""
    verify_layouts()
    module, target = Module(), cpu_target()
    for element in _ELEMENTS.values():
        with module.function(element, "void", ["i64", *["ptr", "i64"] * 4]) as (f, (count, *rest)):
            starts = [f.load("ptr", f.offset(array, Object.SIZE)) for array in rest[::2]]
            with f.loop(0, count) as loop:
                out, *places = (f.offset(at, f.binary("mul", loop.index, step)) for at, step in zip(starts, rest[1::2]))
                f.store(f.intrinsic("fma", *[f.load(element, place, align=1) for place in places]), out)
            f.ret()
    with COMPILING:
        code = translation.translate(str(module), translation.machine(target.cpu, target.features))
    linked = linker.Linked(code, {}, list(_ELEMENTS.values()))
    operand: list[Any] = [ctypes.py_object, ctypes.c_int64]
    prototype = ctypes.PYFUNCTYPE(None, ctypes.c_int64, *operand * 4)
    return linked, {size: prototype(linked.addresses[element]) for size, element in _ELEMENTS.items()}


def _step(x: np.ndarray) -> int:
    return x.strides[0] if len(x) > 1 else 0


def fma(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """The operands have one dtype, and one length unless it is 1."""
    out = np.empty(max(len(a), len(b), len(c)), a.dtype)
    _loops()[1][a.itemsize](len(out), out, a.itemsize, a, _step(a), b, _step(b), c, _step(c))
    return out
