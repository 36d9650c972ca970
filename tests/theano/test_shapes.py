"""Shapes, allocation, rearrangement and dtypes."""

import numpy as np

import tensorc.theano.tensor as T
from tensorc import theano
from tests.theano.recordings import (
    dtypes,
    ints,
    normal,
    normal32,
    patterns,
    raises,
    recorded,
    with_grads,
)


@recorded
def test_shape_vector_arithmetic():
    """x.shape is an int64 vector that can be sliced, edited and multiplied out."""
    x = T.dtensor3("x")
    width = (T.ceil(x.shape[2].astype("float32") / 4) * 4).astype("int64")
    target = T.set_subtensor(x.shape[2:], width)
    board = T.alloc(np.float64(-1.5), T.prod(target)).reshape(target, ndim=x.ndim)
    filled = T.set_subtensor(board[:, :, : x.shape[2]], x)
    f = theano.function(
        [x],
        [
            target,
            filled,
            T.inc_subtensor(x.shape[0], 10),
            x.shape[::-1] * 2,
            x.size,
            (x.shape[1] + 2) // 3,
            x.shape[-1] % 3,
            sum(x.shape[i] for i in range(x.ndim)),
        ],
    )
    return f(normal(1, 2, 3, 5)) + f(normal(2, 1, 2, 8))


@recorded
def test_alloc_and_alloc_empty():
    n, row, x = T.iscalar("n"), T.dvector("row"), T.fmatrix("x")
    buffer = T.AllocEmpty(x.dtype)(x.shape[0] + n, x.shape[1])
    head = T.set_subtensor(buffer[: x.shape[0]], x)
    f = theano.function(
        [n, row, x],
        [
            T.alloc(0.0, n, 2),
            T.alloc(0.1, n),
            T.alloc(7, 2, n),
            T.alloc(row, n, row.shape[0]),
            T.alloc(np.array(2, dtype="float64"), 1, np.int64(2), n),
            T.zeros((n, 2)),
            T.zeros(x.shape, dtype="int32"),
            T.ones([n], dtype="float32"),
            T.zeros_like(x),
            T.ones_like(row),
            T.arange(n),
            T.arange(1, 9, n),
            head.shape,
            T.set_subtensor(head[-n:], 9),
        ],
    )
    return f(3, normal(1, 4), normal32(2, 2, 3)) + f(1, normal(3, 1), normal32(4, 0, 2))


@recorded
def test_reshape():
    x, shape = T.dtensor3("x"), T.lvector("shape")
    free = x.reshape(shape, ndim=2)
    with raises(ValueError):
        x.reshape(shape)  # the rank cannot be worked out
    split = x.reshape((x.shape[0], 1, x.shape[1], x.shape[2], 1))
    f = theano.function(
        [x, shape],
        with_grads(free, [x])
        + [
            split,
            x.reshape([-1, x.shape[-1]]),
            T.reshape(x, (4, -1)),
            x.flatten().reshape(x.shape),
            T.reshape(x.T, x.shape[::-1], ndim=3),
        ],
    )
    value = normal(1, 2, 3, 4)
    with raises(ValueError):
        f(value, [5, 5])
    return f(value, [6, 4]) + f(value, [-1, 8])[:1] + [patterns(free, split)]


@recorded
def test_dimshuffle_flatten_concatenate():
    x, b, r = T.dtensor4("x"), T.dvector("b"), T.drow("r")
    with raises(ValueError):
        x.dimshuffle(0, 1, 2)  # only a broadcastable axis may be dropped
    joined = T.concatenate([x, x[:, :, :1] * 2], axis=-2)
    f = theano.function(
        [x, b, r],
        with_grads(joined, [x])
        + [
            x.dimshuffle(0, 3, 1, 2),
            x.dimshuffle((0, 2, 3, 1)),
            r.dimshuffle(1),
            x + b.dimshuffle("x", 0, "x", "x"),
            x.transpose(1, 0, 3, 2),
            x.flatten(),
            x.flatten(2),
            T.flatten(x, outdim=2),
            T.flatten(x, ndim=3),
            T.concatenate([b, [-1]]),
            T.concatenate([x.shape, [-1]]),
            T.stack([b, -b], axis=1),
        ],
    )
    return f(normal(1, 2, 3, 2, 4), normal(2, 3), normal(3, 1, 5))


