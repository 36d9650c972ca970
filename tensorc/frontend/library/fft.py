"""`np.fft` and `scipy.fft`, over NumPy's gufuncs. Each pads or cuts the last axis, transforms it and scales it.

The functions that only call these, such as `np.fft.hfft`, are followed as source.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from numpy.fft import _pocketfft_umath as pocketfft  # type: ignore[attr-defined]

from ...ir import F32, F64, Size, Value, routines, sizes
from ..arrays import library_calls
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_equal
from ..arrays.conversion import as_array, as_axes, as_axis, convert, known, lift, promotion_type
from ..arrays.scalars import as_size, integer, is_integer, is_negative, simplify
from ..arrays.ufuncs import NUMPY, loop_dtypes
from ..trace.active import builder, require
from .common import along, inexact, section
from .output import as_output
from .registry import implements, np

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _scaling(norm: Any, inverse: bool) -> str:
    """`norm`, as it would be for a forward transform."""
    if norm not in _OPPOSITE:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return _OPPOSITE[norm] if inverse else norm or "backward"


def _transform(name: str, a: Array, n: Size, axis: int, factor: Any, dtype: np.dtype) -> Array:
    """`name` is fft, ifft, rfft or irfft. The type of the `factor` has a say in the precision."""
    gufuncs = [pocketfft.rfft_n_even, pocketfft.rfft_n_odd] if name == "rfft" else [getattr(pocketfft, name)]
    b, loop = builder(), loop_dtypes(gufuncs[0], [a.dtype, promotion_type(lift(factor)), dtype])
    args = convert(np.moveaxis(a, axis, -1), loop[0]), convert(factor, loop[1])
    lengths = {routines.cores(gufuncs[0].signature).new[0]: n // 2 + 1 if name == "rfft" else n}

    def call(gufunc: np.ufunc) -> Callable[[], Sequence[Value]]:
        return lambda: library_calls.apply(gufunc, args, loop[2:], lengths)

    is_even = b.compare("equal", sizes.mod(n, 2) * (name == "rfft"), 0)
    (made,) = b.branch(is_even, call(gufuncs[0]), call(gufuncs[-1]))
    return Array.of(np.moveaxis(Array.of(b.cast(made, dtype)), -1, axis).read())


def _points(name: str, a: Array, n: Any, axis: int) -> Size:
    count = simplify(as_size(n)) if n is not None else 2 * (a.sizes[axis] - 1) if name == "irfft" else a.sizes[axis]
    require([count - 1], ValueError, "Invalid number of FFT data points ({}) specified.", count)
    return count


def _along(name: str, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Array:
    a, out = as_array(a), as_output(out)
    axis, real = as_axis(axis, a.ndim), np.result_type(a.real.dtype, 1.0)
    n = _points(name, a, n, axis)
    scaling, count = _scaling(norm, name[0] == "i"), wrap(convert(integer(n), real))
    factor = 1 if scaling == "backward" else 1 / (np.sqrt(count) if scaling == "ortho" else count)
    if out is None:
        return _transform(name, a, n, axis, factor, real if name == "irfft" else np.result_type(real, 1j))
    made = _transform(name, a, n, axis, factor, out.dtype)
    require_equal(out.sizes[axis] if out.ndim == a.ndim else -1, made.sizes[axis], "output array has wrong shape.")
    np.copyto(out, made)
    return out


def _steps(name: str, a: Array, s: Any, axes: Any) -> list[tuple[str, Any, int]]:
    """For each axis its transform and its length, where -1 stands for that of the axis. The last may be real."""
    axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else known(tuple(axes), "an axis")
    if s is not None and len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    steps = []
    for k, axis in enumerate(as_axis(axis, a.ndim) for axis in axes):
        if (n := None if s is None else s[k]) is not None:
            n = integer(as_size(n) + (a.sizes[axis] + 1) * is_negative(as_size(n)) * is_negative(-2 - as_size(n)))
        steps.append((name if k == len(axes) - 1 else name.replace("r", ""), n, axis))
    return steps


def _over_axes(name: str, a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Array:
    steps = _steps(name, a := as_array(a), s, axes)
    if name != "irfft":
        steps = steps[-1:] + steps[:-1] if name == "rfft" and NUMPY < (2, 2) else steps[::-1]
    for number, (step, n, axis) in enumerate(steps, 1):
        a = _along(step, a, n, axis, norm, out if number == len(steps) else None)
    return a


def _over_two_axes(name: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Array:
    """Some releases forget `out` in two of these."""
    fn, example = getattr(np.fft, name + "2"), np.ones((2, 2))
    heeds_out = out is not None and fn(example, out=(made := fn(example))) is made
    return _over_axes(name, a, s, axes, norm, out if heeds_out else None)


# SciPy has the same pocketfft, but takes the axes in another order and scales only once.


def _as_scipy(name: str, x: Any, s: Any = None, axes: Any = None, norm: Any = None, *_: Any, **ignored: Any) -> Any:
    """The other arguments are licences, and a number of threads."""
    a = inexact(as_array(x))
    s, axes = ([each] if is_integer(each) else each for each in (s, axes))
    steps = [(step, _points(step, a, n, axis), axis) for step, n, axis in _steps(name, a, s, axes)]
    as_axes([axis for *_, axis in steps], a.ndim)
    real, scaling = np.finfo(np.result_type(a.dtype, F32)).dtype, _scaling(norm, name[0] == "i")
    count = wrap(convert(integer(sizes.product(n for _, n, _ in steps)), F64))
    divisor = {"backward": np.float64(1), "ortho": np.sqrt(count), "forward": count}[scaling]
    factor = (1 / divisor).astype(real)
    is_mirrored = bool(steps) and a.dtype.kind == "f" and "r" not in name
    if is_mirrored or name == "rfft":
        steps = [("rfft", *steps[-1][1:]), *(("fft", n, axis) for _, n, axis in steps[:-1])]
    for number, (step, n, axis) in enumerate(steps):
        scale = factor if step == "irfft" or (number == 0 and name != "irfft") else real.type(1)
        a = _transform(step, a, n, axis, scale, real if step == "irfft" else np.result_type(real, 1j))
    return _whole_spectrum(a, steps, name == "ifft") if is_mirrored else a


def _whole_spectrum(half: Array, steps: list[tuple[str, Size, int]], inverse: bool) -> Array:
    """SciPy gives the frequencies that are their own mirror images an imaginary part of -0.0."""
    (_, n, axis), mirrored = steps[0], half
    for _, length, other in steps[1:]:
        mirrored = along(mirrored, other, (length - sizes.axis(other)) * sizes.minimum(sizes.axis(other), 1), length)
    kept = n // 2 + 1 if inverse else (n + 1) // 2
    rest = along(mirrored, axis, n - kept - sizes.axis(axis), n - kept)
    if inverse:
        return np.concatenate([half.conj(), rest], axis)
    return np.concatenate([section(mirrored, axis, 0, 1).conj(), section(half, axis, 1, kept - 1), rest.conj()], axis)


def _scipy_along(name: str, x: Any, n: Any = None, axis: Any = -1, *args: Any, **options: Any) -> Any:
    n = _points(name, x := as_array(x), n, as_axis(axis, x.ndim))
    return _as_scipy(name, x, [integer(n)], [axis], *args, **options)


def _scipy_two_axes(name: str, x: Any, s: Any = None, axes: Any = (-2, -1), *args: Any, **options: Any) -> Any:
    return _as_scipy(name, x, s, axes, *args, **options)


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _ours in {"": _along, "2": _over_two_axes, "n": _over_axes}.items():
        implements(getattr(np.fft, _name + _suffix))(functools.partial(_ours, _name))
    for _suffix, _theirs in {"": _scipy_along, "2": _scipy_two_axes, "n": _as_scipy}.items():
        implements(f"scipy.fft.{_name}{_suffix}")(functools.partial(_theirs, _name))
