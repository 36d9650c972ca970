"""Files that earlier releases stored still open, and new ones hold only names that will last."""

import dataclasses
import importlib
import io
import json
import pickle
import pkgutil
import sys
import types
import zipfile

import numpy as np
import pytest

import tensorc
from tensorc import _stored_names
from tensorc._stored_names import HOMES, IN_PICKLES, IN_SAVED_PROGRAMS, PINNED
from tensorc.ir import interpret, signature
from tensorc.ir.parser import parse
from tests.kept import programs
from tests.kept.record import FOLDER, record

PACKAGES = [tensorc, tensorc.cuda, tensorc.nn, tensorc.random]
PUBLIC = {f"{package.__name__}.{name}" for package in PACKAGES for name in package.__all__}


@pytest.fixture(autouse=True)
def emulator(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")


def assert_close(got, want):
    if isinstance(want, dict):
        assert list(got) == list(want)
        assert_close(list(got.values()), list(want.values()))
    elif isinstance(want, tuple | list):
        for ours, theirs in zip(got, want, strict=True):
            assert_close(ours, theirs)
    elif isinstance(want, np.ndarray | np.generic):
        np.testing.assert_allclose(got, want, rtol=1e-6, strict=True)
    else:
        assert repr(got) == repr(want)


def skip_unless_it_can_load(name):
    if name.startswith("bytecode") and sys.implementation.cache_tag != "cpython-311":
        pytest.skip("bytecode loads on one Python version")


@pytest.mark.parametrize("name", programs.SAVED)
def test_a_saved_program_gives_what_its_function_does(name, capsys):
    fn, arguments = programs.SAVED[name]

    def outcome(fn):
        args = arguments()
        return fn(*args), args, capsys.readouterr().out

    assert_close(outcome(tensorc.load(FOLDER / f"{name}.tensorc")), outcome(fn))


def test_a_saved_program_raises_what_it_is_given():
    with pytest.raises(np.linalg.LinAlgError, match="no pivot"):
        tensorc.load(FOLDER / "draws-1.tensorc")(np.ones(4), np.zeros((2, 2)), np.linalg.LinAlgError("no pivot"))


def test_a_saved_program_raises_messages_that_hold_data():
    loaded = tensorc.load(FOLDER / "messages-1.tensorc")
    with pytest.raises(ArithmeticError, match=r"at 200\.0"):
        loaded(np.full(4, 200.0))
    with pytest.raises(AssertionError, match=r"at np\.float64\(300\.0\)"):
        loaded(np.arange(4.0) * 300)


@pytest.mark.parametrize("name", programs.PICKLED)
def test_a_pickle_acts_like_a_new_object(name):
    skip_unless_it_can_load(name)
    make, use = programs.PICKLED[name]
    assert_close(use(pickle.loads((FOLDER / f"{name}.pickle").read_bytes())), use(make()))


@pytest.mark.parametrize("name", programs.TRACED)
def test_traced_ir_gives_what_its_function_does(name):
    fn, arguments = programs.TRACED[name]
    got, want = interpret(parse((FOLDER / f"{name}.tir").read_text()), arguments()), fn(*arguments())
    assert_close([x for x in got if x.ndim], want if isinstance(want, tuple) else [want])


# The names in files


@dataclasses.dataclass
class Names:
    saved: set = dataclasses.field(default_factory=set)
    inner: set = dataclasses.field(default_factory=set)  # in a compiled function's own pickle
    outer: set = dataclasses.field(default_factory=set)

    def add_saved(self, content):
        for kind, *parts in json.loads(zipfile.ZipFile(io.BytesIO(content)).read("program.json"))["objects"]:
            self.saved.add(".".join(parts) if kind == "name" else kind)

    def add_pickle(self, content, found):
        """It builds nothing: each name stands for a class that takes any arguments and state."""

        def note(name):
            found.add(name)
            return type("Anything", (Anything,), {"name": name, "names": self})

        class Reader(pickle.Unpickler):
            def find_class(self, module, name):
                return note(f"{module}.{name}")

            def persistent_load(self, key):
                return note(str(key))

        Reader(io.BytesIO(content)).load()


class Anything:
    def __init__(self, *args):
        if self.name == "tensorc._pickling.restore":
            self.names.add_pickle(args[1], self.names.inner)
        elif self.name == "tensorc._saved.from_bytes":
            self.names.add_saved(args[0])
        elif self.name == "tensorc._pickling.imported":
            self.names.inner.add(".".join(args))

    def __setstate__(self, *args):
        pass

    __setitem__ = __setstate__


def names_in(folder):
    names = Names()
    for path in folder.glob("*.tensorc"):
        names.add_saved(path.read_bytes())
    for path in folder.glob("*.pickle"):
        names.add_pickle(path.read_bytes(), names.outer)
    return names


def ours(names):
    return {name for name in names if name.startswith("tensorc.") and not name.startswith("tensorc.theano.")}


def test_every_stored_name_is_in_a_kept_file():
    """For a new name, add a program that uses it to `kept/programs.py`, and run `python -m tests.kept.record`."""
    names = names_in(FOLDER)
    nodes = {name for name, item in vars(signature).items() if dataclasses.is_dataclass(item)}
    assert {*IN_SAVED_PROGRAMS, *nodes} - names.saved == set()
    assert set(IN_PICKLES) - names.inner == set()
    assert set(PINNED) - names.outer == set()


def test_new_files_hold_only_public_paths_and_keys(tmp_path):
    record(tmp_path)
    everything = [pkgutil.resolve_name(name) for name in PUBLIC]
    (tmp_path / "all.pickle").write_bytes(pickle.dumps([x for x in everything if not isinstance(x, types.ModuleType)]))
    names = names_in(tmp_path)
    assert ours(names.saved) - set(IN_SAVED_PROGRAMS) == set()
    assert ours(names.inner) - {*PUBLIC, *HOMES, *PINNED} == set()
    assert ours(names.outer) - {*PUBLIC, *PINNED} == set()
    assert {"tensorc.set_subtensor", "tensorc.nn.relu"} <= names.inner and "tensorc.grad" in names.outer


def test_each_home_is_where_the_thing_is_defined():
    """Or writing would not recognise it."""
    assert [key for key in HOMES if _stored_names.key_of(_stored_names.find(key)) != key] == []


@pytest.mark.parametrize("key", ["tensorc.frontend.memory.view_if_possible", "tensorc._pickling.new_function"])
def test_a_move_changes_only_the_table(key, monkeypatch):
    item = _stored_names.find(key)
    monkeypatch.setitem(sys.modules, "tensorc.elsewhere", types.SimpleNamespace(**{item.__name__: item}))
    monkeypatch.setitem(HOMES, key, f"tensorc.elsewhere:{item.__name__}")
    monkeypatch.delattr(importlib.import_module(item.__module__), item.__name__)
    x, m = programs.vector(), programs.matrix()
    assert_close(tensorc.load(FOLDER / "views-1.tensorc")(x, m), programs.views(x, m))
    assert_close(pickle.loads((FOLDER / "closure-1.pickle").read_bytes())(x), 9 * x)


def test_a_recompiled_layer_does_not_need_the_helpers_that_it_was_pickled_with():
    content = (FOLDER / "recompiled-1.pickle").read_bytes()
    assert b"_shifted" in content
    softmax = pickle.loads(content.replace(b"_shifted", b"_renamed"))
    assert softmax.__wrapped__ is tensorc.nn.softmax.__wrapped__


def test_theano_reads_older_formats_and_refuses_newer_ones(monkeypatch):
    from tensorc.theano.compile import function_module

    content = (FOLDER / "convolution-1.pickle").read_bytes()
    monkeypatch.setattr(function_module, "PICKLE_FORMAT", 99)
    newer = pickle.dumps(pickle.loads(content))
    monkeypatch.undo()
    with pytest.raises(pickle.UnpicklingError, match="format 99"):
        pickle.loads(newer)
