"""Calls to a function under `functools.cache`.

What the cache holds may be old, random or since written to, so the cache itself is asked before each call. That takes
arguments that are known by then. With others the function is traced, which is the same only if it is pure.
Either way, the cache may not be filled when Python would fill it, so the constants that the function reads must stay.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from typing import Any

from ...ir import Block, HostCall, Op, sizes
from ...ir.signature import Attribute, Computed, Fixed, Source
from ..arrays.scalars import Scalar, as_size
from ..calltime.early_entries import EarlyEntries
from ..calltime.flag_checks import member
from ..calltime.host_checks import overlaps
from ..calltime.introspection import is_constant
from ..calltime.reachability import Reach, Roots
from ..calltime.replay import is_same
from ..capture import changes
from ..capture.guards import guard
from ..capture.keys import as_key, from_key
from ..capture.members import example_of
from ..model import concrete, source
from ..model.liveness import bound_by, parameters, read_by
from ..model.python_trace import tracer
from ..model.stand_ins import Closure, OutsideObject, Wrapper, is_number, type_of
from ..trace.raised import natively
from ..trace.refusals import NeedsUnrolling, NeedsValue, unsupported
from ..trace.region import innermost
from . import calls, stdlib
from .frames import outline_of

_BY_DATA = "an inner function is cached by data, but is not just from numbers to a number", "remove the cache"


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
    roots = Roots(fn.__wrapped__, dict(zip([*range(len(args)), *kwargs], examples)), ())
    _refuse_if_changed(fn, roots)
    if innermost() is not None:  # Python may not get here until a later call
        early = trace.inputs.history.first.setdefault((fn, "early"), EarlyEntries(fn))
        for owner, name in Reach(roots, trace.outside.packages).named():
            early.watch(owner, name)
        ask = functools.partial(early.ask, ask)
    try:
        value = natively(ask, *examples)
    except Exception:
        if concrete.is_run_time(given):  # the error must not be taken to hold for other arguments
            return _traced(fn, args, kwargs, site)
        raise
    result = trace.outside.load(Computed(ask, sources), value, f"{fn.__name__}(...)")
    if innermost() is not None:
        if early.changed:
            what = "a variable" if early.changed == "cell_contents" else f"`{early.changed}`"
            reason = f"`{fn.__name__}` was cached for a path that may not have run, and {what} has since changed"
            raise unsupported(reason, "pass it the value as an argument, or clear the cache")
        guard(Attribute(Fixed(early), "changed"), "is", None)
    return result


class Memoised(Wrapper):
    """A cache that the program makes. It is a real one, unless the arguments depend on data."""

    python_type = functools._lru_cache_wrapper

    def __init__(self, size: int | None, typed: bool, fn: Any) -> None:
        self.__wrapped__, self.__name__ = fn, stdlib.getattr_(fn, "__name__", "function")
        self._cache, self._types = functools.lru_cache(size, typed)(self._miss), set[tuple[type, ...]]()
        self.bound = set(fn.scope.variables) if isinstance(fn, Closure) and fn.scope else set()  # before it was made
        tracer().made(self)
        tracer().cached.add(id(example_of(fn)))

    def apply(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        trace, given = tracer(), (*args, *kwargs.values())
        self._types.add(tuple(map(type_of, given)))  # 1 and 1.0 may be one key
        site, are_numbers = (trace.site, "cache"), all(map(is_number, given))
        needs_no_cache = len(self._types) == 1 and are_numbers and _reads_only_numbers(self.__wrapped__, self)
        if needs_no_cache and site not in trace.static and (concrete.is_run_time(given) or innermost() is not None):
            if not is_number(result := _traced(self, args, kwargs, site)):
                raise NeedsUnrolling(*_BY_DATA, sites=[site])
            return result
        try:
            keys, named = [*map(as_key, args)], {name: as_key(x) for name, x in kwargs.items()}
        except NeedsValue as error:
            error.args = unsupported(*_BY_DATA).args
            raise
        return self._cache(*keys, **named)

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        tracer().restructure(self, "a cache is filled")
        return calls.call(self.__wrapped__, [*map(from_key, args)], {name: from_key(x) for name, x in kwargs.items()})


def _reads_only_numbers(fn: Any, cache: Memoised) -> bool:
    """Whether all that an inner function shares with those around it is its cache, and numbers that stay the same."""
    if not isinstance(fn, Closure) or fn.scope is None or fn.scope.parent is not None:
        return isinstance(fn, OutsideObject)
    around = source.definition(fn.home.function.example)
    assert around is not None
    bindings = [*bound_by(outline_of(around).body), *parameters(around.args)]
    if any(isinstance(node, ast.Nonlocal) for node in ast.walk(around)):
        return False
    shared = {
        name: fn.scope.variables.get(name) for name in read_by(fn.outline.node) & fn.scope.names - fn.outline.locals
    }
    return all(
        x is cache or (is_number(x) and name in cache.bound and bindings.count(name) == 1) for name, x in shared.items()
    )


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


def _refuse_if_changed(fn: Any, roots: Roots) -> None:
    """The function would run too early to see what the program has changed so far."""
    trace = tracer()
    written = [made for made in trace.inputs.arrays.values() if made.storage.written and made.example is not None]
    if not (written or trace.outside.writes):
        return
    reach = Reach(roots, trace.outside.packages)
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
    return isinstance(op, HostCall) and op.label not in ("raise", "recursion")


def _traced(fn: Any, args: Sequence[Any], kwargs: dict[str, Any], site: Any) -> Any:
    trace = tracer()
    outside, block = trace.outside, trace.builder.block
    writes, outer, start, reads = outside.writes, outside.reads, len(block.ops), list[tuple[OutsideObject, str]]()
    outside.reads = reads
    trace.cached.add(id(example_of(fn.__wrapped__)))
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
