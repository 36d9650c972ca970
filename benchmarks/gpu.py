"""The suite on an NVIDIA GPU, against CuPy, PyTorch and `torch.compile`. Other arguments go to `benchmarks.run`."""

from __future__ import annotations

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tensorc.cuda
from benchmarks.limits import MEMORY_BOUND
from benchmarks.measure import observe, steady_seconds
from benchmarks.peers import ON_GPU, Impl, TorchGpu
from benchmarks.results import Run
from benchmarks.run import WORKLOADS
from benchmarks.spec import Data, Workload, leaves, load
from tensorc.runtime.cuda.driver import ADVICE


def least_traffic(w: Workload, scale: float) -> int:
    """The bytes moved if each input is read once, and each result written once."""
    args = list(w.inputs(Data(0, scale)))
    results, _ = observe(Impl(), w, w.fn, args)
    return sum(x.nbytes for x in (*leaves(args), *results))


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
    bandwidth, workloads = copy_bandwidth(), load([WORKLOADS / "fuse.py", WORKLOADS / "update.py"])
    for name in MEMORY_BOUND:
        if name in run.families and (result := run.result(name, "tensorc-gpu")).status == "ok":
            share = least_traffic(workloads[name], run.scale) / (result.ms / 1e3) / bandwidth
            print(f"{name}: {share:.0%} of the copy bandwidth of {bandwidth / 1e9:.0f} GB/s; the target is 80%")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__, allow_abbrev=False)
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    options, others = parser.parse_known_args()
    try:
        tensorc.cuda.synchronize()
    except tensorc.cuda.CudaError as error:
        sys.exit(f"There is no GPU to time: {str(error).removesuffix(ADVICE).strip()}")
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "gpu.json")
        command = [sys.executable, "-m", "benchmarks.run", "--impl", *ON_GPU, "--scale", "10", "--json", str(saved)]
        status = subprocess.run([*command, *others], check=False).returncode
        if saved.exists():
            if options.json:
                shutil.copyfile(saved, options.json)
            print()
            report_targets(Run.load(saved))
    return status


if __name__ == "__main__":
    sys.exit(main())
