"""Pooling, convolution and network blocks."""

import itertools

import numpy as np
import pytest

import tensorc.theano.tensor as T
from tensorc import theano
from tensorc.theano.tensor import nnet
from tensorc.theano.tensor.nnet import abstract_conv, conv, conv3d2d
from tensorc.theano.tensor.signal import pool
from tests.theano.recordings import (
    POOL_MODES,
    normal,
    normal32,
    probe,
    raises,
    recorded,
    with_grads,
)

# (window, ignore_border, stride, pad). Outputs 2k and 2k + 1 of a grid case are
# the value and the gradient for entry k (the shape, for padded average_exc_pad).
POOL_GRID = [
    (window, border, stride, pad)
    for window in [(2, 2), (3, 2), (4, 5)]
    for border in (True, False)
    for stride in [None, (1, 1), (2, 3), (5, 4)]
    for pad in ([(0, 0), (1, 1), (window[0] - 1, 0)] if border else [(0, 0)])
]


def pool_grid(mode):
    x = T.dtensor4("x")
    value = normal(1, 1, 2, 7, 6)
    value[0, 1] = -1 - np.abs(value[0, 1])  # shows whether padding can win a maximum
    outputs = []
    for window, border, stride, pad in POOL_GRID:
        y = pool.pool_2d(x, ws=window, ignore_border=border, stride=stride, pad=pad, mode=mode)
        if mode == "average_exc_pad" and any(pad):
            outputs += [y, y.shape]  # Theano refuses this gradient, so none is recorded
        else:
            outputs += [y, T.grad(T.sqr(y).sum(), x)]
    return [y for k in range(0, len(outputs), 16) for y in theano.function([x], outputs[k : k + 16])(value)]


@recorded
def test_pool_grid_max():
    return pool_grid("max")


@pytest.mark.long
@recorded
def test_pool_grid_sum():
    return pool_grid("sum")


@pytest.mark.long
@recorded
def test_pool_grid_average_inc_pad():
    return pool_grid("average_inc_pad")


@recorded
def test_pool_grid_average_exc_pad():
    return pool_grid("average_exc_pad")


