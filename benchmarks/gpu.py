"""The suite on an NVIDIA GPU, against CuPy, PyTorch and `torch.compile`. Arguments go to `benchmarks.run`."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.limits import MEMORY_BOUND, least_traffic
from benchmarks.measure import steady_seconds
from benchmarks.peers import ON_GPU, TorchGpu
from benchmarks.results import Run


def copy_bandwidth() -> float:
    """Bytes read and written each second, for arrays far beyond the cache."""
    gpu = TorchGpu()
    source, target = (gpu.to_device(np.zeros(1 << 28, "f4")) for _ in range(2))
    return 2 * source.nbytes / steady_seconds(lambda: (target.copy_(source), gpu.wait()), 0.5)


def ratios(run: Run, peer: str, group: str) -> list[float]:
    pairs = [(run.result(w, peer), run.result(w, "tensorc-gpu")) for w, f in run.families.items() if group in (w, f)]
    return [theirs.ms / ours.ms for theirs, ours in pairs if theirs.status == ours.status == "ok"]


def report_targets(run: Run) -> None:
    goals = [("inductor-gpu", "fuse", 1.0), ("inductor-gpu", "update", 1.0), ("torch-gpu", "matmul", 0.7)]
    for peer, group, goal in goals:
        if found := ratios(run, peer, group):
            print(f"{group}: {peer} / tensorc is {statistics.geometric_mean(found):.2f}; the target is {goal}")
    bandwidth = copy_bandwidth()
    for name in MEMORY_BOUND:
        if (result := run.result(name, "tensorc-gpu")).status == "ok":
            share = least_traffic(name, run.scale) / (result.ms / 1e3) / bandwidth
            print(f"{name}: {share:.0%} of the copy bandwidth of {bandwidth / 1e9:.0f} GB/s; the target is 80%")


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "gpu.json")
        command = [sys.executable, "-m", "benchmarks.run", "--impl", *ON_GPU, "--scale", "10", "--json", str(saved)]
        status = subprocess.run([*command, *sys.argv[1:]], check=False).returncode
        if saved.exists():
            print()
            report_targets(Run.load(saved))
    return status


if __name__ == "__main__":
    sys.exit(main())
