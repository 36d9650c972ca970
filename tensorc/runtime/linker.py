"""Links object code into this process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import elf
from .locks import COMPILING
from .native.objects import c_address


class Linked:
    """Object code in this process, until this object is dropped. `addresses` has each export's."""

    def __init__(self, code: bytes | Sequence[bytes], imports: Mapping[str, int], exports: Sequence[str]) -> None:
        codes = [code] if isinstance(code, bytes) else code
        if elf.is_supported(codes[0]):
            self._memory, found = elf.load(codes, lambda name: imports.get(name) or c_address(name))
        else:
            self._memory, found = _link_with_llvm(codes, imports, exports)
        self.addresses: dict[str, int] = {name: found[name] for name in exports}


def _link_with_llvm(codes: Sequence[bytes], imports: Mapping[str, int], exports: Sequence[str]) -> tuple[Any, Any]:
    with COMPILING:
        import llvmlite.binding as llvm

        from .._llvm.translation import machine

        builder = llvm.JITLibraryBuilder().add_current_process()
        for code in codes:
            builder.add_object_img(code)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        # JITLink keeps a library's sections together, which the small code model needs.
        linker = llvm.create_lljit_compiler(machine(), use_jit_link=True, suppress_errors=True)
        tracker = builder.link(linker, "tensorc")
    return (linker, tracker), tracker  # a tuple drops its last item first, and the linker must outlive its library


def past_finalizers(*items: object) -> object:
    """Holds `items` until no finalizer can call their code any more: the cycle collector cannot see into an array."""
    return np.array(lambda: items, object)
