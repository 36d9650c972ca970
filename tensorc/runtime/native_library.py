"""Builds the native library, or finds it in the disk cache, and loads it for the life of the process."""

from __future__ import annotations

import array
import contextlib
import ctypes
import functools
import marshal
import os
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from .. import _system
from . import cache, linker
from .locks import COMPILING
from .native import MAX_THREADS, objects
from .native.objects import c_address, c_function
from .native.words import Routine

MAIN = "tensorc_main"  # as in `abi.py`, which a warm start does not import
_FASTCALL_WITH_KEYWORDS = 0x82

T = TypeVar("T")


def thread_count() -> int:
    chosen = os.environ.get("TENSORC_NUM_THREADS", "").strip()
    if chosen and not (chosen.isdecimal() and int(chosen)):
        raise ValueError(f"TENSORC_NUM_THREADS must be a positive integer, not {chosen!r}")
    chosen = chosen or os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min((chosen.isdecimal() and int(chosen)) or _system.HOST.cpu_count(), MAX_THREADS)


def _start_building(use_cache: bool) -> Callable[[], bytes]:
    """Gives a function that waits for the library's code. LLVM needs no GIL, so other work can hide its time."""
    key = cache.key("runtime library")
    if use_cache and (kept := cache.read(key)):
        return lambda: kept
    from .._llvm.background import in_background
    from .native.library import built, source

    module = source()
    from .._llvm.translation import let_go_of_the_lock  # on this thread, or two would take slow turns with the GIL

    wait = in_background(built, module)

    def finish() -> bytes:
        let_go_of_the_lock()
        content = wait()
        if use_cache:
            cache.write(key, content)
        return content

    return finish


def immortal(item: T) -> T:
    """Workers, and arrays that are freed late in shutdown, still need the library after modules are cleared."""
    c_function("Py_IncRef", None, ctypes.py_object)(item)
    return item


def _pinned(content: bytes) -> int:
    return ctypes.addressof(immortal(ctypes.create_string_buffer(content)))


class Library:
    def __init__(self, built: bytes, use_cache: bool) -> None:
        objects.verify_layouts()
        self.threads, self.use_cache = thread_count(), use_cache
        for_programs, allocator, for_python, imports, code = marshal.loads(built)
        exports = [*for_programs, *allocator, *for_python]
        self._addresses = immortal(linker.Linked(code, {name: c_address(name) for name in imports}, exports)).addresses
        self.for_programs = {name: self._addresses[name] for name in for_programs}
        start = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 3)(self._addresses["tc_start"])
        start(self.threads, threading.main_thread().ident)

        handler = struct.pack("127sB5q", b"tensorc", 1, 0, *map(self._addresses.get, allocator))
        new_capsule = c_function("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
        self.memory_handler = new_capsule(_pinned(handler), _pinned(b"mem_handler"), None)
        method = struct.pack("4q", _pinned(b"compiled"), self._addresses["tc_enter"], _FASTCALL_WITH_KEYWORDS, 0)
        new_builtin = c_function("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)
        self._new_entry = functools.partial(new_builtin, _pinned(method))

    def address(self, routine: Routine) -> int:
        return self._addresses[routine.name]

    def function(self, routine: Routine) -> Callable[..., int]:
        return ctypes.PYFUNCTYPE(*[ctypes.c_int64] * (1 + len(routine.params)))(self.address(routine))

    def version(self, words: tuple[int | str, ...], constants: Sequence[Any], main: int) -> tuple[Any, ...]:
        """Links a table of `versions.py`, given the address of its program."""
        known = self._addresses | {MAIN: main}
        table = array.array("q", [(known.get(x) or c_address(x)) if isinstance(x, str) else x for x in words])
        return table.tobytes(), words, *constants

    def entry(self, on_miss: Callable[..., Any], *versions: tuple[Any, ...]) -> Callable[..., Any]:
        """A builtin function that runs the first of `versions` that applies to its arguments, or else `on_miss`."""
        return self._new_entry((on_miss, *versions), "tensorc")


_loaded: list[Library] = []
_building: list[tuple[Callable[[], bytes], bool]] = []


def library(use_cache: bool = True) -> Library:
    if not _loaded:
        with COMPILING:
            if not _loaded:
                finish, use_cache = _building.pop() if _building else (_start_building(use_cache), use_cache)
                _loaded.append(Library(finish(), use_cache))
    return _loaded[0]


@contextlib.contextmanager
def building_meanwhile(use_cache: bool) -> Iterator[None]:
    """Have the library loaded by the end of the block, when `fork` must find no thread at work in LLVM."""
    with COMPILING:
        if not (_loaded or _building):
            _building.append((_start_building(use_cache), use_cache))
        try:
            yield
        finally:
            library()
