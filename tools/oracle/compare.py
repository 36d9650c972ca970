"""When two results are the same: containers, scalar or array, shape, dtype and values."""

from dataclasses import is_dataclass
from types import SimpleNamespace

import numpy as np

RTOL = {2: 2e-3, 4: 1e-5, 8: 1e-12}  # by bytes per real number


class Mismatch(AssertionError):
    """The compiled function did not do what the plain one did."""


def is_record(value):
    return isinstance(value, SimpleNamespace) or (is_dataclass(value) and not isinstance(value, type))


def assert_same(got, want, tol="close", where="result"):
    """Raise `Mismatch` unless `got` is `want` up to rounding.

    `tol` is "close" (rounding, relative to 1 + |value|), "relative" (rounding, relative to |value|; the sign of zero
    counts), "exact", or a float ("close" with that bound).
    """
    both_scalars = isinstance(got, np.generic) and isinstance(want, np.generic)
    if type(got) is not type(want) and not both_scalars:
        raise Mismatch(f"{where} is of type {type(got).__name__}, not {type(want).__name__}")
    if is_record(want):
        assert_same(vars(got), vars(want), tol, where)
    elif isinstance(want, dict):
        if got.keys() != want.keys():
            raise Mismatch(f"{where} has keys {list(got)}, not {list(want)}")
        for key in want:
            assert_same(got[key], want[key], tol, f"{where}[{key!r}]")
    elif isinstance(want, tuple | list):
        if len(got) != len(want):
            raise Mismatch(f"{where} has {len(got)} items, not {len(want)}")
        for i, item in enumerate(want):
            assert_same(got[i], item, tol, f"{where}[{i}]")
    elif isinstance(want, np.ndarray | np.generic | bool | int | float | complex):
        assert_same_array(np.asarray(got), np.asarray(want), tol, where)
    elif got != want:
        raise Mismatch(f"{where} is {got!r:.60}, not {want!r:.60}")


def assert_same_array(got, want, tol, where):
    if got.shape != want.shape:
        raise Mismatch(f"{where} has shape {got.shape}, not {want.shape}")
    if got.dtype != want.dtype:
        raise Mismatch(f"{where} has dtype {got.dtype}, not {want.dtype}")
    with np.errstate(all="ignore"):
        wrong = np.asarray(mismatches(got, want, tol))
    if wrong.any():
        at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
        raise Mismatch(f"{where}: {wrong.sum()} of {wrong.size} elements differ; at {at} {got[at]}, not {want[at]}")


def mismatches(got, want, tol):
    """The mask of the elements that differ. Any NaN equals any other NaN."""
    if want.dtype.kind == "c":
        differ = mismatches(got.real, want.real, "exact") | mismatches(got.imag, want.imag, "exact")
        if tol == "exact":
            return differ
        rtol = tol if isinstance(tol, float) else RTOL[want.itemsize // 2]
        close = abs(got - want) <= rtol * (abs(want) + (tol != "relative"))
        return np.where(np.isfinite(want), ~close, differ)
    if want.dtype.kind != "f":
        return got != want

    rtol = tol if isinstance(tol, float) else RTOL[want.itemsize]
    step = float(np.finfo(want.dtype).smallest_subnormal)
    got, want = got.astype(np.float64), want.astype(np.float64)
    same = (got == want) & (np.signbit(got) == np.signbit(want)) | np.isnan(got) & np.isnan(want)
    if tol == "relative":
        same |= np.isfinite(want) & (want != 0) & (abs(got - want) <= rtol * abs(want) + step)
    elif tol != "exact":
        same |= np.isfinite(want) & (abs(got - want) <= rtol * (abs(want) + 1))
    return ~same
