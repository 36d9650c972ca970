"""NVIDIA's assembler and header, from its wheels or else from an installed toolkit."""

import contextlib
import functools
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from pathlib import Path

ARCHITECTURES = ("sm_80", "sm_90", "sm_100")


@functools.cache
def nvidia_file(package, path):
    wheel = importlib.util.find_spec("nvidia") and importlib.util.find_spec(f"nvidia.{package}")
    roots = [*(wheel.submodule_search_locations if wheel else ()), os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
    roots += [Path(tool).resolve().parents[1] for tool in map(shutil.which, ["ptxas"]) if tool]
    found = [Path(root, path) for root in roots if root and Path(root, path).exists()]
    assert found, f"{path} is in neither NVIDIA's wheels nor a CUDA toolkit"
    return found[0]


def assemble(ptx, arch):
    """Gives the bytes of registers that were spilled."""
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(ptx)
        file.flush()
        command = [
            nvidia_file("cuda_nvcc", "bin/ptxas"),
            "--verbose",
            f"--gpu-name={arch}",
            "-o",
            os.devnull,
            file.name,
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return sum(map(int, re.findall(r"(\d+) bytes spill", done.stderr)))


@contextlib.contextmanager
def assembling_all(everywhere=False):
    """Every module that is loaded within the block must assemble. Gives their texts.

    That is for every architecture, or else for one, which the module's text picks.
    """
    from tensorc.runtime.cuda.context import Device, wants_emulator

    texts, load = set(), Device.module
    Device.module = lambda self, ptx: texts.add(ptx) or load(self, ptx)
    try:
        yield texts
    finally:
        Device.module = load
    for ptx in texts if wants_emulator() else ():  # a real driver has assembled them
        picked = ARCHITECTURES[zlib.crc32(ptx.encode()) % len(ARCHITECTURES)]
        for arch in ARCHITECTURES if everywhere else [picked]:
            # The text for the emulator's sm_90 uses nothing that sm_80 lacks.
            assemble(ptx.replace(".target sm_90", ".target sm_80"), arch)
