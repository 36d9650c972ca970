"""What the program changes in outside objects. Later reads see it at once, and the objects after the run.

Each change is replayed as the operation that was made, so it touches only what it names, and other threads may change
the rest meanwhile. Nor is the rest read, or guarded, unless the program needs it.

    results[i] = v; log.append(v)      edit(results, "__setitem__", (i, v)), edit(log, "extend", ([v],))
    d.setdefault(k, []).append(v)      edit(d, "setdefault", (k, [v], ...)), which merges if `k` is there by then
    if v > 0: state.best = v           when(state, v > 0, set_attribute, "best", v)
"""

from __future__ import annotations

import collections
import copy
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...ir.signature import Computed, Fixed
from ..arrays.scalars import as_size
from ..calltime import replay
from ..calltime.introspection import is_constant
from ..model.concrete import known
from ..model.containers import MUTABLE
from ..model.python_trace import BEFORE_THE_CALL, tracer
from ..model.slots import UNBOUND, Marker, Slot
from ..model.stand_ins import OutsideObject, TaggedUnion, is_number
from ..trace.active import require
from ..trace.region import clock
from .guards import ask

UNKNOWN = Marker("UNKNOWN")  # in place of an item that only the whole contents can tell

# These give nothing and cannot fail, whatever the container holds.
_BLIND = {
    list: {"append", "extend", "insert", "clear", "reverse"},
    collections.deque: {"append", "appendleft", "extend", "extendleft", "clear", "rotate"},
    set: {"add", "discard", "update", "difference_update", "clear"},
    dict: {"clear"},
    collections.Counter: {"update", "subtract"},
}


class Edit(NamedTuple):
    """A call of a container's method, or of `replay.take`, that is made if `condition` holds."""

    time: int
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    condition: Any = True
    start: Any = None  # of an item that has only been added to


class _Outer(Slot):
    __slots__ = ()

    @property
    def born(self) -> int:
        return BEFORE_THE_CALL


class _Written(_Outer):
    """Whether a part has been assigned. It is joined like any slot, so a path that assigns nothing writes nothing."""

    __slots__ = ()

    def get(self) -> Any:
        return self.owner.written[self.key][1]

    def put(self, value: Any) -> None:
        self.owner.written[self.key] = self.owner.written[self.key][0], value


class _Part(_Outer):
    __slots__ = ()

    def peek(self) -> Any:
        """The value, if it can be had without reading any more."""
        raise NotImplementedError

    def assign(self, value: Any) -> None:
        if value is not self.peek():  # `self.w += g` assigns the array that is already there
            self._note_addition(value)
            self.update(value)
            self.owner.written.setdefault(self, (next(clock), False))
            _Written(self.owner, self).update(True)

    def _note_addition(self, value: Any) -> None:
        outside = tracer().outside
        outside.writes += 1
        old, new = outside.addition or (None, None)
        if value is not new or not (is_number(old) and is_number(new) and self._has(old)):
            outside.starts.pop(self, None)
        elif self not in self.owner.written:
            outside.starts[self] = old

    def _has(self, old: Any) -> bool:
        return self.peek() is old


class Change(_Part):
    """An attribute of an outside object, or a global."""

    __slots__ = ()

    def peek(self) -> Any:
        return self.owner.changed.get(self.key, self.owner.read.get(self.key, UNKNOWN))

    def get(self) -> Any:
        return tracer().outside.member(self.owner, self.key)

    def put(self, value: Any) -> None:
        self.owner.changed[self.key] = value


