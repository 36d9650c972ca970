"""Loads x86-64 ELF objects, as LLVM writes them for the small code model. It spares a warm start LLVM's own loading.

The image has code and constants, then a stub for each symbol, then the pages that can be written. A stub is the
symbol's address and a jump through it, so it serves as both the GOT and the PLT of the System V ABI.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .. import _system

_SYMBOLS, _RELOCATIONS, _ZEROS = 2, 4, 8  # types of section
_WRITTEN, _LOADED = 1, 2  # flags of a section
_ABSOLUTE, _RELATIVE, _CALL, _THROUGH_GOT = 1, 2, 4, (9, 41, 42)  # types of relocation
_STUB = struct.Struct("<Q8s")
_JUMP = b"\xff\x25" + struct.pack("<i", -14)


def is_supported(code: bytes) -> bool:
    return code.startswith(b"\x7fELF\x02\x01") and code[18:20] == b"\x3e\x00"


class _Section(NamedTuple):
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class _Object:
    def __init__(self, code: bytes) -> None:
        start, count = struct.unpack_from("<40xQ12xH", code)
        self.code = code
        self.sections = [_Section(*struct.unpack_from("<4xIQ8xQQIIQ", code, start + 64 * k)) for k in range(count)]
        self.places: dict[int, int] = {}  # of the loaded sections, in the image
        (table,) = (section for section in self.sections if section.type == _SYMBOLS)
        names = self.content(self.sections[table.link])
        self.symbols = [
            (names[at : names.index(0, at)].decode(), kind >> 4, section, offset)
            for at, kind, section, offset in struct.iter_unpack("<IBxHQ8x", self.content(table))
        ]

    def content(self, section: _Section) -> bytes:
        return b"" if section.type == _ZEROS else self.code[section.offset : section.offset + section.size]

    def relocations(self) -> Iterator[tuple[int, int, int, int]]:
        """The place in the image, the type, the symbol and the addend of each."""
        for section in self.sections:
            if section.type == _RELOCATIONS and section.info in self.places:
                for offset, *rest in struct.iter_unpack("<QIIq", self.content(section)):
                    yield self.places[section.info] + offset, *rest


def _place(objects: list[_Object], flags: int, end: int) -> int:
    for each in objects:
        for k, section in enumerate(each.sections):
            if section.flags & (_LOADED | _WRITTEN) == flags:
                each.places[k] = end + -end % max(section.alignment, 1)
                end = each.places[k] + section.size
    return end


def load(codes: Sequence[bytes], resolve: Callable[[str], int]) -> tuple[memoryview, dict[str, int]]:
    """The image, and the addresses of its global symbols. `resolve` gives those that it lacks."""
    objects = list(map(_Object, codes))
    end = _place(objects, _LOADED, 0)
    stubs = end + -end % _STUB.size
    end = stubs + _STUB.size * sum(len(each.symbols) for each in objects)
    fixed = end + -end % mmap.PAGESIZE
    image = memoryview(_system.HOST.code_memory(_place(objects, _LOADED | _WRITTEN, fixed))).cast("B")
    base = ctypes.addressof(ctypes.c_char.from_buffer(image))
    defined: dict[str, int] = {}
    for each in objects:
        for k, place in each.places.items():
            content = each.content(each.sections[k])
            image[place : place + len(content)] = content
        defined |= {name: base + each.places[k] + at for name, is_global, k, at in each.symbols if is_global and k}
    for each in objects:
        for place, kind, symbol, addend in each.relocations():
            name, _, section, offset = each.symbols[symbol]
            own = name.removeprefix(_system.HOST.import_prefix)
            address = base + each.places[section] + offset if section else defined.get(own) or resolve(own)
            if kind in _THROUGH_GOT or own != name or (kind == _CALL and not base <= address < base + fixed):
                _STUB.pack_into(image, stub := stubs + _STUB.size * symbol, address, _JUMP)
                address = base + stub + 8 * (kind == _CALL)
            if kind == _ABSOLUTE:
                struct.pack_into("<Q", image, place, address + addend)
            elif kind in (_RELATIVE, _CALL, *_THROUGH_GOT):
                struct.pack_into("<i", image, place, address + addend - (base + place))
            else:
                raise RuntimeError(f"LLVM wrote a relocation of type {kind}, which tensorc cannot load")
        stubs += _STUB.size * len(each.symbols)
    if not _system.HOST.make_executable(base, fixed):
        raise OSError("this system does not let tensorc make memory executable")
    return image, defined
