"""Indexing, subtensor writes, and optimisers that touch only some rows."""

import collections

import numpy as np

import tensorc.theano.tensor as T
from tensorc import theano
from tensorc.theano.tensor import nnet
from tests.theano.recordings import (
    ints,
    normal,
    normal32,
    probe,
    raises,
    recorded,
    with_grads,
)


@recorded
def test_slices_strided_and_negative():
    x = T.dtensor3("x")
    views = [
        x[::2],
        x[:, ::-1],
        x[-1],
        x[1:-1, -3:, ::3],
        x[:, 3:0:-2, -2],
        x[2:99],
        x[3:1],
        x[..., 1],
        x[:, None, 0, :],
        x[(slice(None), slice(1, 3))],
        x[:-0],
        x[np.int64(1) :: np.int64(2)],
    ]
    cost = probe(views[1]) + probe(views[3]) + probe(views[4])
    return theano.function([x], views + [T.grad(cost, x)])(normal(1, 4, 5, 4))


@recorded
def test_slice_bounds_at_run_time():
    x, lo, hi, step = T.dmatrix("x"), T.iscalar("lo"), T.lscalar("hi"), T.lscalar("step")
    window = x[lo:hi:step]
    f = theano.function(
        [x, lo, hi, step],
        with_grads(window, [x])
        + [
            window.shape,
            x[:, lo],
            x[:, : hi or None],  # a symbolic scalar is truthy
            T.set_subtensor(window, 0),
            T.inc_subtensor(x[lo:, : x.shape[1] // 2], 1),
        ],
    )
    value, out = normal(1, 6, 4), []
    for bounds in [(1, 5, 2), (-4, -1, 1), (3, 0, -1), (2, 2, 1), (0, 50, 4)]:
        out += f(value, *bounds)
    with raises(IndexError):
        f(value, 4, 5, 1)  # a slice is clipped, a plain index is not
    with raises(TypeError):
        x[: hi / 2]  # "/" gave a float
    return out


@recorded
def test_set_subtensor_frames_and_shifts():
    x, keep = T.dtensor4("x"), T.dtensor3("keep")
    n, c, h, w = [x.shape[i] for i in range(4)]
    framed = T.zeros((n, c + 1, h + 2, w + 4), dtype=x.dtype)
    framed = T.set_subtensor(framed[:, c], 0.25)
    framed = T.set_subtensor(framed[:, c, 1:-1, 2:-2], h)
    framed = T.set_subtensor(framed[:, :c, 1:-1, 2:-2], x)
    delayed = T.set_subtensor(T.zeros_like(x)[..., 2:], x[..., :-2])
    advanced = T.set_subtensor(T.zeros_like(x)[:-1], x[1:])
    top = x[:, :, : keep.shape[1]]
    masked = T.set_subtensor(top, T.mul(top, keep.dimshuffle(0, "x", 1, 2)))
    onto_constant = T.set_subtensor(T.constant(np.ones((3, 5)))[1, 1:], x[0, 0, 0])
    f = theano.function(
        [x, keep], with_grads(framed, [x]) + with_grads(masked, [x, keep]) + [delayed, advanced, onto_constant]
    )
    value = normal(1, 2, 2, 3, 4)
    return f(value, normal(2, 2, 2, 4)) + [value]  # the argument is left untouched


@recorded
def test_set_subtensor_strided():
    """Scatter to a lattice in five and six dimensions, and interleave phases."""
    x = T.TensorType("float32", (False,) * 5)("x")
    s = x.shape
    sparse = T.alloc(0.0, s[0], 2 * s[1] + 2, s[2], 3 * s[3], 2 * s[4])
    sparse = T.set_subtensor(sparse[:, 1:-1:2, :, ::3, ::-2], x)
    woven = T.zeros((1, s[1], s[2], s[3], 2 * s[4]), dtype="float32")
    for phase in range(2):
        woven = T.set_subtensor(woven[:, :, :, :, phase::2], x[phase::2])
    cells = T.zeros((s[0], s[1], s[2], s[3], s[4], 3), dtype="float32")
    cells = T.set_subtensor(cells[:, :, :, :, :, 1:2], x.dimshuffle(0, 1, 2, 3, 4, "x"))
    f = theano.function(
        [x], with_grads(sparse, [x]) + with_grads(woven, [x]) + [cells.reshape((s[0], s[1], s[2], s[3], s[4] * 3))]
    )
    return f(normal32(1, 2, 2, 1, 2, 3))


@recorded
def test_set_subtensor_keeps_target_dtype():
    """These values are cast to the target's dtype without a word, even when that loses digits."""
    v = T.dvector("v")
    n = v.shape[0]
    return theano.function(
        [v],
        [
            T.set_subtensor(T.alloc(0.0, n + 2)[1:-1], v),
            T.set_subtensor(T.alloc(0, n + 2)[1:-1], v),
            T.inc_subtensor(T.ones((n + 1,), dtype="float32")[1:], v),
            T.set_subtensor(v[:2], n),
        ],
    )(np.array([0.1, -2.7, 3.9, 100.5]))


@recorded
def test_inc_subtensor_overlapping():
    """The increment is read from the old value: this is not a running sum."""
    v, m = T.dvector("v"), T.dmatrix("m")
    fresh = v * 2
    once = T.inc_subtensor(fresh[1:], fresh[:-1])
    twice = T.inc_subtensor(once[:-2], once[2:])
    state = theano.shared(np.arange(6.0))
    f = theano.function(
        [v, m],
        with_grads(twice, [v])
        + [
            once,
            T.set_subtensor(v[::-1], v),
            T.inc_subtensor(m[:, :], m.T),
            T.inc_subtensor(m[1:][:, ::2], 10),
        ],  # two slices deep gives m[1:], not m
        updates=[(state, T.inc_subtensor(state[1:], state[:-1]))],
    )
    return f(normal(1, 6), normal(2, 3, 3)) + [state.get_value()]


@recorded
def test_inc_subtensor_shape_errors():
    function = theano.function
    m, c, v = T.dmatrix("m"), T.dcol("c"), T.dvector("v")
    out = []
    for write in (T.inc_subtensor, T.set_subtensor):
        with raises(TypeError):
            write(m[0], m)  # more dimensions than the region
        with raises(TypeError):
            write(m + 1, v)  # not the result of indexing
        rows = function([m, v], write(m[1:], v))
        out.append(rows(normal(1, 3, 4), normal(2, 4)))
        with raises(ValueError):
            rows(normal(1, 3, 4), normal(2, 3))
        for region in (c[1:], c[-1]):
            narrow = function([c, v], write(region, v))
            out.append(narrow(normal(3, 4, 1), normal(4, 1)))
            for length in (0, 3):
                with raises(ValueError):
                    narrow(normal(3, 4, 1), normal(4, length))
    return out


@recorded
def test_advanced_indexing_reads():
    table, i, grid, n = T.dmatrix("table"), T.ivector("i"), T.imatrix("grid"), T.iscalar("n")
    reads = table[i], table[i[:n], :], table[grid], table[i, i % 3], table[:, i % 3]
    f = theano.function([table, i, grid, n], [output for y in reads for output in with_grads(y, [table])])
    value, cells = normal(1, 5, 3), np.array([[0, 4], [4, 2]], dtype="int32")
    with raises(IndexError):
        f(value, ints(0, 5), cells, 1)
    with raises(TypeError):
        table[i / 2]
    return f(value, ints(3, 0, 3, -1), cells, 3)


@recorded
def test_advanced_writes_with_duplicates():
    """inc adds every occurrence of an index; set keeps the last (but see case_sparse_adagrad)."""
    m, y, i, j = T.dmatrix("m"), T.dmatrix("y"), T.ivector("i"), T.lvector("j")
    store = theano.shared(normal32(3, 5), name="store")
    f = theano.function(
        [m, y, i, j],
        with_grads(T.inc_subtensor(m[i], y), [m, y])
        + (with_grads(T.set_subtensor(m[i], y), [m, y]))
        + [
            T.inc_subtensor(m[i], 1),
            T.inc_subtensor(m[i], y[0]),
            T.inc_subtensor(m[i, j], y[:, 0]),
            T.set_subtensor(m[i, j], y[:, 0]),
            T.inc_subtensor(m[:, j], 1.0),
            T.advanced_set_subtensor1(store, y[:3, 1].astype("float32"), ints(4, 0, 2)),
            T.advanced_inc_subtensor1(m, y, i),
        ],
    )
    return f(normal(1, 4, 3), normal(2, 5, 3), ints(2, 0, 2, -1, 2), [1, 0, 1, 2, 0]) + [store.get_value()]


@recorded
def test_nonzero_and_data_dependent_sizes():
    v, m, limit = T.lvector("v"), T.dmatrix("m"), T.lscalar("limit")
    small = v[(v < limit).nonzero()]
    where = (m > 0.5).nonzero()
    f = theano.function(
        [v, m, limit],
        with_grads(m[where], [m])
        + list(where)
        + [
            small,
            small.shape[0],
            T.max(T.concatenate([small, [-7]])),
            small.sum(),
            m[m < 0],
            T.inc_subtensor(m[0][small + 1], m[1][small]),
            T.zeros((small.shape[0], 2)),
        ],
    )
    largest = theano.function([v, limit], small.max())
    with raises(ValueError):
        largest([3, 4], 0)  # the maximum of nothing
    return f([2, 0, 9, 1], normal(1, 2, 4), 3) + f([2, 1], -np.ones((2, 4)), 0)


@recorded
def test_argmax_one_hot():
    x, labels = T.ftensor3("x"), T.ivector("labels")
    rows = x.reshape((-1, x.shape[2]))
    winner = rows.argmax(axis=1)
    hot = T.set_subtensor(T.zeros_like(rows)[T.arange(winner.shape[0]), winner], 1.0)
    coded = T.set_subtensor(T.zeros((labels.shape[0], 4))[T.arange(labels.size), labels], 1)
    value = normal32(1, 2, 3, 4)
    value[1, 1] = [0, 5, 5, 1]  # argmax takes the first; max sends gradient to both
    return theano.function(
        [x, labels],
        with_grads(x.max(axis=2), [x])
        + [winner, hot.reshape(x.shape), coded, T.argmax(x), T.argmax(x, 0), T.dot(x, coded.T)],
    )(value, ints(3, 0, 3))


@recorded
def test_ctc_under_scan():
    """A CTC forward pass over only the reachable states, whose number grows with the data."""
    scores, path = T.dmatrix("scores"), T.ivector("path")  # path: blank, a, blank, b, ...
    emit = nnet.softmax(scores)[:, path]
    jumps = T.neq(path[2:], path[:-2]).nonzero()[0]  # states that may skip the next blank

    def step(p, reach, alpha, jumps):
        usable = jumps[(jumps < reach).nonzero()]
        furthest = T.max(T.concatenate([usable + 3, [0]]))
        new_reach = T.cast(T.minimum(T.maximum(furthest, reach + 1), p.shape[0]), "int32")
        mass = T.set_subtensor(T.zeros_like(p)[:new_reach][:reach], alpha[:reach])[:new_reach]
        moved = T.inc_subtensor(mass[1:], mass[:-1])
        moved = T.inc_subtensor(moved[usable + 2], alpha[usable]) * p[:new_reach]
        total = moved.sum()
        return new_reach, T.set_subtensor(T.zeros_like(p)[:new_reach], moved / total), T.log(total)

    start = T.set_subtensor(T.zeros_like(emit[0])[0], 1)
    (reaches, alphas, logs), _ = theano.scan(
        step, sequences=[emit], outputs_info=[np.int32(1), start, None], non_sequences=[jumps]
    )
    loss = -logs.sum() - T.log(alphas[-1, -2:].sum())
    f = theano.function([scores, path], [reaches, alphas, loss, T.grad(loss, scores)])
    return f(normal(1, 7, 4), ints(0, 1, 0, 3, 0, 3, 0)) + f(normal(2, 3, 4), ints(0, 2, 0))


@recorded
def test_sparse_adagrad():
    """grad with respect to table[ids] has one row per lookup, repeats included.

    The optimiser turns set_subtensor(x[i], x[i] + y) into inc_subtensor(x[i], y),
    so history adds up every repeat instead of keeping the last.
    """
    table, head = theano.shared(normal(1, 6, 3)), theano.shared(normal(2, 3))
    history = theano.shared(np.zeros(table.get_value(borrow=True).shape, theano.config.floatX))
    ids = T.imatrix("ids")
    rows = table[ids.flatten()]
    cost = (T.tanh(T.dot(rows, head)) ** 2).mean()
    g = T.grad(cost, rows)
    with raises(theano.gradient.DisconnectedInputError):
        T.grad(cost, table[ids.flatten()])  # an equal expression is another variable
    seen = history[ids.flatten()]
    total = seen + g**2
    f = theano.function(
        [ids],
        [cost, g],
        updates=[
            (history, T.set_subtensor(seen, total)),
            (table, T.inc_subtensor(rows, -0.3 * g / T.sqrt(total + 1e-8))),
            (head, head - 0.1 * T.grad(cost, head)),
        ],
    )
    out = []
    for batch in ([[0, 2], [2, 5]], [[1, 1], [1, 0]], [[5, 4, 2]]):
        out += f(batch) + [table.get_value(), history.get_value()]
    return out + [head.get_value()]


@recorded
def test_sparse_moments_float32():
    """power decays each row once, then adds every repeat; drift keeps the last repeat.

    visits counts lookups, not steps: its set_subtensor is optimised into inc_subtensor.
    """
    theano.config.floatX = "float32"
    table = theano.shared(normal32(1, 5, 3), borrow=True)
    power, drift, visits = [theano.shared(table.get_value() * 0.0, borrow=True) for _ in "abc"]
    ids, target = T.ivector("ids"), T.matrix("target")
    rows = table[ids]
    g = T.grad(T.sqr(rows - target).sum(), rows)
    keep, mix = np.float32(0.8), np.float32(0.2)
    updates = collections.OrderedDict()
    decayed = T.set_subtensor(power[ids], keep * power[ids])
    updates[power] = T.inc_subtensor(decayed[ids], mix * g**2)
    updates[drift] = T.set_subtensor(drift[ids], keep * drift[ids] + mix * g)
    updates[visits] = T.set_subtensor(visits[ids], visits[ids] + 1.0)
    warmup = 1 - keep ** updates[visits][ids]
    scale = T.cast(T.sqrt(updates[power][ids] / warmup + 1e-6), theano.config.floatX)
    updates[table] = T.inc_subtensor(rows, -0.05 * updates[drift][ids] / warmup / scale)
    f = theano.function([ids, target], g, updates=updates)
    out = []
    for k, batch in enumerate([(0, 3, 0), (3, 4, 1), (0, 0, 0), (2, 3, 2)]):
        out += [f(ints(*batch), normal32(10 + k, 3, 3)), table.get_value()]
    return out + [s.get_value() for s in (power, drift, visits)]
