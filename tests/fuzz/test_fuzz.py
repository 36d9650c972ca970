"""A seeded slice of the fuzzer, and the programs in which it has found faults."""

import contextlib
import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorc
from tensorc.codegen_llvm.emit import arithmetic
from tensorc.ir import IRError
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tensorc.passes.remarks import Transformation
from tests.conformance.isolate import run_isolated
from tests.fuzz.judge import judge, report
from tests.fuzz.machines import THREAD_COUNTS, threads_for
from tests.fuzz.nests import NestWriter
from tests.fuzz.programs import Program
from tests.fuzz.writer import write_program
from tests.remarks import transformations_applied

FIRST = ("k = 1", "idx = np.array([1, 0, 1])")
MATRIX, COLUMN = "a = data('f8', n, m)", "b = data('f8', n, 1)"
# The arguments, the body, and the result.
FOUND = {
    "a view for a path not taken": ([MATRIX, COLUMN], ["if b.flat[0] > 9:", "    b = b + a", "t = b[:3]"], "t"),
    "rolling nothing": ([MATRIX], ["t = np.roll(a[:0], k, 0)"], "t"),
    "a new array scattered into itself": ([MATRIX], ["t = -a[:3]", "np.add.at(t, idx, t)"], "t"),
    "a new array reversed into itself": ([MATRIX], ["t = -a", "t[::-1] = t"], "t"),
    "a reshaped scalar": ([MATRIX], ["t = a[0, 0].reshape(())"], "t"),
    "two checks of one index array": ([MATRIX], ["a[idx[:, None]] = a[idx]"], "a"),
    "a sequence for an element": ([MATRIX], ["a[0, 0] = a[:1, 1]"], "a"),
    "a sequence for a complex element": (["a = data('c16', n)"], ["a[0] = a[1:]"], "a"),
    "a reshape that data make a view": (
        ["a = np.asfortranarray(data('f8', n, m))"],
        ["while len(a) > 1 and a.sum() < 99:", "    a = a[1:]", "t = a.reshape(-1)"],
        "t",
    ),
    "a sum that its element cannot hold": (["a = data('i1', n)"], ["a[0] = a.sum() + 999"], "a"),
    "an unsigned sum that no element holds": (["a = data('i8', n)"], ["a[:] = (a * a).sum(dtype='u8') + 2**63"], "a"),
    "a scalar that copyto wraps": (["a = data('i1', n)"], ["np.copyto(a, a.sum() + 999)"], "a"),
    "a maximum of every other byte": (["a = data('u1', 138)[::2]"], ["np.maximum(a, 1, out=a)"], "a"),
    "an earlier error of another kind": ([MATRIX], ["if a.sum() < 99:", "    a[...] = a.T", "a[9] = 0"], "a"),
}


@pytest.fixture(autouse=True)
def emulator(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")


def program(arguments, body, result):
    return Program((*FIRST, *arguments), tuple(body), (result,), ((5, 3), (4, 7)))


def assert_agreement(seeds):
    outcomes = [report(write_program(seed), thorough=seed % 11 == 0) for seed in seeds]
    assert not [text for text in outcomes if text not in ("agreed", "refused")]
    assert outcomes.count("agreed") >= 0.8 * len(seeds)


@pytest.mark.parametrize("threads", THREAD_COUNTS)
def test_random_programs(threads):
    seeds = [seed for seed in range(48) if threads_for(seed) == threads]
    run_isolated(assert_agreement, seeds, env={"TENSORC_NUM_THREADS": str(threads)}, timeout=600)


def test_random_programs_reach_every_transformation():
    # While the templates stay as they are. Each names its CPU, so they reach the same on any machine that has AVX2.
    quickest = (18, 27, 46, 108, 185, 277, 419, 437, 462, 471, 478, 531, 533, 544, 608, 625, 631, 695)
    with transformations_applied() as applied:
        nest = NestWriter(110).write()  # only calls at two sizes make a version for short lengths
        with nest.machine.in_use():
            compiled = tensorc.compile(nest.function(), target="cpu", cache=False)
            for k in (0, 2):
                compiled(*nest.inputs(k))
        for seed in (*quickest, *range(400)):
            nest = NestWriter(seed).write()
            with nest.machine.in_use(), contextlib.suppress(tensorc.UnsupportedError):
                tensorc.compile(nest.function(), target="cpu").lower(*nest.inputs(0)).ir("schedule")
            if applied == set(Transformation):
                break
    assert applied == set(Transformation)


@pytest.mark.parametrize("name", FOUND)
def test_programs_that_were_wrong(name):
    assert judge(program(*FOUND[name]), thorough=True) == "agreed"


def test_a_differentiated_argument_keeps_its_layout():
    copied = program(["a = np.asfortranarray(data('f8', n, m))"], ["t = a.ravel()", "a[1:] *= 2"], "t")
    assert judge(dataclasses.replace(copied, smooth=True), thorough=False) == "agreed"


def test_the_gradient_of_a_broadcast_that_reads_nothing_writes_nothing():
    masked = program([MATRIX], ["for i in range(2):", "    a[a[i, 0] > 9] -= 1"], "a")
    assert judge(dataclasses.replace(masked, smooth=True), thorough=True) == "agreed"


def test_a_view_that_cannot_be_returned_is_refused():
    body = ["t = a.reshape(3, 5)", "if a[0, 0] > 0:", "    t = t[::-1]"]
    assert judge(program(["a = np.repeat(data('f8', 5, 3), 2, -1)[:, ::2]"], body, "t"), thorough=False) == "refused"


def test_a_planted_fault_is_found_and_shrunk(monkeypatch):
    monkeypatch.setitem(arithmetic._FLOAT_OPCODES, "subtract", "fadd")
    text = report(program([MATRIX, COLUMN], ["a += 1", "for i in range(2):", "    t = a - b", "b *= 2"], "t"), False)
    assert "def f(k, idx, a, b):\n    t = a - b\n    return t" in text and "cpu: Mismatch" in text


@pytest.fixture(scope="module")
def texts():
    found = program([MATRIX], ["for i in range(len(a)):", "    if a[i, 0] > 0:", "        a[idx] += a[i].sum()"], "a")
    lowered = tensorc.compile(found.function(), target="cpu").lower(*found.inputs(0))
    return [lowered.ir(stage) for stage in ("traced", "loops")]


@settings(max_examples=500, derandomize=True, database=None, deadline=None)
@given(data=st.data())
def test_the_parser_accepts_spliced_text_or_says_why_not(texts, data):
    text = data.draw(st.sampled_from(texts))
    places = st.integers(0, len(text))
    start, origin, cut, pasted = data.draw(st.tuples(places, places, st.integers(0, 30), st.integers(0, 30)))
    text = text[:start] + text[origin : origin + pasted] + data.draw(st.text(max_size=2)) + text[start + cut :]
    try:
        printed = format_function(parse(text))
    except IRError as error:
        assert str(error)
    else:
        assert format_function(parse(printed)) == printed
