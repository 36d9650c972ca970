"""Builds the native library, or finds it in the disk cache, and loads it for the life of the process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import struct
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from .._llvm import translation
from .._llvm.target import Target
from .._llvm.writer import Module
from . import cache, linker
from .locks import COMPILING
from .native import batches, calls, entry, heap, host_calls, objects, streams, thread_pool
from .native.objects import c_address, c_function
from .native.words import Routine

FOR_PROGRAMS = (
    heap.alloc, heap.free, thread_pool.parallel, thread_pool.threads, calls.poll, calls.host, batches.run_batch,
    host_calls.call_host, streams.open_stream, calls.release_gil,
)  # fmt: skip
_ALLOCATOR = (heap.array_malloc, heap.array_calloc, heap.array_realloc, heap.array_free)
_EXPORTS = (*FOR_PROGRAMS, *_ALLOCATOR, *entry.STEPS, entry.enter, thread_pool.start)
_FASTCALL_WITH_KEYWORDS = 0x82

T = TypeVar("T")


def thread_count() -> int:
    chosen = os.environ.get("TENSORC_NUM_THREADS", "").strip()
    if chosen and not (chosen.isdecimal() and int(chosen)):
        raise ValueError(f"TENSORC_NUM_THREADS must be a positive integer, not {chosen!r}")
    chosen = chosen or os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min((chosen.isdecimal() and int(chosen)) or available, thread_pool.MAX_THREADS)


def source() -> Module:
    module = Module()
    for routine in _EXPORTS:
        routine.define(module)
    return module


def object_code(module: Module, target: Target | None = None) -> bytes:
    """A line that names the imports, and then the code. With no `target`, it is for any CPU of this kind."""
    imports = [name for name in module.declarations if name not in module.definitions and "." not in name]
    machine = translation.machine(target.cpu, target.features) if target else translation.machine(effort=1)
    return " ".join(imports).encode() + b"\n" + translation.translate(str(module), machine, "variables")


@functools.cache
def _built(use_cache: bool) -> bytes:
    key = cache.key("runtime library")
    return cache.fetch(key, lambda: object_code(source())) if use_cache else object_code(source())


def immortal(item: T) -> T:
    """Workers, and arrays that are freed late in shutdown, still need the library after modules are cleared."""
    c_function("Py_IncRef", None, ctypes.py_object)(item)
    return item


def _pinned(content: bytes) -> int:
    return ctypes.addressof(immortal(ctypes.create_string_buffer(content)))


class Library:
    def __init__(self, use_cache: bool) -> None:
        objects.verify_layouts()
        self.threads, self.use_cache = thread_count(), use_cache
        names, _, code = _built(use_cache).partition(b"\n")
        imports = {name: c_address(name) for name in names.decode().split()}
        self._code = immortal(linker.Linked(code, imports, [routine.name for routine in _EXPORTS]))
        self.function(thread_pool.start)(self.threads, threading.main_thread().ident)

        handler = struct.pack("127sB5q", b"tensorc", 1, 0, *map(self.address, _ALLOCATOR))
        new_capsule = c_function("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
        self.memory_handler = new_capsule(_pinned(handler), _pinned(b"mem_handler"), None)
        method = struct.pack("4q", _pinned(b"compiled"), self.address(entry.enter), _FASTCALL_WITH_KEYWORDS, 0)
        new_builtin = c_function("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)
        self._new_entry = functools.partial(new_builtin, _pinned(method))

    def address(self, routine: Routine) -> int:
        return self._code.addresses[routine.name]

    def function(self, routine: Routine) -> Callable[..., int]:
        return ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(routine.params))(self.address(routine))

    def entry(self, on_miss: Callable[..., Any], *versions: tuple[Any, ...]) -> Callable[..., Any]:
        """A builtin function that runs the first of `versions` that applies to its arguments, or else `on_miss`."""
        return self._new_entry((on_miss, *versions), "tensorc")


_loaded: list[Library] = []


def library(use_cache: bool = True) -> Library:
    if not _loaded:
        with COMPILING:
            if not _loaded:
                _loaded.append(Library(use_cache))
    return _loaded[0]


@contextlib.contextmanager
def building_meanwhile(use_cache: bool) -> Iterator[None]:
    """Have the library loaded by the end of the block. LLVM needs no GIL, so the block hides its time."""
    helper = threading.Thread(target=_built, args=(use_cache,), name="tensorc")
    with COMPILING:
        if not _loaded:
            with contextlib.suppress(RuntimeError):  # no thread to be had
                helper.start()
        try:
            yield
        finally:
            if helper.ident:
                helper.join()
        library(use_cache)
