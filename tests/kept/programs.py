"""What the kept files were made from. A name ends in the format of its file. Add to these, but change none."""

import functools
import tempfile
import types

import numpy as np

import tensorc
import tensorc.theano as theano
import tensorc.theano.tensor as T
from tensorc import cuda, inc_subtensor, nn, random, set_subtensor
from tensorc.theano.ifelse import ifelse
from tensorc.theano.tensor import nlinalg
from tensorc.theano.tensor.nnet.neighbours import images2neibs
from tensorc.theano.tensor.shared_randomstreams import RandomStreams
from tensorc.theano.tensor.signal.pool import pool_2d


def vector():
    return np.array([3.0, -1.0, 4.0, 1.5])


def matrix():
    return np.array([[4.0, 1.0], [2.0, 3.0]])


def images():
    return np.sin(np.arange(16.0)).reshape(1, 1, 4, 4)


# Saved programs

SCALE, COLUMN = np.float32(2), np.arange(12.0).reshape(4, 3)[::-1, 1]
SPEC = tensorc.spec("f32[n]")
SHOWN, OPTIONS = np.ones(2), {"step": 1}
show = functools.partial(print, SHOWN, OPTIONS)
announce = tensorc.host(show)


def views(x, m):
    y = x * COLUMN * SCALE
    return {"tail": y[1:], "flat": m[:, : int(x[0])].reshape(-1), "either": x if y.sum() > 0 else None, "sum": y.sum()}


def overlapping(a, b):
    a += b


def overlapping_arguments():
    x = vector()
    return x[1:], x[:-1]


def swapped(a, b):
    a += b


def encoded(a):
    a[1:] += 1
    print([a])
    return a.copy()


def text(x):
    print(f"first {x[0]:.2f}", SPEC)
    return ", ".join([f"{x[0]}", f"{x[1]!s}"]), "{} and {}".format(x[2], x[3])  # noqa: UP032


class Diverged(ArithmeticError):
    pass


def messages(x):
    if x[0] > 100:
        raise Diverged("at %.1f" % x[0])  # noqa: UP031
    assert x[1] < 100, "at " + repr(x[1])
    return format(x[2], ".2f") + str(x[3])


def draws(x, m, error):
    rng = np.random.default_rng(7)
    rng.shuffle(x)
    if m[0, 0] == 0:
        raise error
    return np.linalg.solve(m, rng.normal(size=2))


def native_draws(x):
    np.random.seed(3)
    rng = np.random.default_rng(7)
    return rng.normal(x), np.random.choice(x, 2), rng.dirichlet(abs(x))


def containers(state, log):
    log[0] = state["w"].sum()
    return hasattr(state, "missing")


def watched(x):
    announce()
    return x * SHOWN[0] + OPTIONS["step"] + len(show.args)


def edits(x, items):
    if x.sum() > 0:
        items[1] = x.max()
    items.append(items.pop(0))


def growing(x):
    runs, counts = [[]], {}
    for i, v in enumerate(np.tile(x, 8)):
        runs[-1].append((i, x[: i % 3] * v, x * v, None if v > 0 else "low"))
        counts[v] = counts.get(v, 0) + 1
        if v > 0:
            runs.append([])
    return runs, counts


def copied(x, table, graph):
    table[x.argmax()] = 0.5
    return [table[k] for k in graph[x.argmin() % 2]]


def trajectory(x):
    path = [x]
    while abs(x).max() > 0.01:
        x = x / 2
        path.append(x)
    return x, path


SAVED = {
    "views-1": (views, lambda: (vector(), matrix())),
    "overlapping-1": (overlapping, overlapping_arguments),
    "swapped-1": (swapped, lambda: (vector().astype(">f8"), vector())),
    "encoded-1": (encoded, lambda: (vector().astype(">f8"),)),
    "text-1": (text, lambda: (vector(),)),
    "messages-1": (messages, lambda: (vector(),)),
    "draws-1": (draws, lambda: (vector(), matrix(), np.linalg.LinAlgError())),
    "draws-2": (native_draws, lambda: (vector(),)),
    "containers-1": (containers, lambda: ({"w": vector()}, [0.5])),
    "watched-1": (watched, lambda: (vector(),)),
    "watched-2": (watched, lambda: (vector(),)),
    "edits-1": (edits, lambda: (vector(), [1.5, 0.5])),
    "copied-1": (copied, lambda: (vector(), {0: 1.5, 1: None}, [[0], [1, 0]])),
    "trajectory-1": (trajectory, lambda: (vector(),)),
    "growing-1": (growing, lambda: (vector(),)),
}

# Traced IR. Each takes one array, and returns new ones.


