"""What a node may call while it is replayed. No other module of this package imports the front end.

The functions here take and give IR values, so nothing is ever shared or changed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tensorc

from .._gradients.recording import Recording
from ..frontend.arrays.array import Array, wrap
from ..frontend.arrays.broadcasting import require_equal, require_same_shape, spread
from ..frontend.arrays.conversion import as_shape, from_nested, lift
from ..frontend.arrays.indexing import Selection, fitted, select
from ..frontend.arrays.magnitudes import magnitude
from ..frontend.arrays.python_numbers import LARGEST, count_atoms
from ..frontend.arrays.scalars import at_least, at_most, integer, is_negative, length, simplify
from ..frontend.arrays.ufuncs import compute
from ..frontend.library import implementation
from ..frontend.specs import Spec
from ..frontend.trace.active import builder, current, require, same, shape_text
from ..frontend.trace.storage import with_shape
from ..ir import Shape, Value

# Passed on from the front end.
__all__ = [
    "LARGEST", "Array", "Selection", "Spec", "as_shape", "at_least", "at_most", "builder", "compute", "count_atoms",
    "current", "fitted", "from_nested", "implementation", "integer", "is_negative", "length", "magnitude", "require",
    "require_equal", "same", "select", "shape_text", "simplify", "spread", "with_shape", "wrap",
]  # fmt: skip

Linearised = tuple[list[Value], Callable[[Sequence[Value]], list[Value]]]


def read(x: Any) -> Value:
    return lift(x).read()


def cast(x: Value, dtype: Any) -> Value:
    return builder().cast(x, np.dtype(dtype))


def call(fn: Callable[..., Any], *args: Any, **options: Any) -> Value:
    """A function of NumPy's or of tensorc's, on values."""
    return read((implementation(fn) or fn)(*[wrap(x) if isinstance(x, Value) else x for x in args], **options))


def conform(x: Value, shape: Shape, what: str) -> Value:
    """`x`, checked to have `shape` and with its sizes spelt that way."""
    require_same_shape(x.shape, shape, what)
    return with_shape(x, shape)


def on_host(fn: Callable[[Any], None], x: Value) -> None:
    tensorc.host(fn)(wrap(x))


def host_results(fn: Callable[..., Any], args: Sequence[Value], kinds: Sequence[Spec]) -> list[Value]:
    return [read(y) for y in tensorc.host(fn, tuple(kinds))(*map(wrap, args))]


def is_differentiating() -> bool:
    return current().in_theano_gradient


def stop_gradient(x: Value) -> Value:
    return call(tensorc.stop_gradient, x) if x.dtype.kind in "fc" and is_differentiating() else x


def vjp(fn: Callable[..., Sequence[Value]], args: Sequence[Value], nonlinear: bool = False) -> Linearised:
    """The results of `fn`, and the function from a gradient for each of them to one for each of `args`.

    If what follows is `nonlinear`, a gradient of 0 does not cancel an infinite slope.
    """
    trace = current()
    outer, trace.in_theano_gradient = trace.in_theano_gradient, True
    try:
        recording = Recording(lambda *xs: [wrap(y) for y in fn(*map(read, xs))], list(map(wrap, args)))
    finally:
        trace.in_theano_gradient = outer
    values = [read(y) for y in recording.result]

    def pull_back(gradients: Sequence[Value]) -> list[Value]:
        what = "a gradient and its variable differ in shape"
        given = [wrap(conform(cast(g, y.dtype), y.shape, what)) for g, y in zip(gradients, values, strict=True)]
        return [read(g) for g in recording.pullback(given, nonlinear)]

    return values, pull_back


def with_convention(fn: Callable[..., Value], backward: Callable[..., Sequence[Value]], *args: Value) -> Value:
    """`fn(*args)`, whose gradients are `backward(gradient, result, *args)` where Theano's differ from tensorc's."""
    if args[0].dtype.kind != "f":
        return fn(*args)
    return with_gradients(lambda *xs: [fn(*xs)], backward, args)[0]


def with_gradients(
    fn: Callable[..., Sequence[Value]], backward: Callable[..., Sequence[Value | None]], args: Sequence[Value]
) -> list[Value]:
    """The same for several results: `backward(*gradients, *results, *args)`."""
    if not is_differentiating():
        return list(fn(*args))

    def forward(*xs: Any) -> Any:
        results = marked(*xs)
        return results, (*results, *xs)

    def pull_back(saved: Any, given: Any) -> Any:
        values = [read(g if g is not None else np.zeros_like(y)) for g, y in zip(given, saved)]
        return tuple(None if g is None else wrap(g) for g in backward(*values, *map(read, saved)))

    marked = tensorc.custom_vjp(lambda *xs: tuple(map(wrap, fn(*map(read, xs)))))
    marked.defvjp(forward, pull_back)
    return [read(y) for y in marked(*map(wrap, args))]
