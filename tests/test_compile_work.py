"""The compiler's work grows as the program does. Work is counted, in Python's calls and in characters of LLVM."""

import cProfile
import gc
import itertools
import logging
import os
import re
import textwrap
import threading

import numpy as np
import pytest

import tensorc
from benchmarks.compile_time import FAMILIES
from tensorc import _targets
from tensorc._cpython import as_a_compilation
from tensorc._driver import ExampleCall
from tensorc._function import versions_of
from tensorc._llvm import background, partition, translation, translator
from tensorc._options import Options
from tensorc.codegen_llvm.emit import cpu, effort
from tensorc.frontend.capture.inputs import History
from tensorc.frontend.model import pace
from tensorc.frontend.model.liveness import Outline
from tensorc.frontend.model.source import definition
from tensorc.ir import BOOL, F64, Builder, Index, Type
from tensorc.ir.text import format_function
from tensorc.passes.analysis.graph import Reachability
from tensorc.passes.analysis.origins import Origins
from tests import interpreted
from tests.fuzz_python.programs import Program
from tests.numpy_api.harness import for_any_size
from tests.scripts import python
from tests.stages import check_stages


def work(name, n, is_open):
    fn, *args = FAMILIES[name][0](n)
    backend = _targets.Cpu(Options())
    with cProfile.Profile() as profile:
        traced = ExampleCall(fn, tuple(args), {}, Options()).trace(History(anything_varies=is_open))
        text = backend.llvm(backend.schedule(backend.stages(traced.function)["loops"]))
    return sum(entry.callcount for entry in profile.getstats()), len(text)


@pytest.mark.parametrize(
    ("name", "n", "is_open"),
    [
        ("rolls", 8, False),
        ("reshapes_of_transposes", 4, False),
        ("halvings", 6, True),
        ("lagged_differences", 4, True),
        ("unequal_pieces", 30, True),
        ("convolutions", 8, True),
        ("nested_loops", 8, False),
        ("nested_loops", 8, True),
    ],
)
def test_twice_the_program_is_not_much_more_than_twice_the_work(name, n, is_open):
    small, large = work(name, n, is_open), work(name, 2 * n, is_open)
    assert large[0] < 3 * small[0] and large[1] < 3 * small[1]


def test_of_two_further_edges_that_make_a_cycle_the_first_is_kept():
    b = Builder()
    b.block.results = tuple(b.constant(k) for k in range(4))
    assert Reachability(b.block.ops, lowered=False).order_with([(3, 0), (2, 1)]) == [2, 1, 3, 0]
    assert Reachability(b.block.ops, lowered=False).order_with([(3, 0), (0, 3), (2, 1)]) == [2, 1, 3, 0]


def test_equal_layers_are_compiled_once():
    assert work("heads", 6, False)[1] < 1.3 * work("heads", 3, False)[1]


def test_the_schedule_of_shared_nests_parses_and_runs():
    def layers(x, w):
        for _ in "...":
            x = np.tanh(x @ w) / x.sum()
        return x

    x, w = np.ones((2, 5)), np.arange(50.0).reshape(5, 10)[:, ::2].copy() / 99
    traced = tensorc.compile(layers).lower(x, w)._traced.function
    assert format_function(check_stages(traced, (x, w))["schedule"]).count("invoke @kernel0") == 3


def lagged(x, k):
    for _ in "....":
        x = x[k:] - x[:-k]
    return x, np.roll(np.roll(np.roll(np.roll(np.roll(x, k), 1), 2), 3), 4)


def test_lengths_that_have_been_given_names_are_right_for_any_arguments():
    compiled = for_any_size(lagged)
    for n, k in [(30, 2), (31, 5), (9, 3), (4, 9), (1, 0), (7, 2**63 - 1)]:
        x = np.arange(n) ** 5.0
        np.testing.assert_equal(compiled(x, k), lagged(x, k))
    with pytest.raises(ValueError, match="broadcast"):
        compiled(np.ones(5), 0)


