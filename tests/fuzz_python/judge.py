"""Holds each call of a program to plain Python, under the licences of the contract, and shrinks what differs."""

import ast
import contextlib
import dataclasses
import itertools
import re
import sys
import warnings
from typing import NamedTuple

import numpy as np

import tensorc
from tests.fuzz.shrinking import shrink, without_a_statement, without_an_item
from tests.fuzz_python.programs import QUOTIENT
from tests.fuzz_python.snapshots import snapshot
from tests.interpreted import Interpreted

MOST_STEPS = 20_000  # shrinking can leave a loop without an end
NOTHING = "nothing"


class Call(NamedTuple):
    before: dict
    after: dict  # with the results, under paths that begin with `result`
    error: Exception | None


class Verdict(NamedTuple):
    outcome: str  # "agreed", "refused" or "differed"
    kind: str = ""  # without the particulars, to count by
    detail: str = ""


def calls(program, compile=lambda fn: fn, transformer=None):
    """Follow the script from a fresh state."""
    scope = program.load(transformer)
    fn = compile(scope["f"])
    for line in program.script:
        if not line.startswith("f("):
            with contextlib.suppress(TypeError, AttributeError):  # an earlier change may have made it read-only
                exec(line, scope)
            continue
        args, results, error = eval(line[1:], scope), {}, None

        def state():
            return {name: value for name, value in scope.items() if name[:2] != "__"} | {"x": args[0], "a": args[1]}

        before = snapshot(state())
        try:
            results = {f"result {name}": value for name, value in zip(program.results, fn(*args), strict=True)}
        except Exception as raised:
            error = raised
        yield Call(before, snapshot(state() | results), error)


class Watching(ast.NodeTransformer):
    """Passes what is read from each variable, or computed by an operator, through `watch(value, variable)`."""

    def __init__(self, watch):
        self.watch = watch

    def visit_Name(self, node):
        return self.watched(node, node.id) if isinstance(node.ctx, ast.Load) and node.id != "super" else node

    def visit_BinOp(self, node):
        return self.watched(self.generic_visit(node), QUOTIENT if isinstance(node.op, ast.Div) else None)

    def visit_pattern(self, node):
        return node

    visit_MatchClass = visit_MatchValue = visit_pattern

    def watched(self, node, variable):
        return ast.Call(ast.Name("__watch__", ast.Load()), [node, ast.Constant(variable)], [])


def watched_call(program, number, watch):
    return next(itertools.islice(calls(program, transformer=Watching(watch)), number, None))


def outgrows_64_bits(program, number):
    seen = []
    call = watched_call(program, number, lambda value, _: seen.append(value) or value)
    return any(type(value) is int and not -(2**63) <= value < 2**63 for value in [*seen, *call.after.values()])


def with_numbers_as_floats(program, number):
    """Each call that results if Python numbers take the type of a NumPy float that they meet, where it holds them."""
    variables = [name for name in program.meeting_floats if re.search(rf"\b{name}\b", program.source())]
    variables += [QUOTIENT] * (QUOTIENT in program.meeting_floats)
    for size, dtype in itertools.product(range(1, 4), (np.float32, np.float64)):
        for chosen in itertools.combinations(variables, size):

            def convert(value, variable):
                fits = variable in chosen and type(value) in (bool, int, float)
                fits = fits and (variable != QUOTIENT or dtype is np.float64)
                return dtype(value) if fits and (dtype(value).item() == value or value != value) else value

            yield watched_call(program, number, convert)


def same(got, want, path):
    """A result may be a NumPy scalar for Python's number of the same value, but an `int` never turns into a float."""
    if path.startswith("result") and isinstance(got, np.generic) and type(want) in (bool, int, float):
        if isinstance(got, np.floating) == (type(want) is float):
            return repr(got.item()) == repr(want) or (type(want) is not float and got.item() == want)
        return type(want) is float and got.item() == want
    return repr(got) == repr(want)


def differing_paths(got, want):
    paths = want | got
    return [path for path in paths if not same(got.get(path, NOTHING), want.get(path, NOTHING), path)]


def error_name(call):
    return type(call.error).__name__ if call.error else "no error"


def difference(program, number, got, want):
    """How one call broke the contract, if it did."""
    if isinstance(got.error, OverflowError) and outgrows_64_bits(program, number):
        return None
    paths, error_differs = differing_paths(got.after, want.after), error_name(got) != error_name(want)
    if got.error and not error_differs:
        changed = differing_paths(got.after, got.before)  # earlier writes may stand, or not
        paths = [path for path in paths if path in changed]
    for licensed in with_numbers_as_floats(program, number) if paths or error_differs else ():
        if error_name(licensed) == error_name(got):
            still = differing_paths(got.after, licensed.after)
            paths, error_differs = (
                [] if error_differs and got.error else [path for path in paths if path in still],
                False,
            )
            if not paths:
                break
    if error_differs:
        return f"{error_name(got)} for {error_name(want)}", f"{got.error!r:.400}, not {want.error!r}"
    if paths:
        ours, theirs = (call.after.get(paths[0], NOTHING) for call in (got, want))
        return re.split(r"[.\[]", paths[0])[0], f"{paths[0]} is {ours!r}, not {theirs!r}"
    return None


def reason(refusal):
    """The first clause of the message, without names and numbers."""
    return re.sub(r"`.*?`|(?<!\w)'.*?'|\b\d+\b", "_", re.split("[;\n]", str(refusal))[0])


def judge(program, native):
    compile = (lambda fn: tensorc.compile(fn, target="cpu", cache=False)) if native else Interpreted
    with warnings.catch_warnings(action="ignore"):
        for number, (want, got) in enumerate(zip(calls(program), calls(program, compile))):
            if isinstance(got.error, tensorc.UnsupportedError):
                return Verdict("refused", reason(got.error), str(got.error))
            if found := difference(program, number, got, want):
                return Verdict("differed", found[0], f"call {number + 1}: {found[1]}")
            if any(not path.startswith("result") for path in differing_paths(got.after, want.after)):
                break  # a licence was used, so later calls would not start from equal states
    return Verdict("agreed")


def plain_errors(program):
    """The types of the exceptions that plain Python raises. Raises itself if the program is broken or endless."""
    steps = itertools.count()

    def count(frame, event, arg):
        if frame.f_globals.get("__name__") != "__main__":
            return None
        if next(steps) > MOST_STEPS:
            raise TimeoutError
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        with warnings.catch_warnings(action="ignore"):
            return {type(call.error) for call in calls(program) if call.error}
    finally:
        sys.settrace(before)


def without_an_expression(lines):
    for k, line in enumerate(lines):
        if (simpler := re.sub(r"^( *\w+ = ).{2,}", r"\1k", line)) != line:
            yield (*lines[:k], simpler, *lines[k + 1 :])


def smaller(program):
    for field, cut in (
        ("results", without_an_item),
        ("definitions", without_a_statement),
        ("script", without_an_item),
        ("body", without_a_statement),
        ("body", without_an_expression),
    ):
        yield from (dataclasses.replace(program, **{field: rest}) for rest in cut(getattr(program, field)))
    if not program.has_source:
        yield dataclasses.replace(program, has_source=True)


def report(program, native):
    """The smallest program found that differs in the same way, and how, as text."""
    found, errors = judge(program, native), plain_errors(program)

    def fails(candidate):
        try:
            return plain_errors(candidate) <= errors and judge(candidate, native)[:2] == found[:2]
        except Exception:  # the cut left no valid program
            return False

    least = shrink(program, fails, smaller)
    return f"{least}# {judge(least, native).detail}"
