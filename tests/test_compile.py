"""The decorator, its options and `Program`."""

import copy
import functools
import inspect
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorc
from tensorc import _versions
from tensorc._function import versions_of
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tests.scripts import python, script

X = np.arange(6.0)


def scale(x, factor: float = 2.0):
    """Multiply."""
    return x * factor


class Model:
    def __init__(self, weight):
        self.weight = weight

    @tensorc.compile
    def apply(self, x):
        """Weigh."""
        return self.weight * x

    @tensorc.compile
    @staticmethod
    def double(x):
        return 2 * x

    @classmethod
    @tensorc.compile
    def triple(cls, x):
        return cls.three * x

    three = 3


def test_it_looks_like_the_function():
    f = tensorc.compile(scale)
    assert (f.__name__, f.__doc__, f.__module__, f.__wrapped__) == ("scale", "Multiply.", __name__, scale)
    assert inspect.signature(f) == inspect.signature(scale)
    assert tensorc.compile(f).__wrapped__ is scale
    assert copy.deepcopy(f) is f


def test_a_version_is_built_once_and_a_warm_call_runs_no_python():
    f = tensorc.compile(scale)
    assert f.compilations == 0
    np.testing.assert_array_equal(f(X, factor=3.0), X * 3)
    called = []
    sys.setprofile(lambda frame, event, arg: event == "call" and called.append(frame.f_code.co_name))
    try:
        result = f(X, factor=4.0)
    finally:
        sys.setprofile(None)
    np.testing.assert_array_equal(result, X * 4)
    assert called == [] and f.compilations == 1


def test_threads_that_make_the_first_call_together_compile_once():
    f, gate = tensorc.compile(scale), threading.Barrier(4)

    def call(k):
        gate.wait()
        return f(X + k).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(4))) == [(2 * (X + k)).tolist() for k in range(4)]
    assert f.compilations == 1


def test_static_values_are_compiled_in_and_old_versions_dropped(monkeypatch):
    monkeypatch.setattr(_versions, "MAX_VERSIONS", 3)
    f = tensorc.compile(static="factor")(scale)
    for factor, compilations in [(1.5, 1), (2.5, 2), (3.5, 3), (1.5, 3), (4.5, 4), (2.5, 4), (1.5, 5)]:
        np.testing.assert_array_equal(f(X, factor), X * factor)
        assert f.compilations == compilations


def test_methods():
    a, b = Model(X + 1), Model(X + 2)
    np.testing.assert_array_equal([a.apply(X), b.apply(X), Model.apply(a, X)], [(X + 1) * X, (X + 2) * X, (X + 1) * X])
    np.testing.assert_array_equal([a.double(X), Model.triple(X), a.triple(X)], [2 * X, 3 * X, 3 * X])
    assert a.apply == a.apply != b.apply
    assert (a.apply.__name__, a.apply.__doc__, str(inspect.signature(a.apply))) == ("apply", "Weigh.", "(x)")
    assert a.apply.compilations == 1
    assert a.apply.lower(X).explain().kernels == 1


