"""A program's machine code, and the Python that raises its errors."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import marshal
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from .. import abi
from .._llvm import translation
from .._llvm.partition import partition
from .._llvm.target import Target
from .._options import OurFramesHidden
from .._tracebacks import from_stack, raised_at, stack_of
from ..ir.errors import Failure
from . import linker, sites
from .locks import COMPILING
from .native.objects import memory_at
from .native_library import library, thread_count

# The versions of a function share many kernels, and programs share routines such as `transpose`.
RECENT_PARTS, RECENT_BYTES = 512, 32 << 10
_recent: dict[bytes, Any] = {}  # the code of small parts, the latest last


def _translate(compiled: abi.Compiled, target: Target, assembly: bool) -> list[Any]:
    settings, parts = (target, compiled.interleave, assembly), partition(compiled.llvm, compiled.optimise)
    keys = [hashlib.sha256(f"{settings} {part.pipeline} {part.text}".encode()).digest() for part in parts]
    with COMPILING, translation.ignoring_register_pressure() if compiled.interleave else contextlib.nullcontext():
        new = {key: part for key, part in zip(keys, parts) if key not in _recent}
        made = dict(zip(new, translation.translate_all(list(new.values()), target, thread_count(), assembly)))
        code = {key: made[key] if key in made else _recent.pop(key) for key in keys}
        _recent.update({key: each for key, each in code.items() if len(each) <= RECENT_BYTES})
        for key in list(_recent)[:-RECENT_PARTS]:
            del _recent[key]
    return list(code.values())


def assembly(compiled: abi.Compiled, target: Target) -> str:
    return "\n".join(_translate(compiled, target, assembly=True))


class ObjectCode(NamedTuple):
    """`abi.Compiled` after LLVM. It holds no address of this process, so it can be cached."""

    code: tuple[bytes, ...]
    params: int
    returned: int
    failures: tuple[Failure, ...]
    host_sites: tuple[abi.Site, ...]

    @classmethod
    def build(cls, compiled: abi.Compiled, returned: int, target: Target) -> Self:
        code = _translate(compiled, target, assembly=False)
        return cls(tuple(code), compiled.params, returned, compiled.failures, compiled.host_sites)

    def to_bytes(self) -> bytes:
        failures = [(error, message, stack_of(location)) for error, message, location in self.failures]
        places = [(type(site).__name__, *site) for site in self.host_sites]
        return marshal.dumps((self.code, self.params, self.returned, failures, places))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        code, params, returned, failures, places = marshal.loads(content)
        failures = [Failure(error, message, from_stack(stack)) for error, message, stack in failures]
        places = [getattr(abi, kind)(*fields) for kind, *fields in places]
        return cls(code, params, returned, tuple(failures), tuple(places))


def _no_memory(size: int) -> MemoryError:
    if size < 0:
        return MemoryError("unable to allocate an array whose size does not fit 64 bits")
    return MemoryError(f"unable to allocate {size / 2**30:.3g} GiB for an array")


def fail(failures: tuple[Failure, ...], status: int, details_address: int) -> NoReturn:
    details = memory_at(details_address, np.int64, [abi.DETAILS]).tolist()
    if status == abi.NO_MEMORY:
        raise _no_memory(details[0])
    raise raised_at(failures[status - 1].exception(details), failures[status - 1].location)


class Executable:
    """Object code, loaded. It is unloaded with the last version that uses it."""

    def __init__(self, code: ObjectCode, imports: Mapping[str, int] | None = None) -> None:
        self.params, self.returned = code.params, code.returned
        self.failures, self.host_sites = code.failures, code.host_sites
        tables = [] if imports else [sites.table(site) for site in code.host_sites]
        imports = imports or library().for_programs | (sites.imports(code.host_sites) if tables else {})
        places = {abi.site_symbol(number): ctypes.addressof(table) for number, table in enumerate(tables)}
        linked = linker.Linked(code.code, {**imports, **places}, [abi.MAIN])
        self.main = linked.addresses[abi.MAIN]
        self._linked = linker.past_finalizers(linked, tables)

    def fail(self, status: int, details_address: int) -> NoReturn:
        with OurFramesHidden():
            fail(self.failures, status, details_address)

    def call_routine(self, call: int, site: int, words: int) -> None:
        """`tc_host`, which a program for the CPU needs only for a routine with no native loop."""
        sites.call_routine(self.host_sites[site], words, lambda at, size: memory_at(at, np.uint8, [size]))
