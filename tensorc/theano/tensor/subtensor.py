"""Indexing, and the functional updates that undo it.

A key is kept as a template, in which each `HOLE` stands for the next input:

    x[i, 1:n]       Subtensor((HOLE, Slice(1, HOLE, None)))(x, i, n)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...ir import Value
from .. import _traced
from .._names import missing
from .._traced import Selection, builder, fitted, select, spread, wrap
from ..gof.graph import Constant, Op
from .arrange import dimshuffle, flatten
from .elemwise import cast, clip, common_pattern
from .library import call
from .shapes import as_axis, integer_entries, make_vector
from .type import TensorType, is_discrete
from .var import as_tensor_variable

__all__ = [
    "AdvancedIndexingError", "advanced_inc_subtensor1", "advanced_set_subtensor1", "advanced_subtensor1", "choose",
    "flatnonzero", "getitem", "inc_subtensor", "nonzero", "nonzero_values", "set_subtensor", "take",
]  # fmt: skip

HOLE = "?"
Key = tuple[Any, ...]


class AdvancedIndexingError(TypeError):
    pass


class Slice(NamedTuple):
    start: Any = None
    stop: Any = None
    step: Any = None

    def __repr__(self) -> str:
        return ":".join("" if bound is None else str(bound) for bound in self).removesuffix(":")


def _fill(key: Key, fillings: Sequence[Any]) -> Key:
    rest = iter(fillings)

    def filled(item: Any) -> Any:
        return slice(*map(filled, item)) if isinstance(item, Slice) else next(rest) if item == HOLE else item

    return tuple(map(filled, key))


def _select(x: Value, key: Key, indices: Sequence[Value]) -> Selection:
    return select(x.shape, _fill(key, [wrap(index) for index in indices]))


def _axes_used(item: Any) -> int:
    return item.ndim if getattr(item, "dtype", None) == "bool" else int(item is not None and item is not ...)


def _pattern(x: Any, key: Key) -> list[bool]:
    """The broadcast pattern of `x[key]`, by NumPy's rule for where the axes of index arrays go."""
    own = iter(x.broadcastable)
    pattern: list[bool] = []
    places: list[int] = []
    picked, first = [], 0
    for place, item in enumerate(key):
        used = [next(own) for _ in range(_axes_used(item))]
        if item is None:
            pattern.append(True)
        elif isinstance(item, slice):
            reaches = item.stop is None or (isinstance(item.stop, int) and item.stop > 0)
            forwards = item.step is None or (isinstance(item.step, int) and item.step > 0) or item.stop is None
            pattern.append(used[0] and item.start in (None, 0) and reaches and forwards)
        else:
            first = first if places else len(pattern)
            places.append(place)
            picked.append(() if isinstance(item, int) else (False,) if item.dtype == "bool" else item.broadcastable)
    if places and places[-1] - places[0] >= len(places):
        first = 0
    return [*pattern[:first], *common_pattern(picked), *pattern[first:], *own]


@dataclass(frozen=True)
class Subtensor(Op):
    key: Key

    moves_only = True

    def infer(self, *inputs: Any) -> TensorType:
        return TensorType(inputs[0].dtype, _pattern(inputs[0], _fill(self.key, inputs[1:])))

    def reads(self, position: int) -> bool:
        return position == 0

    def emit(self, *values: Value) -> Value:
        return builder().subtensor(values[0], _select(values[0], self.key, values[1:]).where)

    def __str__(self) -> str:
        return f"Subtensor{{{', '.join(map(str, self.key))}}}"


