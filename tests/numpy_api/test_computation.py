"""Reductions, statistics, sorting, products and numerical methods."""

import numpy as np

from .harness import ROOMY, check, check_raises, table


@table(
    lambda t: (t.sum(), t.sum((0, 2)), t.prod(1), t.sum(-1, keepdims=True), t.sum(()), np.sum(t, dtype=np.float32)),
    lambda t, fortran: (t.max(), t.min(1), np.ptp(t, 0), fortran.max(0), t.transpose(2, 0, 1).sum(1)),
    lambda m, v: (m.sum(where=m > 0), m.max(0, initial=0), m.min(1, where=v > 0, initial=9), m.sum(0, None, v)),
    lambda small, byte, mask: (small.sum(), byte.prod(), mask.sum(), mask.max(initial=False), small.mean()),
    lambda m, f, cell: (m.any(), m.all(1), np.count_nonzero(m, 0), np.sum(f), cell.max(), np.sum([f, 1])),
    lambda m, fortran, odd: (m.argmax(), m.argmin(0), fortran.argmax(), m.argmax(1, keepdims=True), odd.argmin()),
    lambda t, mask: (t.argmax(keepdims=True), t.transpose(2, 0, 1).argmin(2), mask.argmin()),
    lambda m, small, mask: (m.cumsum(), m.cumprod(0), np.cumsum(m, 1, np.float32), small.cumsum(), mask.cumsum()),
    lambda m, single, z: (m.mean(0), m.var(), m.std(1, ddof=1), single.var(), z.var(), z.mean(), m.mean(where=m > 0)),
    lambda grid, half, f: (grid.var(0, keepdims=True), grid.std(), half.std(), grid.mean(dtype="f4"), half.var(ddof=f)),
    lambda holes: (np.nansum(holes), np.nanprod(holes, 0), np.nanmean(holes, 1), np.nancumsum(holes, 0)),
    lambda holes: (np.nanmax(holes, 0), np.nanmin(holes), np.nanargmax(holes), np.nanargmin(holes, 0)),
    lambda holes, ints: (np.nanvar(holes, 1, ddof=1), np.nanstd(holes), np.nanmean(ints), np.nanmedian(holes, 0)),
    lambda m, pos, x: (np.average(m), np.average(m, 0, pos), np.average(x, weights=pos, returned=True)),
    lambda m, t, ints, odd: (np.median(m), np.median(t, 0, keepdims=True), np.median(ints), np.median(odd)),
    lambda m, single: (np.quantile(m, 0.3), np.percentile(m, [10, 50], 0), np.quantile(single, 0.7)),
    lambda ints, m: (np.percentile(ints, 25), np.quantile(m, [[0.0, 1.0]], 1, keepdims=True)),
    lambda x: [np.quantile(x, [0, 0.25, 0.6, 1], method=way) for way in ("lower", "higher", "nearest", "midpoint")],
    lambda x: [np.quantile(x, [0, 0.25, 0.5, 1], method=way) for way in ("inverted_cdf", "averaged_inverted_cdf")],
    lambda x: [np.quantile(x, [0, 0.25, 0.6, 1], method=way) for way in ("closest_observation", "hazen", "weibull")],
    lambda holes: (np.nanquantile(holes, 0.4), np.nanpercentile(holes, 75, 1)),
    lambda labels, p: (np.bincount(labels), np.bincount(labels, minlength=p)),
    lambda m, p: (np.histogram(m), np.histogram(m, p, (-2, 2)), np.histogram(m, 3, weights=m * m, density=True)),
    lambda x, ints, single: (np.histogram(x, [-2, 0, 1.5]), np.histogram(ints, 4), np.histogram(single, 5)),
    lambda x, y: np.histogram2d(x, y.astype(np.float32), 2),
    lambda x, y: (np.histogram2d(x, y, 3), np.histogram2d(x, y, [2, [-1, 0, 2]], [[-2, 2], [0, 1]], weights=x)),
)
def test_reductions_and_statistics(fn):
    check(fn)


