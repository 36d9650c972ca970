"""Composes up to three transformations on random programs, and holds the result to plain NumPy.

There, a derivative is a central difference and `vmap` is a loop. Each transformation turns a function of
`(k, idx, x, others)` into another, and a derivative is taken along one direction of `x`.
"""

import argparse
import collections
import contextlib
import dataclasses
import functools
import os
import random
import sys
import warnings

import numpy as np
from tqdm import tqdm

import tensorc
from tests.fuzz.judge import is_decided, is_refusal, takes_out_of_bounds
from tests.fuzz.processes import CRASHED, in_processes
from tests.fuzz.shrinking import shrink, without_a_statement
from tests.fuzz.writer import Writer
from tests.interpreted import Interpreted

# For so many nested differences: their step, and the error that is allowed.
ACCURACY = {0: (0, 1e-9), 1: (1e-6, 1e-5), 2: (1e-4, 1e-4), 3: (1e-3, 2e-3)}


def pattern(x, phase):
    return np.cos(np.arange(np.size(x)) * 1.7 + phase).reshape(np.shape(x))


def summary(program):
    """Two numbers, from the results and from what the program leaves in its first array."""
    fn = program.function()

    def f(k, idx, x, others):
        x = x.copy()
        results = fn(k, idx.copy(), x, *[other.copy() for other in others])
        return np.array([sum((pattern(y, 0) * y).sum() for y in results), (pattern(x, 1) * x).sum()])

    return f


def by_jvp(f, n):
    return lambda k, idx, x, others: tensorc.jvp(lambda x: f(k, idx, x, others), (x,), (pattern(x, n),))[1]


def by_jacobian(jacobian, f, n):
    return lambda k, idx, x, others: np.tensordot(jacobian(f, 2)(k, idx, x, others), pattern(x, n), x.ndim)


def weighted(f):
    def total(*args):
        y = f(*args)
        return np.sum(pattern(y, 2) * y)

    return total


def by_grad(f, n):
    return lambda k, idx, x, others: np.sum(tensorc.grad(weighted(f), 2)(k, idx, x, others) * pattern(x, n))


def by_differences(f, n, step):
    def slope(k, idx, x, others):
        ahead, behind = (f(k, idx, x + sign * step * pattern(x, n), others) for sign in (1, -1))
        return (ahead - behind) / (2 * step)

    return slope


def items(k, idx, x, with_ints):
    ints = np.stack([k, (k + 1) % 3]), np.stack([idx, idx[::-1]])
    return *(ints if with_ints else (k, idx)), np.stack([x, pattern(x, 3) - 0.5 * x])


def by_vmap(with_ints, f, n):
    axis = 0 if with_ints else None
    return lambda k, idx, x, others: tensorc.vmap(f, (axis, axis, 0, None))(*items(k, idx, x, with_ints), others)


def by_loop(with_ints, f, n, step):
    def stacked(k, idx, x, others):
        ks, indices, xs = items(k, idx, x, with_ints)
        return np.stack([f(*((ks[i], indices[i]) if with_ints else (k, idx)), xs[i], others) for i in range(2)])

    return stacked


# Ours, the plain one, and whether it is a derivative.
TRANSFORMATIONS = {
    "jvp": (by_jvp, by_differences, True),
    "grad": (by_grad, lambda f, n, step: by_differences(weighted(f), n, step), True),
    "jacfwd": (functools.partial(by_jacobian, tensorc.jacfwd), by_differences, True),
    "jacrev": (functools.partial(by_jacobian, tensorc.jacrev), by_differences, True),
    "vmap": (functools.partial(by_vmap, False), functools.partial(by_loop, False), False),
    "vmap with ints": (functools.partial(by_vmap, True), functools.partial(by_loop, True), False),
    "checkpoint": (lambda f, n: tensorc.checkpoint(f), lambda f, n, step: f, False),
}


def composed(program, names, step=None):
    f = summary(program)
    for n, name in enumerate(names):
        ours, plain, _ = TRANSFORMATIONS[name]
        f = ours(f, n) if step is None else plain(f, n, step)
    return f


def expected(program, names, args):
    """With the error allowed. None where NumPy raises, or where the differences meet a kink or a jump."""
    step, tolerance = ACCURACY[sum(TRANSFORMATIONS[name][2] for name in names)]
    program = program.reading_first()
    try:
        size = np.abs(summary(program)(*args)).max()
        want, *others = (composed(program, names, each)(*args) for each in (step, 2.7 * step, 0.6 * step))
    except Exception:
        return None
    allowed = tolerance * (1 + size + np.abs(want).max())
    return (want, allowed) if all((abs(other - want) < allowed / 2).all() for other in others) else None


def judge(program, names, native):
    fn = composed(program, names)
    compiled, outcome = tensorc.compile(fn, cache=False) if native else Interpreted(fn), "undecided"
    with warnings.catch_warnings(action="ignore"), program.machine.in_use():
        for call in range(len(program.sizes)):
            k, idx, x, *others = program.inputs(call)
            args = np.int64(k), idx, x, tuple(others)
            if not (is_decided(program, call) and x.size <= 200 and (found := expected(program, names, args))):
                continue
            try:
                got = compiled(*args)
            except Exception as error:
                refused = is_refusal(error) or (isinstance(error, IndexError) and takes_out_of_bounds(program, call))
                return "refused" if refused else f"{type(error).__name__}: {error}"
            if np.shape(got) != np.shape(found[0]) or not (abs(got - found[0]) <= found[1]).all():
                return f"Mismatch: {got}, not {found[0]}"
            outcome = "agreed"
    return outcome


def try_seed(seed, native_every):
    """One of "agreed", "refused" and "undecided", or else the smallest program found that differs alike, as text."""
    r, program = random.Random(f"transformations {seed}"), Writer(seed, smooth=True).write()
    names, native = r.choices(list(TRANSFORMATIONS), k=r.randint(1, 3)), seed % native_every == 0
    outcome = judge(program, names, native)
    if outcome in ("agreed", "refused", "undecided"):
        return outcome

    def shorter(program):
        return (dataclasses.replace(program, body=body) for body in without_a_statement(program.body))

    def fails(each):
        with contextlib.suppress(SyntaxError):  # the cut left an empty block
            return judge(each, names, native)[:12] == outcome[:12]

    least = shrink(program, fails, shorter)
    return f"{least}# {', then '.join(names)}{', as machine code' * native}\n{judge(least, names, native)}"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz.transformations", description=__doc__)
    parser.add_argument("--count", type=int, default=3700, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    parser.add_argument("--native-every", type=int, default=5, metavar="N", help="the others are interpreted")
    options = parser.parse_args()
    counts, seeds = collections.Counter(), range(options.first, options.first + options.count)
    attempt = functools.partial(try_seed, native_every=options.native_every)
    for seed, outcome in tqdm(in_processes(attempt, seeds, options.jobs), total=options.count, disable=None):
        counts[outcome if outcome in ("agreed", "refused", "undecided") else "disagreed"] += 1
        if outcome not in counts:
            print(f"\n# seed {seed}\n{outcome or CRASHED}", flush=True)
    print(", ".join(f"{counts[name]} {name}" for name in ("agreed", "refused", "undecided", "disagreed")))
    return bool(counts["disagreed"])


if __name__ == "__main__":
    sys.exit(main())
