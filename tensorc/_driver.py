"""Joins the front end, the passes, a back end and the runtime.

    call -> native entry -> a version applies: done
                         -> none does: trace -> disk cache, or passes and LLVM -> a new version -> call it

The cache is keyed on the traced IR, so it cannot be stale, and a hit does not even import the passes.
"""

from __future__ import annotations

import copy
import functools
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _targets
from ._options import Options
from ._reasons import Conditions, reason
from .frontend.trace.active import running
from .ir import Function, UnsupportedError
from .ir.signature import Signature
from .ir.text import format_function
from .runtime import cache, devices
from .runtime.locks import COMPILING
from .runtime.native_library import building_meanwhile, library
from .runtime.versions import Version

if TYPE_CHECKING:
    from .frontend.capture.inputs import History
    from .frontend.tracing import Traced

MAX_VERSIONS = 256  # of one function; then the oldest is dropped
_ATTEMPTS = 5
_MISSED = object()
_LOGGER = logging.getLogger("tensorc")


class ExampleCall(NamedTuple):
    """A call to compile for. The first `bound` arguments belong to the function: a method's object."""

    fn: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    options: Options
    bound: int = 0

    def trace(self, history: History | None = None) -> Traced:
        """Without a `history`, the answer does not depend on earlier calls, nor later calls on this."""
        with COMPILING:
            from .frontend.tracing import trace  # a saved program needs no tracer

            return trace(self.fn, self.args, self.kwargs, self.options.static, history, devices)


def build_version(trace: Callable[[], tuple[Function, Signature]], options: Options) -> Version:
    def build() -> bytes:
        return backend.build(backend.schedule(backend.stages(function)["loops"]))

    with building_meanwhile(options.cache):
        function, signature = trace()
        backend = _targets.backend(options, signature)
        identity = backend.identity, backend.host_draws(function)
        built = cache.fetch(cache.key(identity, format_function(function)), build) if options.cache else build()
    if signature.hosts:
        from .frontend.calltime.host_runner import prepared

        signature = copy.copy(signature)  # a loaded program may be saved again
        signature.hosts = [(prepared(fn), sources) for fn, sources in signature.hosts]
    return backend.load(built, signature)


class Versions:
    """The compiled versions of `fn`, oldest and so most specialised first. `install` gets each new entry to them."""

    def __init__(self, fn: Callable[..., Any], name: str, options: Options, install: Callable[[Any], None]) -> None:
        self._fn, self._name, self._options, self._install = fn, name, options, install
        self.count = 0
        self._all: list[Version] = []
        self._entry: Any = None
        self._history: History | None = None
        self._conditions: Conditions | None = None  # of the last version

    def on_miss(self, count: int, /, *args: Any, **kwargs: Any) -> Any:
        """Called when none of the first `count` versions applies."""
        if running():
            return self._fn(*args, **kwargs)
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
                f"{self._name} reads something that changes each time it is read, so no compiled "
                "version stays valid; pass that value as an argument"
            )
        # Another thread added a version while we waited, and it may be the one we need.
        return self._entry(*args, **kwargs)

    def _add(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        def trace() -> tuple[Function, Signature]:
            from .frontend.capture.inputs import History

            self._history = self._history or History()
            traced = ExampleCall(self._fn, args, kwargs, self._options).trace(self._history)
            self._conditions = Conditions(traced.signature, traced.specialised_on)
            return traced.function, traced.signature

        last, start = self._conditions, time.perf_counter()
        self._all = [*self._all[1 - MAX_VERSIONS :], build_version(trace, self._options)]
        self._entry = library().entry(functools.partial(self.on_miss, self.count + 1), *self._all)
        self.count += 1
        self._install(self._entry)
        if self._conditions and _LOGGER.isEnabledFor(logging.INFO):
            seconds = time.perf_counter() - start
            _LOGGER.info("compiled %s in %.3f s: %s", self._name, seconds, reason(last, self._conditions))
