"""The command line."""

import shutil
import sys

import numpy as np
import pytest

from tensorc._cli import main
from tensorc.ir.parser import parse
from tests.scripts import python

MODEL = """
import numpy as np
import tensorc

def scale(x, gain=2):
    return np.tanh(x) * gain, x.sum()

@tensorc.compile
def größe(table, rows):
\ttable[rows] += 1

def noise(x):
    return x + np.random.normal(size=3)

def opens(x):
    return open("notes.txt")

rate = 3
"""


@pytest.fixture
def tensorc(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that has `model.py`, and gives what it printed."""
    (tmp_path / "model.py").write_text(MODEL, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "broken.py").write_text("import nowhere\n")
    (tmp_path / "bad.tir").write_text("tensorc-ir 1\nfunc @f( {")
    (tmp_path / "bad.npy").write_text("text")
    np.save(tmp_path / "x.npy", np.arange(3.0))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(command, *more, fails=False):
        try:
            status = main([*command.split(), *more])
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        assert (bool(status), bool(err)) == (fails, fails), err
        return err if fails else out

    yield run
    sys.modules.pop("model", None)


def test_dump(tensorc):
    assert parse(tensorc("dump model.py:scale", "F32 [n, 128]", "-1e-3")).lowered
    assert not parse(tensorc("dump model:scale --stage traced float64[3,4] gain=5")).lowered
    assert tensorc("dump model.py:größe f32[n,4] i64[k] --stage all").count("func @größe") >= 5
    assert "define " in tensorc("dump model.py:scale x.npy --stage llvm")
    assert "tensorc_main:" in tensorc("dump model.py:scale x.npy --stage asm")


def test_dump_shows_what_passes_change(tensorc):
    lines = tensorc("dump model.py:größe f32[9] i64[2] --stage inplace --diff").splitlines()
    assert any(line.startswith("+") and "inplace=true" in line for line in lines)
    assert "+++ lower" in tensorc("dump model.py:scale f32[9] --diff")


def test_explain(tensorc):
    assert "np.tanh(x) * gain" in tensorc("explain model.py:scale f32[n]")


@pytest.mark.parametrize(("format", "mark"), [("dot", b"digraph"), ("svg", b"<svg"), ("png", b"PNG")])
def test_graph(tensorc, tmp_path, format, mark):
    if format != "dot" and not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    tensorc(f"graph model.py:scale f32[n] --stage traced -o out.{format}")
    assert mark in (tmp_path / f"out.{format}").read_bytes()


def test_a_picture_needs_graphviz(tensorc, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "needs Graphviz" in tensorc("graph model.py:scale f32[n] -o out.png", fails=True)


def test_opt_runs_the_passes_named_and_those_that_lower_for_them(tensorc, tmp_path):
    traced = tensorc("dump model.py:größe f32[n,4] i64[k] --stage traced")
    (tmp_path / "f.tir").write_text(traced, encoding="utf-8-sig", newline="\r\n")
    assert tensorc("opt f.tir") == traced
    assert "inplace=true" in tensorc("opt f.tir --passes infer-shapes,inplace")
    assert parse(tensorc("opt f.tir --passes fuse")).lowered
    assert tensorc("opt f.tir --passes all") == tensorc("dump model.py:größe f32[n,4] i64[k] --stage loops")
    assert "works on arrays" in tensorc("opt f.tir --passes lower,inplace", fails=True)


def test_run_checks_and_saves(tensorc):
    assert "check: ok" in tensorc("run model.py:scale x.npy 3 --check -o out.npz")
    with np.load("out.npz") as saved:
        assert saved.files == ["result_0", "result_1"]
        np.testing.assert_allclose(saved["result_0"], 3 * np.tanh(np.arange(3.0)))
    printed = tensorc("run model.py:größe f32[n,4] i32[7] --check --time")
    assert "arg_0: float32[100, 4]" in printed and "check: ok" in printed and "speed-up" in printed
    assert "check failed for result: 3 of 3" in tensorc("run model.py:noise x.npy --check", fails=True)


def test_cache_and_info(tensorc, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(tmp_path / "cache"))
    tensorc("run model.py:scale x.npy")
    assert f"{tmp_path / 'cache'}: " in (before := tensorc("cache info")) and ": 0 entries" not in before
    tensorc("cache clear")
    assert ": 0 entries" in tensorc("cache info")
    assert {"CPU", "LLVM", "GPU"} <= {line.split()[0] for line in python("-m", "tensorc", "info").splitlines()}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("compile", "invalid choice"),
        ("dump model.py", "file.py:name"),
        ("dump missing.py:f", "no file missing.py"),
        ("dump missing:f", "No module named 'missing'"),
        ("dump broken.py:f", "broken.py at line 1"),
        ("dump model.py:other", "nothing named 'other'"),
        ("dump model.py:rate", "not a function"),
        ("dump model.py:scale", "missing a required argument"),
        ("dump model.py:scale f33[n]", "'f33[n]' is not"),
        ("dump model.py:scale y.npy", "y.npy: No such file"),
        ("dump model.py:scale bad.npy", "cannot read bad.npy"),
        ("dump model.py:scale x.npy --stage fusion", "choose from traced"),
        ("explain model.py:opens x.npy", "UnsupportedError"),
        ("graph model.py:scale x.npy -o out.jpg", ".dot, .svg or .png"),
        ("opt bad.tir", "bad.tir: line 2"),
        ("opt bad.tir --passes fold", "no pass is named 'fold'"),
        ("run model.py:größe x.npy [7]", "IndexError"),
        ("run model.py:scale x.npy -o nowhere/out.npz", "No such file"),
    ],
)
def test_a_mistake_gets_a_short_message(tensorc, command, message):
    printed = tensorc(command, fails=True)
    assert message in printed and "Traceback" not in printed and printed.count("\n") <= 5
