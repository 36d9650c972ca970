"""Shared variables and `function`."""

import collections
import pickle

import numpy as np

import tensorc.theano.tensor as T
from tensorc import theano
from tensorc.theano.compile.pfunc import rebuild_collect_shared
from tensorc.theano.tensor.signal import pool
from tests.theano.recordings import (
    POOL_MODES,
    dtypes,
    normal,
    normal32,
    patterns,
    raises,
    recorded,
    with_grads,
)


@recorded
def test_shared_values_and_borrow():
    source = np.arange(3.0)
    copied, lent = theano.shared(source), theano.shared(source, borrow=True)
    source += 10
    out = [copied.get_value(), lent.get_value()]
    copied.get_value()[:] = -1  # a copy
    out.append(copied.get_value())
    copied.get_value(borrow=True)[0] = 5  # the storage itself
    double = theano.function([], copied * 2)
    out.append(double())
    longer = np.ones(5)
    copied.set_value(longer)  # the shape is free to change
    longer[0] = 7
    out.append(double())
    copied.set_value(longer, borrow=True)
    longer[1] = 8
    out.append(double())
    narrow = theano.shared(np.zeros(2, "float32"))
    with raises(TypeError):
        narrow.set_value(np.full(2, 0.1))
    with raises(TypeError):
        narrow.set_value(np.zeros((2, 2), "float32"))
    return out + [dtypes(theano.shared(1), theano.shared(0.5), theano.shared(np.float32(1)))]


@recorded
def test_updates_are_simultaneous():
    """Outputs and updates all see the values from before the call."""
    out = []
    for container in (list, tuple, dict, collections.OrderedDict):
        a, b = theano.shared(np.array([1.0, 2.0])), theano.shared(np.array([30.0, 40.0]))
        total, calls = theano.shared(np.zeros(2)), theano.shared(0)
        f = theano.function([], [a, a - b], updates=container([(a, b), (b, a), (total, total + a), (calls, calls + 1)]))
        out += f() + f() + f() + [s.get_value() for s in (a, b, total, calls)]
    grow = theano.function([], updates=[(a, T.concatenate([a, b]))])
    return out + [np.array(grow() == []), a.get_value()]


@recorded
def test_default_updates():
    clock, echo, unused = theano.shared(0), theano.shared(100), theano.shared(0)
    clock.default_update = clock + 1
    echo.default_update = echo + clock  # reading echo therefore also advances clock
    unused.default_update = unused + 1
    out = []
    for output, options in [
        (clock, {}),
        (echo, {}),
        (echo + clock, dict(no_default_updates=True)),
        (echo + clock, dict(no_default_updates=False)),
        (echo + clock, dict(no_default_updates=[clock])),
        (echo, dict(no_default_updates=[echo])),
        (clock, dict(updates=[(clock, clock * 10)])),
        (clock, dict(updates=[(clock, clock - 3)], no_default_updates=True)),
        (clock + 0, dict(givens={clock: echo})),
    ]:
        result = theano.function([], output, **options)()
        out.append(np.array([result] + [s.get_value() for s in (clock, echo, unused)]))
    with raises(TypeError):
        theano.function([], clock, no_default_updates=clock)
    clock.default_update = clock * 0.5
    with raises(TypeError):
        theano.function([], clock)
    return out


@recorded
def test_givens():
    a, b, c = T.dvectors("a", "b", "c")
    weight = theano.shared(np.array([1.0, 2.0]))
    hidden = T.exp(a)
    y, u, v = hidden * weight + b, normal(1, 2), normal(2, 2)
    accumulate = theano.function([b], y, givens={a: b * 2}, updates={weight: weight + a})
    with raises(AssertionError):
        theano.function([c], y, givens=[(a, b), (b, c + 1)])  # b is both new and replaced
    with raises(TypeError):
        theano.function([b], y, givens=[("a", b)])
    with raises(TypeError):
        theano.function([b], y, givens={a: T.dmatrix()})
    return [
        theano.function([c, b], y, givens={hidden: c})(u, v),  # an inner node; a is not needed
        theano.function([a, b, c], y, givens=[(weight, c)])(u, v, v),
        theano.function([b], y, givens={a: u})(v),  # a plain array
        theano.function([c], y, givens=[(b, c + 1), (a, b)])(u),  # in this order it chains
        accumulate(v),
        weight.get_value(),
    ]