@dataclass(frozen=True)
class IncSubtensor(Op):
    key: Key
    set_instead_of_inc: bool

    moves_only = True

    def infer(self, *inputs: Any) -> TensorType:
        x, y, *indices = inputs
        rank = Subtensor(self.key).infer(x, *indices).ndim
        if y.ndim > rank:
            raise TypeError(f"Trying to increment a {rank}-dimensional subtensor with a {y.ndim}-dimensional value")
        return x.type

    def reads(self, position: int) -> bool:
        return position < 2

    def widens(self, position: int) -> bool:
        return True

    def emit(self, *values: Value) -> Value:
        x, y, *indices = values
        b, (index, _, unique) = builder(), _select(x, self.key, indices)
        if not self.set_instead_of_inc and is_discrete(x.dtype) and not is_discrete(y.dtype):
            raise TypeError(f"cannot increment a subtensor of {x.dtype} by {y.dtype}; cast one of them")
        y = fitted(wrap(y), x.dtype, index.shape)
        if unique or not self.set_instead_of_inc:
            return b.set_subtensor(x, index, y, "" if self.set_instead_of_inc else "add", unique)

        def backward(gradient: Value, *unused: Value) -> list[Value]:
            """A row that a later one overwrites gets its gradient all the same."""
            return [b.set_subtensor(gradient, index, b.constant(0, x.dtype)), b.subtensor(gradient, index)]

        return _traced.with_convention(lambda x, y: b.set_subtensor(x, index, y), backward, x, spread(y, index.shape))

    def __str__(self) -> str:
        return f"IncSubtensor{{{'Set' if self.set_instead_of_inc else 'Inc'}; {', '.join(map(str, self.key))}}}"


def _entry(item: Any, is_bound: bool = False) -> Any:
    """An item of a key as None, Ellipsis, an int, a variable or a slice of those."""
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        return slice(*[_entry(bound, is_bound=True) for bound in (item.start, item.stop, item.step)])
    is_empty = isinstance(item, list | tuple) and not item
    index = as_tensor_variable(np.zeros(0, "int64") if is_empty else item)
    if not is_discrete(index.dtype) or (index.dtype == "bool" and not index.ndim):
        raise TypeError(f"an index must be an integer, an array of integers or a mask, not {index.type}")
    if is_bound and index.ndim:
        raise TypeError(f"the bound of a slice must be a scalar, not {index.type}")
    return int(index.data) if isinstance(index, Constant) and not index.type.ndim else index