def test_other_callables():
    np.testing.assert_array_equal(tensorc.compile(functools.partial(scale, factor=5.0))(X), 5 * X)
    np.testing.assert_array_equal(tensorc.compile(Model(X).apply)(X), X * X)
    np.testing.assert_array_equal(tensorc.compile(np.square)(X), X * X)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: tensorc.compile("cpu"), TypeError, "takes a function, not str"),
        (lambda: tensorc.compile(scale, target="tpu"), ValueError, "'cpu' or 'cuda', not 'tpu'"),
        (lambda: tensorc.compile(scale, static=["gain"]), ValueError, "'gain', but .* x, factor"),
        (lambda: tensorc.compile(scale, static=[1]), TypeError, "names of arguments"),
        (lambda: tensorc.compile(scale)(), TypeError, "'x'"),
        (lambda: tensorc.compile(scale).lower(X).ir("fusion"), ValueError, "stages are: traced"),
        (lambda: tensorc.nothing, AttributeError, "nothing"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_disabling_calls_the_plain_function(monkeypatch):
    monkeypatch.setenv("TENSORC_DISABLE", "1")
    f = tensorc.compile(lambda x: type(x))
    assert f(object()) is object and f.compilations == 0


def test_the_environment_gives_the_default_target(monkeypatch):
    monkeypatch.setenv("TENSORC_TARGET", "tpu")
    with pytest.raises(ValueError, match="TENSORC_TARGET"):
        tensorc.compile(scale)(X)
    np.testing.assert_array_equal(tensorc.compile(scale, target="cpu")(X), 2 * X)


def test_a_program_shows_every_stage_without_running():
    def bump(x):
        x += 1

    f, x = tensorc.compile(bump), X.copy()
    program = f.lower(x)
    assert isinstance(program, tensorc.Program) and f.compilations == 0 and x[0] == 0
    named = ["traced", "infer-shapes", "inplace", "fuse", "loops"]
    assert [stage for stage in program.stages if stage in named] == named
    for stage in program.stages:
        assert format_function(parse(program.ir(stage))) == program.ir(stage)
    assert "fadd" in program.llvm() and "tensorc_main:" in program.asm() and program.dot().startswith("digraph")


def test_a_program_shows_its_report_and_graph_in_a_notebook(monkeypatch):
    from IPython.core import formatters

    program = tensorc.compile(lambda x: x < 1).lower(tensorc.spec("f32[n]"))
    shown, _ = formatters.DisplayFormatter().format(program)
    assert str(program.explain()).splitlines()[0] in shown["text/plain"]
    assert "x &lt; 1" in shown["text/html"] and ("<svg" in shown["text/html"]) == bool(shutil.which("dot"))
    monkeypatch.setenv("PATH", "")
    assert "Install Graphviz" in program._repr_html_()


def test_importing_loads_only_the_decorator():
    loaded = python("-c", "import sys, tensorc; tensorc.compile(len); print(*sys.modules)").split()
    assert [name for name in loaded if name.startswith(("tensorc", "llvmlite", "networkx"))] == [
        "tensorc._options",
        "tensorc._deferred",
        "tensorc.runtime",
        "tensorc._system",
        "tensorc.runtime.locks",
        "tensorc._function",
        "tensorc",
    ]


def test_whatever_is_imported_on_demand_holds_up_a_fork(tmp_path):
    text = """
        import os, pickle, sys
        from tensorc.runtime.locks import COMPILING

        x, path, exposed = np.ones(3), os.path.join(os.path.dirname(__file__), "saved"), []

        def watch(event, args):
            if event == "import" and not COMPILING._is_owned():
                exposed.append(args[0])

        sys.addaudithook(watch)
        f = tensorc.compile(lambda x: (x * 2).sum())
        pickle.dumps(f)
        program = f.lower(x)
        program.llvm(), program.asm(), program.dot(), str(program.explain()), program.save(path)
        f(x), tensorc.load(path)(x), tensorc.grad(f)(x), tensorc.nn.relu(x), tensorc.cuda.is_available()
        print(*[name for name in exposed if name.startswith(("tensorc", "numpy", "llvmlite", "networkx"))])
    """
    assert python(script(tmp_path, text), TENSORC_CUDA_EMULATOR=1).split() == []


@pytest.mark.parametrize("module", ["tensorc._versions", "tensorc._driver", "tensorc.passes"])
def test_a_child_forked_during_the_first_call_of_another_thread_can_compile(module, tmp_path):
    text = f"""
        import logging, os, signal, sys, threading

        importing, forking = threading.Event(), threading.Event()

        class Pause:
            def find_spec(self, name, *rest):
                if name == {module!r}:
                    importing.set()
                    forking.wait()
                    logging.getLogger(name)

        sys.meta_path.insert(0, Pause())
        os.register_at_fork(before=forking.set)
        f = tensorc.compile(lambda x: np.cumsum(x * 2).sum(), cache=False)
        threading.Thread(target=f, args=(np.ones(3),)).start()
        importing.wait()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(int(f(np.ones(3))))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert python(script(tmp_path, text)) == "12\n"


def test_every_public_name_exists():
    assert all(getattr(tensorc, name) for name in tensorc.__all__)
    assert {name for name in dir(tensorc) if not name.startswith("_")} >= set(tensorc.__all__)


def test_short_and_settled_lengths_get_a_version_without_a_further_compilation():
    compiled = tensorc.compile(lambda x, w: (x @ w).sum(axis=1))
    shapes = [(5000, 3, 100), (5001, 3, 100), (5002, 9, 100), (6000, 12, 100), (6000, 17, 100), (70, 3, 101), (1, 1, 1)]
    for n, k, m in shapes:
        x, w = np.arange(n * k).reshape(n, k) % 5, np.arange(k * m).reshape(k, m) % 3
        np.testing.assert_array_equal(compiled(x, w), (x @ w).sum(axis=1))
    assert compiled.compilations == 3 and len(versions_of(compiled)._all) == 4
