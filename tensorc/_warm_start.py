"""Keeps a function's first version whole in the disk cache, so that another process needs no tracer and no IR.

An entry is named by the call's `Fingerprint`. It has the machine code and the table for the native entry, so each call
still passes the version's own guards. The table names symbols in place of their addresses, and the user's functions by
their places in the fingerprint. A version that holds any other object with an identity is not kept.
"""

from __future__ import annotations

import contextlib
import functools
import io
import marshal
import os
import pickle
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, NoneType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _system
from ._fingerprint import Fingerprint, Indescribable
from ._llvm.target import host_target
from ._options import Options, OurFramesHidden
from .runtime import cache, linker
from .runtime.locks import COMPILING
from .runtime.native_library import MAIN, library

if TYPE_CHECKING:
    from .runtime.versions import Version

_VALUES = (NoneType, bool, int, float, complex, str, bytes, slice, range, type(...), np.dtype, np.number, np.bool_)
_STATELESS = ("builtins", "numpy", "_operator", "tensorc.frontend.calltime")


class Entry:
    """The place in the cache for one call. `notes` are what the next compilation wants to know of this one."""

    def __init__(self, fingerprint: Fingerprint, options: Options) -> None:
        target = _processor(), os.environ.get("TENSORC_CPU"), os.environ.get("TENSORC_TARGET")
        self._key = cache.key(cache.digest(cache.TRACER), target, options, fingerprint.parts)
        self._objects = [*fingerprint.objects, BuiltinFunctionType]  # which pickle cannot name

    def load(self) -> tuple[Version, Callable[[], Any]] | None:
        """The version, and a function that reads its notes, which imports the tracer."""
        if (content := cache.read(self._key)) is None:
            return None
        code, failures, table, notes = marshal.loads(content)
        linked = linker.Linked(code, library().for_programs, [MAIN])
        fail = functools.partial(_fail, failures, linker.past_finalizers(linked))
        objects = [*self._objects, library().memory_handler, fail, None]
        words, *constants = _loads(table, objects)
        return library().version(words, constants, linked.addresses[MAIN]), functools.partial(_loads, notes, objects)

    def store(self, version: Version, built: bytes, notes: Any) -> None:
        from .runtime.executable import Executable, ObjectCode

        _, words, *constants = version
        methods = {x.__name__: x for x in constants if type(x) is MethodType and type(x.__self__) is Executable}
        if not methods:  # it is for the GPU
            return
        code = ObjectCode.from_bytes(built)
        objects = [*self._objects, library().memory_handler, methods["fail"], methods["call_routine"]]
        places = {id(x): k for k, x in enumerate(objects)}
        # An error with a dot in its name is one that the tracer has registered.
        if code.host_sites or any("." in x.error for x in code.failures) or not _is_portable(tuple(constants), places):
            return
        failures = code._replace(code=()).to_bytes()
        with contextlib.suppress(pickle.PicklingError, RecursionError):
            content = code.code, failures, _dumps((words, *constants), places), _dumps(notes, places)
            cache.write(self._key, marshal.dumps(content))


def entry_for(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options) -> Entry | None:
    with contextlib.suppress(Indescribable):
        return Entry(Fingerprint(fn, args, kwargs), options) if options.cache else None
    return None


@functools.cache
def _processor() -> object:
    """What decides `host_target`, without loading LLVM. NumPy asks the CPU itself, so it sees through an emulator."""
    if described := _system.HOST.processor():
        return described, np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return host_target()


def _is_portable(x: Any, places: dict[int, int]) -> bool:
    if id(x) in places or (isinstance(x, _VALUES) and type(x).__module__.startswith(_STATELESS)):
        return True
    if type(x) is tuple:
        return all(_is_portable(item, places) for item in x)
    is_named = isinstance(x, type | FunctionType | BuiltinFunctionType) and "<" not in x.__qualname__
    return is_named and str(x.__module__).startswith(_STATELESS)


def _dumps(item: Any, places: dict[int, int]) -> bytes:
    class Pickler(pickle.Pickler):
        def persistent_id(self, x: Any) -> int | None:
            return places.get(id(x))

    Pickler(file := io.BytesIO()).dump(item)
    return file.getvalue()


def _loads(content: bytes, objects: list[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return objects[place]

    return Unpickler(io.BytesIO(content)).load()


def _fail(failures: bytes, linked: object, status: int, details_address: int) -> NoReturn:
    with COMPILING:
        from .runtime.executable import ObjectCode, fail

    with OurFramesHidden():
        fail(ObjectCode.from_bytes(failures).failures, status, details_address)
