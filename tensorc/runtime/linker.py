"""Links object code into this process."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Mapping, Sequence

import llvmlite.binding as llvm

from .._llvm.translation import machine
from .locks import COMPILING

# A linker takes 150 kB, and keeps 9 kB for each library that it has ever loaded.
LIBRARIES_PER_LINKER = 32
_numbers = itertools.count()


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> llvm.LLJIT:
    # JITLink keeps a library's sections together, which the small code model needs.
    return llvm.create_lljit_compiler(machine(), use_jit_link=True, suppress_errors=True)


def _unload(tracker: llvm.ResourceTracker, linker: llvm.LLJIT) -> None:
    """`linker` is here so that it outlives its libraries."""
    tracker.close()


class Linked:
    """Object code in this process, until this object is dropped. `addresses` has each export's."""

    def __init__(self, code: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        with COMPILING:
            number = next(_numbers)
            linker = _linker(number // LIBRARIES_PER_LINKER)
            tracker = builder.link(linker, f"tensorc{number}")
        self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
        weakref.finalize(self, _unload, tracker, linker).atexit = False
