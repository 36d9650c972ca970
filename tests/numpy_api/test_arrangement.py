"""Making arrays, and rearranging, joining and selecting their elements."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tensorc
from tests import interpreted

from .harness import check, check_raises, table


@table(
    lambda n, p: (np.zeros((n, p)), np.ones(n, int), np.full((p, 2), n), np.zeros(()), np.ones((n, p), order="F")),
    lambda n, f, v: (np.full(n, f, np.int8), np.full((n, len(v)), v), np.empty((n, 2)).shape, np.ndarray(n).shape),
    lambda m, ints: (np.zeros_like(m), np.ones_like(m, bool), np.full_like(ints, 2.5), np.zeros_like(m, shape=3)),
    lambda x, n, f: (np.array([n, f]), np.array([x, x + 1]), np.array([[n, 1], [2, 3]], np.int8), np.array(f)),
    lambda x, n: (
        np.array(x),
        np.asarray(x),
        np.asarray(x, np.float32),
        np.array(x, ndmin=3),
        np.copy(x),
        np.array([]),
    ),
    lambda m, x: (m.astype(int), m.astype(float, copy=False), m.copy(), x.sum().astype(int), np.ascontiguousarray(m)),
    lambda n, k: (np.arange(n), np.arange(k, n), np.arange(n, -3, -2), np.arange(n, dtype="f4"), np.arange(0, 9, k)),
    lambda n, f: [np.arange(np.float32(0.1) * k, np.float32(f) * n, np.float32(0.1)) for k in range(4)],
    lambda n: [np.arange(np.float32(0), np.float32(k / 10), np.float32(0.1)) for k in (3, 6, 7, 12)],
    lambda n, f: (np.arange(f), np.arange(0, n, 0.3), np.arange(1.0, f, -0.5), np.arange(0.5, n, dtype=int)),
    lambda n, f: (np.linspace(0, f, n), np.linspace(f, 1, n + 1, False, True), np.linspace(0, 9, n, dtype=int)),
    lambda n, v: (np.linspace(v, 1, n), np.linspace(0, v, 3, axis=1), np.logspace(0, 2, n), np.geomspace(1, 50, n)),
    lambda n, p, k: (np.eye(n), np.eye(n, p, k, int), np.identity(p), np.tri(n, p, -1), np.indices((n, p))),
    lambda x, v: (np.meshgrid(x, v), np.meshgrid(x, v, [1, 2], indexing="ij", sparse=True), np.vander(x, 3)),
    lambda n, p: (np.mgrid[:n, 1:p], np.ogrid[:n, 0:1:3j], np.mgrid[0 : 1 : n * 1j], np.mgrid[0:n:2]),
    lambda x, n, single: (np.r_[x, 0, 1:n], np.r_[single, 1.5], np.c_[x, x], np.r_[0:1:3j]),
    lambda n, p: np.fromfunction(lambda a, b: a * p + b, (n, 2), dtype=int),
    lambda n: (np.hanning(n), np.hamming(n), np.blackman(n), np.bartlett(n)),
)
def test_creation(fn):
    check(fn)


@table(
    lambda m, n, p: (m.reshape(p, n), m.reshape(-1), m.reshape(1, n, 1, p), m.ravel(), m.flatten(), m.flatten("F")),
    lambda t, n: (t.reshape(2, -1), t.reshape(-1, 2).reshape(t.shape), t.reshape(n, -1)[1:].reshape(-1)[::2]),
    lambda m: (m.reshape(-1, order="F") + 0, m.T.ravel("K") + 0, m.T.reshape(-1) + 0, m.reshape(np.prod(m.shape))),
    lambda m: (m.reshape(np.array(m.shape)[::-1]), np.reshape(m, (-1, 2))),
    lambda t: (t.T, t.mT, t.transpose(1, 0, 2), t.swapaxes(0, -1), np.moveaxis(t, 0, -1), np.rollaxis(t, 2)),
    lambda m, f: (np.expand_dims(m, (0, -1)), m[:1].squeeze(0), m[None].squeeze(), np.atleast_3d(m), np.atleast_1d(f)),
    lambda m, v: (np.broadcast_to(v, m.shape), np.broadcast_arrays(m, v), np.broadcast_shapes(m.shape, (2, 1, 1))),
    lambda m, k: (np.flip(m), np.flip(m, 1), np.flipud(m), np.fliplr(m), np.rot90(m), np.rot90(m, k)),
    lambda m, t, k: (m.diagonal(), np.diagonal(m, k), t.diagonal(-1, 2, 1), np.diag(m, 1), np.trace(m, k)),
    lambda x, m, p: (sliding_window_view(x, p), sliding_window_view(m, (2, 3)), sliding_window_view(m, 2, -1)),
    lambda m, f: (np.shape(m), np.ndim(f), np.size(m, 1), np.isscalar(f), np.iscomplexobj(m), np.result_type(m, f)),
    lambda x, z, mask: (x.view(np.int64) + 0, x.view(), z.view(float) + 0, mask.view(np.uint8) + 0),
    lambda x, m, fortran, cell: (x.view(np.uint8), m[1:].view(np.int32).T, fortran.view(np.int64), cell.view(np.int64)),
)
def test_views(fn):
    check(fn)


@table(
    lambda m, m2, ints, x: (np.concatenate([m, m2]), np.concatenate((m, m2), -1), np.concatenate([ints, x, [1]])),
    lambda m, x, f: (np.stack([m, m], 1), np.vstack([x, x]), np.hstack([x, f]), np.dstack([m, m]), np.stack([f, 1])),
    lambda m, x, v: (np.column_stack([m, x]), np.append(m, 1), np.append(m, [v], 0), np.block([[m, m], [v, v]])),
    lambda x, y: np.concatenate([x[:2], x[2:]], out=y),
    lambda m, k: (np.split(m, [1, k]), np.array_split(m, 3), np.hsplit(m, [2]), np.vsplit(m, 2)),
    lambda m, p: (np.tile(m, 2), np.tile(m, (p, 1, 2)), np.tile([1, 2], p), np.resize(m, (3, p))),
    lambda m, p, labels: (
        np.repeat(m, 2),
        m.repeat(p, 0),
        np.repeat(m, labels, 0),
        np.repeat(1.5, p),
        m.repeat([2], 1),
    ),
    lambda m, k: (np.roll(m, 1), np.roll(m, k, 0), np.roll(m, (1, -2), (0, 1)), np.roll(m, 9, (0, 1))),
    lambda m, k, i, mask: (np.delete(m, k), np.delete(m, i, 0), np.delete(m, np.s_[::2], 1), np.delete(m, mask, 0)),
    lambda m, x, k, i: (np.insert(x, k, 9), np.insert(m, 1, x, 1), np.insert(x, i, i), np.insert(m, [0], 7, 0)),
    lambda labels: (np.trim_zeros(np.pad(labels, 2)), np.trim_zeros(labels * 0), np.trim_zeros(labels, "b")),
)
def test_joining(fn):
    check(fn)


@table(
    lambda m, p: (np.pad(m, 1), np.pad(m, ((0, p), (2, 1)), constant_values=7), np.pad(m, 1, constant_values=(1, 2))),
    lambda m, n: (np.pad(m, (n, 2), "edge"), np.pad(m, 9, "wrap"), np.pad(m, 1, "empty").shape),
    lambda m: (np.pad(m, (9, 2), "reflect"), np.pad(m, (3, 11), "symmetric")),
    lambda m: (np.pad(m, (9, 2), "reflect", reflect_type="odd"), np.pad(m, 11, "symmetric", reflect_type="odd")),
    lambda m, grid: (np.pad(m, (2, 3), "linear_ramp", end_values=(1, 5)), np.pad(grid * 5, 3, "linear_ramp")),
    lambda m, grid: (np.pad(m, 1, "maximum"), np.pad(m, 2, "median", stat_length=3), np.pad(grid, 1, "mean")),
)
def test_padding(fn):
    check(fn)


@table(
    lambda m, v, single, f: (np.where(m > 0, m, v), np.where(single, single, f), np.where(f > 0, 1, 2), np.where(m)),
    lambda x, labels: (np.select([x > 1, x < 0], [x, 2], -1), np.choose(labels, [x, 1, -x, 3]), np.argwhere(x)),
    lambda t, m: (np.nonzero(t > 0), np.flatnonzero(m), np.argwhere(m.T), np.extract(m > 0, m), m.compress([1], 0)),
    lambda m, i, k: (m.take(i), np.take(m, i, 0), m.take(k, 1), m.take(i * 9, mode="wrap"), m.take(i, 1, mode="clip")),
    lambda m: (np.take_along_axis(m, m.argsort(1, kind="stable"), 1), np.take_along_axis(m, m.argmax(0)[None], 0)),
    lambda m: (np.unravel_index(m.argmax(), m.shape), np.ravel_multi_index(np.nonzero(m), m.shape, order="F")),
    lambda m, x, k: (np.triu(m, k), np.tril(m), np.triu(x), np.diag(x, k), np.diagflat(m[:2, :2])),
    lambda n, p, square: (np.triu_indices(n, 1), np.tril_indices(n, 0, p), square[np.diag_indices_from(square)]),
    lambda x, m, i: (x.put(i, [1, 2]), np.put(m.T, i * 7, 5, mode="clip")),
    lambda m, m2: (np.putmask(m, m > 0, [1, 2, 3]), np.putmask(m2, m < 0, m), np.place(m, m2 > 0, [7, 8])),
    lambda m, v, m2: (np.copyto(m, v), np.copyto(m2, 1, where=m > 0), v.fill(3)),
    lambda m, m2: (np.fill_diagonal(m, 9), np.fill_diagonal(m2, [1, 2], wrap=True)),
    lambda x: np.piecewise(x, [x < 0, x > 1], [np.exp, 2, lambda inside: inside * inside]),
    lambda m: np.put_along_axis(m, m.argmin(1, keepdims=True), 0, 1),
)
def test_selection(fn):
    check(fn)


@table(
    lambda k: np.zeros(-k),
    lambda n: np.zeros((n << 30, n << 30)),
    lambda f: np.zeros(f),
    lambda n: np.arange(0, 5, n - n),
    lambda n: np.linspace(0, 1, -n),
    lambda x, v: np.array([x, v]),
    lambda m: m.reshape(5, -1),
    lambda m: m.reshape(-1, -1),
    lambda m, n: m.reshape(n, n),
    lambda m: m.transpose(0),
    lambda m: m.swapaxes(0, 2),
    lambda m: m.squeeze(0),
    lambda m, x: np.broadcast_to(x, m.shape),
    lambda x, n: sliding_window_view(x, n + 1),
    lambda m: np.concatenate([m, m.T]),
    lambda m, x: np.concatenate([m, x]),
    lambda x, v: np.stack([x, v]),
    lambda x: np.split(x, 4),
    lambda x, ints: np.repeat(x, ints - 9),
    lambda x, k: np.pad(x, -k),
    lambda x: np.pad(x[:0], 1, "edge"),
    lambda x: np.pad(x, 1, "mirror"),
    lambda x, n: np.take(x, [n]),
    lambda x, n: np.delete(x, n),
    lambda x, n: np.insert(x, n + 1, 0),
    lambda labels: np.choose(labels + 2, [1, 2]),
    lambda ints, x: np.copyto(ints, x),
    lambda x, n: np.unravel_index(n, x.shape),
    lambda x: x.astype(int, casting="safe"),
    lambda x: np.tile(x, 2, colour=1),
    lambda x: x.colour,
)
def test_raises_as_numpy_does(fn):
    check_raises(fn)


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda x: x.astype(object), "dtype object"),
        (lambda x: np.zeros(3, "U2"), "dtype <U2"),
        (lambda x: x.tobytes(), "tobytes"),
        (lambda x: x.sum(axis=x.argmin()), "an axis"),
        (lambda x: np.shares_memory(x, x[::2]), "where an array lies"),
    ],
)
def test_what_cannot_be_compiled_says_so(fn, reason):
    with pytest.raises(tensorc.UnsupportedError, match=reason):
        interpreted.compile(fn)(np.ones(3))


@pytest.mark.parametrize("order", ["C", "F"])
def test_joining_and_shifting_keep_the_order_of_memory(order):
    def fn(x):
        moved = np.roll(x, 1, 0), np.concatenate([x, x], 1), np.delete(x, 1, 0), np.insert(x, 1, 0, 1), np.pad(x, 1)
        return *moved, *[x[:, [3, 0]]] * (order == "F")

    x = np.arange(20.0).reshape(4, 5).copy(order)
    for got, want in zip(tensorc.compile(fn)(x), fn(x), strict=True):
        np.testing.assert_array_equal(got, want)
        assert got.strides == want.strides
