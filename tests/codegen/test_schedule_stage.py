"""The schedule is a stage like the others: it prints, parses back and means what the program means."""

import numpy as np
import pytest

import tensorc
from tensorc._cli import main
from tensorc.ir import IRError, interpret
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tests.scripts import ROOT


def layer(x, w, rows):
    h = np.maximum(x @ w.T, 0)
    np.add.at(x, rows, x * 2)
    return h - h.max(1, keepdims=True), np.sort(h.sum(0)), np.bincount(rows), w[:, :40].T + x[:40, :20]


def arguments():
    rng = np.random.default_rng(0)
    return *(rng.integers(-3, 4, (n, 48)).astype("f4") for n in (40, 20)), rng.integers(0, 40, 40)


@pytest.mark.parametrize(("target", "shown"), [("cpu", "transpose"), ("cuda", "launch")])
def test_its_text_parses_back(target, shown):
    program = tensorc.compile(layer, target=target).lower(*arguments())
    function = parse(program.ir("schedule"))
    assert format_function(function) == program.ir("schedule")
    assert shown in {op.name for op in function.body.walk()}
    assert program.stages[-1] == "schedule" and "kernel 1" in program.dot("schedule")


@pytest.mark.parametrize("threads", [1, 3])
def test_it_runs_in_the_interpreter(threads):
    function = parse(tensorc.compile(layer, target="cpu").lower(*arguments()).ir("schedule"))
    ours, theirs = arguments(), arguments()
    for got, want in zip([*interpret(function, ours, threads=threads)[:3], *ours], [*layer(*theirs)[:3], *theirs]):
        np.testing.assert_array_equal(got, want)


def test_opt_reads_what_dump_prints_and_can_make_it(tmp_path, capsys):
    def printed(*words):
        main([str(word) for word in words])
        return capsys.readouterr().out

    for stage in ("traced", "loops", "schedule"):
        text = printed("dump", ROOT / "examples/normalise.py:normalise", "f32[n,128]", "--stage", stage)
        (tmp_path / stage).write_text(text)
    assert printed("opt", tmp_path / "schedule") == text
    assert printed("opt", tmp_path / "loops", "--passes", "schedule") == text
    assert printed("opt", tmp_path / "traced", "--passes", "all,schedule") == text
    assert main(["opt", str(tmp_path / "schedule"), "--passes", "fuse"])
    assert "is scheduled" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lowered { %t: i64 = thread_count }", "only a scheduled function"),
        ("scheduled { parallel 4, lanes=3 { (%i: i64) } }", "power of two"),
        ("scheduled { parallel 4, invariant=1 { (%i: i64) %j: i64 = iota 2*%i } }", "an invariant varies"),
    ],
)
def test_a_wrong_schedule_is_refused(text, message):
    with pytest.raises(IRError, match=message):
        parse(f"func @f() {text}")
