"""Where paths join, values and their arithmetic are those of the path taken; and loops find their forms cheaply."""

import runpy

import numpy as np
import pytest

from tensorc.frontend import tracing
from tests import interpreted

# The work of tracing


def written(tmp_path, source):
    (tmp_path / "program.py").write_text(source)
    return runpy.run_path(str(tmp_path / "program.py"))["f"]


@pytest.fixture
def tracers(monkeypatch):
    """The tracer of each attempt."""
    made, attempt = [], tracing._attempt
    monkeypatch.setattr(tracing, "_attempt", lambda tracer, *args: attempt(made.append(tracer) or tracer, *args))
    return made


@pytest.mark.parametrize(
    ("start", "step"),
    [("x.copy()", "s + 1"), ("0", "s + x"), ("0", "s + x[0]"), ("0.1", "s + x[0]"), ("None", "x if s is None else -s")],
)
def test_nested_loops_are_not_traced_twice_for_each_level(tmp_path, tracers, start, step):
    depth = 12
    loops = "".join(f"{' ' * k} for i{k} in range({'n' if k % 4 else 'm'}):\n" for k in range(depth))
    f = written(tmp_path, f"def f(x, n, m):\n s = {start}\n{loops}{' ' * depth} s = {step}\n return s\n")
    x = np.float32([1, 2, 3])
    np.testing.assert_array_equal(interpreted.compile(f)(x, 1, 2), f(x, 1, 2), strict=True)
    assert sum(tracer.statements for tracer in tracers) < 2**depth / 2


def test_loops_that_unroll_do_not_restart_the_trace(tmp_path, tracers):
    loop = " for i in range(2):\n  found.append(x[i] + len(found))\n"
    f = written(tmp_path, f"def f(x):\n found = []\n{loop * 20} return found\n")
    assert interpreted.compile(f)(np.arange(2.0)) == f(np.arange(2.0))
    assert len(tracers) == 1