class Entry(_Part):
    """An item of an outside container. A position is not negative."""

    __slots__ = ()

    def peek(self) -> Any:
        owner, key = self.owner, self.key
        if owner.contents is not None:
            return owner.contents[key] if replay.holds(owner.contents, key) else UNKNOWN
        return owner.stored.get(key, UNKNOWN if owner.edits else owner.read.get((key,), UNKNOWN))

    def _has(self, old: Any) -> bool:
        if type(self.owner.example) is collections.Counter and type(old) is int and self.peek() is UNKNOWN:
            return holds(self.owner, self.key) is False or super()._has(old)
        return item(self.owner, self.key) is old or super()._has(old)

    def get(self) -> Any:
        found = item(self.owner, self.key)
        return tracer().outside.contents(self.owner)[self.key] if found is UNKNOWN else found

    def put(self, value: Any) -> None:
        (self.owner.stored if self.owner.contents is None else self.owner.contents)[self.key] = value


# Reading one item


def is_plain_key(key: Any) -> bool:
    return all(map(is_plain_key, key)) if type(key) is tuple else is_constant(key)


def latest(owner: OutsideObject, key: Any) -> Any:
    """What the program has left at `key`: a value, UNBOUND if it is deleted, UNKNOWN, or the entry if untouched."""
    if owner.contents is not None or not is_plain_key(key) or not isinstance(owner.example, dict | list):
        return UNKNOWN
    if key in owner.stored:
        return owner.stored[key]
    is_list = isinstance(owner.example, list)
    for _, name, args, *_ in reversed(owner.edits):
        if name in ("__setitem__", "setdefault", "__delitem__", "take"):
            named = known(args[0])
            if key == (named + tracer().outside.length(owner) if is_list and named < 0 else named):
                return UNBOUND if name in ("__delitem__", "take") else args[1]
        elif name != "extend" or key >= len(owner.example):
            return UNKNOWN
    return Entry(owner, key)


def holds(owner: OutsideObject, key: Any) -> Any:
    """Whether there is an item at `key`, or UNKNOWN."""
    found = latest(owner, key)
    if type(found) is Entry:
        return (key,) in owner.read or ask(replay.holds, owner, key)
    return found if found is UNKNOWN else found is not UNBOUND


def item(owner: OutsideObject, key: Any) -> Any:
    """The item at `key`, or UNKNOWN if there may be none."""
    found = latest(owner, key)
    if type(found) is Entry:
        return tracer().outside.item(owner, key) if replay.holds(owner.example, key) else UNKNOWN
    return UNKNOWN if found is UNBOUND else found


def has_changed_items(owner: OutsideObject) -> bool:
    return bool(owner.edits) or any(type(slot) is Entry for slot in owner.written)


def keeps_its_length(owner: OutsideObject) -> bool:
    if owner.contents is not None:
        return False
    if isinstance(owner.example, list):
        return all(edit.name == "__setitem__" for edit in owner.edits)
    return not owner.edits and all((key,) in owner.read for key in owner.stored)


# Edits. None is made inside a region, since it could not be undone.


def is_blind(owner: OutsideObject, name: str) -> bool:
    kinds = (kind for kind, names in _BLIND.items() if name in names)
    return owner.contents is None and isinstance(owner.example, tuple(kinds))


def record(owner: OutsideObject, name: str, *args: Any, **kwargs: Any) -> None:
    """Note an edit. If the contents have been read, it is for the caller to make it there."""
    settle(owner)
    tracer().outside.writes += 1
    if name == "append":
        name, args = "extend", (list(args),)
    _forget_sources(owner, args)
    if name == "extend" and owner.edits and owner.edits[-1].name == name:
        owner.edits[-1].args[0].extend(*args)
    else:
        owner.edits.append(Edit(next(clock), name, (copy.copy(*args),) if name == "extend" else args, kwargs))


def record_pop(owner: OutsideObject, key: Any, value: Any) -> Any:
    """Another thread may take the same item meanwhile, so the replay makes sure that it is still there."""
    if (source := owner.sources.get(id(value))) is None:
        record(owner, "__delitem__", key)
    else:
        record(owner, "take", key, OutsideObject(source, None, "", ""), owner.name)
    return value