@table(
    lambda m, x, y: (np.cov(m), np.cov(m, rowvar=False, bias=True), np.cov(x), np.cov(x, y), np.corrcoef(m)),
    lambda x, y, pos, labels, z: (np.cov(x, y, aweights=pos, fweights=labels + 1), np.cov(z, x), np.corrcoef(x, y)),
    lambda m, rising: (np.gradient(m, rising, axis=1), np.gradient(m, 2, rising, edge_order=2)),
    lambda t, x, labels, rising: (np.median(t, (0, 2)), np.bincount(labels, x), np.histogram(x, rising)),
    lambda v, f: np.polyval(v, f),
)
def test_on_arrays_of_several_elements(fn):
    check(fn, ROOMY)


@table(
    lambda m, odd, z: (np.sort(m), np.sort(m, 0), np.sort(m, None), np.sort(odd), np.sort(z), m.T.sort()),
    lambda m, odd, labels, x: (m.argsort(0, "stable"), np.argsort(odd, stable=True), np.lexsort((x, labels))),
    lambda x: (np.partition(x, 2)[2], x[np.argpartition(x, -1)[-1]]),
    lambda rising, m, f: (np.searchsorted(rising, m), rising.searchsorted(m, "right"), np.searchsorted(rising, f)),
    lambda odd, x: (np.searchsorted(np.sort(odd), odd, "right"), np.searchsorted(x, odd, sorter=x.argsort())),
    lambda x, rising: (np.digitize(x, rising), np.digitize(x, rising[::-1], True), np.digitize(x, [0, 1])),
    lambda grid, odd: (np.unique(grid), np.unique(grid, True, True, True), np.unique(odd, return_counts=True)),
    lambda grid, odd: (np.unique(grid[:, :2], True, True, True, axis=0), np.unique(odd, equal_nan=False)),
    lambda m, x, labels: (np.isin(m, x), np.isin(labels, [1, 3], invert=True), np.isin(x, m)),
    lambda x, v: (np.union1d(x, v), np.intersect1d(x, v), np.setdiff1d(x, v), np.setxor1d(x, v)),
)
def test_sorting_and_sets(fn):
    check(fn)


@table(
    lambda m, v, x, t: (m @ v, x @ m, x @ x, m.T @ m, t @ m.T, t @ v, x @ t, t[:, None] @ t.mT),
    lambda grid, mask, z, small: (grid @ grid.T, mask @ mask, z @ z, small.dot(small), np.vdot(z, z), np.vecdot(z, z)),
    lambda m, t, f, single: (np.dot(m.T, t), np.dot(t, m.T), np.dot(single, f), np.inner(m, t), np.vdot(m, m.T)),
    lambda m, t, x: (np.tensordot(t, m), np.tensordot(m, t, (0, 1)), np.tensordot(x, x, 0), np.tensordot(m, m)),
    lambda m, x, v: (np.outer(m, x), np.kron(m, m[:2]), np.kron(x, m), np.kron(v, 2)),
    lambda m, square: (np.dot(m, m.T, out=square), np.matmul(square, m, out=m)),
    lambda points: (np.cross(points, points[::-1]), np.cross(points, [1, 0, 2]), np.cross(points.T, points.T, axis=0)),
    lambda m, v, square: (
        np.einsum("ij,j", m, v),
        np.einsum("ii", square),
        np.einsum("ii->i", square),
        np.einsum("ji", m),
    ),
    lambda t, m, v: (np.einsum("...j,j->...", t, v), np.einsum("bij,kj,kl->bil", t, m, m), np.einsum("ij->", m)),
    lambda m, t: (np.einsum(m, [0, 1], t, [..., 0, 1], [..., 1]), np.einsum("ij,ij->ij", m, m[:1], optimize=True)),
    lambda x, v: [np.convolve(x, v, mode) for mode in ("full", "same", "valid")],
    lambda z, v: [np.correlate(v, z, mode) for mode in ("full", "same", "valid")],
    lambda x, odd, ints: (np.convolve(x, odd[2:4]), np.convolve(ints, [1, 2, 1], "same"), np.correlate(x, [1, 2])),
    lambda m, z, ints: (
        np.linalg.norm(m),
        np.linalg.norm(m, axis=1, keepdims=True),
        np.linalg.norm(z),
        np.linalg.norm(ints),
    ),
    lambda x, m: [np.linalg.norm(x, o) for o in (0, 1, 3, np.inf)] + [np.linalg.norm(m, o) for o in (1, np.inf, "fro")],
)
def test_products(fn):
    check(fn)