def test_each_compilation_is_logged_with_its_reason(caplog):
    activation = np.sin

    @tensorc.compile(cache=False)
    def f(x, mode="a"):
        return activation(x) if mode == "a" else x

    with caplog.at_level(logging.INFO, "tensorc"):
        f(np.ones(2)), f(np.ones(2)), f(np.ones(2, np.float32))
        activation = np.cos
        f(np.ones(2, np.float32)), f(np.ones(2), "b")
    reasons = ["first call", "only for x: f64[2]", "has changed", "other arguments"]
    for record, reason in zip(caplog.records, reasons, strict=True):
        assert f.__qualname__ in record.message and reason in record.message and " s" in record.message


def mixed(x, w, counts):
    for _ in "...":
        x = np.sin(x @ w) + np.array([1.0, 2.0, 3.0, 4.0] * 64)
    for k in range(1, len(counts)):
        counts[k] += counts[k - 1] % 7
    return x.T.copy()


@pytest.fixture
def translated(monkeypatch):
    """The arguments of each call of LLVM, which nothing earlier spares."""
    seen, make = [], translation.Job.__init__
    monkeypatch.setattr(translator, "_recent", {})
    monkeypatch.setattr(translation.Job, "__init__", lambda job, *args: seen.append(args) or make(job, *args))
    return seen


def test_a_kernel_that_another_program_had_is_not_translated_again(translated):
    x = np.linspace(0, 1, 99999)
    np.testing.assert_allclose(tensorc.compile(lambda x: np.tanh(x), cache=False)(x), np.tanh(x))
    assert any(pipeline == "none" for _, _, pipeline, _ in translated)
    translated.clear()
    np.testing.assert_allclose(tensorc.compile(lambda k, x: np.tanh(x), cache=False)(0.5, x), np.tanh(x))
    assert [pipeline for _, _, pipeline, _ in translated] == ["cold"]


def in_many_parts(monkeypatch):
    for name in ("LEAST_SPLIT", "LARGE_PART"):
        monkeypatch.setattr(partition, name, 1)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_program_in_parts_gives_the_same_and_only_its_scalar_loops_are_optimised(threads, monkeypatch, translated):
    def outcome():
        x, counts = np.linspace(0, 1, 256 * 256).reshape(256, 256), np.arange(999)
        return tensorc.compile(mixed, cache=False)(x, x / 99, counts), counts

    whole = outcome()
    translated.clear()
    translator._recent.clear()
    in_many_parts(monkeypatch)
    monkeypatch.setenv("TENSORC_NUM_THREADS", threads)
    np.testing.assert_equal(outcome(), whole)
    optimised = [text for text, _, pipeline, _ in translated if pipeline == "scalar"]
    assert len(translated) > 4 and len(optimised) == 1 and optimised[0].startswith("define hidden i64 @stray")


@pytest.mark.parametrize(("rows", "length", "is_optimised"), [(1, 20, False), (1, 2000, True), (100, 20, True)])
def test_only_scalar_loops_that_may_take_long_are_optimised(rows, length, is_optimised):
    def mix(x):
        last = 1
        for row in x:
            for k in range(len(row)):
                row[k] = last = last * row[k] % 7

    assert (partition.SCALAR_LOOP in tensorc.compile(mix).lower(np.ones((rows, length), int)).llvm()) is is_optimised


def long_formula(x):
    total = x[0, 0]
    for _ in "." * 20:
        total = total * total + 1
    return total


def swapping(x):
    a, b = x[0] + 1, x[1] + 2
    for _ in range(int(x[0, 0])):
        a, b = b, a + b
    return a


@pytest.mark.parametrize(
    ("then", "is_cold"),
    [
        (lambda x: x[0, 0] * 3, True),
        (np.sum, True),
        (long_formula, False),
        (lambda x: np.cumsum(x[0]), True),
        (swapping, False),
    ],
)
def test_a_driver_that_only_starts_kernels_gets_no_effort(then, is_cold):
    text = tensorc.compile(lambda x: (y := np.exp(x), then(y))).lower(np.ones((500, 500))).llvm()
    cold = "\n".join(part.text for part in partition.partition(text, False) if part.pipeline == "cold")
    others = {re.sub(r"_\w+_", "_", name) for name in re.findall(r"define .*@(\w+)", cold)}
    assert others == {"tensorc_main", "kernel_task", *["driver"] * is_cold}