def operations(x):
    y = np.empty(4)
    y[:] = np.sort(x) * np.array([1.0, 2.0, 3.0, 4.0]) + np.arange(4)
    np.add.at(y, np.argsort(x) // 2, x)
    while y.max() > 1:
        y = y / 2 if y[0] < 0 else y / 3
    for k in range(1, 4):
        y[k] += y[k - 1]
    return np.cumsum(y).astype(np.float32), x[x > 0].copy()


def gradient(x):
    return tensorc.grad(lambda v: (nn.softplus(v) * tensorc.stop_gradient(v) * np.cumprod(v)).sum())(x) + 0


TRACED = {"operations-1": (operations, lambda: (vector(),)), "gradient-1": (gradient, lambda: (vector(),))}

# Pickles: how to make each object, and something to do with it.


def updates(x):
    return inc_subtensor(set_subtensor(x[1:], 7.0)[:2], 1.0)


def closure():
    def helper(x, times=2):
        return x if not times else helper(x, times - 1) * gain

    gain = np.full(1, 3.0)
    return tensorc.compile(lambda x: helper(x) if x[0] > 0 else x, fastmath=True)


def square(x):
    return (x * x).sum()


def with_rule():
    double = tensorc.custom_vjp(lambda x: 2 * x)
    double.defvjp(lambda x: (2 * x, None), lambda _, g: (5 * g,))
    stop, sine = tensorc.stop_gradient, tensorc.host(np.sin, "f64[4]")
    return tensorc.value_and_grad(lambda x: (double(x) * stop(x) + sine(np.ones(4))).sum())


def layers():
    """Reaches every layer and distribution by name."""
    by_name = tuple(getattr(module, name) for module in (nn, random) for name in module.__all__)
    relu, normal, key = nn.relu, random.normal, random.key
    return tensorc.compile(lambda x: relu(x) + normal(key(1), (4,)) * (len(by_name) > 0))


def method():
    holder = types.SimpleNamespace(gain=3.0)
    return tensorc.compile(lambda self, x: self.gain * x).__get__(holder)


def loaded():
    with tempfile.TemporaryDirectory() as folder:
        tensorc.compile(square).lower(vector()).save(f"{folder}/square.tensorc")
        return tensorc.load(f"{folder}/square.tensorc")


def public_names():
    names = "CompiledFunction Program UnsupportedError check_grad compile custom_vjp grad host inc_subtensor load "
    names += "set_subtensor spec stop_gradient value_and_grad vjp"
    found = [getattr(tensorc, name) for name in names.split()]
    return [*found, cuda.CudaError, cuda.DeviceArray, cuda.is_available, cuda.synchronize, cuda.to_device]


def convolution():
    x, w = T.dtensor4(), theano.shared(matrix().reshape(1, 1, 2, 2))
    cost = pool_2d(T.nnet.conv2d(x, w, border_mode="full"), (2, 2), ignore_border=True).sum()
    return theano.function([x], cost, updates=[(w, w - 0.1 * theano.grad(cost, w))])


def theano_operations():
    x, m = T.dvector("x"), theano.shared(matrix(), "m")
    running, _ = theano.scan(lambda v, total: total + v, sequences=x, outputs_info=T.constant(0.0, dtype="float64"))
    rows, columns = T.extra_ops.unravel_index(T.argsort(x), (2, 2))
    outputs = [
        running,
        T.stack([x[0], x[1]]) + x.dimshuffle(0, "x").shape,
        theano.printing.Print("x")(x),
        T.tile(x, 2),
        T.nnet.softmax(T.dot(x.reshape((2, 2)), nlinalg.matrix_inverse(m)).T),
        T.concatenate([T.inc_subtensor(x[1:], 1), T.alloc(1.0, x.shape[0])]),
        ifelse(x.max() > 0, x, -x).astype("float32"),
        theano.grad(theano.gradient.grad_clip(x, -1, 1).prod() + theano.gradient.zero_grad(x).sum(), x),
        T.unbroadcast(T.specify_shape(x, (4,)).dimshuffle("x", 0), 0),
        T.opt.Assert("positive")(x, x[0] > 0),
        T.log(T.exp(x).sum()),
        T.nonzero(x > 0)[0],
        T.choose(rows, m[:, :1]),
        T.extra_ops.ravel_multi_index((rows, columns), (2, 2)),
        images2neibs(x.reshape((1, 1, 2, 2)), (1, 2)),
        RandomStreams(3).uniform((2,)),
    ]
    return theano.function([theano.In(x)], [theano.Out(y) for y in outputs])


def on_vector(f):
    return f(vector())


PICKLED = {
    "updates-1": (lambda: tensorc.compile(updates), on_vector),
    "closure-1": (closure, on_vector),
    "bytecode-1": (lambda: tensorc.compile(eval("lambda x: x + 1")), on_vector),
    "gradient-1": (with_rule, on_vector),
    "layers-1": (layers, on_vector),
    "recompiled-1": (lambda: tensorc.compile(nn.softmax), lambda f: f(vector(), 0)),
    "method-1": (method, on_vector),
    "loaded-1": (loaded, on_vector),
    "host-1": (lambda: tensorc.host(np.negative, "f64[4]"), lambda f: tensorc.compile(lambda x: f(x))(vector())),
    "report-1": (lambda: tensorc.compile(square).lower(vector()).explain(), lambda r: (r.kernels, str(r)[:6])),
    "array-1": (lambda: cuda.to_device(vector()), lambda x: x.numpy()),
    "public-1": (public_names, lambda found: [id(item) for item in found]),
    "convolution-1": (convolution, lambda f: [f(images()), f(images())]),
    "theano-1": (theano_operations, on_vector),
}
