"""`scan` and random streams. Of random numbers, only properties are recorded."""

import numpy as np

import tensorc.theano.tensor as T
from tensorc import theano
from tensorc.theano.sandbox.rng_mrg import MRG_RandomStreams
from tensorc.theano.tensor.shared_randomstreams import RandomStreams
from tests.theano.recordings import (
    normal,
    raises,
    recorded,
    with_grads,
)


@recorded
def test_scan_sequences_and_non_sequences():
    xs, gates, h0 = T.dmatrix("xs"), T.dvector("gates"), T.dvector("h0")
    w, outer = T.dmatrix("w"), theano.shared(normal(1, 3))

    def step(x, gate, h, w):  # sequences, then earlier outputs, then non_sequences
        new = gate * T.tanh(x + T.dot(h, w) + outer)
        return new, new.sum()

    (hs, sums), updates = theano.scan(step, [xs, gates], [h0, None], [w])
    backwards, _ = theano.scan(lambda x, run: run * 0.5 + x, xs, T.zeros_like(h0), go_backwards=True)
    f = theano.function([xs, gates, h0, w], with_grads(hs, [xs, h0, w, outer]) + [sums, backwards])
    # gates is longer than xs: the shortest sequence sets the number of steps
    return f(normal(2, 4, 3), normal(3, 6), normal(4, 3), normal(5, 3, 3)) + [np.array(len(updates))]


@recorded
def test_scan_taps():
    first, v, n = T.dvector("first"), T.dvector("v"), T.iscalar("n")
    series, _ = theano.scan(
        lambda older, newer: 0.5 * older + newer, n_steps=n, outputs_info=[dict(initial=first, taps=[-3, -1])]
    )
    stencil, _ = theano.scan(lambda left, mid, right: left * right - mid, sequences=[dict(input=v, taps=[-1, 0, 2])])
    with raises(ValueError):  # the state may not widen from step to step
        theano.scan(lambda e, run: run + e, sequences=v, outputs_info=T.constant(0))
    return theano.function([first, v, n], with_grads(series, [first]) + with_grads(stencil, [v]))(
        [1.0, 2.0, 4.0], normal(1, 7), 6
    )


@recorded
def test_scan_until_and_updates():
    limit, steps = T.dscalar("limit"), theano.shared(0)

    def step(value, limit):
        return value * 3, {steps: steps + 1}, theano.scan_module.until(value * 3 > limit)

    values, updates = theano.scan(step, outputs_info=T.constant(1, dtype="float64"), non_sequences=limit, n_steps=6)
    counting = theano.function([limit], values, updates=updates)
    forgetful = theano.function([limit], values)
    return [
        counting(20),
        steps.get_value(),
        counting(1e6),
        steps.get_value(),
        counting(0),
        forgetful(20),
        steps.get_value(),
    ]


def stream_properties(make):
    x = T.fmatrix("x")

    def build(seed, **options):
        stream = make(seed)
        noise = stream.normal(size=(x.shape[0], 50), avg=1.0, std=2.0, dtype="float32")
        keep = stream.binomial(size=x.shape, n=1, p=0.75, dtype=x.dtype)
        dropped = x * keep
        return stream, theano.function(
            [x],
            [
                noise,
                stream.uniform(size=(2000,), low=-1, high=3),
                keep,
                noise - noise,
                T.grad(dropped.sum(), x),
                T.set_subtensor(x[:, 10:], noise),
                stream.normal(size=(x.shape[0], 50), avg=1.0, std=2.0, dtype="float32"),
            ],
            **options,
        )

    ones = np.ones((60, 60), "float32")
    stream, f = build(7)
    first, second = f(ones), f(ones)
    twin, other = build(7)[1](ones), build(8)[1](ones)
    frozen = build(7, no_default_updates=True)[1]
    stream.seed(11)
    once = f(ones)
    stream.seed(11)
    noise, flat, keep, nothing, slope, pasted, sibling = first
    same = np.array_equal
    return [
        np.array([str(a.dtype) for a in first]),
        np.array([str(a.shape) for a in first]),
        np.array([not same(a, b) for a, b in zip(first[:3], second)]),  # fresh on each call
        np.array([same(a, b) for a, b in zip(first, twin)]),  # the seed decides
        np.array([not same(a, b) for a, b in zip(first[:3], other)]),
        np.array([same(once[0], f(ones)[0]), same(frozen(ones)[0], frozen(ones)[0])]),
        # one draw per variable per call, wherever the variable is used
        np.array([not nothing.any(), same(slope, keep), same(pasted[:, 10:], noise), not same(sibling, noise)]),
        np.array(
            [
                abs(noise.mean() - 1) < 0.25,
                abs(noise.std() - 2) < 0.25,
                -1 <= flat.min() < -0.9,
                2.9 < flat.max() <= 3,
                abs(keep.mean() - 0.75) < 0.05,
                same(np.unique(keep), [0, 1]),
            ]
        ),
    ]


@recorded
def test_random_streams():
    return stream_properties(RandomStreams)


@recorded
def test_random_streams_mrg():
    return stream_properties(MRG_RandomStreams)


@recorded
def test_scan_truncated_with_taps():
    def mixes(x, other, older, newer, h, w):
        return T.tanh(x * older + w * newer + other * h), h * w + older * other, x * newer * w

    def hands_on(x, other, older, newer, h, w):
        return newer, older, h * x * w

    xs, first, h, w, n = T.dvector(), T.dvector(), T.dscalar(), T.dscalar(), T.lscalar()
    results = []
    for step, reads, taps, backwards, kept in [
        (mixes, [-2, 1], [-3, -1], True, 2),
        (hands_on, [-1, 0], [-3, -2], False, 3),
    ]:
        sequences, states = [{"input": xs, "taps": reads}], [{"initial": first, "taps": taps}, h, None]
        ys, _ = theano.scan(step, sequences, states, [w], n, truncate_gradient=kept, go_backwards=backwards)
        f = theano.function([xs, first, h, w, n], with_grads(T.concatenate(ys), [xs, first, h, w]))
        for steps in (1, 3, 4, 6):
            results += f(normal(1, 9), normal(2, 3), 0.3, 0.7, steps)
    return results
