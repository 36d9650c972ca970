"""Subscripts, for reading and for writing."""

import itertools

import numpy as np
import pytest

import tensorc
from tests import interpreted

from .harness import ROOMY, assert_same, check, check_raises, compare, table


@table(
    lambda x: (x[1:], x[:-1], x[1:-1], x[-2:], x[::2], x[::-1], x[5:1:-2], x[-99:99], x[: 10**30], x[3:2]),
    lambda x, k, p: (x[k:], x[:k], x[k:p], x[p:k:-1], x[-k:], x[k : k + 2]),
    lambda x, k: (x[::k], x[1:-1:k], x[-2::-k]),
    lambda x, ints: (x[ints[0] : ints[-1]], x[:: ints[0] | 1], x[ints[-1] :: ints[0] | 1]),
    lambda m, k: (m[k], m[0, -1], m[:, k], m[..., 0], m[None, ..., None], m[()], m[1, 1, ...], m[np.int8(1)]),
    lambda cell: (cell[()], cell[...], cell[None], cell[True], cell[cell > 2]),
    lambda x, i: (x[i], x[i[:, None] * [1, 0]], x[[0, -1]], x[[]], x[np.array(0)], x[i.astype(np.int8)]),
    lambda m, i, j: (m[i], m[:, j], m[i, j], m[i[:, None], j], m[i, 1:], m[i, 0], m[np.ix_(i, j)], m[None, i]),
    lambda t, i, j: (t[0, :, j], t[:, i, j], t[[0, 1, 0, 1, 0], :, j], t[..., j], t[0, i, ..., j], t[:, i, None, j]),
    lambda m, labels: m[np.arange(len(labels)), labels],
    lambda x, n: (x[np.arange(n)[::-1]], x[np.arange(n) - 1], x[np.arange(n // 2) * 2]),
    lambda m, mask, v: (m[mask], m[m > 0], m[:, v > 0], m[mask, 1:], m[True], m[:, False], m[mask, 0]),
    lambda t, m: (t[:, m > 0], t[t < 0], t[0][m > 0] * m[m > 0]),
    lambda fortran, strided, i: (fortran[fortran > 0], strided[i], strided[1:, ::-1] + 0),
    lambda m, k: (m.flat[k], m.flat[::3], m.T.flat[[1, 2]], np.sum(m.flat)),
    lambda z, i: (z.real[i], z[1:].imag, z[0].imag),
    lambda x: (x[:: 10**30], x[-(10**30) : 10**30]),
)
def test_reads(fn):
    check(fn)


def slices(m, v, k):
    m[1:] = v
    m[:, k:] += 1
    m[::2, ::-1] *= m[0]
    m[..., :1] = np.full((1, 1, 1), 2.5)


def elements(ints, x, k, f):
    ints[k] = f
    ints[0] += x[-1] > 0
    x[k] = ints[0]
    x[-1], x[0] = x[0], x[-1]


def index_arrays(m, i, j, v):
    m[i] = v
    m[i, j] = np.arange(5)
    m[:, j] += 1
    m[[0], ...] = 7


def masks(m, m2):
    big = m > 1
    m[big] = m2[big] * 2 + m[big]
    m[m < -1] **= 2
    m2[big] = np.arange(big.sum())
    m2[big.any(1)] = 0
    m[m2 > 0] = np.array([3])


def mask_changes_between_read_and_write(x, mask):
    taken = x[mask]
    x += 1
    mask[:] = mask[::-1]
    x[mask] = taken


def masked_values_are_edited(x, mask):
    taken = x[mask]
    taken[:1] = 9
    x[mask] = taken + 1


def masks_on_other_layouts(fortran, strided):
    fortran[fortran > 0] -= 1
    strided[fortran > 0] = 0


def flat_writes(m, fortran):
    m.flat[::3] = [1, 2]
    fortran.flat[1] = 9
    fortran.flat[2:] = 4
    m[1:].flat = 5


def parts_of_complex(z, i):
    z.real[i] = 1
    z.imag *= 2
    z[::2].real = 0


def zero_dimensional(cell):
    cell[()] += 1
    cell[...] *= 2
    cell[cell > 5] = 0
    cell[None] += 1


def writes_through_reshapes(m):
    m.reshape(-1)[::2] = 0
    m[1:].ravel()[:1] = 5
    t = m.T * 2
    t.T.ravel()[:2] = 1
    t.shape = t.shape + (1,)
    return t


@table(
    slices,
    elements,
    index_arrays,
    masks,
    mask_changes_between_read_and_write,
    masked_values_are_edited,
    masks_on_other_layouts,
    flat_writes,
    parts_of_complex,
    zero_dimensional,
)
def test_writes(fn):
    check(fn)


def write_to_copies(fortran, strided, m):
    copies = fortran.reshape(-1), strided.ravel(), m[:, 1:].reshape(-1), np.ascontiguousarray(fortran)
    for copy in copies:
        copy[0] = 99
    return copies


@table(writes_through_reshapes, write_to_copies)
def test_a_reshape_is_a_view_only_where_numpy_makes_one(fn):
    check(fn, ROOMY)


def test_a_write_through_a_reshape_of_unknown_layout_is_refused():
    def scribble(m, j):
        columns = m[:, j]
        columns.reshape(-1)[0] = 1
        return columns

    with pytest.raises(tensorc.UnsupportedError, match="copy"):
        interpreted.compile(scribble)(np.ones((3, 4)), np.array([0, 2]))


def test_every_slice_with_run_time_bounds():
    def cut(x, bounds):
        return x[bounds[0] : bounds[1] : bounds[2]] + 0

    compiled = tensorc.compile(cut)
    for n, *bounds in itertools.product([0, 1, 4], [-9, -4, -1, 0, 2, 4], [-9, -5, -1, 0, 3, 9], [-2, -1, 1, 3]):
        assert_same(compiled(np.arange(n), np.array(bounds)), cut(np.arange(n), bounds))
    assert compiled.compilations <= 3


def assign_wrong_length(x, v):
    x[:] = v


def assign_wrong_count(x, mask):
    x[mask] = x


def assign_overflowing_int(byte, n):
    byte[0] = 100 * n


def assign_to_diagonal(square):
    square.diagonal()[0] = 1


@table(
    lambda x, n: x[n],
    lambda x, n: x[-n - 1],
    lambda x, n: x[[0, n]],
    lambda x, huge: x[huge[1:]],
    lambda x, n: x[np.arange(n) + 1],
    lambda x: x[0, 0],
    lambda x: x[..., ...],
    lambda x, f: x[f],
    lambda x, y: x[y],
    lambda x, f: x[:f],
    lambda x, n: x[:: n - n],
    lambda v, mask: v[mask],
    lambda m, i: m[i, [0, 0]],
    assign_wrong_length,
    assign_wrong_count,
    assign_overflowing_int,
    assign_to_diagonal,
)
def test_raises_as_numpy_does(fn):
    check_raises(fn)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x, y: x[len(y) + 9], "index {p} is out of bounds for axis 0 with size {n}"),
        (lambda x, y: x + y, r"shapes \({n},\) \({m},\)"),
        (lambda x, y: x @ y, r"{n} \(dim 0\) != {m} \(dim 0\)"),
        (lambda x, y: x[y > 0], "size of axis is {n} but size of corresponding boolean axis is {m}"),
        (lambda x, y: x.reshape(len(y)), r"size {n} into shape \({m},\)"),
    ],
)
def test_messages_have_the_sizes_of_the_call(fn, message):
    compiled = interpreted.compile(fn)
    for n, m in [(3, 4), (5, 2), (7, 6), (2, 8)]:
        with pytest.raises((IndexError, ValueError), match=message.format(n=n, m=m, p=m + 9)):
            compiled(np.ones(n), np.ones(m))


@table(
    lambda x: x[1:-1] + x[2:] - x[:-2],
    lambda m, v: (m * v).reshape(-1)[::2],
    lambda m: m.T.reshape(-1).sum(),
    lambda x, y: np.concatenate([x[::2], np.roll(y, 1)])[x.size // 2 :],
)
def test_any_sizes_cost_three_compilations(fn):
    compiled = tensorc.compile(fn)
    for size in itertools.product((5, 4, 0, 1, 2, 9), (3, 6, 1, 0)):
        compare(compiled, fn, size, views=False)
    assert compiled.compilations <= 3
