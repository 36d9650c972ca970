"""Holds a program's every stage to plain NumPy, and shrinks the programs that differ."""

import copy
import dataclasses
import functools
import os
import re
import traceback
import warnings
from unittest import mock

import numpy as np

import tensorc
from tensorc._program import STAGES
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tests.fuzz.programs import Inexact, variables_after
from tests.fuzz.shrinking import shrink, without_a_statement
from tests.fuzz.writer import write_program
from tests.interpreted import Interpreted
from tests.remarks import transformations_applied
from tests.stages import all_stages
from tools.oracle.calls import Call, assert_same_call
from tools.oracle.compare import Mismatch

# Beyond these, interpreting or emulating loops takes too long.
MOST_ELEMENTS = dict.fromkeys(STAGES, 70) | {"traced": 1000, "schedule": 1000, "cuda": 1000}
STEP = 1e-6


class Disagreement(Exception):
    def __init__(self, who, cause):
        super().__init__(f"{who}: {type(cause).__name__}: {cause}")
        self.kind = who, type(cause)


def implementations(fn, thorough):
    """The machine code, or if `thorough` all that leads to it and the emulator. Stages go through text, to verify."""
    if not thorough:
        target = os.environ.get("TENSORC_TARGET", "cpu")
        yield target, tensorc.compile(fn, target=target, cache=False)
        return
    stages = functools.cache(all_stages)
    front = Interpreted(fn)
    yield "traced", front
    for name in STAGES[1:]:
        yield name, front.through(functools.cache(lambda f, name=name: parse(format_function(stages(f)[name]))))
    for target in ("cpu", "cuda"):
        yield target, tensorc.compile(fn, target=target, cache=False)


def with_gradient(program):
    """A weighted sum of the results, and the function that also gives its gradient."""
    fn = program.function()

    def loss(k, idx, *arrays):
        return sum((np.cos(np.arange(np.size(y))) * np.ravel(y)).sum() for y in fn(k, idx, *arrays))

    return loss, tensorc.value_and_grad(loss, tuple(range(2, len(program.arguments)))).__wrapped__


def assert_same_slope(got, loss, program, call):
    """Along one random direction, against central differences of the plain function."""
    rng = np.random.default_rng(0)
    directions = [rng.normal(size=x.shape) for x in program.inputs(call)[2:]]

    def moved(step):
        args = program.inputs(call)
        for x, direction in zip(args[2:], directions):
            x += step * direction
        return loss(*args)

    here, ahead, behind = moved(0), moved(STEP), moved(-STEP)
    slope, scale = (ahead - behind) / (2 * STEP), 1 + abs(here) + abs(ahead - behind) / STEP
    ours = sum((g * direction).sum() for g, direction in zip(got[1], directions))
    has_kink = abs(ahead + behind - 2 * here) / STEP > 1e-4 * scale
    if abs(got[0] - here) > 1e-9 * scale or (abs(ours - slope) > 1e-4 * scale and not has_kink):
        raise Mismatch(f"the value and slope are {got[0]} and {ours}, not {here} and {slope}")


def is_decided(program, call):
    """Whether the contract allows only one outcome."""
    try:
        variables_after(program, call)
    except Inexact:
        return False
    except Exception:
        return not program.smooth
    return True


def is_refusal(error):
    """NumPy lets an empty mask pass for an axis of any length, and we do not."""
    return isinstance(error, tensorc.UnsupportedError) or "corresponding boolean axis is 0" in str(error)


def takes_out_of_bounds(program, call):
    """`np.take` skips its check if the axes in front are empty, and we do not."""

    def checked(a, indices, axis):
        np.moveaxis(a, axis, 0)[indices]
        return original(a, indices, axis)

    original = np.take
    with mock.patch.object(np, "take", checked):
        return isinstance(Call(program.inputs(call), {}).run(program.function()).error, IndexError)


def fail_on_one_line(got, want):
    """A statement with both a bad index and a bad shape may raise either error."""
    if {type(got.error), type(want.error)} != {IndexError, ValueError}:
        return False
    lines = [frame.lineno for frame in traceback.extract_tb(want.error.__traceback__) if frame.name == "f"]
    return f":{lines[0]} in f" in str(got.error)


def assert_allowed(got, want, program):
    """The order of a new array is unspecified, and so is whether a reshape of it shares its memory."""
    if re.search("reshape|ravel", program.source()) and not (got.error or want.error):
        for call in (got, want):
            views_of_arguments = [any(np.shares_memory(y, x) for x in call.inputs) for y in call.result]
            call.result = tuple(y if kept else copy.copy(y) for y, kept in zip(call.result, views_of_arguments))
    assert_same_call(got, want, "close")


def judge(program, thorough):
    """Gives "agreed", or "refused" after an `UnsupportedError`. Anything else raises `Disagreement`."""
    plain, compiled = with_gradient(program) if program.smooth else [program.function()] * 2
    with warnings.catch_warnings(action="ignore"), program.machine.in_use():
        calls = [call for call in range(len(program.sizes)) if is_decided(program, call)]
        for who, fn in implementations(compiled, thorough):
            for call in calls:
                if np.prod(program.sizes[call]) > MOST_ELEMENTS.get(who, np.inf):
                    continue
                got = Call(program.inputs(call), {}).run(fn)
                if is_refusal(got.error):
                    return "refused"
                try:
                    if program.smooth and not got.error:
                        assert_same_slope(got.result, plain, program, call)
                    elif not fail_on_one_line(got, want := Call(program.inputs(call), {}).run(plain)):
                        if got.error and not want.error and takes_out_of_bounds(program, call):
                            return "refused"
                        assert_allowed(got, want, program)
                except Exception as error:
                    raise Disagreement(who, error) from error
    return "agreed"


def smaller(program):
    yield from (dataclasses.replace(program, body=body) for body in without_a_statement(program.body))
    for field, least in (("results", 1), ("sizes", 1), ("arguments", 1 if program.exact else 3)):
        items = getattr(program, field)
        for k in range(least - 1, len(items)) if len(items) > least else ():
            yield dataclasses.replace(program, **{field: items[:k] + items[k + 1 :]})


def report(program, thorough):
    """What `judge` gives, or else the smallest program found that disagrees in the same way, as text."""

    def outcome(candidate):
        try:
            return judge(candidate, thorough)
        except Disagreement as disagreement:
            return disagreement

    def fails(candidate):
        try:
            if any(re.fullmatch(r"[tir]\d+", name) for name in candidate.function().__code__.co_names):
                return False  # a variable has lost its assignment
            variables_after(candidate)
            return getattr(outcome(candidate), "kind", None) == found.kind
        except Exception:  # the cut left no valid program
            return False

    if isinstance(found := outcome(program), str):
        return found
    least = shrink(program, fails, smaller)
    thorough = True  # to name the first stage that is wrong
    return f"{least}{again if isinstance(again := outcome(least), Disagreement) else found}"  # a race may not recur


def try_seed(seed, thorough_every):
    with transformations_applied() as applied:
        return report(write_program(seed), thorough=seed % thorough_every == 0), set(applied)