@recorded
def test_broadcastable_patterns():
    m, r, c, v, n = T.matrix(), T.row(), T.col(), T.vector(), T.lscalar()
    return [
        patterns(m, r, c, T.tensor(dtype="float32", broadcastable=(False, True, False))),
        patterns(r + c, r * r, r + v, c * 2, r.T, v.dimshuffle("x", 0)),
        patterns(m.sum(axis=0, keepdims=True), m[0], m[0:1], m[None, :, :], r[:], c[0], c[1:]),
        patterns(T.zeros((1, n)), T.alloc(0.0, 1, n, 2), v.reshape((1, -1)), v.reshape((n, n))),
        patterns(
            T.constant(np.ones((1, 3))),
            theano.shared(np.ones((1, 3))),
            theano.shared(np.ones((1, 3)), broadcastable=(True, False)),
        ),
        patterns(T.addbroadcast(m, 0), T.unbroadcast(r, 0), T.patternbroadcast(m, (False, True))),
        patterns(T.set_subtensor(c[0], v), T.dot(r, m), T.concatenate([r, r], axis=0), T.concatenate([r, r], axis=1)),
    ]


@recorded
def test_broadcasting_is_decided_by_type():
    """A length of 1 at call time does not stretch unless the type says so."""
    function = theano.function
    a, b, r = T.dmatrix("a"), T.dmatrix("b"), T.drow("r")
    plain, typed = function([a, b], a + b), function([a, r], with_grads(a * r, [r]))
    promised = function([a, b], a + T.addbroadcast(b, 0))
    full, single = normal(1, 3, 4), normal(2, 1, 4)
    with raises(ValueError):
        plain(full, single)
    with raises(ValueError):
        plain(full, full.T)
    with raises(TypeError):
        typed(full, full)
    with raises(ValueError):
        promised(full, full)
    return [plain(single, single), promised(full, single)] + typed(full, single)


def scalar_mixtures():
    f, i, b = T.fvector("f"), T.ivector("i"), T.bvector("b")
    constants = [T.constant(c) for c in (1, 200, 70000, 2**40, 0.5, 0.1, True)]
    outputs = [
        f * 0.5,
        f * 0.1,
        f + 1,
        f + 200,
        f + 70000,
        f * np.float64(2),
        f * np.float32(2),
        f * f.shape[0],
        f * i,
        f * b,
        i * 0.5,
        b * 0.5,
        b + 100,
        b + 200,
        i + 1,
        f**2,
        1 - f,
        T.switch(f > 0, 1, 0),
        T.switch(f > 0, f, 0.1),
        T.zeros((2,)),
    ]
    run = theano.function([f, i, b], outputs)
    return [dtypes(*constants), dtypes(*outputs), dtypes(T.scalar(), T.tensor4())] + run(
        np.array([1.5, -0.25, 2.75], "float32"), ints(1, -2, 3), np.array([100, -5, 27], "int8")
    )


@recorded
def test_dtype_python_scalars_floatx_64():
    """A Python number takes the smallest signed int, or float32 if exact, then promotes."""
    return scalar_mixtures()


@recorded
def test_dtype_python_scalars_floatx_32():
    theano.config.floatX = "float32"
    return scalar_mixtures()


@recorded
def test_dtype_division_and_reductions():
    i, j, b, f = T.ivector("i"), T.ivector("j"), T.bvector("b"), T.fvector("f")
    u = T.TensorType("uint8", (False,))("u")
    outputs = [
        i / j,
        i // j,
        i % j,
        b / 2,
        i / 2,
        f // 2,
        i < j,
        (i < j) + (j < i),
        (i < j).sum(),
        b.sum(),
        u.sum(),
        i.prod(),
        b.max(),
        b.mean(),
        f.mean(),
        T.sqrt(abs(i)),
        T.cast(i / j, "int32"),
        T.round(i / 2),
        T.ceil(i / j),
        f.sum(),
        f.sum(dtype="float64"),
    ]
    run = theano.function([i, j, b, f, u], outputs)
    # A float32 accumulator would lose the small terms of f: Theano sums in float64.
    return [dtypes(*outputs)] + run(
        ints(7, -7, 5, -1),
        ints(2, 2, -3, 4),
        np.array([100, 100, 100, -3], "int8"),
        np.array([2.0**26, 1, 1, 1, -(2.0**26)], "float32"),
        np.array([200, 250], "uint8"),
    )
