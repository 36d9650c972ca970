"""NVIDIA's assembler and header, from its wheels."""

import contextlib
import importlib.util
import os
import re
import subprocess
import tempfile
from pathlib import Path

ARCHITECTURES = ("sm_75", "sm_80", "sm_90")


def from_wheel(package, path):
    return Path(importlib.util.find_spec(f"nvidia.{package}").submodule_search_locations[0], path)


def assemble(ptx, arch):
    """Gives the bytes of registers that were spilled."""
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(ptx)
        file.flush()
        command = [from_wheel("cuda_nvcc", "bin/ptxas"), "--verbose", f"--gpu-name={arch}", "-o", os.devnull, file.name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return sum(map(int, re.findall(r"(\d+) bytes spill", done.stderr)))


@contextlib.contextmanager
def assembling_all():
    """Every module that is loaded within the block must assemble for every architecture. Gives their texts."""
    from tensorc.runtime.cuda import Device

    texts, load = set(), Device.module
    Device.module = lambda self, ptx: texts.add(ptx) or load(self, ptx)
    try:
        yield texts
    finally:
        Device.module = load
    for ptx in texts:
        for arch in ARCHITECTURES:
            if arch >= re.search(r"\.target (\w+)", ptx)[1]:  # the emulator is the oldest
                assemble(ptx, arch)
