"""Joins the front end, the passes, a back end and the runtime.

    trace -> disk cache, or passes and LLVM -> a version

The cache is keyed on the traced IR, so it cannot be stale, and a hit does not even import the passes.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _targets
from ._options import Options
from ._tracebacks import stack_of
from .ir import Function
from .ir.signature import Signature
from .ir.text import format_function
from .runtime import cache, devices
from .runtime.locks import COMPILING
from .runtime.versions import Version

if TYPE_CHECKING:
    from .frontend.capture.inputs import History
    from .frontend.tracing import Traced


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


def build_version(function: Function, signature: Signature, options: Options) -> tuple[Version, bytes]:
    """The version, and its code as the disk cache keeps it."""

    def build() -> bytes:
        return backend.build(backend.stages(function)["loops"])

    backend = _targets.backend(options, signature)
    built = cache.fetch(_key(function, backend), build) if options.cache else build()
    return loaded(backend, built, signature), built


def _key(function: Function, backend: _targets.Cpu | _targets.Cuda) -> str:
    ops = function.body.walk()
    lines, stacks = [op.location for op in ops], [stack_of(op.location) for op in ops if op.has_effect]  # for errors
    text = format_function(function, locations=False)
    return cache.key(backend.identity, backend.host_draws(function), text, lines, stacks)


def loaded(backend: _targets.Cpu | _targets.Cuda, built: bytes, signature: Signature) -> Version:
    if signature.hosts:
        from .frontend.calltime.host_runner import prepared

        signature = copy.copy(signature)  # a loaded program may be saved again
        signature.hosts = [(prepared(fn), sources) for fn, sources in signature.hosts]
    return backend.load(built, signature)