@recorded
def test_pool_keywords_and_errors():
    pool_2d, x = pool.pool_2d, T.ftensor4("x")
    with raises(ValueError):
        pool_2d(x, ws=(2, 2), ds=(2, 2), ignore_border=True)
    with raises(ValueError):
        pool_2d(x, ignore_border=True)
    with raises(ValueError):
        pool_2d(x, (2, 2), True, mode="avg")
    with raises(NotImplementedError):
        pool_2d(x, (3, 3), False, pad=(1, 1))
    with raises(NotImplementedError):
        pool_2d(x, (2, 2), True, pad=(2, 0))
    with raises(NotImplementedError):
        pool_2d(T.fvector(), (2, 2), True)
    with raises(TypeError):
        pool_2d(x, (2.0, 2.0), True)
    same = pool_2d(x, ds=(3, 2), st=(2, 2), padding=(1, 1), ignore_border=True)
    return theano.function(
        [x],
        [
            pool_2d(x, (2, 2)),  # max, stride = window, ignore_border=False
            pool_2d(input=x, ds=[3, 1], ignore_border=False),
            pool_2d(x, (3, 2), True, (2, 2), (1, 1), "average_exc_pad"),
            pool_2d(x, (2, 2), st=(2, 2), ignore_border=False, mode="sum"),
            same,
            same[:, :, : (x.shape[2] + 1) // 2, : (x.shape[3] + 1) // 2],
        ],
    )(normal32(1, 2, 1, 5, 6))


@recorded
def test_pool_other_ranks():
    """pool_2d works on the last two axes of anything, even when the window does not fit."""
    pool_2d = pool.pool_2d
    m, x = T.dmatrix("m"), T.TensorType("float64", (False,) * 5)("x")
    outputs = []
    for border, mode in itertools.product((True, False), POOL_MODES):
        outputs += with_grads(pool_2d(m, (3, 2), border, mode=mode), [m])
    planes = pool_2d(x.dimshuffle(0, 1, 4, 2, 3), (2, 2), True)
    volume = pool_2d(planes.dimshuffle(0, 1, 3, 4, 2), (1, 2), True)
    return theano.function(
        [m, x],
        outputs
        + with_grads(volume, [x])
        + [
            pool_2d(x[0, 0], (2, 3), False),
            pool_2d(m, (1, 1), True),
            pool_2d(m, (9, 2), True),
            pool_2d(m, (9, 2), False, mode="average_inc_pad"),
        ],
    )(normal(1, 5, 7), normal(2, 1, 2, 4, 5, 4))


@recorded
def test_pool_parameters_at_run_time():
    x, window, stride, pad = T.ftensor4("x"), T.ivector(), T.ivector(), T.ivector()
    value, out = normal32(1, 1, 2, 6, 5), []
    for border, mode in itertools.product((True, False), POOL_MODES):
        y = pool.pool_2d(x, window, border, stride, pad, mode)
        f = theano.function([x, window, stride, pad], [y, theano.gradient.grad(probe(y), x)])
        out += f(value, (2, 3), (2, 1), (0, 0)) + f(value, (5, 5), (3, 2), (0, 0))
        if border and mode != "average_exc_pad":
            out += f(value, (4, 3), (2, 3), (1, 2))
    return out


@recorded
def test_pool_max_gradient_on_ties():
    """Each element that equals the maximum receives the window's whole gradient."""
    pool_2d = pool.pool_2d
    x = T.dtensor4("x")
    pooled = [
        pool_2d(x, (2, 2), True),
        pool_2d(x, (3, 3), False, (2, 2)),
        pool_2d(x, (2, 2), True, (1, 1), (1, 1)),
        pool_2d(nnet.relu(x), (2, 2), False),
    ]
    f = theano.function([x], pooled + [T.grad(y.sum(), x) for y in pooled])
    levels = np.random.RandomState(1).randint(-1, 2, (1, 2, 4, 5)).astype("float64")
    return f(levels) + f(np.zeros((1, 1, 4, 4)))


@recorded
def test_pool_3d():
    x = T.TensorType("float64", (False,) * 5)("x")
    outputs = []
    for mode in POOL_MODES:
        outputs += with_grads(pool.pool_3d(x, (2, 2, 3), False, mode=mode), [x])
        outputs.append(pool.pool_3d(x, (3, 2, 2), True, (2, 1, 2), (1, 0, 1), mode))
    outputs.append(pool.pool_3d(x, ds=(2, 2, 2), st=(1, 2, 1), ignore_border=True))
    return theano.function([x], outputs)(normal(1, 1, 2, 5, 4, 5))


def convolutions(convolve, image, kernel, settings):
    """For each setting: the value, then gradients for the image and the kernel."""
    kind = T.TensorType(str(image.dtype), (False,) * image.ndim)
    x, w, out = kind("x"), kind("w"), []
    for options in settings:
        y = convolve(x, w, **options)
        out += theano.function([x, w], with_grads(y, [x, w]))(image, kernel)
    return out


@recorded
def test_conv2d_border_modes():
    settings = [{}] + [{"border_mode": b} for b in ("full", "half", 1, (2, 0))]
    return convolutions(nnet.conv2d, normal(1, 2, 2, 5, 6), normal(2, 3, 2, 3, 2), settings)


@recorded
def test_conv2d_subsample_flip_dilation():
    return convolutions(
        nnet.conv2d,
        normal32(1, 2, 2, 7, 8),
        normal32(2, 2, 2, 3, 2),
        [
            dict(filter_flip=False),
            dict(subsample=(2, 3)),
            dict(subsample=(3, 2), border_mode="full", filter_flip=False),
            dict(subsample=(2, 2), border_mode="half"),
            dict(filter_dilation=(2, 3), border_mode=1),
            dict(input_shape=(None, 2, 7, 8), filter_shape=(2, 2, 3, 2)),
        ],
    )


@recorded
def test_conv2d_groups():
    return convolutions(
        nnet.conv2d,
        normal(1, 2, 4, 5, 5),
        normal(2, 6, 2, 3, 3),
        [
            dict(num_groups=2),
            dict(num_groups=2, border_mode=(1, 2), subsample=(2, 1), filter_flip=False),
        ],
    ) + convolutions(nnet.conv2d, normal(3, 1, 3, 4, 4), normal(4, 3, 1, 2, 2), [dict(num_groups=3)])


@recorded
def test_conv2d_old_interface():
    return convolutions(
        conv.conv2d,
        normal(1, 2, 2, 6, 5),
        normal(2, 3, 2, 3, 2),
        [{}, dict(border_mode="full"), dict(image_shape=(2, 2, 6, 5), filter_shape=(3, 2, 3, 2))],
    )


@recorded
def test_conv2d_array_filters_and_errors():
    x, w = T.dtensor4("x"), T.dtensor4("w")
    bank = normal(1, 3, 3, 2, 4).transpose(3, 2, 0, 1)
    y = T.nnet.conv2d(x.dimshuffle(0, 3, 1, 2), bank, filter_shape=bank.shape, border_mode="half")
    with raises(ValueError):
        T.nnet.conv2d(x, w, border_mode="same")
    with raises(TypeError):
        T.nnet.conv2d(x[0], w)
    f = theano.function([x, w], T.nnet.conv2d(x, w))
    with raises(ValueError):
        f(normal(2, 1, 3, 4, 4), bank)  # three channels against two
    return theano.function([x], [y / np.prod(bank.shape[2:])])(normal(3, 1, 4, 5, 2))


@recorded
def test_conv3d2d():
    """Signals are (batch, time, channel, row, column); filters (out, time, in, row, column)."""
    image, kernel = normal(1, 2, 4, 2, 5, 4), normal(2, 3, 3, 2, 3, 2)
    return convolutions(
        conv3d2d.conv3d,
        image,
        kernel,
        [{}, dict(signals_shape=image.shape, filters_shape=kernel.shape), dict(border_mode="full")],
    ) + convolutions(conv3d2d.conv3d, image[:1], normal(3, 1, 3, 2, 3, 3), [dict(border_mode="half")])


@recorded
def test_output_shape_formulas():
    shape_of, out = abstract_conv.get_conv_output_shape, []
    for border, step in itertools.product(["valid", "full", "half", 2, (0, 1)], [(1, 1), (2, 3)]):
        out.append(shape_of((8, 3, 11, 12), (5, 3, 4, 3), border_mode=border, subsample=step))
    out.append(shape_of((8, 3, 11, 12), (5, 3, 4, 3), "valid", (1, 1), (2, 2)))
    unknown = shape_of((None, 3, None, 12), (5, 3, 4, 3), "valid", (1, 1))
    for window, border, stride, pad in POOL_GRID:
        out.append(pool.Pool.out_shape((8, 3, 11, 3), window, border, stride, pad))
    return [np.array(out, dtype="int64"), np.array([-1 if n is None else int(n) for n in unknown])]


@recorded
def test_maxout_and_response_normalisation():
    x, w = T.dtensor4("x"), theano.shared(normal(1, 6, 2, 3, 3))
    maps = nnet.conv2d(x, w, border_mode="half")
    by_slices = T.maximum(maps[:, 0::2], maps[:, 1::2])
    by_reshape = maps.reshape((maps.shape[0], 2, 3, maps.shape[2], maps.shape[3])).max(axis=2)
    n, c, h, v = by_slices.shape  # unpacking works because the length is known
    energy = T.set_subtensor(T.zeros((n, c + 2, h, v))[:, 1:-1], T.sqr(by_slices))
    nearby = sum(energy[:, k : k + c] for k in range(3))
    normalised = by_slices / (2 + 0.1 * nearby) ** 0.75
    return theano.function([x], with_grads(normalised, [x, w]) + with_grads(by_reshape, [w]))(normal(2, 2, 2, 4, 3))


@recorded
def test_network_in_network():
    x = T.ftensor4("x")
    wide, mixer, bias = [
        theano.shared(v) for v in (normal32(1, 4, 2, 3, 3) / 4, normal32(2, 3, 4, 1, 1) / 4, normal32(3, 4))
    ]
    h = nnet.relu(nnet.conv2d(x, wide, border_mode="full") + bias.dimshuffle("x", 0, "x", "x"))
    h = pool.pool_2d(h, (2, 2), st=(2, 2), ignore_border=False)
    logits = nnet.relu(nnet.conv2d(h, mixer), alpha=0.25).mean(axis=(2, 3))
    lifted = T.exp(logits - logits.max(axis=1, keepdims=True))
    return theano.function(
        [x],
        with_grads(nnet.softmax(logits), [wide, mixer, bias])
        + [
            lifted / lifted.sum(axis=1).dimshuffle(0, "x"),
            nnet.sigmoid(logits),
        ],
    )(normal32(4, 2, 2, 5, 5))


@recorded
def test_batch_normalisation():
    x, gain, shift = T.dtensor4("x"), T.dvector("gain"), T.dvector("shift")
    mean, variance = x.mean(axis=(0, 2, 3), keepdims=True), x.var(axis=(0, 2, 3), keepdims=True)
    y = (x - mean) / T.sqrt(variance + 1e-5) * gain[None, :, None, None] + shift[:, None, None]
    return theano.function([x, gain, shift], with_grads(y, [x, gain, shift]) + [variance, x.std(axis=0)])(
        normal(1, 3, 2, 2, 3), normal(2, 2), normal(3, 2)
    )


@recorded
def test_lenet_training():
    theano.config.floatX = "float32"
    shapes = [(3, 1, 3, 3), (3,), (4, 3, 2, 2), (16, 3), (3,)]
    params = [theano.shared(value=normal32(k, *s) / 3, name=f"p{k}", borrow=True) for k, s in enumerate(shapes)]
    images = theano.shared(normal32(9, 8, 1, 12, 12))
    answers = T.cast(theano.shared(np.arange(8, dtype="float32") % 3), "int32")
    x, labels, k = T.tensor4("x"), T.ivector("labels"), T.lscalar("k")
    h = nnet.conv2d(input=x, filters=params[0], input_shape=(4, 1, 12, 12), filter_shape=shapes[0])
    h = T.tanh(pool.pool_2d(h, (2, 2), True) + params[1].dimshuffle("x", 0, "x", "x"))
    h = pool.pool_2d(T.tanh(nnet.conv2d(h, params[2])), (2, 2), True)
    p = nnet.softmax(T.dot(h.flatten(2), params[3]) + params[4])
    cost = -T.mean(T.log(p)[T.arange(labels.shape[0]), labels]) + 1e-3 * (params[3] ** 2).sum()
    train = theano.function(
        [k],
        [cost, nnet.categorical_crossentropy(p, labels), T.neq(p.argmax(1), labels).mean()],
        updates=[(w, w - 0.2 * g) for w, g in zip(params, T.grad(cost, params))],
        givens={x: images[k * 4 : (k + 1) * 4], labels: answers[k * 4 : (k + 1) * 4]},
    )
    return train(0) + train(1) + train(0) + [w.get_value() for w in params]