@recorded
def test_in_and_out():
    x, gain, n = T.fvector("x"), T.fscalar("gain"), T.iscalar("n")
    f = theano.function(
        [x, theano.In(gain, value=2.0), theano.In(n, name="offset", value=1)],
        [theano.Out(x * gain, borrow=False), x + n],
    )
    v = np.array([1.5, -0.25, 2.75], "float32")
    first = f(v)
    out = first + f(v, 0.5) + f(v, offset=4) + f(gain=3, x=[1, 2]) + f(v) + first
    with raises(TypeError):
        f(normal(1, 3))  # a float64 array for a float32 input
    with raises(TypeError):
        f(v[None])
    with raises(TypeError):
        f()
    with raises(TypeError):
        theano.function([theano.In(x, strict=True)], x * 2)([1.0, 2.0])
    echoed = theano.function([x], x)(v)
    forms = [theano.function([x], o)(v) for o in (x.sum(), [x], (x, x), {"twice": x * 2})]
    return out + [
        theano.function([x], theano.Out(-x, borrow=True), allow_input_downcast=True)(normal(1, 3)),
        np.array(np.shares_memory(echoed, v)),
        np.array(np.shares_memory(*forms[2])),
        np.array([type(r).__name__ for r in forms[:3]]),
        forms[3]["twice"],
        (x * gain).eval({x: v, gain: np.float32(4)}),
    ]


@recorded
def test_function_build_errors():
    state, x = theano.shared(np.zeros((1, 2), "float32")), T.fmatrix("x")
    with raises(TypeError):
        theano.function([], [], updates=[(state, state.astype("float64"))])
    with raises(TypeError):
        theano.function([], [], updates=[(state, state.sum(axis=0))])
    with raises(TypeError):
        theano.function([], [], updates=[(state, state.sum(axis=0, keepdims=True))])
    with raises(ValueError):
        theano.function([], [], updates=[(state, state + 1), (state, state + 2)])
    with raises(TypeError):
        theano.function([x], [], updates=[(x, x + 1)])
    with raises(TypeError):
        theano.function([state], state * 2)
    with raises(TypeError):
        theano.function([x], [x, 3.0])
    with raises(theano.gof.MissingInputError):
        theano.function([], x + state)
    with raises(theano.compile.UnusedInputError):
        theano.function([x], state * 2)
    with raises(TypeError):
        T.grad(x, x)  # the cost must be a scalar
    theano.function(
        [x], [], on_unused_input="ignore", updates=[(state, T.unbroadcast(state.sum(axis=0, keepdims=True) + 1, 0))]
    )([[0]])
    return [state.get_value()]


@recorded
def test_rebuild_collect_shared():
    rebuild = rebuild_collect_shared
    x, z = T.dvector("x"), T.dvector("z")
    w, ticks, log = [theano.shared(np.full(2, k + 2.0), name=name) for k, name in enumerate(["w", "ticks", "log"])]
    ticks.default_update = ticks + 1
    y, entry = x * w + ticks, x - 1
    inputs, outputs, extras = rebuild([y], inputs=[z], replace={x: z * 10}, updates=[(log, entry)])
    clones, update_of, update_pairs, shared = extras
    f = theano.function(inputs, outputs + [update_of[log], update_of[ticks], clones[x]], no_default_updates=True)
    fresh_inputs, single, _ = rebuild(y, inputs=[x], copy_inputs_over=False)
    wrapped = rebuild(theano.Out(y, borrow=True), inputs=[x])[1]
    quiet = rebuild((y, y), inputs=[x], no_default_updates=[ticks])
    with raises(TypeError):
        rebuild(y, inputs=[w])
    with raises(TypeError):
        rebuild("y")
    with raises(TypeError):
        rebuild(y, replace={x: T.fvector()})
    loose = rebuild(x * 2, replace={x: T.fmatrix()}, rebuild_strict=False)[1]
    return f([1.0, 2.0]) + [
        np.array(sorted(s.name for s in shared)),
        np.array([s.name for s, _ in update_pairs]),
        np.array(sorted(s.name for s in update_of)),
        np.array(
            [
                inputs[0] is z,
                outputs[0] is not y,
                clones[y] is outputs[0],
                clones[w] is w,
                update_pairs[0][1] is entry,
                update_of[log] is not entry,
                isinstance(extras, list),
                fresh_inputs[0] is not x,
                fresh_inputs[0].type == x.type,
                isinstance(single, theano.Variable),
                isinstance(wrapped, theano.Out),
                wrapped.borrow,
                isinstance(quiet[1], list),
                len(quiet[2][1]) == 0,
                rebuild(None)[1] == [],
            ]
        ),
        dtypes(loose),
        patterns(loose),
    ]


