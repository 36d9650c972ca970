"""A branch, of which only the chosen side is computed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..ir import BOOL, Value
from . import _traced
from ._names import missing
from ._traced import builder, current
from .gof.fg import Choice
from .tensor.var import as_tensor_variable

Side = Callable[[], Sequence[Value]]


@dataclass(frozen=True)
class IfElse(Choice):
    def infer(self, *inputs: Any) -> list[Any]:
        condition, *sides = inputs
        if condition.ndim:
            raise TypeError("the condition of ifelse must be a scalar; use switch to choose element by element")
        types = []
        for a, b in zip(sides, sides[len(sides) // 2 :]):
            if (a.dtype, a.ndim) != (b.dtype, b.ndim):
                raise TypeError(f"the two sides of ifelse must have one type, but are {a.type} and {b.type}")
            types.append(a.type.clone(broadcastable=map(min, a.broadcastable, b.broadcastable)))
        return types

    def reads(self, position: int) -> bool:
        return position > 0

    def choose(self, condition: Value, sides: Sequence[Side], types: Sequence[Any]) -> list[Value]:
        then, otherwise = (functools.partial(_failing_late, side, types) for side in sides)
        return list(builder().branch(_traced.cast(condition, BOOL), then, otherwise))

    def replay(self, values: Sequence[Value], wanted: Sequence[int]) -> list[Value]:
        then, otherwise = ([values[first + k] for k in wanted] for first in (1, 1 + len(values) // 2))
        return list(builder().branch(_traced.cast(values[0], BOOL), lambda: then, lambda: otherwise))


def _failing_late(side: Side, types: Sequence[Any]) -> Sequence[Value]:
    """A side that cannot work for these sizes raises only if it is chosen."""
    try:
        return side()
    except (AssertionError, IndexError, ValueError) as error:
        current().fail(error)
        return [builder().empty(kind.numpy_dtype, (1,) * kind.ndim) for kind in types]


def ifelse(condition: Any, then_branch: Any, else_branch: Any, name: str | None = None) -> Any:
    """Each side is a variable, or a list or tuple of them."""
    several = isinstance(then_branch, list | tuple)
    then, otherwise = ([*side] if isinstance(side, list | tuple) else [side] for side in (then_branch, else_branch))
    if len(then) != len(otherwise):
        raise ValueError(f"one side of ifelse has {len(then)} values, and the other {len(otherwise)}")
    pairs = [_alike(as_tensor_variable(a), as_tensor_variable(b)) for a, b in zip(then, otherwise)]
    outputs = IfElse().make_node(condition, *[a for a, _ in pairs], *[b for _, b in pairs]).outputs
    return type(then_branch)(outputs) if several else outputs[0]


def _alike(a: Any, b: Any) -> tuple[Any, Any]:
    """A constant takes the other side's dtype, if that loses nothing."""
    if a.dtype != b.dtype:
        for constant, other in ((b, a), (a, b)):
            if hasattr(constant, "data") and (constant.data.astype(other.dtype) == constant.data).all():
                return a.astype(other.dtype), b.astype(other.dtype)
    return a, b


__getattr__ = missing(__name__)
