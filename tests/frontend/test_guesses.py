"""What a nest of loops remembers between tracings must change nothing in the program."""

import random

import numpy as np
import pytest

from tensorc.frontend.control.guesses import Lesson, Lessons
from tensorc.frontend.tracing import trace
from tensorc.ir import UnsupportedError
from tensorc.ir.text import format_function
from tensorc.passes.arrays.simplify import simplify
from tests.fuzz_python.programs import Program

ARGUMENTS = np.ones(3, "f4"), np.ones(3, "u1"), np.ones(3), 2.5, [0.0]


def nest(rng, depth, known):
    """Lines that sum into new variables, and into or from the `known` ones."""
    new = [f"t{depth}{rng.randrange(10**6)}" for _ in range(rng.choice([1, 1, 2]))]
    names, body = [*known, *new], []

    def term():
        rare = [*names, "box[0]", "w", f"(x[0] if isinstance({rng.choice(names)}, float) else a[0])"]
        return rng.choice(rare if rng.random() < 0.25 else [f"x[i{depth}]", f"a[i{depth}]", f"k[i{depth}]", "s", "1"])

    for _ in range(rng.choice([0, 1, 1, 2]) if depth < 3 else 0):
        body += [f"w = {term()}"] * (rng.random() < 0.2)
        lines, inner = nest(rng, depth + 1, names)
        if rng.random() < 0.2:
            lines = [f"for w in ({term()}, {term()}):", *("    " + line for line in lines)]
        body += [*lines, f"{rng.choice(new)} += {rng.choice(inner)}"]
    for name in new:
        forms = ["{} += {} * {}"] * 4 + ["{} = {} * {}", "if x[0] > 0: {} += {} * {}", "box[0] = {} + {} * {}"]
        body.insert(rng.choice([0, *[len(body)] * 4]), rng.choice(forms).format(name, term(), term()))
    head = [f"{name} = {rng.choice(['0', '0.0', '0.1', 's'])}" for name in new]
    return [*head, f"for i{depth} in range(len(x)):", *("    " + line for line in body)], new


def function(seed):
    lines, results = nest(random.Random(seed), 0, [])
    return Program((), ("w, box = 0.0, [0]", *lines), tuple(results), ()).load()["f"]


def traced(fn):
    """Simplified, since a loop also carries the arrays that only a dropped tracing read."""
    try:
        return format_function(simplify(trace(fn, ARGUMENTS).function), locations=False, names=False)
    except UnsupportedError as error:
        return str(error)


@pytest.mark.parametrize("first", [0, 20])
def test_lessons_save_tracings_and_leave_the_program_the_same(first, monkeypatch):
    functions, recall, recalled = [*map(function, range(first, first + 20))], Lessons.recall, []

    def recording(self, key):
        recalled.append(bool((found := recall(self, key)).corrections))
        return found

    monkeypatch.setattr(Lessons, "recall", recording)
    remembering = [*map(traced, functions)]
    monkeypatch.setattr(Lessons, "recall", lambda self, key: Lesson(key))
    assert remembering == [*map(traced, functions)]
    assert any(recalled)


def through_a_variable(x, a, k, s, flag):
    weight, total = 0.0, 0
    for i in range(len(x)):
        row = 0.0
        for j in range(len(x)):
            row += weight * a[j]
        total, weight = total + row, x[i]
    return total


def through_an_item(x, a, k, s, flag):
    box, total = [0.0], 0
    for i in range(len(x)):
        row = 0.0
        for j in range(len(x)):
            row += box[0] * a[j]
        total, box[0] = total + row, x[i]
    return total


def through_a_rough_loop(x, a, k, s, flag):
    total = 0
    for _ in range(len(x)):
        last = weight = row = 0.0
        for j in range(len(x)):
            for m in range(len(x)):
                k[m] = j
            weight, last = 2 * last, x[j]
        for j in range(len(x)):
            row += weight * a[j]
        total += row
    return total


@pytest.mark.parametrize("fn", [through_a_variable, through_an_item, through_a_rough_loop])
def test_a_lesson_from_a_wrong_type_is_forgotten(fn, monkeypatch):
    """In the first tracing `row` is a float64, and it would stay one."""
    remembering = traced(fn)
    monkeypatch.setattr(Lessons, "recall", lambda self, key: Lesson(key))
    assert remembering == traced(fn)
