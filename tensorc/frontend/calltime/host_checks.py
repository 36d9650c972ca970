"""Runs around a host function: checks that it gave what was expected, and changed nothing unseen."""

from __future__ import annotations

import collections
import functools
import gc
import operator
import pickle
import types
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir import UnsupportedError
from ...ir.core import record
from .introspection import fields, holds_attributes, is_constant
from .reachability import Reach, Roots

CLASH = "compiled code and a host function both use `%s`, and one of them changes it"
WAY_OUT = "pass the host function what it reads, and have it return what it changes"
_CONTAINERS = (list, tuple, set, collections.deque)


# Arguments and results


def call_on_copies(
    label: str, must_give_none: bool, fn: Any, args: Any, kwargs: Any, *originals: Any, spare: Any = ()
) -> Any:
    """All containers and objects in the call are copies, but for the `originals`, so a change to one would be lost.

    Nothing reads those again that are `spare`. Each is a path of keys, from a position or a keyword.
    """
    skipped, pending, copies = set(map(id, originals)), [fn, *args, *kwargs.values()], []
    unread = [id(functools.reduce(operator.getitem, path, kwargs if type(path[0]) is str else args)) for path in spare]
    while pending:
        if id(x := pending.pop()) in skipped or is_constant(x):
            continue
        if isinstance(x, np.ndarray):
            x.flags.writeable = False
        else:
            pending += (parts := _parts(x))
            copies += [(x, parts)] * (id(x) not in unread)
    result = fn(*args, **kwargs)
    for x, parts in copies:
        if not _are_same(parts, _parts(x)):
            raise UnsupportedError(
                f"the host function {label} changed a {type(x).__name__} that compiled code made, of which it has "
                "only a copy; have it return what it changes, or change a copy of its own"
            )
    if must_give_none and result is not None:
        raise UnsupportedError(
            f"the host function {label} returned a {type(result).__name__} that compiled code uses, but has no "
            'result spec; describe it, as in tensorc.host(fn, result="f64[]")'
        )
    return result


def _parts(x: Any) -> list[Any]:
    if isinstance(x, (dict, *_CONTAINERS)):
        return watch_items(x)
    if isinstance(x, types.MethodType):
        return [x.__self__]
    if isinstance(x, functools.partial):
        return [*x.args, *x.keywords.values()]
    kind: type = type(x)
    return watch_items(fields(x)) if holds_attributes(kind) else []


def misfit(item: np.ndarray, dtype: np.dtype) -> tuple[type[Exception], Any] | None:
    """The error and the culprit, if `item` cannot be held as `dtype`. Floats may round."""
    if item.dtype.kind in "iu" and dtype.kind in "iu":
        lost = (item < np.iinfo(dtype).min) | (item > np.iinfo(dtype).max)
    elif np.can_cast(item.dtype, dtype):
        return None
    elif np.can_cast(item.dtype, dtype, "same_kind"):
        with np.errstate(all="ignore"):
            cast = item.astype(dtype)
        lost = (np.isinf(cast.real) & ~np.isinf(item.real)) | (np.isinf(cast.imag) & ~np.isinf(item.imag))
    else:
        return TypeError, item.dtype
    return (OverflowError, item[lost][0]) if lost.any() else None


# What it can reach


def overlaps(arrays: Sequence[Any], *inputs: Any) -> tuple[bool, ...]:
    return tuple(isinstance(x, np.ndarray) and any(_may_share(x, y) for y in arrays) for x in inputs)


def _may_share(array: np.ndarray, buffer: Any) -> bool:
    try:
        return np.may_share_memory(array, buffer if isinstance(buffer, np.ndarray) else memoryview(buffer))
    except ValueError:  # it has been closed
        return False


def _allocation(array: Any) -> int | None:
    """The id of the array that owns the memory, if one does."""
    while isinstance(array, np.ndarray) and array.base is not None:
        array = array.base
    return id(array) if isinstance(array, np.ndarray) and array.flags.owndata else None


