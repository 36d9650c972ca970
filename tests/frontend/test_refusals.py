"""What cannot be compiled is refused, at the user's line and with a way out."""

import math
import os

import numpy as np
import pytest

import tensorc
from tensorc.frontend.evaluator import statements
from tensorc.frontend.model import pace, python_trace
from tensorc.frontend.trace import limits

X = np.arange(4.0)


def recursion_on_data(x):
    return x if x.sum() > 9 else recursion_on_data(x[None] + 1)


def rank_differs(x):
    y = x if x[0] > 0 else x[None]
    return y + 1


def asks_the_system(x):
    return x + os.getpid()


def opens_a_file(x):
    return x + len(open(__file__).read())


@pytest.mark.parametrize("fn", [recursion_on_data, rank_differs, asks_the_system, opens_a_file])
def test_a_program_is_refused_at_its_line(fn):
    with pytest.raises(tensorc.UnsupportedError, match=rf"test_refusals.py:\d+ in {fn.__name__}\n +\S"):
        tensorc.compile(fn)(X)


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (np.array([None]), "object"),
        (np.array(["a"]), "string"),
        (np.ma.array([1.0]), "masked"),
        (X.astype("g"), "float"),
    ],
)
def test_an_array_is_refused_with_a_way_out(x, words):
    with pytest.raises(tensorc.UnsupportedError, match=rf"(?s){words}.*(convert it|pass plain)"):
        tensorc.compile(lambda x: x + x)(x)


def test_numpys_errors_have_the_line_and_the_sizes():
    add = tensorc.compile(lambda a, b: a + b)
    for n in (2, 3, 4):
        add(np.ones(n), np.ones(n))
    with pytest.raises(ValueError, match=r"(?s)5.*7.*test_refusals.py:\d+.*a \+ b"):
        add(np.ones(5), np.ones(7))


def test_too_much_unrolling_is_refused():
    def collect(x):
        parts = []
        for k in range(10 * python_trace.MAX_UNROLLED):
            parts.append(str(k))
        return len(parts)

    with pytest.raises(tensorc.UnsupportedError, match=f"more than {python_trace.MAX_UNROLLED} iterations"):
        tensorc.compile(collect)(X)


def nested_text(x):
    for _ in "." * 900:
        for j in range(900):
            text = str(j)
    return x * len(text)


def pairs(x):
    for _ in enumerate(zip("." * 900, [0] * 900)):
        for _ in "." * 50:
            x = np.tanh(x) * 2 + x
    return x


def no_end(x):
    text = ""
    while text != "never":
        for _ in "." * 50:
            text, x = text + ".", x + 1
    return x


def entries(x):
    for _ in dict.fromkeys(map(str, range(300))).items():
        for _ in "." * 100:
            x = np.tanh(x) * 2 + x
    return x


def tree(x, path=""):
    return x + 1 if len(path) > 12 else tree(x, path + "a") * tree(x, path + "b")


@pytest.mark.parametrize("fn", [nested_text, pairs, no_end, entries, tree])
def test_a_program_that_heads_past_the_limit_is_refused_early(fn, monkeypatch):
    monkeypatch.setattr(pace, "JUDGED_FROM", 2000)
    monkeypatch.setattr(python_trace, "MAX_OPERATIONS", 2500)  # which tracing must not reach
    monkeypatch.setattr(statements, "MAX_STATEMENTS", 2500)
    monkeypatch.setattr(pace, "MAX_OPERATIONS", 50_000)
    with pytest.raises(tensorc.UnsupportedError, match=r"at the pace of this loop|recursion has to be inlined"):
        tensorc.compile(fn)(X)


def test_a_long_loop_that_stays_within_the_limit_is_not_refused(monkeypatch):
    def count(x):
        total = 0
        for _ in "." * 100:
            for _ in "." * 9:
                total += 1
        return x * total

    monkeypatch.setattr(pace, "JUDGED_FROM", 100)
    monkeypatch.setattr(pace, "MAX_STATEMENTS", 1100)
    np.testing.assert_array_equal(tensorc.compile(count)(X), X * 900)


HUGE = 10**12  # so that Python's own attempt would fail at once


def doubled(x):
    k = 3
    for _ in "." * 22:
        k = k * k
    return x * (k % 7)


@pytest.mark.parametrize(
    ("fn", "limit"),
    [
        (lambda x: x * len(list(range(HUGE))), limits.MAX_ITEMS),
        (lambda x: x * max(*range(HUGE)), limits.MAX_ITEMS),
        (lambda x: x * len(bytes(range(HUGE))), limits.MAX_ITEMS),
        (lambda x: x * np.array(range(HUGE))[0], limits.MAX_ITEMS),
        (lambda x: x + range(HUGE), limits.MAX_ITEMS),
        (lambda x: x * np.sum(range(HUGE)), limits.MAX_ITEMS),
        (lambda x: x * len([x] * HUGE), limits.MAX_LENGTH),
        (lambda x: x * len(HUGE * "ab"), limits.MAX_LENGTH),
        (lambda x: x * ((1 << HUGE) % 5), limits.MAX_BITS),
        (lambda x: x * (pow(2, limits.MAX_BITS + 1) % 5), limits.MAX_BITS),
        (lambda x: x * (math.factorial(300_000) % 5), limits.MAX_BITS),
        (doubled, limits.MAX_BITS),
    ],
)
def test_huge_known_values_are_refused_before_they_are_made(fn, limit):
    with pytest.raises(tensorc.UnsupportedError, match=rf"(?s)more than {limit} .*test_refusals.py"):
        tensorc.compile(fn)(X)


def test_huge_ranges_and_powers_that_cost_nothing_compile():
    def fn(x):
        many = range(HUGE)
        small = len(many) + many[-2] + (7 in many) + 1**HUGE + pow(3, HUGE, 7) + math.comb(HUGE, 1) + len([] * HUGE)
        return x * small, sum(range(limits.MAX_ITEMS + 1))

    np.testing.assert_equal(tensorc.compile(fn)(X), fn(X))


def test_too_much_nesting_is_refused():
    def descend(x, depth):
        return descend(x + 1, depth - 1) + len(str(depth)[3:]) if depth else x

    compiled = tensorc.compile(descend, static="depth")
    np.testing.assert_array_equal(compiled(X, 30), X + 30)
    with pytest.raises(tensorc.UnsupportedError, match="deep"):
        compiled(X, 5000)
