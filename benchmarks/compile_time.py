"""How compile time and memory grow with the program: each family at one size and at ten times that.

    python -m benchmarks.compile_time [FAMILY ...] [--scale 1] [--rounds 3]

Each round is a new process with no disk cache: CPU seconds of the first call, and the growth of its peak memory. The
figures are the least of the rounds, in which the two sizes take turns.
"""

import argparse
import concurrent.futures
import functools
import multiprocessing
import resource
import sys
import time

import networkx  # noqa: F401  (only some programs import it, and no figure should include that)
import numpy as np

import tensorc
from tensorc._function import versions_of
from tensorc.frontend.capture.inputs import History

LIMIT = 12  # times the cost, for ten times the program
LEAST_MIB = 4  # less is lost in the allocators' own steps
FAMILIES = {}


def family(count, gradient=False):
    """`make(n)` gives a function and its arguments. With `gradient`, that of its sum is a family too."""

    def register(make):
        def differentiated(n):
            fn, *args = make(n)
            return tensorc.grad(lambda *args: np.sum(fn(*args))), *args

        FAMILIES[make.__name__] = make, count
        if gradient:
            FAMILIES[f"grad_{make.__name__}"] = differentiated, count
        return make

    return register


def repeated(step, n):
    """Written out: a loop over a string is never a loop of the program, nor is its count an open size."""
    steps = "." * n

    def fn(x, *others):
        for k, _ in enumerate(steps):
            x = step(x, k, *others)
        return x

    return fn


@family(20, gradient=True)
def formula(n):
    return repeated(lambda x, k: np.tanh(x) * (k + 2) + x, n), np.ones(64)


@family(8, gradient=True)
def rolls(n):
    return repeated(lambda x, k: np.roll(x, k + 1), n), np.ones(64)


@family(8)
def rolls_that_are_read(n):
    def fn(x):
        return [(x := np.roll(x, 1)).sum() for _ in steps]

    steps = "." * n
    return fn, np.ones(64)


@family(6, gradient=True)
def differences(n):
    return repeated(lambda x, k: x[1:] - x[:-1], n), np.ones(500)


@family(4)
def lagged_differences(n):
    return repeated(lambda x, k, lag: x[lag:] - x[:-lag], n), np.ones(500), 2


@family(2, gradient=True)
def halvings(n):
    return repeated(lambda x, k: x[::2] + x[1::2], n), np.ones(2**n)


@family(10)
def slices_of_slices(n):
    return repeated(lambda x, k: x[1:, ::-1].T, n), np.ones((200, 200))


@family(4)
def reshapes_of_transposes(n):
    return repeated(lambda x, k: x.T.reshape(x.shape), n), np.ones((6, 10))


@family(6)
def paddings(n):
    return repeated(lambda x, k: np.pad(x, 1, "edge"), n), np.ones(9)


@family(30, gradient=True)
def stack(n):
    steps = "." * n
    return lambda x: np.stack([x * k for k, _ in enumerate(steps)]), np.ones(64)


@family(10)
def concatenations(n):
    return repeated(lambda x, k, y: np.concatenate([x, y * k]), n), np.ones(8), np.ones(8)


@family(30)
def assignments(n):
    def assign(x, k):
        x[k + 1] = x[k] * 2 + 1
        return x

    return repeated(assign, n), np.ones((400, 8))


@family(500)
def list_of_floats(n):
    return lambda items: np.asarray(items).sum(), [float(k) for k in range(n)]


@family(20)
def many_arguments(n):
    def fn(weights, gradients):
        for w, g in zip(weights, gradients):
            w -= 0.1 * g

    return fn, *([np.ones((8, 8)) for _ in range(n)] for _ in range(2))


@family(2)
def nested_loops(n):
    """Each level is a function of its own, since a deep recursion would become one loop over a stack."""

    def around(inner):
        def level(x):
            total = 0.0
            for i in range(len(x)):
                total += inner(x) if inner else x[i]
            return total

        return level

    return functools.reduce(lambda inner, _: around(inner), range(n), None), np.ones(1)


@family(90)
def many_results(n):
    return lambda x: [x * k for k in range(n)], np.ones(64)


@family(90)
def array_of_scalars(n):
    return lambda x: np.array([x[k] * x[k + 1] - x[0] for k in range(n)]), np.ones(n + 1)


@family(12)
def unequal_pieces(n):
    return lambda pieces: np.tanh(np.concatenate(pieces)), [np.ones(k + 2) for k in range(n)]


