"""A function without source does what Python does, or is refused."""

import contextlib
import textwrap
import types

import numpy as np
import pytest

import tensorc
from tests import interpreted


def repeat(fn, x):
    for v in x:
        fn(v)


HELPERS = """
n = 1
def peek(): return n
def add(s, x): s["total"] = s["total"] + x
def fill(rows): rows[1].append(rows[0][0])
def counter(n=0):
    def up():
        nonlocal n
        n += 1
    def twice():
        nonlocal n
        n += 1
        up()
        return n
    return twice
twice = counter()
class Node:
    made = 0
    def __init__(self):
        self.__class__.made += 1
        object.__setattr__(self, "n", 3)
class Lower(dict):
    def __getitem__(self, key): return super().__getitem__(key.lower())
lower = Lower(a=1)
class Odd(float):
    def __gt__(self, other): return "mine"
odd = Odd(1)
class Timed:
    def __enter__(self): state.n += 1
    def __exit__(self, *_): state.n += 1
class Quiet(Timed):
    def __exit__(self, *_): return True
"""


def made(body):
    names = {"np": np, "contextlib": contextlib, "repeat": repeat}
    names["state"] = types.SimpleNamespace(stop=False, items=[1, 2], n=0)
    exec(f"{HELPERS}\ndef f(x):\n{textwrap.indent(body, '    ')}", names)
    return names["f"]


SAME = [
    "s = {'total': x, 'fn': np.tanh}\nadd(s, x)\nreturn s['fn'](s['total'])",
    "own = [np.sin]\nstate.own = own\nown.append(2)\nstate.own.append(3)\nreturn len(own), state.own is own",
    "own = [[np.sin], []]\nfill(own)\nreturn own[1][0](x)",
    "own = {'a': np.sin, 'b': np.cos}\nreturn [fn(x) for fn in list(own.values())]",
    "global n\nread = peek\nn = 5\nreturn x * read()",
    "return x * twice()",
    "total = 0\ndef add(v):\n    nonlocal total\n    total = total + v\nrepeat(add, x)\nreturn total",
    "seen = []\nrepeat(lambda v: seen.append(v), x)\nreturn seen",
    "return Node().n + Node.made + lower['A']",
    "match state.n:\n    case 0 | 1:\n        return x\nreturn -x",
    "with np.errstate(all='ignore'), contextlib.nullcontext(2) as k, Timed():\n    return x * k * state.n",
    "try:\n    return x * state.n\nfinally:\n    state.n += 1",
    "import math\nfrom os import path\nreturn f'{state.items!r} {path.sep}', math.pi",
    "return sum(v * k for v, k in zip(x, state.items)), x[state.items], np.array([x[0], 2])",
]


@pytest.mark.parametrize("body", SAME)
def test_it_goes_as_in_python(body):
    plain, compiled = made(body), interpreted.compile(made(body))
    for _ in range(2):
        np.testing.assert_equal(compiled(np.arange(3.0)), plain(np.arange(3.0)))


REFUSED = {
    "`except`": "try:\n    return x if x.sum() > 0 else -x\nexcept:\n    return 0",
    "jump out of `finally`": "try:\n    return x if x.sum() > 0 else -x\nfinally:\n    return 0",
    "on data": "with Quiet():\n    return x if x.sum() > 0 else -x",
    "may handle an exception": "with Quiet():\n    return x[int(x[2]) * 2]",
    "a generator with": "def items():\n    with Timed():\n        yield 1\nreturn next(items())",
    "sequence pattern": "match state.items:\n    case [a, b]:\n        return a",
    "class pattern": "match x.sum():\n    case float():\n        return 1",
    "indexing a float": "return x[0].item()[()]",
    "a loop over it": "for v in x[0]:\n    pass",
    "has its own rule": "return np.float32(x[0]) < odd",
    "waits for a flag": "while not state.stop:\n    pass",
    "more than 10000 times": "for _ in range(10**15):\n    pass",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_followed_is_refused(reason):
    with pytest.raises(tensorc.UnsupportedError, match=f"{reason}.* without the source of f"):
        interpreted.compile(made(REFUSED[reason]))(np.arange(3.0))


@pytest.mark.parametrize("member", ["x[0].item().dtype", "x[0].item().shape", "x[0].weak", "x.storage"])
def test_a_traced_value_has_only_the_members_of_its_type(member):
    with pytest.raises(AttributeError, match="object has no attribute"):
        interpreted.compile(made(f"return {member}"))(np.arange(3.0))
