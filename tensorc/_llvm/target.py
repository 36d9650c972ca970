"""The machine that code is generated for: its name in LLVM and the few facts that schedules ask about."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from .. import _system


class Target(NamedTuple):
    cpu: str
    features: str  # as LLVM takes them: "+avx2,-avx512f"
    vector_bytes: int
    registers: int  # how many vector registers there are
    fma: bool
    gpu: bool = False
    rounds: bool = (
        False  # whether there are instructions for `floor` and its kin; or else LLVM would call the C library
    )
    converts_halves: bool = False
    converts_int64: bool = False  # to and from float64, in vectors that are wide enough to gain by it
    masks: bool = False  # whether masked loads and stores are quick, for elements of any width
    line_bytes: int = 64
    cache_bytes: int = 512 << 10  # of the second level, as much as any core of this kind has for itself
    orders_zeros: bool = False  # whether NumPy's `maximum` there takes 0.0 for more than -0.0

    def has(self, feature: str) -> bool:
        """Only for code that names an instruction. A policy asks the fields above."""
        return f"+{feature}" in self.features.split(",")


# Every such CPU has all of this. SVE is off, as a virtual machine may hide what its CPU's name implies.
AARCH64 = Target("generic", "+neon,-sve,-sme", 16, 32, fma=True, rounds=True, converts_halves=True, orders_zeros=True)

# LLVM aborts on a CPU name that it does not know and cannot be asked what a name implies, so this
# table lists the names we accept, with the instruction sets that generated code may use on each.
_V1 = ("sse", "sse2")
_V2 = (*_V1, "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16", "sahf")
_AVX = (*_V2, "avx")
_V3 = (*_AVX, "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_NAMES = {
    _V1: "x86-64 core2 penryn",
    _V2: "x86-64-v2 nehalem westmere silvermont goldmont goldmont-plus tremont",
    _AVX: "sandybridge",
    (*_AVX, "f16c"): "ivybridge btver2",
    _V3: "x86-64-v3 haswell broadwell skylake alderlake raptorlake meteorlake arrowlake lunarlake gracemont "
    "sierraforest znver1 znver2 znver3",
    _V4: "x86-64-v4 skylake-avx512 cascadelake cooperlake cannonlake icelake-client icelake-server tigerlake "
    "rocketlake sapphirerapids emeraldrapids graniterapids znver4 znver5",
}
_REQUIRED = {name: required for required, names in _NAMES.items() for name in names.split()}


def host_target() -> Target:
    """This machine, or the CPU that `TENSORC_CPU` names."""
    return cpu_target(os.environ.get("TENSORC_CPU", "").strip())


@functools.cache
def cpu_target(name: str = "") -> Target:
    """The CPU with this LLVM name, limited to the features that this machine has. The default is this machine."""
    import llvmlite.binding as llvm

    if _system.HOST.architecture == "aarch64":
        if name not in ("", "native"):
            raise ValueError(f"TENSORC_CPU={name!r} cannot be used, since it only chooses among x86 CPUs. Unset it")
        host = llvm.get_host_cpu_name()
        return AARCH64._replace(cpu=host, line_bytes=128 if host.startswith("apple") else 64)
    host, present = llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    if name in ("", "native", host):
        return _describe(host, present)
    if name not in _REQUIRED:
        raise ValueError(
            f"TENSORC_CPU={name!r} is not a CPU that tensorc knows. Unset it, or use one of: {_usable(present)}"
        )
    if missing := [feature for feature in _REQUIRED[name] if not present.get(feature)]:
        raise ValueError(
            f"TENSORC_CPU={name!r} needs {', '.join(missing)}, which this machine lacks. "
            f"Unset it, or use one of: {_usable(present)}"
        )
    absent = {feature: False for feature, on in present.items() if not on}
    return _describe(name, absent | dict.fromkeys(_REQUIRED[name], True))


def _usable(present: dict[str, bool]) -> str:
    return ", ".join(name for name, required in _REQUIRED.items() if all(map(present.get, required)))


def _describe(cpu: str, features: dict[str, bool]) -> Target:
    avx512 = features.get("avx512f", False)
    flags = [("+" if on else "-") + feature for feature, on in sorted(features.items())]
    if avx512:
        flags.append("-prefer-256-bit")  # or LLVM splits 64-byte vectors in two on Intel CPUs
    return Target(
        cpu=cpu,
        features=",".join(flags),
        vector_bytes=64 if avx512 else 32 if features.get("avx2") else 16,
        registers=32 if avx512 else 16,
        fma=features.get("fma", False),
        rounds=features.get("sse4.1", False),
        converts_halves=features.get("f16c", False),
        converts_int64=features.get("avx512dq", False),
        masks=features.get("avx512bw", False),
    )
