"""The algebra and the prover, against brute force."""

import itertools
import operator
import random

import pytest

from tensorc.ir import I64, Facts, Type, Value, sizes

SYMBOLS = [Value(Type(I64), name) for name in "nmi"]
n, m, i = (symbol.size for symbol in SYMBOLS)
POINTS = [dict(zip(SYMBOLS, point)) for point in itertools.product(range(-3, 6), repeat=3)]
OPERATIONS = [
    *[(operator.add, operator.add), (operator.sub, operator.sub)] * 3,
    (operator.mul, operator.mul),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (sizes.floordiv, lambda a, b: a // b if b else 0),
    (sizes.mod, lambda a, b: a % b if b else 0),
    (lambda a, b: sizes.negative(a - b), lambda a, b: int(a < b)),
]


def random_size(rng, depth):
    """A size, and its value at each point by plain arithmetic."""
    if depth == 0 or rng.random() < 0.2:
        leaf = rng.choice([*SYMBOLS, *SYMBOLS, -2, -1, 0, 1, 2, 3])
        return (leaf, [leaf] * len(POINTS)) if isinstance(leaf, int) else (leaf.size, [p[leaf] for p in POINTS])
    symbolic, plain = rng.choice(OPERATIONS)
    (a, first), (b, second) = random_size(rng, depth - 1), random_size(rng, depth - 1)
    return symbolic(a, b), list(map(plain, first, second))


@pytest.mark.parametrize("seed", range(4))
def test_what_is_proven_or_simplified_holds_wherever_the_facts_do(seed):
    rng, proven = random.Random(seed), 0
    for _ in range(250):
        facts, allowed = Facts(), range(len(POINTS))
        for _ in range(rng.randrange(5)):
            fact, values = random_size(rng, rng.randrange(3))
            facts.assume(fact)
            allowed = [k for k in allowed if values[k] >= 0]
        for _ in range(4):
            goal, values = random_size(rng, 3)
            if facts.nonnegative(goal):
                proven += not isinstance(goal, int)
                assert all(values[k] >= 0 for k in allowed), goal
            simple = facts.simplify(goal)
            for k in rng.sample(allowed, min(len(allowed), 8)):
                assert sizes.substitute(goal, POINTS[k]) == sizes.substitute(simple, POINTS[k]) == values[k], goal
    assert proven > 50


def test_a_stencil_is_in_bounds():
    facts = Facts()
    facts.assume(n)
    facts.assume_below(i, sizes.maximum(n - 2, 0))
    assert facts.less(i + 2, n)
    assert not facts.less(i + 3, n)
    assert facts.simplify(sizes.minimum(i + 1, n)) == i + 1


def test_clamps_merge_only_where_nothing_can_overflow():
    facts = Facts()
    facts.assume(n)
    twice = [facts.call("max", sizes.maximum(size, 0) - 2, 0) for size in (n - 1, n - m)]
    assert twice == [sizes.maximum(n - 3, 0), sizes.maximum(sizes.maximum(n - m, 0) - 2, 0)]


def test_a_reshape_and_its_inverse_cancel():
    facts = Facts()
    facts.assume_below(i, m)
    assert tuple(map(facts.simplify, sizes.unflatten(n * m + i, (9, m)))) == (n, i)
    shape = (4, m, 3)
    assert sizes.cancel_remainders(sizes.flatten(sizes.unflatten(i, shape), sizes.row_major_strides(shape))) == i
