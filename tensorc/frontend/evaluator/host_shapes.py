"""What a function of np.linalg, np.fft or np.random will return, before it can be called.

Dtypes and ranks come from trying it on made-up arguments. Shapes come from the rules below; where there is none, the
lengths are known only once the call returns.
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
from ..arrays.conversion import as_dtype, as_sizes, lift
from ..arrays.operand import Operand
from ..arrays.scalars import as_size, at_most, is_integer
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
    result = _try(label, fn, args, kwargs)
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


def _try(label: str, fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    leaves, rebuild = flatten((args, kwargs))
    errors: list[Exception] = []
    # A real matrix may be too large to factorise for nothing, while `choice` needs its lengths to agree.
    for real_sizes in (True, False) if "linalg" not in label else (False, True):
        for numbers in (itertools.count(2), itertools.count(2 + len(leaves), -1), itertools.repeat(2)):
            made_args, made_kwargs = rebuild([_made_up(leaf, numbers, real_sizes) for leaf in leaves])
            try:
                with warnings.catch_warnings(action="ignore"):
                    return natively(fn, *made_args, **made_kwargs)
            except Exception as error:
                errors.append(error)
    raise errors[0] if "linalg" not in label else errors[-1]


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
    if name in ("fftfreq", "rfftfreq") and is_integer(first):
        return [(as_size(first) // 2 + 1 if name == "rfftfreq" else as_size(first),)]
    if not isinstance(first, Operand) or not first.ndim:
        return []
    shape = first.sizes
    if name in ("inv", "cholesky", "matrix_power", "fftshift", "ifftshift", "permuted"):
        return [shape]
    if "fft" in name:
        return [_transformed(name, shape, given)]
    if name.startswith("eig"):
        return [shape[:-1], shape]
    if name in ("det", "slogdet"):
        return [shape[:-2]] * 2
    if len(shape) != 2:
        return []
    (m, n), k = shape, at_most(*shape)
    if name in ("solve", "lstsq"):
        return [(n, *lift(given["b"]).sizes[1:]) if lift(given["b"]).ndim <= 2 else None]
    if name == "qr" and "mode" not in given:
        return [(m, k), (k, n)]
    if name == "svd" and given.get("compute_uv", True) is True:
        return [(m, m), (k,), (n, n)] if given.get("full_matrices", True) else [(m, k), (k,), (k, n)]
    return [(n, m)] if name == "pinv" else [(k,)] if name in ("svd", "svdvals") else []


def _transformed(name: str, shape: Shape, given: dict[str, Any]) -> Shape | None:
    """The shape of a Fourier transform."""
    axes = given.get("axes", [given.get("axis", -1)])
    if "hfft" in name or not all(type(axis) is int for axis in axes):
        return None
    lengths = as_sizes(given["n"] if "n" in given else given.get("s", ()))
    if lengths and ("axes" not in given and "s" in given):
        axes = range(-len(lengths), 0)
    if not all(tracer().proves(n) for n in lengths if isinstance(n, int)):
        return None
    made = list(shape)
    for axis, length in zip(axes, lengths):
        made[axis] = length
    if name.startswith("rfft"):
        made[axes[-1]] = made[axes[-1]] // 2 + 1
    elif name.startswith("irfft") and not lengths:
        made[axes[-1]] = 2 * (made[axes[-1]] - 1)
    return tuple(made)