@table(
    lambda odd, f, byte, v, m: (
        np.clip(odd, -1, f),
        odd.clip(min=0),
        byte.clip(-5, 300),
        np.clip(m, v, None),
        np.clip(f, 0, 1),
    ),
    lambda pos, ints, z, single: (
        pos.round(2),
        np.round(pos * 99, -1),
        np.round(ints * 7, -1),
        z.round(),
        single.round(1),
    ),
    lambda odd, z: (
        np.nan_to_num(odd),
        np.nan_to_num(odd, nan=1, posinf=2),
        np.isposinf(odd),
        np.isreal(z),
        np.sinc(z.real),
    ),
    lambda x, odd, f: (
        np.isclose(x, x + 1e-7),
        np.isclose(odd, odd, equal_nan=True),
        np.allclose(x, f),
        np.isclose(f, 1.5),
    ),
    lambda x, v, odd: (
        np.array_equal(x, x),
        np.array_equal(x, v),
        np.array_equal(odd, odd, True),
        np.array_equal(x, 1),
    ),
    lambda m, mask, byte: (np.diff(m), np.diff(m, 2, 0), np.diff(m, prepend=0), np.diff(mask), np.ediff1d(byte)),
    lambda m, f, ints: (np.gradient(m), np.gradient(m, f + 9, axis=0, edge_order=2), np.gradient(ints)),
    lambda m, rising, x: (np.trapezoid(m), np.trapezoid(m, rising), np.trapezoid(m, dx=2, axis=0), np.unwrap(x * 3)),
    lambda m, rising, v, odd: (np.interp(m, rising, v), np.interp(odd, rising, v, -9, 9), np.interp(0.1, rising, v)),
    lambda x, rising, v: np.interp(x * 3, rising, v, period=7.1),
    lambda v, m, f, ints: (np.polyval(v, m), np.polyval([1, 2, 3], ints), np.polyval([2, f], f)),
)
def test_numerics(fn):
    check(fn)


@table(
    lambda m: m.sum(2),
    lambda m: m.sum((0, 0)),
    lambda m: m[:0].max(0),
    lambda x: x[x > 99].argmax(),
    lambda x: np.nanargmax(x * np.nan),
    lambda m, x: m.sum(where=x > 0),
    lambda x: np.average(x, weights=x * 0),
    lambda x: np.quantile(x, 1.5),
    lambda ints: np.bincount(ints - 10),
    lambda x: np.bincount(x),
    lambda labels, v: np.bincount(labels, v),
    lambda odd: np.histogram(odd),
    lambda x: np.histogram(x, [2, 1]),
    lambda x: np.digitize(x, [1, 3, 2]),
    lambda x, n: np.partition(x, n),
    lambda m: m @ m,
    lambda m, f: m @ f,
    lambda m, x: np.dot(m, x),
    lambda m: np.einsum("ij,jk", m, m),
    lambda m: np.einsum("ii", m),
    lambda m: np.einsum("ij->k", m),
    lambda m: np.cross(m, m),
    lambda x: np.convolve(x, []),
    lambda x, rising: np.interp(1, rising, x),
    lambda x: np.gradient(x[:1]),
)
def test_raises_as_numpy_does(fn):
    check_raises(fn)


def test_long_convolutions():
    def fn(x, v):
        return [np.convolve(x, v, mode) for mode in ("full", "valid")], np.correlate(x + 1j, v, "same")

    check(fn, [(230, 201), (210, 260), (3, 2), (1, 1)])
