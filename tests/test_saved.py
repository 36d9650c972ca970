"""`Program.save` and `tensorc.load`."""

import json
import os
import pickle
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tensorc
from tests.scripts import python

KEPT = Path(__file__).with_name("kept")
X = np.arange(12, dtype=np.float32).reshape(4, 3)
WEIGHTS = X[:3].T.copy()
SETTINGS = {"gain": 2.0}


def predict(x, bias=1):
    y = x @ WEIGHTS * SETTINGS["gain"] + bias
    return {"y": y, "top": y.max(), "views": (y[1:], x.T)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.tensorc"


@pytest.fixture
def reloaded(path):
    def save_and_load(fn, *args, **kwargs):
        (fn if hasattr(fn, "lower") else tensorc.compile(fn)).lower(*args, **kwargs).save(path)
        return tensorc.load(path)

    return save_and_load


def test_it_takes_any_size_and_keeps_what_was_captured(reloaded, monkeypatch):
    loaded = reloaded(predict, tensorc.spec("f32[n, 3]"))
    expected = [predict(x) for x in (X, X[:2])]
    monkeypatch.setitem(SETTINGS, "gain", 5.0)
    monkeypatch.setitem(globals(), "WEIGHTS", -WEIGHTS)
    np.testing.assert_equal([loaded(X), loaded(x=X[:2])], expected)
    assert loaded.compilations == 1
    np.testing.assert_equal(pickle.loads(pickle.dumps(loaded))(X), expected[0])


def test_it_runs_with_no_source_and_no_pickle(reloaded, path):
    reloaded(predict, X)
    code = f"""
import sys, numpy as np, tensorc
sys.addaudithook(lambda event, args: event == "pickle.find_class" and sys.exit("unpickled"))
print(tensorc.load({str(path)!r})(np.arange(12, dtype="f4").reshape(4, 3))["top"])
"""
    assert float(python("-c", code)) == predict(X)["top"]


@pytest.mark.parametrize("table", [X, X.T, X[::-1, ::2], np.broadcast_to(X[0], (2, 3)), X.astype(">f4"), X[:0]])
def test_captured_arrays_of_any_layout(reloaded, table):
    np.testing.assert_array_equal(reloaded(lambda k: table * k, 2.0)(3.0), table * 3)


def test_it_writes_to_arguments_and_to_its_own_copy_of_a_method_s_object(reloaded):
    class Counter:
        total = np.zeros(3)

        @tensorc.compile
        def add(self, x, *, out):
            self.total += x
            out[...] = self.total

    counter, out = Counter(), np.zeros(3)
    add = reloaded(counter.add, np.ones(3), out=out)
    add(np.ones(3), out=out)
    add(out=out, x=np.ones(3))
    assert out.tolist() == [2, 2, 2] and not counter.total.any()


def test_host_calls_and_errors_survive(reloaded, capsys):
    class Singular(ArithmeticError):
        pass

    rng = np.random.default_rng(1)

    def solve(a):
        print("trace", a.trace())
        if a[0, 0] == 0:
            raise Singular("no pivot")
        return np.linalg.solve(a, rng.normal(size=2))

    loaded = reloaded(solve, np.eye(2))
    np.testing.assert_array_equal([loaded(np.eye(2)), loaded(np.eye(2))], [solve(np.eye(2)), solve(np.eye(2))])
    assert capsys.readouterr().out == "trace 2.0\n" * 4
    with pytest.raises(ArithmeticError, match="no pivot"):
        loaded(np.zeros((2, 2)))


def test_other_arguments_are_refused_with_what_it_takes(reloaded):
    loaded = reloaded(predict, tensorc.spec("f32[n, 3]"))
    for args in [(X.astype(float),), (X.T,), (), (X, 2)]:
        with pytest.raises(TypeError, match=r"It takes \(x: float32\[n\d, 3\]"):
            loaded(*args)


def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(reloaded, path):
    reloaded(predict, X)
    before, state, counts = path.read_bytes(), types.SimpleNamespace(steps=0), {"steps": 0}
    lookup = tensorc.host(lambda x: x, result=tensorc.spec("f32[4, 3]"))

    def step(x):
        state.steps += 1

    def count(x):
        counts["steps"] += 1

    for fn in (step, count, lambda x: lookup(x)):
        with pytest.raises(tensorc.UnsupportedError):
            reloaded(fn, X)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def edit_description(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(parts["program.json"])
    parts["program.json"] = json.dumps(description | change(description))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_bad_files_are_refused_by_name(reloaded, path):
    reloaded(predict, X)
    whole = path.read_bytes()
    for content in (b"", whole[:100], whole[:-5], whole.replace(b"func @", b"func  ")):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"program\.tensorc is truncated or damaged"):
            tensorc.load(path)
    path.write_text("def predict(x): ...")
    with pytest.raises(ValueError, match=r"program\.tensorc is not a program"):
        tensorc.load(path)
    path.write_bytes(whole)
    edit_description(path, lambda old: {"objects": [*old["objects"], ["name", "json", "loads"]]})
    with pytest.raises(ValueError, match=r"mentions json\.loads"):
        tensorc.load(path)
    edit_description(path, lambda old: {"format": 99})
    with pytest.raises(ValueError, match=r"program\.tensorc has format version 99"):
        tensorc.load(path)


def test_a_file_of_version_1_still_loads():
    np.testing.assert_equal(tensorc.load(KEPT / "predict-1.tensorc")(X), predict(X))
