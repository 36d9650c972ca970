"""What a call does when no compiled version applies to it.

    call -> native entry -> a version applies: done
                         -> none does: a warm start, or else `_driver.py` -> a new version -> call it

Only the first version can be a warm start, since each later one depends on what the earlier ones saw.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _warm_start
from ._options import TRACE, Options, OurFramesHidden
from .runtime.locks import COMPILING
from .runtime.native_library import building_meanwhile, library

if TYPE_CHECKING:
    from ._reasons import Conditions
    from .frontend.capture.inputs import History
    from .runtime.versions import Version

MAX_VERSIONS = 256  # of one function; then the oldest is dropped
_ATTEMPTS = 5
_MISSED = object()
_LOGGER = logging.getLogger("tensorc")


class Versions:
    """The compiled versions of `fn`, oldest and so most specialised first. `install` gets each new entry to them."""

    def __init__(self, fn: Callable[..., Any], name: str, options: Options, install: Callable[[Any], None]) -> None:
        self._fn, self._name, self._options, self._install = fn, name, options, install
        self.count = 0
        self._all: list[Version] = []
        self._entry: Any = None
        self._history: History | None = None
        self._conditions: Conditions | None = None  # of the last version
        self._read_notes: Callable[[], Any] | None = None  # gives those two, after a warm start

    def on_miss(self, count: int, /, *args: Any, **kwargs: Any) -> Any:
        """Called when none of the first `count` versions applies."""
        if TRACE.get():
            return self._fn(*args, **kwargs)
        with OurFramesHidden():
            return self._compile_and_call(count, args, kwargs)

    def _compile_and_call(self, count: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for _ in range(_ATTEMPTS):
            with COMPILING:
                if count != self.count:
                    break
                self._add(args, kwargs)
                count, newest = self.count, library().entry(lambda *args, **kwargs: _MISSED, self._all[-1])
            if (result := newest(*args, **kwargs)) is not _MISSED:
                return result
        else:
            from .ir import UnsupportedError

            raise UnsupportedError(
                f"{self._name} reads something that changes each time it is read, so no compiled "
                "version stays valid; pass that value as an argument"
            )
        # Another thread added a version while we waited, and it may be the one we need.
        return self._entry(*args, **kwargs)

    def _add(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        start, is_first = time.perf_counter(), not (self.count or self._history)
        kept = _warm_start.entry_for(self._fn, args, kwargs, self._options) if is_first else None
        if kept and (found := kept.load()):
            (*versions, self._read_notes), why = found, "this is its first call, and the disk cache had it"
        else:
            from ._cpython import as_a_compilation

            versions, built, why = as_a_compilation(self._warm_up_and_compile, args, kwargs)
            if kept:
                kept.store(versions[-1], built, (self._history, self._conditions))
        self._all = [*self._all, *versions][-MAX_VERSIONS:]
        self._entry = library().entry(functools.partial(self.on_miss, self.count + 1), *self._all)
        self.count += 1
        self._install(self._entry)
        _LOGGER.info("compiled %s in %.3f s: %s", self._name, time.perf_counter() - start, why)

    def _warm_up_and_compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Version], bytes, str]:
        """A process's first time is mostly imports. Meanwhile LLVM loads, and then builds the runtime library."""
        from ._llvm.background import loading_llvm

        with loading_llvm():
            from . import _driver  # noqa: F401  (it takes about as long)

            with building_meanwhile(self._options.cache):
                return self._compile(args, kwargs)

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Version], bytes, str]:
        """The last version is the general one. It is compiled with the narrow one, so that no new size waits again."""
        from ._driver import ExampleCall, build_version
        from ._reasons import Conditions, reason
        from .frontend.capture.inputs import History

        if self._read_notes:
            (self._history, self._conditions), self._read_notes = self._read_notes(), None
        self._history = self._history or History()
        call = ExampleCall(self._fn, args, kwargs, self._options)
        traced, narrow = call.trace(self._history), []
        last, self._conditions = self._conditions, Conditions(traced.signature, traced.specialised_on)
        why = reason(last, self._conditions) if _LOGGER.isEnabledFor(logging.INFO) else ""
        if traced.could_be_narrower:
            narrow = [call.trace(dataclasses.replace(self._history, narrow=True))]
        built = [build_version(each.function, each.signature, self._options) for each in (*narrow, traced)]
        return [version for version, _ in built], built[-1][1], why