def _expand(x: Any, key: Any) -> list[Any]:
    if isinstance(key, list) and any(item is None or item is ... or isinstance(item, slice) for item in key):
        key = tuple(key)  # as in the NumPy of Theano's day
    items = [_entry(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare = x.ndim - sum(map(_axes_used, items))
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of {x.ndim} dimensions")
    if items.count(...) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    return [part for item in items for part in ([slice(None)] * spare if item is ... else [item])]


def getitem(x: Any, key: Any) -> Any:
    items = _expand(x, key)
    if None in items and not any(getattr(item, "ndim", 0) for item in items):
        axes = iter(range(x.ndim))
        x = dimshuffle(x, ["x" if item is None else next(axes) for item in items])
        items = [slice(None) if item is None else item for item in items]
        if all(item == slice(None) for item in items):
            return x
    while items and items[-1] == slice(None):
        items.pop()
    indices: list[Any] = []

    def template(item: Any) -> Any:
        if isinstance(item, slice):
            return Slice(*map(template, (item.start, item.stop, item.step)))
        if item is None or isinstance(item, int):
            return item
        indices.append(item)
        return HOLE

    op = Subtensor(tuple(map(template, items)))
    result = None if indices or len(items) != 1 else _pick_entries(x, items[0])
    if result is None:
        return op(x, *indices)
    result._picked_from = op, [x]
    return result


def _pick_entries(x: Any, item: int | slice) -> Any:
    """A new variable for part of a vector whose elements are known, such as a shape."""
    known = integer_entries(x)
    if known is None or (isinstance(item, int) and not -len(known) <= item < len(known)):
        return None
    if isinstance(item, slice):
        return _vector(known[item], x.dtype, _pattern(x, (item,)))
    return known[item].owner.clone().outputs[known[item].index] if known[item].owner else known[item].copy()


def _vector(items: Sequence[Any], dtype: str, pattern: Sequence[bool]) -> Any:
    vector = make_vector(*items, dtype=dtype)
    vector.type = TensorType(dtype, pattern)
    return vector


def _edit_entries(x: Any, op: IncSubtensor, y: Any) -> Any:
    """`op(x, y)` element by element, if `x` is a vector like a shape."""
    known, new = integer_entries(x), integer_entries(y) if y.ndim else [y]
    if known is None or new is None or len(op.key) != 1 or not is_discrete(y.dtype):
        return None
    (item,) = _fill(op.key, ())
    if isinstance(item, int) and (y.ndim or not -len(known) <= item < len(known)):
        return None
    places: Any = [item] if isinstance(item, int) else range(len(known))[item]
    if len(new) not in (1, len(places)):
        return None
    for k, value in zip(places, new * len(places)):
        known[k] = cast(value if op.set_instead_of_inc else known[k] + value, x.dtype)
    return _vector(known, x.dtype, x.broadcastable)


def inc_subtensor(
    x: Any, y: Any, inplace: bool = False, set_instead_of_inc: bool = False, tolerate_inplace_aliasing: bool = False
) -> Any:
    """The tensor that `x` is a subtensor of, with `y` added to that part."""
    x, y = as_tensor_variable(x), as_tensor_variable(y)
    read, inputs = getattr(x, "_picked_from", (x.owner.op, x.owner.inputs) if x.owner else (None, []))
    if not isinstance(read, Subtensor):
        raise TypeError(f"{x} is not the result of indexing; write set_subtensor(x[index], y)")
    op, (whole, *indices) = IncSubtensor(read.key, set_instead_of_inc), inputs
    y = cast(y, whole.dtype) if is_discrete(y.dtype) and not is_discrete(whole.dtype) else y
    return (not indices and _edit_entries(whole, op, y)) or op(whole, y, *indices)


def set_subtensor(x: Any, y: Any, inplace: bool = False, tolerate_inplace_aliasing: bool = False) -> Any:
    return inc_subtensor(x, y, set_instead_of_inc=True)


def advanced_subtensor1(x: Any, ilist: Any) -> Any:
    return getitem(as_tensor_variable(x), as_tensor_variable(ilist))


def advanced_inc_subtensor1(x: Any, y: Any, ilist: Any) -> Any:
    return inc_subtensor(advanced_subtensor1(x, ilist), y)


def advanced_set_subtensor1(x: Any, y: Any, ilist: Any) -> Any:
    return set_subtensor(advanced_subtensor1(x, ilist), y)


def take(a: Any, indices: Any, axis: int | None = None, mode: str = "raise") -> Any:
    a, indices = as_tensor_variable(a), as_tensor_variable(indices)
    a, axis = (flatten(a), 0) if axis is None else (a, as_axis(axis, a.ndim))
    if mode not in ("raise", "clip", "wrap"):
        raise ValueError(f"mode is 'raise', 'clip' or 'wrap', not {mode!r}")
    if mode != "raise":
        indices = clip(indices, 0, a.shape[axis] - 1) if mode == "clip" else indices % a.shape[axis]
    return getitem(a, (*[slice(None)] * axis, indices))


def _choose(a: Any, choices: Any, mode: Any) -> Any:
    return np.choose(a, choices, mode=mode)


def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Any:
    a, choices = as_tensor_variable(a), as_tensor_variable(choices)
    pattern = common_pattern([a.broadcastable, choices.broadcastable[1:]])
    return call(_choose, [a, choices], choices.dtype, pattern, mode=mode)


def _nonzero(a: Any, axis: int) -> Any:
    return np.nonzero(a)[axis]


def nonzero(a: Any, return_matrix: bool = False) -> Any:
    a = as_tensor_variable(a)
    if not a.ndim:
        raise ValueError("nonzero needs at least one dimension")
    mask = cast(a, "bool")
    found = tuple(call(_nonzero, [mask], "int64", [False], axis=axis) for axis in range(a.ndim))
    return as_tensor_variable(found) if return_matrix else found


def flatnonzero(a: Any) -> Any:
    return nonzero(flatten(a))[0]


def nonzero_values(a: Any) -> Any:
    return flatten(a)[flatnonzero(a)]


__getattr__ = missing(__name__)