def test_a_loop_that_left_the_driver_gives_its_results_and_raises_its_errors():
    def walk(x, steps):
        y, at, total = np.exp(x), 0, 0.0
        for step in steps:
            at += step
            total += y[at]
        return total, at

    compiled, x = for_any_size(walk), np.zeros(9)
    assert "@stray" in tensorc.compile(walk).lower(np.zeros(99999), np.arange(3)).llvm()
    assert compiled(x, np.arange(4)) == (4.0, 6)
    with pytest.raises(IndexError, match="index 10 is out of bounds"):
        compiled(x, np.arange(5))


def test_a_driver_of_very_many_arrays_gets_the_quick_register_allocator(translated):
    fn, *args = FAMILIES["many_arguments"][0](4)
    for_any_size(fn)(*args)
    assert [pipeline for text, _, pipeline, _ in translated if "define hidden i64 @driver" in text] == ["cold"]
    np.testing.assert_array_equal(args[0], np.full((4, 8, 8), 0.9))


def test_an_error_in_any_part_is_raised_and_leaves_no_helper(monkeypatch, translated):
    def run(job, machine):
        if next(count) == failing:
            raise RuntimeError("this part")
        original(job, machine)

    fn, *args = FAMILIES["heads"][0](4)
    original, threads = translation.Job.run, threading.active_count()
    in_many_parts(monkeypatch)
    monkeypatch.setenv("TENSORC_NUM_THREADS", "3")
    monkeypatch.setattr(translation.Job, "run", run)
    for failing in range(3):  # noqa: B007
        count = itertools.count()
        translator._recent.clear()
        with pytest.raises(RuntimeError, match="this part"):
            tensorc.compile(fn, cache=False, target="cpu")(*args)
        assert threading.active_count() == threads
        gc.collect()  # of the jobs that were left


@pytest.mark.parametrize("threads", ["1", "3"])
def test_llvm_starts_on_repeated_products_before_the_driver_is_written(threads, monkeypatch, translated):
    def finish(module, function):
        early.extend(translated)
        return original(module, function)

    fn, *args = FAMILIES["heads"][0](4)
    early, original = [], cpu.CpuModule.finish
    in_many_parts(monkeypatch)
    monkeypatch.setenv("TENSORC_NUM_THREADS", threads)
    monkeypatch.setattr(cpu.CpuModule, "finish", finish)
    np.testing.assert_allclose(tensorc.compile(fn, cache=False, target="cpu")(*args), fn(*args))
    defined = [name for text, *_ in translated for name in re.findall(r"define [^@]*@(\w+)", text)]
    assert early and len(defined) == len(set(defined))


def test_calls_at_no_depth_have_the_interpreter_map_memory_again_and_again():
    def descend(depth):
        for _ in range(100):
            (lambda: None)()
        return depth and descend(depth - 1)

    def page_faults(run):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        run()
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    resource = pytest.importorskip("resource")
    descend(700)
    assert page_faults(lambda: as_a_compilation(descend, 700)) < 60


def test_the_collector_is_left_as_it_was():
    before = gc.get_threshold()
    tensorc.compile(lambda x: x + 1, cache=False)(np.ones(3))
    with pytest.raises(ValueError, match="broadcast"):
        tensorc.compile(lambda x: x + x[1:], cache=False)(np.ones(3))
    assert gc.get_threshold() == before


