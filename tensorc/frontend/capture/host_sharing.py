"""Keeps compiled code and a host function from sharing anything that changes.

Compiled code reads outside objects before it runs, changes them afterwards, and reorders its work on arrays. So a
function that runs in the middle must not be able to reach what the program changes, which is refused, nor change what
the program reads, which is watched for when it runs.
"""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...ir import Location, errors
from ...ir.signature import Computed, Fixed, Source
from ..calltime import host_checks, reachability
from ..calltime.introspection import field_names, is_table
from ..model.python_trace import tracer
from ..model.stand_ins import OutsideObject
from ..trace.refusals import unsupported
from . import changes
from .guards import ASKED, guard


class Sharer(NamedTuple):
    """Host call number `callee` runs the user's code. Its roots are outside objects and constants."""

    callee: int
    roots: reachability.Roots
    location: Location | None


def keep_hosts_apart() -> None:
    """Refuse what the program changes and a host function may read. Watch what both of them read."""
    trace, found = tracer(), {}
    for callee, roots, location in trace.outside.sharers:
        key = id(roots.fn), tuple(roots.arguments), *map(id, (*roots.arguments.values(), *roots.others))
        if key not in found:
            trace.builder.location = location
            found[key] = _to_watch(roots)
        if found[key]:
            (call, sources), (objects, watchers) = trace.signature.hosts[callee], zip(*found[key])
            call = functools.partial(host_checks.watching, list(watchers), errors.describe(location), call)
            trace.signature.hosts[callee] = call, (*objects, *sources)


def _to_watch(roots: reachability.Roots) -> list[tuple[Source, Any]]:
    trace, arguments = tracer(), {key: _example(x) for key, x in roots.arguments.items()}
    reach = reachability.Reach(
        reachability.Roots(_example(roots.fn), arguments, [*map(_example, roots.others)]), trace.outside.packages
    )
    inputs = [made for made in trace.inputs.arrays.values() if made.example is not None]
    origins = [made.origin for made in inputs]
    shared = host_checks.overlaps(reach.memory, *[made.example for made in inputs])
    arrays = list(itertools.compress(inputs, shared))
    owners = [x for x in trace.outside.objects if x.read or x.written or x.edits or x.contents is not None]
    members = [reach.parts_of(x.example) for x in owners]
    reached = [(x, names) for x, names in zip(owners, members) if names is not False]

    stale = [name for owner, names in reached for name in _changed(owner, names)]
    stale += [made.param.name for made in arrays if made.storage.written]
    stale += [name for value, name in trace.outside.written_on_device if id(value) in reach.members]
    if stale:
        raise unsupported(host_checks.CLASH % stale[0], host_checks.WAY_OUT)

    if reach.can_change:
        allowed = host_checks.Allowed(reach.packages, tuple(arguments), len([*roots.others]), tuple(members), shared)
        given = map(_source, (roots.fn, *roots.arguments.values(), *roots.others, *owners))
        guard(Computed(allowed, (*given, *origins)), "is", True)
    elif reach.memory:  # a later call may pass one of them
        guard(Computed(host_checks.overlaps, (Fixed(tuple(reach.memory)), *origins)), "equal", shared)
    watched = [(made.origin, (made.param.name, host_checks.watch_array)) for made in arrays]
    return watched + [(owner.source, each) for owner, names in reached for each in _watchers(owner, names)]


def _example(x: Any) -> Any:
    if type(x) is types.MethodType:
        return types.MethodType(_example(x.__func__), _example(x.__self__))
    return x.example if isinstance(x, OutsideObject) else x


def _source(x: Any) -> Source:
    if type(x) is types.MethodType:
        return Computed(types.MethodType, (_source(x.__func__), _source(x.__self__)))
    return x.source if isinstance(x, OutsideObject) else Fixed(x)


def _changed(owner: OutsideObject, names: Any) -> list[str]:
    members = [owner.name_of(name) for name in changes.changed_members(owner) if names is None or name in names]
    if not changes.changes_items(owner):
        return members
    # Only a dict is reached by some of its keys.
    is_apart = names is not None and isinstance(owner.example, dict)
    if is_apart and all(name == "__setitem__" and args[0] not in names for _, name, args, *_ in owner.edits):
        return members
    return [owner.name]


def _watchers(owner: OutsideObject, names: Any) -> Iterator[tuple[str, Any]]:
    for name in owner.read:
        if type(name) is str and (names is None or name in names):
            yield owner.name_of(name), functools.partial(host_checks.watch_member, name)
    if is_table(type(owner.example)):
        yield owner.name, host_checks.watch_table
    if field_names in owner.read:
        yield owner.name, host_checks.watch_names
    if owner.contents is not None or any(key is ASKED or (type(key) is tuple and len(key) < 2) for key in owner.read):
        yield owner.name, host_checks.watch_items
