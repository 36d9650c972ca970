"""A program's machine code, and the Python that raises its errors."""

from __future__ import annotations

import contextlib
import ctypes
import marshal
from collections.abc import Iterator, Mapping
from typing import NamedTuple, NoReturn, Self

import numpy as np

from .. import abi
from .._llvm.target import Target
from .._llvm.translator import Translator
from .._options import OurFramesHidden
from .._tracebacks import from_stack, raised_at, stack_of
from ..ir.errors import Failure
from . import linker, sites
from .locks import COMPILING
from .native.objects import memory_at
from .native_library import library, thread_count


@contextlib.contextmanager
def translating(target: Target, assembly: bool = False) -> Iterator[Translator]:
    with COMPILING, Translator(target, thread_count(), assembly) as translator:
        yield translator


def assembly(compiled: abi.Compiled, target: Target) -> str:
    with translating(target, assembly=True) as translator:
        return "\n".join(translator.finish(compiled.llvm, compiled.optimise, compiled.interleave))


class ObjectCode(NamedTuple):
    """`abi.Compiled` after LLVM. It holds no address of this process, so it can be cached."""

    code: tuple[bytes, ...]
    params: int
    returned: int
    failures: tuple[Failure, ...]
    host_sites: tuple[abi.Site, ...]

    @classmethod
    def build(cls, compiled: abi.Compiled, returned: int, target: Target) -> Self:
        with translating(target) as translator:
            return cls.finish(compiled, returned, translator)

    @classmethod
    def finish(cls, compiled: abi.Compiled, returned: int, translator: Translator) -> Self:
        code = translator.finish(compiled.llvm, compiled.optimise, compiled.interleave)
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