def test_unrolled_arithmetic_on_small_ints_does_not_nest_its_sizes():
    def checksum(data):
        k = 0
        for i, _ in enumerate("." * 24):
            k = (k + k // 3 + int(data[i])) % 50
        return data[k]

    program = tensorc.compile(checksum).lower(np.arange(64, dtype="u1"))
    before, after = (max(line.count("mod(") for line in program.ir(s).splitlines()) for s in ("traced", "infer-shapes"))
    assert 0 < after <= before


def test_a_third_compilation_that_no_size_needs_goes_to_very_many_short_rows(caplog):
    def products(a, b, weights):
        return a.T @ b, weights * 2

    compiled, counts = tensorc.compile(products, cache=False), []
    with caplog.at_level(logging.INFO, "tensorc"):
        for n, p, k in [(9, 90, 5), (8, 80, 5), (9000, 70, 5), (7, 2, 5), (9000, 2, 5), (9000, 3, 4), (17000, 1, 1)]:
            args = np.ones((n, p)), np.ones((n, p)), np.ones(k)
            np.testing.assert_equal(compiled(*args), products(*args))
            counts.append(len(caplog.records))
    assert counts == [1, 2, 2, 2, 3, 3, 3]


def nest_of(depth, before, innermost, after):
    """`before` and `after` are lines around each loop, with `{k}` for its level and `{inner}` for the next."""
    opening = [(k, line) for k in range(depth) for line in (before, "for i{k} in range(len(x)):")]
    lines = [*opening, (depth, innermost), *((k + 1, after.format(k=k, inner=k + 1)) for k in reversed(range(depth)))]
    return Program((), tuple("    " * k + line.format(k=k) for k, line in lines), ("t0",), ()).load()["f"]


def test_liveness_is_not_exponential_in_the_depth_of_loops():
    def calls(depth):
        innermost = "t0 += " + " * ".join(f"x[i{k}]" for k in range(depth))
        outline = Outline(definition(nest_of(depth, "t{k} = 0.0", innermost, "pass")))
        with cProfile.Profile() as profile:
            outline.live(outline.body[0])
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(16) < 5 * calls(8)


def test_a_deep_nest_of_loops_that_are_each_peeled_is_refused(monkeypatch):
    monkeypatch.setattr(pace, "JUDGED_FROM", 0)

    def summed(depth):
        return nest_of(depth, "t{k} = 0", "t{k} = x * s", "t{k} = t{k} + t{inner}")

    args = np.ones(2), None, None, 0.5, None
    np.testing.assert_array_equal(interpreted.compile(summed(3))(*args), summed(3)(*args))
    with pytest.raises(tensorc.UnsupportedError, match="more than 7 nested loops"):
        tensorc.compile(summed(19))(*args)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks for each module")
def test_a_small_formula_imports_none_of_the_deferred_modules_and_each_can_be_the_first():
    script = """
        import importlib, os, sys, numpy as np, tensorc
        from tensorc._deferred import _Unread

        tensorc.compile(lambda x: np.exp(x - x.max(-1, keepdims=True)) / x.sum(), cache=False)(np.ones((9, 99)))
        packages = [module for name, module in sys.modules.items() if name.startswith("tensorc")]
        waiting = {vars(x)["__name__"] for module in packages for x in vars(module).values() if type(x) is _Unread}
        print(len(waiting - sys.modules.keys()), len(packages))
        for name in sorted(waiting):
            if not os.fork():
                importlib.import_module(name)
                os._exit(0)
            assert not os.wait()[1], name
    """
    waiting, imported = map(int, python("-c", textwrap.dedent(script)).split())
    assert waiting >= 50 and imported <= 230


def test_a_long_chain_of_branches_that_write_needs_no_deep_stack():
    b = Builder()
    first = x = b.param(Type(F64, (2,)))
    flag, one = b.param(Type(BOOL)), b.constant(1, F64)
    for _ in range(2000):
        (x,) = b.branch(flag, lambda x=x: [b.set_subtensor(x, Index((0,)), one)], lambda x=x: [x])
    assert Origins(through_writes=True)(x) is first and Origins(through_writes=False)(x) is x


def stretched(x, table, rounds):
    """Scalars, lengths from data, small arrays and checks, all of which pass from one stretch to the next."""
    total, kept, rows = 0.0, x[x > 0], []
    for k in tuple(rounds):
        total = max(total * 0.5, table[int(x[k]) + k]) + kept[k % len(kept)]
        rows.append(np.cumsum(table[:4]) * total + kept[:k].sum())
    return total, kept, np.stack(rows), x[len(kept) :]


@pytest.mark.parametrize("is_open", [False, True])
def test_a_long_driver_is_cut_into_functions_that_give_the_same(is_open, monkeypatch, translated):
    monkeypatch.setattr(effort, "STRETCH", 12)
    monkeypatch.setattr(effort, "LOOPS_PER_START", 0)
    compiled, rounds = tensorc.compile(stretched, cache=False, static=["rounds"], target="cpu"), tuple(range(8))
    versions_of(compiled)._history = History(anything_varies=is_open)
    x, table = np.linspace(-1, 3, 20), np.arange(12.0)
    for got, wanted in zip(compiled(x, table, rounds), stretched(x, table, rounds)):
        np.testing.assert_allclose(got, wanted)
    assert sum(text.count("define hidden i64 @stray") for text, *_ in translated) > 4
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(x + 9, table, rounds)


def test_a_long_driver_is_cut_even_beside_a_kernel(translated):
    def f(x, z):
        return np.exp(z), np.array([x[k] * x[k + 1] - x[0] for k in range(200)])

    args = np.linspace(1, 2, 201), np.linspace(0, 1, 99999)
    for got, wanted in zip(tensorc.compile(f, cache=False, target="cpu")(*args), f(*args)):
        np.testing.assert_allclose(got, wanted)
    assert sum(text.count("define hidden i64 @stray") for text, *_ in translated) > 1


def test_many_changed_objects_take_one_guard_to_tell_apart():
    def bump(boxes):
        for box in boxes:
            box["n"] += 1
        return boxes[0]["n"]

    def steps(n):
        return len(ExampleCall(bump, ([{"n": 0.0} for _ in range(n)],), {}, Options()).trace().signature.steps)

    assert steps(40) < 2.2 * steps(20)
    compiled, box = tensorc.compile(bump), {"n": 0.0}
    assert (compiled([{"n": 0.0}, {"n": 0.0}, {"n": 0.0}]), compiled([box, {"n": 0.0}, box])) == (1, 2)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux moves a thread")
def test_a_helper_that_was_sent_away_may_still_run_anywhere():
    moved = threading.Event()
    wait = background.in_background(lambda: moved.wait() and os.sched_getaffinity(0))
    moved.set()
    assert wait() == os.sched_getaffinity(0)


def test_ctrl_c_inside_llvmlite_leaves_its_lock_free(monkeypatch):
    def interrupted(job, *args):
        translation.ffi.lib._lock.__enter__()
        raise KeyboardInterrupt

    compiled = tensorc.compile(lambda x: x * 1.0625 + 7, cache=False, target="cpu")
    tensorc.compile(lambda x: x, cache=False)(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(translator, "_recent", {})
        patch.setattr(translation.Job, "__init__", interrupted)
        compiled(np.ones(3))
    assert not translation.ffi.lib._lock._lock._is_owned()
    assert compiled(np.ones(3))[0] == 8.0625


@pytest.mark.parametrize("module", ["frontend.evaluator.tabulation", "frontend.library.members", "ir.builder"])
def test_ctrl_c_during_the_first_imports_does_not_spoil_the_next_call(module):
    script = f"""
        import sys, numpy as np, tensorc

        class Interrupter:
            def find_spec(self, name, *rest):
                if name == "tensorc.{module}":
                    sys.meta_path.remove(self)
                    raise KeyboardInterrupt

        sys.meta_path.insert(0, Interrupter())
        f = tensorc.compile(lambda x: np.where(x > 0, x, 2).sum(), cache=False)
        try:
            f(np.ones(3))
        except KeyboardInterrupt:
            print(f(np.ones(3)))
    """
    assert python("-c", textwrap.dedent(script)) == "3.0\n"


def test_costly_work_on_rows_keeps_no_whole_array():
    def flow(p):
        x = p[:, None] * p
        for _ in "." * 12:
            e = np.exp(x - x.max(1, keepdims=True))
            x = np.log(e / e.sum(1, keepdims=True)) * np.tanh(x + 1)
        return x.sum(1)

    p = np.linspace(0, 1, 300)
    program = tensorc.compile(flow).lower(p).ir("fuse")
    assert program.count("parallel") > 2 and "f64[300, 300]" not in program
    np.testing.assert_allclose(tensorc.compile(flow)(p), flow(p))