def _forget_sources(owner: OutsideObject, args: tuple[Any, ...]) -> None:
    """What the program puts in is made anew by the replay, so it is no longer the object that was read."""
    for x in args:
        for each in (x, *x) if isinstance(x, MUTABLE) else [x]:
            owner.sources.pop(id(each), None)


def store_anywhere(owner: OutsideObject, key: Any, value: Any) -> None:
    """`owner[key] = value`, for a key that need not be known until the run."""
    if isinstance(owner.example, list):
        found, position = Computed(len, (owner.source,)), as_size(key)
        length = as_size(tracer().outside.load(found, len(owner.example), f"len({owner.name})"))
        require([position + length, length - position - 1], IndexError, "list assignment index out of range")
    record(owner, "__setitem__", key, value)


def settle(owner: OutsideObject) -> None:
    """Turn the assignments to items into edits, before their keys come to mean something else."""
    for slot in [slot for slot in owner.written if type(slot) is Entry]:
        (time, condition), start = owner.written.pop(slot), tracer().outside.starts.pop(slot, None)
        if condition is not False:
            owner.edits.append(Edit(time, "__setitem__", (slot.key, slot.get()), {}, condition, start))
            _forget_sources(owner, owner.edits[-1].args[1:])
    owner.stored.clear()


def catch_up(owner: OutsideObject) -> None:
    """Make the changes so far to the contents, which have just been read."""
    for _, name, args, kwargs, *_ in owner.edits:
        if name in ("__setitem__", "take"):
            args = (known(args[0]), *args[1:])
        name, args = ("__delitem__", args[:1]) if name == "take" else (name, args)
        getattr(owner.contents, name)(*args, **kwargs)
    for key, value in owner.stored.items():
        owner.contents[key] = value
    owner.stored.clear()


# After tracing


def changed_members(owner: OutsideObject) -> list[str]:
    written = [slot.key for slot, (_, flag) in owner.written.items() if type(slot) is Change and flag is not False]
    return [name for name in written if owner.changed[name] is not owner.read.get(name, UNBOUND)]


def changes_items(owner: OutsideObject) -> bool:
    settle(owner)
    return bool(owner.edits)


def effects(owner: OutsideObject, is_namespace: bool, export: Callable[[Any], Any]) -> Iterator[tuple[int, Computed]]:
    """Each with the time at which the program made it."""
    outside = tracer().outside

    def effect(condition: Any, change: Any, *args: Any) -> Computed:
        if condition is True:
            return Computed(change, (owner.source, *args))
        return Computed(replay.when, (owner.source, export(condition), change, *args))

    for name in changed_members(owner):
        (time, condition), value = owner.written[Change(owner, name)], owner.changed[name]
        if type(value) is TaggedUnion:  # it has no value only where it was not assigned
            value = TaggedUnion(value.tag, {k: x for k, x in value.options.items() if x is not UNBOUND}, value.location)
        if (start := outside.starts.get(Change(owner, name))) is not None:
            increase = replay.increase_global if is_namespace else replay.increase_attribute
            yield time, effect(condition, increase, name, export(value), export(start))
        else:
            assign = operator.setitem if is_namespace else replay.set_attribute
            yield time, effect(condition, assign, name, export(value))
    settle(owner)
    for time, name, args, kwargs, condition, start in owner.edits:
        if name == "take":
            yield time, effect(condition, replay.take, *map(export, args))
            continue
        if name == "setdefault":
            args = (*args, list(_defaults_in(args[1], set())))
        elif start is not None:
            name, args = "increase", (*args, start)
        yield time, effect(condition, replay.edit, name, export(args), export(kwargs) if kwargs else Fixed({}))


def _defaults_in(x: Any, seen: set[int]) -> Iterator[tuple[Any, Any]]:
    if id(x) not in seen and (pair := tracer().outside.defaults.get(id(x))):
        seen.add(id(x))
        yield pair
        for inner in x.values() if isinstance(x, dict) else ():
            yield from _defaults_in(inner, seen)
