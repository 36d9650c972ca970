"""What a function of np.random will return, before it can be called.

Dtypes and ranks come from trying it on made-up arguments. Unless it is given a `size`, its lengths are known only
once the call returns.
"""

from __future__ import annotations

import contextlib
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ir import Shape, Size
from ..arrays.conversion import as_dtype, as_sizes
from ..arrays.operand import Operand
from ..arrays.scalars import as_size
from ..model.containers import flatten
from ..model.python_trace import tracer
from ..model.stand_ins import is_number
from ..trace.raised import natively
from ..trace.refusals import unsupported


class ExpectedResult(NamedTuple):
    """One array or number of a result. A length that is text is not known yet."""

    dtype: np.dtype
    shape: tuple[Size | str, ...]
    kind: type


def predict(
    label: str, fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[ExpectedResult], Callable[[Sequence[Any]], Any]]:
    """The parts of `fn(*args, **kwargs)`, and a function that puts them together."""
    result = _try(fn, args, kwargs)
    if result is None:
        return [], lambda _: None
    parts = list(result) if isinstance(result, tuple) else [result]
    if not all(is_number(part) or isinstance(part, np.ndarray) for part in parts):
        raise unsupported(f"{label} cannot be compiled, since it gives more than arrays and numbers", "call it outside")
    shapes = _shapes(label.rpartition(".")[2], _by_name(fn, args, kwargs))
    expected = []
    for number, (part, shape) in enumerate(itertools.zip_longest(parts, shapes[: len(parts)])):
        if shape is None or len(shape) != np.ndim(part):
            shape = tuple(f"{number}.{axis}" for axis in range(np.ndim(part)))
        expected.append(ExpectedResult(as_dtype(np.asarray(part).dtype), shape, type(part)))
    return expected, lambda items: tuple.__new__(type(result), items) if isinstance(result, tuple) else items[0]


def _try(fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    leaves, rebuild = flatten((args, kwargs))
    errors: list[Exception] = []
    # `choice` needs its lengths to agree.
    for real_sizes in (True, False):
        for numbers in (itertools.count(2), itertools.count(2 + len(leaves), -1), itertools.repeat(2)):
            made_args, made_kwargs = rebuild([_made_up(leaf, numbers, real_sizes) for leaf in leaves])
            try:
                with warnings.catch_warnings(action="ignore"):
                    return natively(fn, *made_args, **made_kwargs)
            except Exception as error:
                errors.append(error)
    raise errors[0]


def _made_up(x: Any, numbers: Iterator[int], real_sizes: bool) -> Any:
    """Integers that differ, probabilities that add up to 1, and matrices that are positive definite."""
    if not isinstance(x, Operand):
        return x

    def example(size: Size, otherwise: int) -> int:
        hint = tracer().hint(size) if real_sizes else None
        return otherwise if hint is None else hint

    shape = tuple(example(n, 2) for n in x.sizes)
    if x.dtype.kind in "iu":
        value: Any = example(as_size(x), next(numbers)) if x.python_type is int else next(numbers)
    else:
        value = 1 / max(shape[-1], 1) if shape else 0.25 + next(numbers) / 64
    made = np.full(shape, value, x.dtype)
    if len(shape) > 1:
        made += np.eye(*shape[-2:], dtype=x.dtype)
    return made if x.python_type is np.ndarray else x.python_type(made)


def _by_name(fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    with contextlib.suppress(TypeError, ValueError):  # older NumPy does not describe its builtins
        return {name: x for name, x in inspect.signature(fn).bind(*args, **kwargs).arguments.items() if x is not None}
    return kwargs


def _shapes(name: str, given: dict[str, Any]) -> list[Shape | None]:
    first = next(iter(given.values()), None)
    if "size" in given:
        return [as_sizes(given["size"])]
    return [first.sizes] if name == "permuted" and isinstance(first, Operand) else []
