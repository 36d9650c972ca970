"""A program's machine code, and the Python that it calls: for host calls, and to raise its errors."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import marshal
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from .._llvm import translation
from .._llvm.target import Target
from ..ir import abi
from ..ir.core import Location
from ..ir.errors import Failure
from . import linker
from .locks import COMPILING
from .native.objects import c_function
from .native_library import FOR_PROGRAMS, library

# `ctypes.string_at` stops at 2 GiB.
_bytes_at = c_function("PyBytes_FromStringAndSize", ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)


def _translate(compiled: abi.Compiled, target: Target, assembly: bool) -> Any:
    with COMPILING, translation.ignoring_register_pressure() if compiled.interleave else contextlib.nullcontext():
        machine = translation.machine(target.cpu, target.features)
        return translation.translate(compiled.llvm, machine, "scalar" if compiled.optimise else "none", assembly)


def assembly(compiled: abi.Compiled, target: Target) -> str:
    return _translate(compiled, target, assembly=True)


class ObjectCode(NamedTuple):
    """`abi.Compiled` after LLVM. It holds no address of this process, so it can be cached."""

    code: bytes
    params: int
    returned: int
    failures: tuple[Failure, ...]
    host_sites: tuple[abi.HostSite, ...]

    @classmethod
    def build(cls, compiled: abi.Compiled, returned: int, target: Target) -> Self:
        code = _translate(compiled, target, assembly=False)
        return cls(code, compiled.params, returned, compiled.failures, compiled.host_sites)

    def to_bytes(self) -> bytes:
        failures = [(error, message, location and tuple(location)) for error, message, location in self.failures]
        sites = [
            (callee, *[[(dtype.str, rank) for dtype, rank in side] for side in sides])
            for callee, *sides in self.host_sites
        ]
        return marshal.dumps((self.code, self.params, self.returned, failures, sites))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        code, params, returned, failures, sites = marshal.loads(content)
        failures = [Failure(error, message, location and Location(*location)) for error, message, location in failures]
        sites = [
            abi.HostSite(callee, *[tuple((np.dtype(dtype), rank) for dtype, rank in side) for side in sides])
            for callee, *sides in sites
        ]
        return cls(code, params, returned, tuple(failures), tuple(sites))


def memory_at(address: int, dtype: Any, shape: Sequence[int] = ()) -> np.ndarray:
    """A dense array over memory that it does not own."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address) if size else None)


@functools.cache
def _words(count: int) -> struct.Struct:
    """Slots with an integer in each."""
    return struct.Struct(f"q{abi.SLOT - 8}x" * count)


def _no_memory(size: int) -> MemoryError:
    if size < 0:
        return MemoryError("unable to allocate an array whose size does not fit 64 bits")
    return MemoryError(f"unable to allocate {size / 2**30:.3g} GiB for an array")


class Executable:
    """Object code, loaded. It is unloaded with the last version that uses it."""

    def __init__(self, code: ObjectCode, imports: Mapping[str, int] | None = None) -> None:
        self.params, self.returned = code.params, code.returned
        self.failures, self.host_sites = code.failures, code.host_sites
        imports = imports or {routine.name: library().address(routine) for routine in FOR_PROGRAMS}
        linked = linker.Linked(code.code, imports, [abi.MAIN])
        self.main = linked.addresses[abi.MAIN]
        # The cycle collector cannot see into an array, so the code stays until no finalizer can call it any more.
        self._linked = np.array(linked, object)

    def fail(self, status: int, details_address: int) -> NoReturn:
        details = memory_at(details_address, np.int64, [abi.DETAILS]).tolist()
        raise _no_memory(details[0]) if status == abi.NO_MEMORY else self.failures[status - 1].exception(details)

    def fetch(self, address: int, nbytes: int) -> Any:
        """A copy of some of the program's memory, as a buffer."""
        return _bytes_at(address, nbytes)

    def store(self, call: Any, item: np.ndarray) -> int:
        """The address of a copy that the program owns."""
        if not (address := library().alloc(call, item.nbytes)):
            raise _no_memory(item.nbytes)
        ctypes.memmove(address, item.tobytes(), item.nbytes)
        return address

    def call_host(self, hosts: Sequence[Callable[..., Any]], call: Any, site: int, slots: int) -> None:
        """`tc_host`. Arrays are copied both ways, since the function may keep what it gets or gives."""
        callee, operands, results = self.host_sites[site]
        content = _bytes_at(slots, abi.SLOT * (len(operands) + sum([rank for _, rank in operands])))
        args, place = [], 0
        for dtype, rank in operands:
            if rank:
                data, *shape = _words(1 + rank).unpack_from(content, place)
                args.append(np.ndarray(shape, dtype, self.fetch(data, math.prod(shape) * dtype.itemsize)))
            else:
                args.append(np.ndarray((), dtype, content, place)[()])
            place += abi.SLOT * (1 + rank)
        answer = b""
        for (dtype, rank), given in zip(results, hosts[callee](*args), strict=True):
            if (item := np.asarray(given, dtype)).ndim != rank:
                raise ValueError(f"a host call returned {item.ndim} dimensions where {rank} were expected")
            answer += (
                _words(1 + rank).pack(self.store(call, item), *item.shape) if rank else item.tobytes().ljust(abi.SLOT)
            )
        ctypes.memmove(slots + place, answer, len(answer))
