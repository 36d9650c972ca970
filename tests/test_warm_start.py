"""A simple call that an earlier process has made needs no tracer, and is never given a stale program."""

import gc
import itertools
import linecache
import logging
import math
import textwrap
import weakref

import numpy as np
import pytest

import tensorc
from benchmarks.start_up import COMPILED
from tensorc import _warm_start
from tensorc._driver import ExampleCall
from tensorc.runtime import cache, elf
from tensorc.runtime.native_library import library
from tests.scripts import python

X = np.arange(6.0)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a module afresh, as a new process would. Checks its `f` on each of `calls`, and tells if any was traced."""
    library()
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(tmp_path))
    traces, trace = [], ExampleCall.trace
    monkeypatch.setattr(ExampleCall, "trace", lambda *args: traces.append(True) or trace(*args))

    def run(text, *calls, **options):
        text, variables = textwrap.dedent(text), {"np": np, "math": math, "tensorc": tensorc, "__name__": "model"}
        monkeypatch.setitem(linecache.cache, "model.py", (0, None, text.splitlines(keepends=True), "model.py"))
        exec(compile(text, "model.py", "exec"), variables)
        traces.clear()
        run.compiled, run.variables = tensorc.compile(variables["f"], **options), variables
        for args in calls or [(X,)]:
            np.testing.assert_allclose(run.compiled(*args), variables["f"](*args), rtol=1e-6, strict=True)
        return bool(traces)

    return run


def test_a_warm_process_loads_only_the_runtime(tmp_path):
    (path := tmp_path / "softmax.py").write_text(COMPILED + "import sys; print(*sys.modules)")
    (cold, first), (warm, loaded) = (python(path, TENSORC_CACHE_DIR=tmp_path).splitlines() for _ in range(2))
    heavy = ("tensorc.ir", "tensorc.frontend", "tensorc.passes", "tensorc.codegen", "llvmlite.binding", "networkx")
    assert cold == warm and "tensorc.frontend" in first.split() and "networkx" not in first.split()
    assert [name for name in loaded.split() if name.startswith(heavy)] == []
    assert sum(name.startswith("tensorc") for name in loaded.split()) <= 20


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("def f(x): return x * 2", "2", "3"),
        ("def f(x): return 1 / (x[1:] * 0.0 + 1) * math.copysign(1, 0.0)", "1, 0.0", "1, -0.0"),
        ("K = 2\ndef f(x): return x * K", "2", "2.5"),
        ("K = (1, [2, {'a': 3}])\ndef f(x): return x * K[1][1]['a']", "3", "4"),
        ("W = np.ones(6)\ndef f(x): return x * W", "(6)", "(1)"),
        ("T = np.float32\ndef f(x): return x.astype(T)", "32", "64"),
        ("def g(x): return x + 1\ndef f(x): return g(x)", "+", "-"),
        ("@tensorc.compile\ndef g(x): return x\ndef h(x): return 1\ndef f(x): return x * h(g)", "n 1", "n 2"),
        ("def f(x, k=2, *, m=3): return x * k + m", "2", "4"),
        ("def f(x, k=2, *, m=3): return x * k + m", "3", "4"),
        ("def make(k): return lambda x: x * k\nf = make(2)", "2", "3"),
        ("g = np.sin\ndef f(x): return g(x)", "sin", "cos"),
        ("from math import sin as g\ndef f(x): return x * g(2)", "sin", "cos"),
        ("m = np\ndef f(x): return m.pow(x[2], 2.0) * x", "np", "math"),
        ("low = max\ndef f(x): return x * min(x[1], x[2])", "low", "min"),
        ("def f(x): return x[1:][::2]", "2", "3"),
        ("def f(x): return sum([x * k for k in (1, 2)])", "2", "3"),
    ],
)
def test_any_change_is_traced_again(run, text, old, new):
    changed = text.replace(old, new)
    assert [run(text), run(text), run(changed), run(changed), run(text)] == [True, False, True, False, False]


def test_other_arguments_options_and_compilers_are_traced_again(run, monkeypatch):
    text = "def f(x, n): return x[:n] * 2"
    calls = [(X, 2), (X, 3), (X[:5], 2), (X[::-1], 2), (X.astype("f4"), 2)]
    assert [run(text, call) for call in calls * 2] == [True] * 5 + [False] * 5
    assert run(text, (X, 2), fastmath=True) and run(text, (X, 2), static="n") and run(text, (X, 2), cache=False)
    monkeypatch.setenv("TENSORC_CPU", "x86-64")
    assert run(text, (X, 2))
    monkeypatch.setattr(_warm_start, "_processor", lambda: "another")
    assert run(text, (X, 2))
    monkeypatch.setattr(cache, "TRACER", cache.TRACER[1:])
    assert run(text, (X, 2)) and not run(text, (X, 2))


def test_a_name_of_numpy_that_means_something_else_is_traced_again(run, monkeypatch):
    text = "def g(xp, x): return xp.cbrt(x) * xp.euler_gamma\ndef f(x): return g(np, x)"
    assert run(text) and not run(text)
    for name, value in [("euler_gamma", 2.0), ("cbrt", np.sqrt)]:
        monkeypatch.setattr(np, name, value)
        assert run(text)


@pytest.mark.parametrize(
    "text",
    [
        "def f(x): return x * len(list({'a', 'bc'})[0])",
        "def f(x): return sum([x * len(k) for k in {'a', 'bc', 'def'}])",
        "def f(x): return x * len(list({'a': 1, 'bc': 2}.keys() - {})[0])",
        "g = frozenset\ndef f(x): return x * len(list(g(['a', 'bc']))[0])",
        "def f(x):\n import sys\n return x * sys.float_info.epsilon",
        "import string\ndef f(x): return x * len(string.digits)",
        "class C: k = 2\ndef f(x): return x * C.k",
        "def f(x): return x * f.k\nf.k = 2",
        "def f(x): return print(x[0]) or x",
        "def f(x): return x + 0 * np.random.rand()",
    ],
)
def test_what_a_fingerprint_cannot_show_is_always_traced(run, text):
    assert run(text) and run(text)


def test_a_kept_version_still_has_its_guards_and_its_errors(run):
    text = "K, W = 2.0, np.ones(6)\ndef f(x):\n    return x[np.argmax(x) + 1] * K * W"
    assert run(text, (-X,)) and not run(text, (-X,))
    with pytest.raises(IndexError, match=r"index 6 (.|\n)*model.py:3 in f"):
        run.compiled(X)
    run.variables["W"] *= 3
    np.testing.assert_array_equal(run.compiled(-X), np.full(6, -6.0))
    run.variables["K"] = 3.0
    np.testing.assert_array_equal(run.compiled(-X), np.full(6, -9.0))


def test_arguments_that_overlap_get_a_version_of_their_own(run):
    text = "def f(a, b):\n    a += b\n    a += b\n    return 0.0"
    run(text, (np.ones(3), np.ones(3)))
    assert not run(text, (np.ones(3), np.ones(3)))
    x = np.ones(3)
    tensorc.compile(run.variables["f"])(x, x[:])
    assert x.tolist() == [4.0] * 3


def test_later_versions_go_on_from_a_kept_one(run, caplog):
    text, calls = "def f(x): return x.sum(0)", [(np.ones(shape),) for shape in itertools.product((2, 3, 4), (5, 6))]
    run(text, calls[0])
    with caplog.at_level(logging.INFO, "tensorc"):
        run(text, *calls)
    assert run.compiled.compilations == 3
    assert "disk cache" in caplog.messages[0] and "only for x: f64[2, 5]" in caplog.messages[1]


def test_the_arguments_are_not_held(run):
    for _ in range(2):
        given = weakref.ref(x := np.ones(3))
        run("def f(x): return x + 1", (x,))
        del x
        gc.collect()
        assert given() is None


def test_llvm_links_what_our_own_loader_cannot(run, monkeypatch):
    monkeypatch.setattr(elf, "is_supported", lambda code: False)
    assert [run("def f(x): return np.exp(x)") for _ in range(2)] == [True, False]
