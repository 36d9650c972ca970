"""`np.fft`, over pocketfft's gufuncs. Each transforms the last axis, which it pads or cuts, and scales the result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from numpy.fft import _pocketfft_umath as pocketfft  # type: ignore[attr-defined]

from ...ir import Size, Value, routines, sizes
from ..arrays import library_calls
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_equal
from ..arrays.conversion import as_array, as_axis, convert, known, lift, promotion_type
from ..arrays.scalars import as_size, integer, is_integer, is_negative, simplify
from ..arrays.ufuncs import NUMPY, loop_dtypes
from ..trace.active import builder, require
from .common import counting, detached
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


def _along(name: str, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Array:
    a, out = as_array(a), as_output(out)
    axis, real = as_axis(axis, a.ndim), np.result_type(a.real.dtype, 1.0)
    n = simplify(as_size(n)) if n is not None else 2 * (a.sizes[axis] - 1) if name == "irfft" else a.sizes[axis]
    require([n - 1], ValueError, "Invalid number of FFT data points ({}) specified.", n)
    scaling, count = _scaling(norm, name[0] == "i"), wrap(convert(integer(n), real))
    factor = 1 if scaling == "backward" else 1 / (np.sqrt(count) if scaling == "ortho" else count)
    if out is None:
        return _transform(name, a, n, axis, factor, real if name == "irfft" else np.result_type(real, 1j))
    made = _transform(name, a, n, axis, factor, out.dtype)
    require_equal(out.sizes[axis] if out.ndim == a.ndim else -1, made.sizes[axis], "output array has wrong shape.")
    np.copyto(out, made)
    return out


@functools.cache
def _heeds_out(name: str) -> bool:
    """Some releases forget it in a few functions."""
    fn, example = getattr(np.fft, name), np.ones((2, 2))
    return fn(example, out=(out := fn(example))) is out


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Array:
    return _along("irfft", as_array(a).conj(), n, axis, _scaling(norm, True), out if _heeds_out("hfft") else None)


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Array:
    made = _along("rfft", a, n, axis, _scaling(norm, True), out)
    return np.conjugate(made, out=made)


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
    return _over_axes(name, a, s, axes, norm, out if _heeds_out(name + "2") else None)


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _ours in {"": _along, "2": _over_two_axes, "n": _over_axes}.items():
        implements(getattr(np.fft, _name + _suffix))(functools.partial(_ours, _name))


def _shifted(sign: int, x: Any, axes: Any = None) -> Array:
    x = as_array(x)
    axes = range(x.ndim) if axes is None else known([axes] if is_integer(axes) else axes, "an axis")
    return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], tuple(axes)) if axes else detached(x)


def _frequencies(real: bool, n: Any, d: Any = 1.0) -> Array:
    if not is_integer(n):
        raise ValueError("n should be an integer")
    step, size = 1.0 / (n * d), as_size(n)
    require([size] * (not real), ValueError, "negative dimensions are not allowed (got {})", size)
    k = counting(sizes.maximum(size // 2 + 1, 0) if real else size)
    return (k if real else np.where(k > integer((size - 1) // 2), k - integer(size), k)) * step


implements(np.fft.fftshift)(functools.partial(_shifted, 1))
implements(np.fft.ifftshift)(functools.partial(_shifted, -1))
implements(np.fft.fftfreq, creates=True)(functools.partial(_frequencies, False))
implements(np.fft.rfftfreq, creates=True)(functools.partial(_frequencies, True))
