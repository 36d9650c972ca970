"""The benchmark runner reports wrong answers and crashes instead of timing them, and its sums are right."""

import subprocess
import sys
from pathlib import Path

from benchmarks.render import markdown
from benchmarks.results import Result, Run

FAULTY_WORKLOADS = """
import os
from benchmarks.spec import workload

def inputs(d):
    return (d.normal(d.scaled(8)),)

@workload("call", inputs)
def dies(x):
    return x + 1

@workload("call", inputs)
def drifts(x):
    return x + 1

@workload("call", inputs)
def works(x):
    return x + 1

dies.port("numpy")(lambda x: os._exit(3))
drifts.port("numpy")(lambda x: x + 1.01)
"""


def test_a_fault_costs_one_workload_and_fails_the_run(tmp_path):
    workloads, saved = tmp_path / "faulty.py", tmp_path / "run.json"
    workloads.write_text(FAULTY_WORKLOADS)
    options = ["--impl", "numpy", "--seconds", "0", "--workloads", workloads, "--json", saved]
    done = subprocess.run([sys.executable, "-m", "benchmarks.run", *options], cwd=Path(__file__).parents[1])
    assert done.returncode == 1
    statuses = {r.workload: r.status for r in Run.load(saved).results}
    assert statuses == {"dies": "crashed", "drifts": "wrong", "works": "ok"}


FAULTY_ON_THE_GPU = """
import os
from benchmarks.spec import workload

def inputs(d):
    return (d.normal(d.scaled(8)),)

@workload("call", lambda d: os._exit(3))
def dies(x):
    return x + 1

@workload("call", inputs)
def works(x):
    return x + 1
"""


def test_the_gpu_benchmark_survives_a_crash_and_saves_the_rest(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    workloads, saved = tmp_path / "faulty.py", tmp_path / "run.json"
    workloads.write_text(FAULTY_ON_THE_GPU)
    options = ["--impl", "tensorc-gpu", "--seconds", "0", "--workloads", workloads, "--json", saved]
    done = subprocess.run([sys.executable, "-m", "benchmarks.gpu", *options], cwd=Path(__file__).parents[1])
    assert done.returncode == 1
    assert {r.workload: r.status for r in Run.load(saved).results} == {"dies": "crashed", "works": "ok"}


def test_geomean_is_against_the_fastest_correct_peer():
    results = [
        Result("a", "numpy", ms=9),
        Result("a", "jax", ms=8),
        Result("a", "tensorc", ms=1),
        Result("a", "symbolic", ms=0.5),
        Result("b", "numpy", ms=1),
        Result("b", "jax", "wrong"),
        Result("b", "tensorc", ms=2),
        Result("c", "numpy", ms=1),
        Result("c", "tensorc", "error"),
    ]
    text = markdown(Run("command", "machine", 1.0, dict.fromkeys("abc", "fuse"), results))
    assert "| all | 0.96 (3/3) | 1.00 (1/3) | 2.00 (2/3) | 16.00 (1/3) |" in text