@recorded
def test_clone():
    x, z = T.dvector("x"), T.dvector("z")
    w = theano.shared(normal(1, 3))
    hidden = T.tanh(x * w)
    cost = (hidden**2).sum()
    several = theano.clone([cost, hidden], replace=[(w, z)])
    f = theano.function(
        [x, z],
        several
        + [
            cost,
            theano.clone(cost),
            theano.clone(cost, replace={hidden: z}),
            theano.clone(cost, replace={x: x + 1}),  # the new value may mention the old one
            T.grad(theano.clone(cost, replace={x: z}), w),
        ],
    )
    before = f(normal(2, 3), normal(3, 3))
    w.set_value(np.ones(3))  # clones go on sharing w
    return before + f(normal(2, 3), normal(3, 3))


@recorded
def test_pickled_function():
    """A loaded function has its own copy of the state, unless pickled together with it."""
    x, calls = T.ftensor4("x"), theano.shared(np.float32(0), name="calls")
    y = pool.pool_2d(x, (2, 2), True) + calls
    f = theano.function([x], with_grads(y, [x]), updates=[(calls, calls + 1)])
    value = normal32(1, 1, 2, 4, 5)
    f(value)
    alone = pickle.loads(pickle.dumps(f, protocol=2))
    together, their_calls = pickle.loads(pickle.dumps((f, calls), protocol=2))
    their_calls.set_value(np.float32(50))
    return alone(value) + alone(value) + together(value) + [calls.get_value(), their_calls.get_value()] + f(value)


@recorded
def test_variables_as_python_objects():
    x, s = T.matrix(name="x"), theano.shared(np.ones(2))
    y = x[0] * s
    y.name, y.note, y.tag.reviewed = "product", (1, 2), False
    with raises(TypeError):
        bool(x > 0)
    with raises(TypeError):
        y[0] = 1
    mode = theano.compile.get_default_mode().including("fast_run")
    f = theano.function(inputs=[x], outputs=[y], mode=mode, name="product")
    return f(normal(1, 2, 2)) + [
        np.array(
            [
                x == x,
                x != y,
                x[0] != x[0],
                s in [y, s],
                {y: 1, s: 2}[s] == 2,
                hasattr(y, "note"),
                not hasattr(x, "note"),
                not hasattr(s, "default_update"),
                x.owner is None,
                y.owner.outputs[0] is y,
                y.tag.reviewed is False,
                isinstance(s, theano.compile.SharedVariable),
                isinstance(T.constant(1), theano.Constant),
                all(hasattr(node, "op") for node in f.maker.fgraph.toposort()),
            ]
        ),
        np.array([x.ndim, y.ndim, y.type.ndim]),
        np.array([x.name, y.name, x.dtype]),
    ]


@recorded
def test_verify_grad():
    gradient, rng = theano.gradient, np.random.RandomState(1)
    for mode in POOL_MODES:
        gradient.verify_grad(lambda m: pool.pool_2d(m, (2, 3), False, mode=mode), [normal(2, 5, 4)], rng=rng)
    gradient.verify_grad(lambda m, v: T.set_subtensor(m[::2], T.tanh(v)), [normal(3, 3, 2), normal(4, 2)], rng=rng)
    with raises(gradient.GradientError):
        gradient.verify_grad(lambda v: v * gradient.disconnected_grad(v), [normal(5, 3)], rng=rng)
    return []