class _Walk:
    """A `Reach` that lasts from call to call, with its memory sorted by allocation."""

    def __init__(self, reach: Reach) -> None:
        self.reach, self._limit = reach, reach.weight * 9 // 8 + 16
        self._memory: dict[int | None, list[Any]] = {None: []}
        self._sorted = 0

    def update(self, roots: Roots) -> bool:
        """The limit bounds what it keeps alive that is no longer within reach."""
        return self.reach.update(roots) and self.reach.weight <= self._limit

    def overlaps(self, array: Any) -> bool:
        if not self.reach.memory or not isinstance(array, np.ndarray):
            return False
        for x in self.reach.memory[self._sorted :]:
            self._memory.setdefault(_allocation(x), []).append(x)
        self._sorted, key = len(self.reach.memory), _allocation(array)
        near = self.reach.memory if key is None else self._memory.get(key, []) + self._memory[None]
        return bool(near) and any(_may_share(array, x) for x in near)


# A walk keeps the user's objects alive, so a full collection drops it, as it would a cycle that held them.
_WALKS: dict[Allowed, _Walk] = {}


def _drop_walks(phase: str, info: dict[str, int], clear: Callable[[], None] = _WALKS.clear) -> None:
    if phase == "start" and info["generation"] == 2:
        clear()


@record
class Allowed:
    """What a host function could reach when the program was traced. Variables may since lead elsewhere."""

    packages: frozenset[str]
    keys: tuple[int | str, ...]  # of the arguments
    others: int
    members: tuple[Any, ...]  # for each outside object that the program uses: the names reached, WHOLE, or False
    shared: tuple[bool, ...]  # for each array

    def __call__(self, fn: Any, *given: Any) -> bool:
        """Whether it reaches no more now. `given` has the arguments, the other roots, the objects and the arrays."""
        count = len(self.keys) + self.others
        roots = Roots(fn, dict(zip(self.keys, given)), given[len(self.keys) : count])
        walk = _WALKS.pop(self, None)  # another thread makes its own meanwhile
        if not (covers := walk is not None and walk.update(roots) and self._covers(walk, given[count:])):
            if _drop_walks not in gc.callbacks:
                gc.callbacks.append(_drop_walks)
            covers = self._covers(walk := _Walk(Reach(roots, self.packages)), given[count:])
        if covers and walk:
            _WALKS[self] = walk
        return covers

    def _covers(self, walk: _Walk, used: Sequence[Any]) -> bool:
        for x, allowed in zip(used, self.members):
            if (names := walk.reach.parts_of(x)) is not False and not _is_within(names, allowed):
                return False
        for array, allowed in zip(used[len(self.members) :], self.shared):
            if not allowed and walk.overlaps(array):
                return False
        return True


def _is_within(names: Any, allowed: Any) -> bool:
    return allowed is None or (allowed is not False and names is not None and names <= allowed)


# What it changes. Each watcher gives a list, which stays the same for as long as its object does.


def watch_array(array: np.ndarray) -> list[Any]:
    return [zlib.crc32(np.ascontiguousarray(array).data)]


def watch_table(table: Any) -> list[Any]:
    return [zlib.crc32(pickle.dumps(table))]


def watch_items(x: Any) -> list[Any]:
    """Without running any method of a subclass."""
    base: Any = next((kind for kind in _CONTAINERS if isinstance(x, kind)), None)
    return [*dict.keys(x), *dict.values(x)] if isinstance(x, dict) else list(base.__iter__(x)) if base else []


def watch_member(name: str, owner: Any) -> list[Any]:
    return [owner.get(name) if type(owner) is dict else getattr(owner, name, None)]


def watch_names(owner: Any) -> list[Any]:
    return list(fields(owner))


def watching(watchers: list[tuple[str, Callable[..., list[Any]]]], where: str, call: Any, *given: Any) -> Any:
    """`given` has an object for each watcher, and then what `call` takes."""
    before = [watch(x) for (_, watch), x in zip(watchers, given)]
    result = call(*given[len(watchers) :])
    for (name, watch), x, old in zip(watchers, given, before):
        if not _are_same(old, watch(x)):
            raise UnsupportedError(f"{CLASH % name}; {WAY_OUT}{where}")
    return result


def _are_same(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and all(map(_same, old, new))


def _same(a: Any, b: Any) -> bool:
    made_anew = is_constant(a) or isinstance(a, types.MethodType | types.BuiltinMethodType)
    return a is b or (made_anew and type(a) is type(b) and a == b)
