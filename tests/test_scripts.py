"""The scripts outside the package still fit it, even those that no other test runs."""

import ast
import importlib
import sys

import numpy as np
import pytest

from benchmarks import gpu
from benchmarks.idioms.__main__ import difference
from benchmarks.limits import MEMORY_BOUND
from benchmarks.results import Result, Run
from tensorc.runtime.cuda import context, driver
from tests.scripts import ROOT, python

SCRIPTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in ("benchmarks", "examples", "tools")
    for path in sorted((ROOT / folder).rglob("*.py"))
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_it_imports_and_needs_no_tests(name):
    nodes = list(ast.walk(ast.parse(SCRIPTS[name].read_text(encoding="utf-8"))))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert "tests" not in {module.partition(".")[0] for module in imported}
    if name in ("benchmarks.pymc_models", "examples.pymc_cars"):
        pytest.importorskip("pymc", reason="`make test-pymc` runs it")
    importlib.import_module(name)


def test_the_idioms_are_timed_with_open_sizes_and_a_wrong_result_is_seen():
    output = python("-m", "benchmarks.idioms", "--only", "kronecker", "--symbolic", "--cpu-time", "--rounds=1")
    assert output.splitlines()[1].split()[:3] == ["kronecker", "layout", "numpy"] and "CRASHED" not in output
    assert difference((np.ones(3),), (np.array([1, 1, 1.001]),), typed=True) == "1 of 3 elements differ"


def test_the_gpu_benchmark_says_that_there_is_no_gpu(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "0")
    monkeypatch.setattr(context, "_devices", {})
    monkeypatch.setattr(driver, "LIBRARY", "libmissing.so")
    monkeypatch.setattr(sys, "argv", ["gpu"])
    with pytest.raises(SystemExit, match="no GPU to time: no NVIDIA driver"):
        gpu.main()


def test_the_gpu_benchmark_holds_traffic_to_the_bandwidth():
    results = [Result(name, "tensorc-gpu", ms=2000, queued_ms=1000, least_bytes=10**9) for name in MEMORY_BOUND]
    results.append(Result("softmax", "cupy", ms=3000, queued_ms=4000))
    run = Run("command", "machine", 1, dict.fromkeys(MEMORY_BOUND, "fuse"), results, copy_bandwidth=2e9)
    *_, geomeans, shares = gpu.tables(run)
    assert geomeans.rows[1] == ["fuse", "1.50 / 4.00", "1.50 / 4.00"]
    assert shares.rows[1:] == [[name, "50%"] for name in MEMORY_BOUND]
