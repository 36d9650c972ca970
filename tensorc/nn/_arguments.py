"""What the layers share: checks of their arguments, and gradients of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._gradients import custom_vjp
from ..frontend.arrays.array import Array, wrap
from ..frontend.arrays.broadcasting import require_same_shape
from ..frontend.arrays.conversion import as_array, as_sizes, convert, truth
from ..frontend.arrays.scalars import widen
from ..frontend.model.stand_ins import type_of
from ..frontend.trace.active import builder, current, require, shape_text
from ..ir import F32, Shape, Size, size_of, sizes

# A NumPy array outside a compiled function, and a traced one inside.
Tensor: TypeAlias = Any
Ints: TypeAlias = int | Sequence[int]


def shape_error(message: str, x: Tensor) -> BaseException:
    return current().error(ValueError, f"{message}, but has shape {shape_text(x.sizes)}", x.sizes)


def ranked(name: str, what: str, x: Tensor, *ranks: int) -> Array:
    x = as_array(x)
    if x.ndim not in ranks:
        raise shape_error(f"{name}: {what} must have {' or '.join(map(str, ranks))} axes", x)
    return x


def shaped(name: str, what: str, x: Tensor, shape: Shape) -> Array:
    x = as_array(x)
    require_same_shape(x.sizes, shape, f"{name}: the shape of {what} and the one it should have differ")
    return x


def updatable(name: str, what: str, x: Tensor) -> Array:
    """An argument that is written in place. Anything but an array would be converted, and the copy written."""
    if not isinstance(x, Array):
        raise TypeError(f"{name}: {what} is updated in place, so it must be an array, not {type_of(x).__name__}")
    return x


def floating(name: str, x: Tensor, what: str = "input") -> Array:
    x = as_array(x)
    if x.dtype.kind != "f":
        raise TypeError(f"{name}: {what} must hold floats, not {x.dtype}")
    return x


def integers(name: str, what: str, x: Tensor) -> Array:
    x = as_array(x)
    if x.dtype.kind not in "iu":
        raise TypeError(f"{name}: {what} must hold integers, not {x.dtype}")
    return x


def as_type(x: Tensor, dtype: Any) -> Tensor:
    return x if getattr(x, "dtype", None) is np.dtype(dtype) else wrap(convert(x, np.dtype(dtype)))


def widened(x: Tensor) -> Tensor:
    """Sums of float16 are computed in float32."""
    return as_type(x, F32) if x.dtype == np.float16 else x


def arange(count: Size) -> Tensor:
    return wrap(builder().iota(sizes.axis(0), (count,)))


def per_axis(name: str, what: str, value: Ints, rank: int, least: int) -> Shape:
    """An option that is one integer for every axis, or one for each."""
    found = as_sizes(value)
    if len(found) not in (1, rank):
        raise ValueError(f"{name}: {what} must be an integer or {rank} of them, not {len(found)}")
    for n in found:
        require([n - least], ValueError, f"{name}: {what} must be at least {least}, not {{}}", n)
    return found * (rank // len(found))


def require_range(name: str, what: str, x: Tensor, stop: Size, error: type[Exception] = IndexError) -> None:
    """Check that `0 <= x < stop` throughout an array of integers."""
    values = widen(x.read())
    high, low = (size_of(builder().reduce(fn, values, range(values.rank))) for fn in ("maximum", "minimum"))
    message = f"{name}: {what} {{}} is not in range({{}})"
    require([stop - 1 - sizes.maximum(high, -1)], error, message, high, stop)
    require([low], error, message, low, stop)


def require_fraction(name: str, what: str, x: Any) -> None:
    current().require_true(truth((x >= 0) & (x <= 1)), ValueError, f"{name}: {what} must be between 0 and 1")


def one_of(name: str, what: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name}: {what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def with_gradient(fn: Callable[..., Tensor], gradients: Callable[..., Sequence[Tensor]], *args: Tensor) -> Tensor:
    """`fn(*args)`, whose cotangent `g` gives `args` the cotangents `gradients(g, *args)`."""
    custom = custom_vjp(fn)
    custom.defvjp(lambda *args: (custom(*args), args), lambda args, g: tuple(gradients(g, *args)))
    return custom(*args)
