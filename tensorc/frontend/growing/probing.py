"""The search of a hash table, in the order of CPython's sets: ten slots in a row, and then a jump by more of the hash.

Each use of a dict has a copy of these loops. They are built directly, since the evaluator takes several tracings.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import F64, I64, Index, Size, Value
from ..arrays.array import Array
from ..arrays.conversion import lift
from ..arrays.scalars import Scalar, as_size, integer, weak
from ..model.python_trace import tracer
from ..trace.active import builder
from ..trace.conditions import false, negate, true
from . import items
from .containers import KEY, STATE
from .hashing import hashed
from .items import ITEM
from .rows import Rows
from .vectors import Vector

_SLOTS = (ITEM, "int64")


def is_there(entries: Vector, at: Any) -> Any:
    return tracer().call(operator.is_, items.get(entries, at, STATE), items.THERE)


def _probe(key: Any, mask: Any, read: Callable[[Size], Value], goes_on: Callable[..., Any]) -> list[Any]:
    """The entry and the slot at which the search ends, and the last slot that `goes_on` has marked, or -1."""
    b, start = builder(), hashed(key)

    def step(_: Size, __: Value, *state: Value) -> list[Value]:
        code, first, slot, _at, _last, marked = map(Scalar, state)
        at = Scalar(read(as_size(slot)))
        again, is_marked = b.branch((at >= 0).read(), lambda: goes_on(at), lambda: [false(), false()])
        is_in_a_row, rest = (slot < first + 9) & (first + 9 <= mask), (code >> 5) & (2**59 - 1)
        far = (5 * first + 1 + rest) & mask
        following = [_where(is_in_a_row, *pair) for pair in ((code, rest), (first, far), (slot + 1, far))]
        return [again, *following, at.read(), slot.read(), _where(Scalar(is_marked), slot, marked)]

    init = [true(), start.read(), *[(start & mask).read()] * 2, *[b.constant(-1)] * 3]
    return list(map(Scalar, b.loop(None, init, step, conditional=True)[4:]))


def _where(condition: Any, a: Any, b: Any) -> Value:
    return builder().elementwise("where", condition.read(), a.read(), b.read())


def find(entries: Vector, slots: Vector, key: Any, reuses: bool) -> tuple[Any, Any]:
    """The key's entry or -1, and then the slot in which it would go. One that `reuses` may be of a removed entry."""

    def goes_on(at: Any) -> list[Value]:
        if not entries.rows.kinds_at((KEY,)):
            return [false(), false()]
        there = lift(is_there(entries, at)).read()
        same = lift(tracer().call(bool, tracer().call(operator.eq, items.get(entries, at, KEY), key))).read()
        return [negate(builder().elementwise("bitwise_and", there, same)), negate(there) if reuses else false()]

    key = entries.declared(KEY, key) if entries.declared else key
    mask = Scalar(builder().scalar(slots.field("length") - 1))
    at, slot, removed = _probe(key, mask, lambda slot: slots.take(slot, within=_SLOTS).columns[_SLOTS], goes_on)
    return at, Scalar(_where(removed < 0, slot, removed)) if reuses else slot


def reindex(entries: Vector, slots: Vector, order: Array, above: Any) -> None:
    """Make a power of two of slots, more than `above`, and enter these entries in turn."""
    b = builder()
    exponent = Scalar(b.cast(b.cast(b.scalar(as_size(above)), F64), I64, bits=True)) >> 52
    size = as_size(1 << np.maximum(exponent - 1022, 3))
    b.facts.assume(size - 8)

    def enter(k: Size, table: Value) -> list[Value]:
        at, mask = order.read(Index((k,))), Scalar(b.scalar(size - 1))
        key = items.get(entries, weak(at), KEY)
        _, slot, _ = _probe(key, mask, lambda slot: b.subtensor(table, Index((slot,))), lambda _: [true(), false()])
        return [b.set_subtensor(table, Index((as_size(slot),)), at, unique=True)]

    table = b.full((size,), b.constant(-1))
    if entries.rows.kinds_at((KEY,)):
        (table,) = b.loop(order.sizes[0], [table], enter)
    slots.renew(integer(size))
    slots.put(0, Rows((size,), {_SLOTS: table}), (size,))
