"""Runs one call of `Arithmetic` over arrays, as machine code for a chosen CPU and number of lanes."""

import contextlib
import ctypes
import functools
import re

import llvmlite.binding as llvm
import numpy as np

from tensorc._llvm.target import cpu_target
from tensorc._llvm.writer import Module, vector
from tensorc._system import HOST
from tensorc.codegen_llvm.emit.arithmetic import Arithmetic, memory_type, register_type
from tensorc.ir.elementwise import FUNCTIONS
from tensorc.runtime.linker import Linked

# The symbols that LLVM falls back on when the CPU lacks an instruction. `__chkstk` only probes Windows' stack.
_LIBRARY = re.compile(rb"\0(__(?!chkstk)[a-z]{3,}[a-z0-9_]*|(fma|fmod|floor|ceil|trunc|rint|sqrt|fmax|fmin|ldexp)f?)\0")


@functools.cache
def machine_for(target):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple = "nvptx64-nvidia-cuda" if target.gpu else HOST.triple()
    return llvm.Target.from_triple(triple).create_target_machine(target.cpu, target.features, 2, "pic", "small")


def loop_module(target, lanes, write, operands, result, fastmath=False):
    """`kernel(count, out, *operands)` maps `write(arithmetic, values)`. A NumPy scalar operand is a constant."""
    module = Module()
    with module.function("kernel", "void", ["i64", *["ptr"] * (len(operands) + 1)]) as (f, (count, out, *pointers)):
        arithmetic = Arithmetic(f, target, fastmath)
        with f.loop(0, count, step=lanes) as loop:

            def read(pointer, operand):
                if np.isscalar(operand):
                    return arithmetic.constant(operand, lanes)
                element = memory_type(operand.dtype)
                stored = f.load(vector(element, lanes), f.offset(pointer, loop.index, element), align=1)
                return f.convert("trunc", stored, register_type(operand.dtype))

            value = write(arithmetic, list(map(read, pointers, operands)))
            assert value.type == vector(register_type(result), lanes)
            element = memory_type(result)
            f.store(f.convert("zext", value, element), f.offset(out, loop.index, element), align=1)
        f.ret()
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    return parsed


def run(cpu, lanes, write, operands, result, fastmath=False):
    target = cpu_target(cpu)
    code = machine_for(target).emit_object(loop_module(target, lanes, write, operands, result, fastmath))
    assert not _LIBRARY.search(code), "the code calls a library"
    library = Linked(code, {}, ["kernel"])
    count = max(x.size for x in operands)
    padded = -(-count // lanes) * lanes
    arrays = [np.empty(padded, result), *(np.resize(x, padded) for x in operands)]
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(arrays))(library.addresses["kernel"])
    kernel(padded, *(x.ctypes.data for x in arrays))
    return arrays[0][:count]


def apply(cpu, lanes, fn, *operands):
    dtype = operands[-1].dtype
    result = FUNCTIONS[fn].result_dtype(dtype)
    return run(cpu, lanes, lambda arithmetic, values: arithmetic.apply(fn, dtype, values), operands, result)


def special_values(dtype):
    """The values at which functions of this dtype tend to go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        edges = [info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, info.eps, info.max / 3, info.max]
        near_one = [1 - info.epsneg, 1 + info.eps, 1 / info.eps, 1 / info.eps - 0.5, 1 / info.eps + 1]
        sizes = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 100, 1000, *edges, *near_one, np.inf, np.nan], dtype)
        return np.concatenate([sizes, -sizes])
    width = 8 * dtype.itemsize
    sizes = [0, 1, 2, 3, 6, 7, 100, width - 1, width, width + 1, 2 ** (width // 2) + 1, 2**52 - 1, 2**53 + 1]
    sizes += [2 ** (width - 1) - 1, 2 ** (width - 1)]
    return np.array([sign * n % 2**width for n in sizes for sign in (1, -1)], np.uint64).astype(dtype)


def random_bits(rng, dtype, count):
    """Every bit pattern is as likely, so floats of all exponents appear. NaNs are quiet."""
    if dtype == np.bool_:
        return rng.random(count) < 0.5
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    return np.where(values != values, np.nan, values).astype(dtype) if values.dtype.kind == "f" else values


def combinations(values, arity):
    return [grid.ravel() for grid in np.meshgrid(*[values] * arity)]


def assert_same(got, wanted, *operands):
    """Equal bit for bit, except that any NaN will do for another."""
    assert got.dtype == wanted.dtype
    same = got == wanted
    if got.dtype.kind == "f":
        same = (same & (np.signbit(got) == np.signbit(wanted))) | (np.isnan(got) & np.isnan(wanted))
    at = np.argmin(same)
    assert same.all(), f"{[x if np.isscalar(x) else x[at] for x in operands]} gave {got[at]!r}, not {wanted[at]!r}"


def runnable(*machines):
    """Those `(cpu, lanes)` pairs that this machine can run."""
    found = []
    for cpu, lanes in machines:
        with contextlib.suppress(ValueError):
            cpu_target(cpu)
            found.append((cpu, lanes))
    return found
