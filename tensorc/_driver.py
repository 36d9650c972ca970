"""Joins the front end, the passes, a back end and the runtime.

    call -> native entry -> a version applies: done
                         -> none does: trace -> disk cache, or passes and LLVM -> a new version -> call it

The cache is keyed on the traced IR, so it cannot be stale, and a hit does not even import the passes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from . import _targets
from ._function import CompiledFunction, Options
from .ir import Function, UnsupportedError
from .ir.signature import Signature
from .ir.text import format_function
from .runtime import cache
from .runtime.locks import COMPILING
from .runtime.native_library import building_meanwhile, library
from .runtime.versions import Version

MAX_VERSIONS = 256  # of one function; then the oldest is dropped
_ATTEMPTS = 5
_MISSED = object()


def build_version(trace: Callable[[], tuple[Function, Signature]], options: Options) -> Version:
    def build() -> bytes:
        return backend.build(backend.schedule(backend.stages(function)["loops"]))

    with building_meanwhile(options.cache):
        function, signature = trace()
        backend = _targets.backend(options, signature)
        built = cache.fetch(cache.key(backend.identity, format_function(function)), build) if options.cache else build()
    return backend.load(built, signature)


class Versions:
    """The compiled versions of one function, oldest and so most specialised first."""

    def __init__(self, owner: CompiledFunction) -> None:
        self.owner = owner
        self.count = 0
        self._all: list[Version] = []
        self._history: Any = None

    def on_miss(self, count: int, /, *args: Any, **kwargs: Any) -> Any:
        """Called when none of the first `count` versions applies."""
        if _is_tracing():
            return self.owner.__wrapped__(*args, **kwargs)
        for _ in range(_ATTEMPTS):
            with COMPILING:
                if count != self.count:
                    break
                self._add(args, kwargs)
                count, newest = self.count, library().entry(lambda *args, **kwargs: _MISSED, self._all[-1])
            if (result := newest(*args, **kwargs)) is not _MISSED:
                return result
        else:
            raise UnsupportedError(
                f"{self.owner.__qualname__} reads something that changes each time it is read, so no compiled "
                "version stays valid; pass that value as an argument"
            )
        # Another thread added a version while we waited, and it may be the one we need.
        return self.owner(*args, **kwargs)

    def _add(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        owner = self.owner

        def trace() -> tuple[Function, Signature]:
            from .frontend.capture.inputs import History
            from .frontend.tracing import trace as trace_call

            if self._history is None:
                self._history = History()
            traced = trace_call(owner.__wrapped__, args, kwargs, owner._options.static, self._history)
            return traced.function, traced.signature

        self._all = [*self._all[1 - MAX_VERSIONS :], build_version(trace, owner._options)]
        self.count += 1
        owner.__call__ = library().entry(functools.partial(self.on_miss, self.count), *self._all)


def _is_tracing() -> bool:
    with COMPILING:
        from .frontend.trace.active import running

    return running() is not None


def versions_of(function: CompiledFunction) -> Versions:
    with COMPILING:
        if function._versions is None:
            function._versions = Versions(function)
        return function._versions
