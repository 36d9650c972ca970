"""Calls to a function under `functools.cache`.

What the cache holds may be old, random or since written to, so the cache itself is asked before each call. That takes
arguments that are known by then. With others the function is traced, which is the same only if it is pure.
"""

from __future__ import annotations

import functools
from typing import Any

from ...ir import Block, HostCall, Op, sizes
from ...ir.signature import Computed, Fixed, Source
from ..arrays.scalars import Scalar, as_size
from ..calltime.flag_checks import member
from ..calltime.host_checks import overlaps
from ..calltime.introspection import is_constant
from ..calltime.reachability import Reach, Roots
from ..calltime.replay import is_same
from ..capture import changes
from ..capture.guards import guard
from ..model import concrete
from ..model.python_trace import tracer
from ..model.stand_ins import OutsideObject
from ..trace.raised import natively
from ..trace.refusals import NeedsUnrolling, unsupported
from ..trace.region import innermost
from . import calls


def call(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    trace, given = tracer(), [*args, *kwargs.values()]
    site = trace.site, "cache"
    if site in trace.static:
        given = list(map(concrete.known, given))
    found = list(map(_before_the_call, given))
    if None in found:
        return _traced(fn, args, kwargs, site)
    sources, examples = zip(*found) if found else ((), ())
    ask = functools.partial(_with_keywords, fn, tuple(kwargs)) if kwargs else fn
    _refuse_if_changed(fn, dict(zip([*range(len(args)), *kwargs], examples)))
    try:
        value = natively(ask, *examples)
    except Exception:
        if concrete.is_run_time(given):  # the error must not be taken to hold for other arguments
            return _traced(fn, args, kwargs, site)
        raise
    return trace.outside.load(Computed(ask, sources), value, f"{fn.__name__}(...)")


def _with_keywords(fn: Any, names: tuple[str, ...], *given: Any) -> Any:
    return fn(*given[: -len(names)], **dict(zip(names, given[-len(names) :])))


def _before_the_call(x: Any) -> tuple[Source, Any] | None:
    """Where an argument is found before the program runs, and its value now."""
    if isinstance(x, OutsideObject):
        return x.source, x.example
    if isinstance(x, Scalar) and innermost() is None:
        param = sizes.as_atom(as_size(x)) if x.python_type is int else x.read()
        found = tracer().inputs.scalars.get(param)
        return found if found and type(found[1]) is x.python_type else None
    return None if concrete.is_run_time(x) else (Fixed(x), x)


def _refuse_if_changed(fn: Any, arguments: dict[Any, Any]) -> None:
    """The function would run too early to see what the program has changed so far."""
    trace = tracer()
    written = [made for made in trace.inputs.arrays.values() if made.storage.written and made.example is not None]
    if not (written or trace.outside.writes):
        return
    reach = Reach(Roots(fn.__wrapped__, arguments, ()), trace.outside.packages)
    shared = overlaps(reach.memory, *[made.example for made in written])
    stale = [made.param.name for made, is_shared in zip(written, shared) if is_shared]
    for owner in trace.outside.objects:
        if id(owner.example) in reach.members:
            names = reach.members[id(owner.example)]
            stale += [owner.name_of(name) for name in changes.changed_members(owner) if names is None or name in names]
            stale += [owner.name] * changes.has_changed_items(owner)
    if stale:
        reason = f"`{fn.__name__}` is cached, and may read `{stale[0]}`, which compiled code has changed"
        raise unsupported(reason, "pass it the value as an argument, or remove the cache")


def _is_impure(op: Op) -> bool:
    return isinstance(op, HostCall) and not op.label.startswith(("raise", "np.linalg", "np.fft"))


def _traced(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], site: Any) -> Any:
    trace = tracer()
    outside, block = trace.outside, trace.builder.block
    writes, outer, start, reads = outside.writes, outside.reads, len(block.ops), list[tuple[OutsideObject, str]]()
    outside.reads = reads
    try:
        result = calls.call(fn.__wrapped__, args, kwargs)
    finally:
        outside.reads = outer
    is_impure = outside.writes > writes or any(map(_is_impure, Block(ops=block.ops[start:]).walk()))
    can_be_known = all(
        _before_the_call(x) or (isinstance(x, Scalar) and x.dtype.kind in "iu" and trace.hint(as_size(x)) is not None)
        for x in (*args, *kwargs.values())
    )
    if is_impure or (can_be_known and reads):
        reason = f"`{fn.__name__}` is cached and is not pure, and its arguments depend on data"
        raise NeedsUnrolling(reason, "remove the cache, or call it outside", sites=[site])
    for owner, name in reads:
        _hold_still(fn, owner, name)
    return result


def _hold_still(fn: Any, owner: OutsideObject, name: str) -> None:
    """A cache would go on giving results for the old value of a constant."""
    if not isinstance(owner.source, Fixed):
        return
    read: Any = dict.get if type(owner.example) is dict else member
    if is_constant(value := read(owner.example, name)):
        guard(Computed(read, (owner.source, name)), "equal", value)
        if not is_same(tracer().inputs.history.first.setdefault((fn, id(owner.example), name), value), value):
            reason = f"`{fn.__name__}` is cached by data, and `{owner.name_of(name)}` has since changed"
            raise unsupported(reason, "pass it the value as an argument, or remove the cache")
