"""`out=`, `dtype=` and the other keywords mean what they do in the installed NumPy."""

import numpy as np
import pytest

import tensorc
from tests import interpreted

from .harness import ROOMY, SIZES, assert_same, check, check_raises, compare, for_any_size, public_class, table

# Sums and products of these outgrow the narrow dtypes, and are exact in the wide ones.
MATRIX = np.array([[100, 7, 90], [3, 120, 55], [101, 99, 2]])
PAIRS = ["u1 i8", "u1 f4", "? f8", "f2 f8", "f4 c16", "f8 f8", "f8 f4", "i8 i2", "f8 i8"]


def called(fn, *args):
    args = [arg.copy() for arg in args]
    try:
        result = fn(*args)
    except (TypeError, ValueError) as error:
        return public_class(error)
    return result, result is args[-1], args


@table(
    lambda a, out: a.sum(0, out=out),
    lambda a, out: np.prod(a, 0, None, out),
    lambda a, out: np.nanmax(a.real, 0, out if out is None else out.real),
    lambda a, out: np.any(a, 0, out),
    lambda a, out: np.trace(a, out=out),
    lambda a, out: np.add.reduceat(a, [0, 2], out=out),
    lambda a, out: np.cumsum(a, 1, out=out),
    lambda a, out: np.cumulative_prod(a, axis=1, out=out, include_initial=True),
    lambda a, out: a.mean(0, out=out),
    lambda a, out: np.nanmean(a, 0, out=out),
    lambda a, out: a.argmax(0, out),
    lambda a, out: np.einsum("ij,kj", a, a, out=out),
    lambda a, out: np.einsum("ij->ji", a, out=out),
    lambda a, out: np.dot(a, a, out),
    lambda a, out: np.dot(a[0], a[1], out),
    lambda a, out: np.matmul(a, a, out),
    lambda a, out: np.outer(a[0], a[1], out),
    lambda a, out: a.take([2, 0], 1, out),
    lambda a, out: a.compress([True, False], 0, out),
    lambda a, out: np.choose([0, 1, 2], a, out),
    lambda a, out: np.concatenate([a, a], 0, out),
    lambda a, out: np.stack([a, a], out=out, casting="unsafe"),
    lambda a, out: np.fix(a, out),
    lambda a, out: np.isposinf(a, out),
    lambda a, out: np.nanmedian(a, 0, out),
)
@pytest.mark.filterwarnings("ignore")
def test_out_of_any_dtype(fn):
    shape = np.shape(fn(MATRIX, None))
    for source, target in map(str.split, PAIRS):
        args = MATRIX.astype(source), np.ones(shape, target)
        assert_same(called(interpreted.compile(fn), *args), called(fn, *args))


@table(
    lambda byte: np.einsum("i,i", byte, byte, out=np.zeros((), np.int64)),
    lambda byte: np.prod(byte[:5], out=np.zeros((), np.float64)),
    lambda half: np.sum(half * 2e4, out=np.zeros(())),
    lambda single: np.cumsum(single + 1e8, out=np.zeros(single.shape)),
    lambda m, v: (m.var(0, out=v), np.nanstd(m, 0, None, v[::-1], 1)),
    lambda m, v: (np.median(m, 0, v).copy(), np.quantile(m, 0.5, 0, v).copy(), np.ptp(m, 0, v)),
    lambda single, x: single.round(1, x),
    lambda m, grid: m.max(0, out=grid[0]),
    lambda m, t: np.matmul(m, np.eye(m.shape[1]), out=t),
    lambda z, y: (z.conj(z), z.real.conj(y)),
    lambda m: (np.average(m, (1, 0), weights=m.T + 4), np.average(m, (1, 0), weights=m + 4)),
    lambda holes: np.nanvar(holes, 1, correction=1, mean=np.zeros((len(holes), 1))),
    lambda byte, huge: (np.clip(byte, min=3), huge.clip(1, 10**30)),
    lambda x: (np.zeros_like(x, device="cpu"), np.sum(x, initial=None), np.arange(2, dtype=bool)),
    lambda small: (small.var(), small.mean(dtype=np.float32), small.std(dtype=np.int16)),
)
def test_matches_numpy(fn):
    check(fn, ROOMY)


@table(
    lambda m, square: np.dot(m, m.T, out=square.T),
    lambda m, v: m.sum(0, out=v[None]),
    lambda m, v: np.cumsum(m, out=v),
    lambda x: x.sum(out=[0.0]),
    lambda x, y: np.add(x, 1, y, out=y),
    lambda x, y: np.add(x, 1, out=(y, y)),
    lambda x, y: np.divmod(x, 1, out=y),
    lambda x, ints: np.round(x, 1, ints),
    lambda m, grid: np.std(m * 0, 0, out=grid[0]),
    lambda x: np.concatenate([x], out=x, dtype=float),
    lambda m: np.matmul(m, m.T, dtype=int),
    lambda m: np.cov(m, dtype=int),
    lambda x: np.nanmean(x, dtype=int),
    lambda n: np.arange(n, dtype=bool),
    lambda x: np.zeros_like(x, device="cuda"),
    lambda x: np.sum(x, device="cpu"),
    lambda x: np.sum(x, where=x),
    lambda x: np.sum(x[:0], initial=None),
    lambda x: np.var(x, ddof=1, correction=1),
    lambda x: np.cov(x, ddof=0.5),
    lambda x, pos: np.cov(x, fweights=pos),
    lambda x: np.clip(x, 0, 1, max=2),
    lambda x: np.clip(x, 0),
    lambda x: np.sort(x, kind="stable", stable=True),
    lambda x: np.partition(x, 1, kind="quick"),
    lambda x, y: np.isin(x, y, kind="table"),
    lambda x: np.add(x, 1, order="Z"),
    lambda n: np.zeros(n, order="K"),
    lambda labels: np.unravel_index(labels, (2, 2), order="A"),
    lambda cell: np.squeeze(cell, 1),
    lambda m: np.linalg.cross(m[:, :2], m[:, :2]),
    lambda points: np.linalg.cross(points, points, axisa=1),
)
def test_raises_as_numpy_does(fn):
    check_raises(fn)


@table(
    lambda byte: np.where(byte > 200, byte, 300),
    lambda byte, n: np.where(byte > 200, -n, byte),
    lambda m: np.cross(m[:, :2], m[::-1, :2]),
    lambda f: np.add(np.float32(f), 1, out=...),
    lambda x: np.add.reduce(x, out=...),
    lambda x: np.reshape(x, newshape=(-1, 1)),
)
def test_what_differs_between_versions_follows_the_installed_one(fn):
    compiled = for_any_size(fn)
    for size in SIZES[:2]:
        compare(compiled, fn, size)


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda a: a.sum(0, out=np.zeros(3, int)), "NumPy's buffers"),
        (lambda a: (a * 9).max(0, out=np.zeros(3, np.int8)), "NumPy's buffers"),
        (lambda a: np.einsum("ij,jk", a, a, out=np.zeros((3, 3), complex), optimize=True), "NumPy's path"),
    ],
)
def test_an_answer_that_is_an_accident_of_numpys_is_refused(fn, reason):
    with pytest.raises(tensorc.UnsupportedError, match=reason):
        tensorc.compile(fn)(MATRIX + 0.5)
