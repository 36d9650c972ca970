"""The command line."""

import errno
import io
import os
import py_compile
import shutil
import sys
import tracemalloc

import numpy as np
import pytest

from tensorc._cli import leaves, main
from tensorc.ir import Builder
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
    return x + np.random.default_rng().normal(size=3)

def opens(x):
    return open("notes.txt")

rate = 3

def named(x):
    return {"a_b": x + 1, "a": {"b": x + 2}, "big": 2**70}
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
    for name in ("model", "reader"):
        sys.modules.pop(name, None)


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


def test_a_file_may_end_in_capitals_and_a_terminal_may_lack_its_characters(tensorc, tmp_path, monkeypatch):
    (tmp_path / "reader.PY").write_text("def f(x):\n    return x + 1  # ≥ 1\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    tensorc("explain reader.PY:f f32[9]")
    assert rb"# \u2265 1" in terminal.buffer.getvalue()


def test_run_prints_a_profile_and_saves_what_that_one_call_did(tensorc):
    assert "table[rows] += 1" in tensorc("run model.py:größe x.npy [1] --profile -o out.npz")
    assert np.load("out.npz")["arg_0"].tolist() == [0, 2, 2]


@pytest.mark.parametrize(("format", "mark"), [("dot", b"digraph"), ("svg", b"<svg"), ("png", b"PNG")])
def test_graph(tensorc, tmp_path, format, mark):
    if format != "dot" and not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    tensorc(f"graph model.py:scale f32[n] --stage traced -o out.{format}")
    assert mark in (tmp_path / f"out.{format}").read_bytes()


@pytest.mark.parametrize("format", ["svg", "png"])
def test_a_picture_is_what_dot_makes_of_the_graph(tensorc, tmp_path, monkeypatch, format):
    """With a stand-in, so that this runs where Graphviz is not installed."""
    (tmp_path / "dot").write_text('#!/bin/sh\necho "$@"; cat\n')
    (tmp_path / "dot").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    tensorc(f"graph model.py:scale f32[n] -o out.{format}")
    assert (tmp_path / f"out.{format}").read_text().startswith(f"-T{format}\ndigraph")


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


def test_a_check_says_when_numpy_differs_from_itself(tensorc):
    printed = tensorc("run model.py:noise x.npy --check", fails=True)
    assert "check failed for result: 3 of 3" in printed and "random numbers that have no seed" in printed


STATEFUL = """
import random
import types
import numpy as np
import tensorc

total, rng, log = np.random.rand(3) + random.random(), np.random.default_rng(), []

def counter():
    count = 0
    def step():
        nonlocal count
        count += 1
        return count
    return step

step = counter()

class Fit:
    def __init__(self, x):
        self.weights, self.extra = x * 2, types.SimpleNamespace(loss=x.sum(), link=np.tanh)

def f(x):
    total[:] += x + rng.normal(size=3) + np.random.normal()
    log.append(1)
    print("stepping")
    return Fit(total), step(), len(log)
"""


def test_both_sides_of_a_check_start_from_the_same_state(tensorc, tmp_path):
    (tmp_path / "stateful.py").write_text(STATEFUL)
    printed = tensorc("run stateful.py:f x.npy --check")
    assert "check: ok" in printed and "result_0_extra_loss" in printed and printed.count("stepping") == 1


def test_a_check_runs_compiled_helpers_in_numpy(tensorc, tmp_path, monkeypatch):
    """The helper's machine code is made wrong, and has run before the check starts."""
    (tmp_path / "nested.py").write_text(
        "import numpy as np, tensorc\n"
        "helper = tensorc.compile(lambda x: np.cbrt(x))\n"
        "helper(np.ones(3))\n"
        "def f(x): return {'y': helper(x)}\n"
    )
    elementwise = Builder.elementwise
    monkeypatch.setattr(Builder, "elementwise", lambda b, fn, *xs: elementwise(b, fn.replace("cbrt", "sqrt"), *xs))
    printed = tensorc("run nested.py:f x.npy --check", fails=True)
    assert "check failed for result_y: 1 of 3" in printed and "twice" not in printed


HOLDING = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import tensorc

pool, file, mapped = ThreadPoolExecutor(1), open("data", "rb", buffering=0), np.memmap("counts", "f8", "r+")
pool.submit(int).result()
read = tensorc.host(lambda: pool.submit(file.read, 1).result(timeout=20)[0], result="i64[]")

def f(x):
    mapped[:] += x
    return mapped * read()
"""


def test_each_side_of_a_check_has_its_own_threads_files_and_maps(tensorc, tmp_path):
    (tmp_path / "holding.py").write_text(HOLDING)
    (tmp_path / "data").write_bytes(b"ab")
    np.ones(3).tofile("counts")
    assert "check: ok" in tensorc("run holding.py:f x.npy --check")
    assert np.fromfile("counts").tolist() == [1, 2, 3]
    sys.modules["holding"].pool.shutdown(), sys.modules.pop("holding").file.close()


UPDATING = """
import numpy as np
import tensorc
from tensorc import set_subtensor as put

@tensorc.compile
def helper(x):
    return tensorc.inc_subtensor(x[1:], x[:-1])

def loss(x):
    return (put(x[:1], 2.0) ** 2).sum() if x[1] > 0 else x.sum()

def f(x):
    first, repeated = x[0], x[[1, 1]]
    nested = put(tensorc.inc_subtensor(repeated, 1.0)[..., ::2], 5.0)
    return helper(x), put(first, 7.0), nested, tensorc.grad(loss)(x)
"""


def test_numpy_s_side_takes_updates_of_subscripts(tensorc, tmp_path):
    (tmp_path / "updating.py").write_text(UPDATING)
    printed = tensorc("run updating.py:f x.npy --check --time")
    assert "check: ok" in printed and "speed-up" in printed


@pytest.mark.parametrize(
    "command",
    [
        "run reader.py:f x.npy -o x.npy",
        "run reader.py:f x=x.npy -o ./linked.npz",
        "run reader.py:f x.npy -o hard.npz",
        "run reader.py:f x.npy -o reader.py",
        "run reader.py:f x.npy -o model.py",
        "run reader.py:f x.npy -o weights.npz",
        "graph reader.py:f x.npy -o source.dot",
    ],
)
def test_an_output_never_replaces_what_the_command_uses(tensorc, tmp_path, command):
    np.savez("weights.npz", w=np.ones(3))
    (tmp_path / "reader.py").write_text(
        "import model, numpy\nwith numpy.load('weights.npz') as file: w = file['w']\ndef f(x): return x * w\n"
    )
    py_compile.compile("model.py")
    os.symlink("x.npy", "linked.npz")
    os.link("x.npy", "hard.npz")
    os.symlink("reader.py", "source.dot")
    before = (output := tmp_path / command.split()[-1]).read_bytes()
    assert "would overwrite" in tensorc(command, fails=True)
    assert output.read_bytes() == before


def test_a_failed_write_leaves_the_earlier_output(tensorc, tmp_path, monkeypatch):
    def fill_the_disk(file, *args, **kwargs):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "out").mkdir()
    tensorc("run model.py:scale x.npy -o out/y.npz")
    tensorc("run model.py:scale x.npy 3 -o out/y.npz")
    before = (tmp_path / "out/y.npz").read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fill_the_disk)
    assert "out/y.npz: No space left" in tensorc("run model.py:scale x.npy -o out/y.npz", fails=True)
    assert (tmp_path / "out/y.npz").read_bytes() == before and os.listdir("out") == ["y.npz"]


def test_every_result_is_saved_under_a_name_of_its_own(tensorc):
    tensorc("run model.py:named x.npy --check -o out.npz")
    with np.load("out.npz") as saved:
        found = {name: saved[name].tolist() for name in saved}
    assert found == {"result_a_b": [1, 2, 3], "result_a_b.2": [2, 3, 4], "result_big": str(2**70)}


def test_run_holds_one_copy_of_an_argument(tensorc, tmp_path, monkeypatch):
    monkeypatch.setattr(leaves, "CHUNK", 1000)
    (tmp_path / "summing.py").write_text("def f(x): return x.sum()")
    tensorc("run summing.py:f f32[3]")  # what is loaded once does not count
    tracemalloc.start()
    try:
        tensorc("run summing.py:f f32[2000000]")
        assert tracemalloc.get_traced_memory()[1] < 1.5 * 8_000_000
    finally:
        tracemalloc.stop()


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
