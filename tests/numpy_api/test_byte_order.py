"""Byte-swapped and unaligned arrays are what they are in NumPy, and are used where they lie."""

import inspect
import tracemalloc

import numpy as np
import pytest

import tensorc

from .harness import ARGUMENTS, SIZES, assert_same, for_any_size, sharing, table


def swapped(array):
    return array.byteswap(inplace=True).view(array.dtype.newbyteorder())


def packed(array):
    """A field of records with no padding, so that not even the strides are aligned."""
    field = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])["value"]
    field[...] = array
    return field


def shifted(array):
    """Half an element out of line."""
    offset = max(1, array.real.itemsize // 2)
    moved = np.zeros(array.nbytes + offset, np.uint8)[offset:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def compare(fn, encode):
    compiled = for_any_size(fn)
    for size in SIZES[:2]:
        outcomes = []
        for callee in (compiled, fn):
            rng = np.random.default_rng(size)
            args = [ARGUMENTS[name](rng, *size) for name in inspect.signature(fn).parameters]
            args = [encode(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
            result = callee(*args)
            outcomes.append((result, args, sharing(args, result)))
        assert_same(*outcomes)


def writes(m, x, z, i, cell):
    m[1:] += m[:-1]
    x[i] = i
    x[x > 1] = -1
    np.add.at(m, i, 0.5)
    z.imag[i] = 2
    np.negative.at(z.real, i)
    cell[...] = cell + 1


def sweep(half, grid, n):
    for k in range(1, n):
        half[k] += half[k - 1]
        grid[k] += grid[k - 1]


def either(x, y, m, f):
    chosen = x if f > 1.5 or y[0] > 9 else y[1:] if y[1] > 0 else m[:, 0].copy()
    chosen[1] = 7
    x[2] = 8
    return chosen + 0


def through_a_reshape(m):
    m[1:].ravel()[2] = 5
    m[:, 1:][0].ravel()[0] = 6


@pytest.mark.parametrize("encode", [swapped, shifted, lambda array: swapped(packed(array))])
@table(
    lambda m, z, half, grid, cell: (m.T @ m, z * z, half + 1, grid.sum(0), cell + 1),
    lambda fortran, strided, z: (fortran[1:], strided.T, z.imag, strided + 0, fortran.reshape(-1)),
    writes,
    sweep,
    either,
    through_a_reshape,
)
def test_reads_and_writes(fn, encode):
    compare(fn, encode)


def write_to_conversions(x):
    np.asarray(x, float)[0] = 1
    np.asarray(x, x.dtype)[1] = 2
    x.astype(x.dtype, copy=False)[2] = 3


def doubled(x, n):
    for _ in range(n):
        x = x * 2
    return x


@table(
    lambda x, z: (x.dtype.str, x.dtype == np.float64, z.real.dtype.isnative, x[0].dtype.isnative, (x + 1).dtype.str),
    lambda x, grid: (x.view(np.uint8), grid.view("<u2") + 0, grid.view(">u2")[1:], grid.copy().view("u1")),
    lambda z, ints: (z.view(">f8") + 0, z.view("u1") + 0, z.real.copy().view(">u4"), (ints + 1).view(">i8")),
    lambda m, i: (m.copy(), np.array(m), m.flatten(), m[i], m.take(i), np.tile(m, 2), np.sort(m), np.pad(m, 1)),
    lambda m, n: (np.zeros_like(m), np.ones(n, m.dtype), np.eye(n, dtype=m.dtype), np.arange(n, dtype=">i2")),
    lambda x: (x.astype(float), x.astype(">f4"), (x + 1).astype(x.dtype)[1:], np.concatenate([x, x]), np.diag(x)),
    lambda x, k: (np.delete(x, k), np.insert(x, k, 1), x.round(1), tensorc.set_subtensor(x, k, 1)),
    write_to_conversions,
    doubled,
)
def test_the_byte_order_shows_where_it_does_in_numpy(fn):
    compare(fn, swapped)


TABLE = np.arange(4, dtype=">i2")


def test_captured_and_static_arrays_keep_their_byte_order():
    def look(other):
        return TABLE.view(np.uint8) + 0, TABLE.copy(), other.view(np.uint8) + 0, other.copy()

    assert_same(tensorc.compile(look, static="other")(TABLE.copy()), look(TABLE.copy()))


def test_each_encoding_has_its_own_version():
    compiled = tensorc.compile(lambda x: x + 1)
    for encode in [swapped, packed, np.array, shifted, lambda x: swapped(shifted(x))] * 2:
        assert_same(compiled(encode(np.arange(3.0))), np.arange(3.0) + 1)


def test_the_host_is_given_the_same_bytes():
    second_byte = tensorc.host(lambda x: x.tobytes()[1], result=tensorc.spec("i64[]"))
    assert tensorc.compile(lambda x: second_byte(x))(TABLE[3:]) == 3


@pytest.mark.parametrize("encode", [swapped, packed])
def test_an_update_costs_what_it_touches(encode):
    def update(x, rows):
        x[rows] += 1
        np.add.at(x[1:], rows, x[0])

    x, rows, compiled = encode(np.ones(100_000)), np.array([3, 5]), tensorc.compile(update)
    report = compiled.lower(x, rows).explain()
    assert report.copies == 0 and report.temporary_bytes < 1000
    compiled(x, rows)
    tracemalloc.start()
    compiled(x, rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes // 10 and x.sum() == x.size + 8


def test_gradients_pass_through_reads_and_arguments():
    weights = swapped(np.arange(3.0))

    def loss(x):
        x[0] *= 2
        return (x.copy() * weights * x).sum()

    x = swapped(np.ones(3))
    assert tensorc.grad(loss)(x).tolist() == [0, 2, 4]
    assert x.tolist() == [2, 1, 1]


def test_a_gradient_through_a_captured_arrays_bytes_is_refused():
    scratch = swapped(np.zeros(3))

    def loss(x):
        scratch[:] = x
        return scratch.sum()

    with pytest.raises(tensorc.UnsupportedError, match="byte-swapped"):
        tensorc.grad(loss)(np.ones(3))


def test_a_function_without_source_is_not_told_the_wrong_dtype():
    with pytest.raises(tensorc.UnsupportedError, match="byte-swapped"):
        tensorc.compile(eval("lambda x: x.dtype.isnative"))(TABLE)


@pytest.mark.parametrize("encode", [swapped, shifted, lambda array: packed(array)[::-1]])
def test_a_saved_program_keeps_a_captured_array_as_it_was(encode, tmp_path):
    state = encode(np.ones(3))

    def step(x):
        state[...] += x
        return state

    tensorc.compile(step).lower(2.0).save(tmp_path / "step")
    assert_same(tensorc.load(tmp_path / "step")(2.0), step(2.0))
