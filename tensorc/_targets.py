"""The one place that knows which back ends there are."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ._function import TARGETS
from .codegen_llvm.target import host_target
from .ir import Function, UnsupportedError
from .runtime.executable import Executable, ObjectCode, assembly

if TYPE_CHECKING:
    from .codegen_llvm.abi import Compiled

_NO_CUDA = "this version of tensorc has no cuda back end; use target='cpu'"


class Cpu:
    def __init__(self, fastmath: bool) -> None:
        self.target, self.fastmath = host_target(), fastmath
        # With the traced IR, this decides the code.
        self.identity = ("cpu", self.target, fastmath)

    def _generate(self, lowered: Function) -> Compiled:
        from .codegen_llvm.cpu import generate  # not needed when the cache has the code

        return generate(lowered, self.target, self.fastmath)

    def llvm(self, lowered: Function) -> str:
        return self._generate(lowered).llvm

    def assembly(self, lowered: Function) -> str:
        return assembly(self._generate(lowered), self.target)

    def build(self, lowered: Function) -> bytes:
        """What the disk cache keeps."""
        return ObjectCode.build(self._generate(lowered), len(lowered.returned), self.target).to_bytes()

    def load(self, built: bytes) -> Executable:
        return Executable(ObjectCode.from_bytes(built))


def backend(target: str | None, fastmath: bool) -> Cpu:
    name = target or os.environ.get("TENSORC_TARGET", "").strip() or "cpu"
    if name not in TARGETS:
        raise ValueError(f"TENSORC_TARGET must be 'cpu' or 'cuda', not {name!r}")
    if name == "cuda":
        raise UnsupportedError(_NO_CUDA)
    return Cpu(fastmath)


def ptx(lowered: Function, arch: str, fastmath: bool) -> str:
    raise UnsupportedError(_NO_CUDA)


def describe_gpu() -> str:
    return "not looked for: this version has no cuda back end"
