"""The call itself: scalars, keywords, containers, captured values, threads and forks.

Some argument sets also change what the function captures, before it is called.
"""

from math import nan

import numpy as np

from tests.conformance.case import Arguments, bad, case, each
from tests.conformance.inputs import f64, ints

GAIN = 1.0
TABLE = np.zeros(6)
activation = None


def after(args, **new_globals):
    globals().update(new_globals)
    return args


def new_table_contents(args):
    TABLE[:] = f64(6)
    return args


@case(*each(lambda s: (f64(9), s), 0.5, 0.25, 2.0, 0.125, nan, 0.5))
def scalar_value_changes(x, limit):
    return np.clip(x * limit, -limit, limit + 0.01)


@case(*each(lambda s: (np.array([True, False, True]), s), 1, 1.0, True, 0.0, -0.0, 0), tol="exact")
def equal_scalars_of_other_types(mask, s):
    return mask * s


@case(*each(lambda k: (f64(5), 0.01 * k, k), *range(300)))
def hundreds_of_scalar_values(x, rate, step):
    return x * (1 - rate * rate) + step


@case(*each(lambda g: after((f64(5),), GAIN=g), 2.0, 3.0, 2.0))
def global_is_rebound(x):
    return x * GAIN


@case(*each(lambda _: new_table_contents((ints(0, 6, 9),)), 0, 1))
def captured_array_is_edited(i):
    return TABLE[i] + TABLE.sum()


@case(lambda: after((f64(5),), activation=lambda v: v * v), lambda: after((f64(5),), activation=lambda v: -v))
def called_function_is_replaced(x):
    return activation(x) + 1


def _closure_case():
    width = 1

    def with_width(n):
        nonlocal width
        width = n
        return (f64(9),)

    @case(*each(with_width, 1, 3, 2))
    def closure_variable_changes(x):
        return x[width:] - x[:-width]


_closure_case()


@case(
    lambda: Arguments(f64(4)),
    lambda: Arguments(f64(4), 3.0),
    lambda: Arguments(shift=f64(4), x=f64(4)),
    lambda: Arguments(f64(4), shift=1.0, scale=0.5),
    bad(lambda: Arguments(f64(4), size=1)),
)
def keywords_and_defaults(x, scale=2.0, shift=None):
    return x * scale if shift is None else x * scale + shift


@case(*each(lambda n: ({"x": f64(3), "layers": [(f64(3, 3), f64(3)) for _ in range(n)]},), 2, 3))
def nested_containers(model):
    h, seen = model["x"], []
    for w, b in model["layers"]:
        h = np.tanh(w @ h + b)
        seen.append(h)
    return {"last": h, "seen": seen, "more": (len(seen), None)}


@case(*each(lambda n: (f64(n, 200),), 200, 300), mode="threads")
def called_from_threads(x):
    t = np.exp(x - x.max())
    return t / t.sum() * x.size + t[::-1]


@case(lambda: (f64(600, 600),), mode="fork")
def called_after_fork(x):
    return (np.sin(x) * x).sum(axis=1)


@case(lambda: (np.ones(200_000), np.ones(200_000)), bad(lambda: (np.ones(200_000), np.ones(7))), mode="leak")
def no_leak_on_return_or_raise(x, y):
    t = np.cumsum(x)
    return t[::-1] + y
