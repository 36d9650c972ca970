"""The scripts outside the package still fit it, even those that no other test runs."""

import ast
import importlib
import sys

import pytest

from benchmarks import gpu
from benchmarks.limits import MEMORY_BOUND
from benchmarks.results import Result, Run
from tensorc.runtime.cuda import context, driver
from tests.scripts import ROOT

SCRIPTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in ("benchmarks", "examples", "tools")
    for path in sorted((ROOT / folder).rglob("*.py"))
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_it_imports_and_needs_no_tests(name):
    importlib.import_module(name)
    nodes = list(ast.walk(ast.parse(SCRIPTS[name].read_text(encoding="utf-8"))))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert "tests" not in {module.partition(".")[0] for module in imported}


def test_the_gpu_benchmark_says_that_there_is_no_gpu(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "0")
    monkeypatch.setattr(context, "_devices", {})
    monkeypatch.setattr(driver, "LIBRARY", "libmissing.so")
    monkeypatch.setattr(sys, "argv", ["gpu"])
    with pytest.raises(SystemExit, match="no GPU to time: no NVIDIA driver"):
        gpu.main()


def test_the_gpu_benchmark_holds_traffic_to_the_bandwidth(monkeypatch, capsys):
    softmax = gpu.load([gpu.WORKLOADS / "fuse.py"])["softmax"]
    (x,) = softmax.inputs(gpu.Data(0, 0.01))
    monkeypatch.setattr(gpu, "copy_bandwidth", lambda: 4 * x.nbytes)
    results = [Result(name, "tensorc-gpu", ms=1000) for name in MEMORY_BOUND]
    gpu.report_targets(Run("command", "machine", 0.01, dict.fromkeys(MEMORY_BOUND, "fuse"), results))
    printed = capsys.readouterr().out
    assert "softmax: 50% of the copy bandwidth" in printed and printed.count("bandwidth") == len(MEMORY_BOUND)