@family(4)
def convolutions(n):
    def layer(x, kernel):
        return np.tanh(np.convolve(x, kernel, "same"))

    return lambda x, kernels: functools.reduce(layer, kernels, x), np.ones(64), [np.ones(3) for _ in range(n)]


@family(10)
def loops_in_a_row(n):
    def sweep(x, k):
        for i in range(1, len(x)):
            x[i] += x[i - 1] / (k + 2)
        return x

    return repeated(sweep, n), np.ones(64)


@family(10, gradient=True)
def branches(n):
    return repeated(lambda x, k: x * 2 if x[0] > k else x + 1, n), np.ones(64)


@family(3, gradient=True)
def layers(n):
    return repeated(lambda x, k, w: np.tanh(x @ w[k]), n), np.ones((32, 64)), [np.ones((64, 64)) for _ in range(n)]


@family(4, gradient=True)
def heads(n):
    def attend(x, k):
        scores = x @ x.T
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        return scores / scores.sum(axis=1, keepdims=True) @ x

    return repeated(attend, n), np.ones((32, 8))


@family(1)
def transformer(n):
    """A training step with Adam."""

    def normalise(x, gain):
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * gain

    def block(x, p):
        h = normalise(x, p["gain1"])
        q, k, v = [(h @ p[name]).reshape(*x.shape[:2], 4, -1).transpose(0, 2, 1, 3) for name in "qkv"]
        scores = q @ k.transpose(0, 1, 3, 2) / 4
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        x = x + (scores / scores.sum(-1, keepdims=True) @ v).transpose(0, 2, 1, 3).reshape(x.shape) @ p["o"]
        h = normalise(x, p["gain2"]) @ p["up"] + p["bias"]
        return x + 0.5 * h * (1 + np.tanh(0.8 * (h + 0.045 * h * h * h))) @ p["down"]

    def loss(blocks, x, wanted):
        return np.mean((functools.reduce(block, blocks, x) - wanted) ** 2)

    def step(blocks, means, squares, t, x, wanted):
        value, gradients = tensorc.value_and_grad(loss)(blocks, x, wanted)
        for p, g, m, v in zip(blocks, gradients, means, squares):
            for name in p:
                m[name][...] = 0.9 * m[name] + 0.1 * g[name]
                v[name][...] = 0.999 * v[name] + 0.001 * g[name] ** 2
                p[name] -= 1e-3 * m[name] / (1 - 0.9**t) / (np.sqrt(v[name] / (1 - 0.999**t)) + 1e-8)
        return value

    shapes = dict.fromkeys("qkvo", (64, 64)) | dict(gain1=64, gain2=64, up=(64, 256), bias=256, down=(256, 64))
    state = [[{name: np.full(shape, 0.01, "f") for name, shape in shapes.items()} for _ in range(n)] for _ in "pmv"]
    return step, *state, 1, np.ones((8, 32, 64), "f"), np.ones((8, 32, 64), "f")


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name, n, is_open):
    tensorc.compile(tensorc.grad(lambda x: np.sin(x @ x)[1:].sum()), cache=False)(np.ones((3, 3)))
    fn, *args = FAMILIES[name][0](n)
    compiled = tensorc.compile(fn, cache=False)
    versions_of(compiled)._history = History(anything_varies=is_open)
    memory, start = peak_mib(), time.process_time()
    compiled(*args)
    return time.process_time() - start, peak_mib() - memory


def in_a_new_process(*args):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes")
    parser.add_argument("--rounds", type=int, default=3)
    options, worst = parser.parse_args(), 0.0
    print(f"{'family':24} {'sizes':7} {'n':>5} {'seconds':>8} {'at 10 n':>8} {'ratio':>6} {'MiB':>6} {'at 10 n':>8}")
    for name in options.families or FAMILIES:
        n = max(round(FAMILIES[name][1] * options.scale), 1)
        for is_open in (False, True):
            rounds = [[in_a_new_process(name, size, is_open) for size in (n, 10 * n)] for _ in range(options.rounds)]
            (seconds, memory), (later, more) = np.min(rounds, axis=0)
            worst = max(worst, later / seconds, more / max(memory, LEAST_MIB))
            times = f"{seconds:8.2f} {later:8.2f} {later / seconds:6.1f}"
            print(f"{name:24} {'open' if is_open else 'pinned':7} {n:5} {times} {memory:6.0f} {more:8.0f}", flush=True)
    return bool(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
