"""The one place that knows which back ends there are. A program from the disk cache needs no pass and no emitter."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ._llvm.target import host_target
from ._options import TARGETS, Options
from .ir import Draw, Function, StridedCall, UnsupportedError, abi_cuda
from .ir.signature import Signature
from .runtime import generators, strided_loops, versions
from .runtime.executable import Executable, ObjectCode, assembly, translating

if TYPE_CHECKING:
    from . import abi

DEFAULT_ARCH = "sm_80"


def _draws(traced: Function) -> list[tuple[str, bool]]:
    return sorted({op.kind for op in traced.body.walk() if isinstance(op, Draw)})


def _on_host(traced: Function, draws: list[tuple[str, bool]]) -> Function:
    from .passes.arrays.draws import DrawsOnHost

    return DrawsOnHost(draws).run(traced) if draws else traced


class Cpu:
    def __init__(self, options: Options) -> None:
        self.target, self.fastmath = host_target(), options.fastmath

    @property
    def identity(self) -> tuple[object, ...]:
        """With the traced IR, this decides the code."""
        return "cpu", self.target, self.fastmath

    def host_draws(self, traced: Function) -> list[tuple[str, bool]]:
        """These, too, decide the code."""
        return [kind for kind in _draws(traced) if not generators.is_native(*kind)]

    def stages(self, traced: Function) -> dict[str, Function]:
        from . import passes

        return passes.run(_on_host(traced, self.host_draws(traced)), fastmath=self.fastmath)

    def schedule(self, loops: Function) -> Function:
        from .codegen_llvm.schedule.recipe import schedule

        return schedule(loops, self.target)

    def is_native(self, call: StridedCall) -> bool:
        return bool(strided_loops.find(call.routine, call.signature, call.dtypes).function)

    def _generate(self, scheduled: Function) -> abi.Compiled:
        from .codegen_llvm.emit.cpu import generate

        return generate(scheduled, self.target, self.fastmath)

    def llvm(self, scheduled: Function) -> str:
        return self._generate(scheduled).llvm

    def assembly(self, scheduled: Function) -> str:
        return assembly(self._generate(scheduled), self.target)

    def build(self, loops: Function) -> bytes:
        """What the disk cache keeps. LLVM starts on a network's repeated kernels while the rest is being scheduled."""
        from .codegen_llvm.emit.cpu import CpuModule
        from .codegen_llvm.schedule.recipe import schedule

        def take(kernel: Function) -> None:
            program.define(kernel)
            if program.has_tile:  # which settles that it is not interleaved
                translator.start_on(program.module)

        with translating(self.target) as translator:
            program = CpuModule(self.target, self.fastmath)
            scheduled = schedule(loops, self.target, take)
            return ObjectCode.finish(program.finish(scheduled), len(scheduled.returned), translator).to_bytes()

    def load(self, built: bytes, signature: Signature) -> versions.Version:
        return versions.version(signature, Executable(ObjectCode.from_bytes(built)))


class Cuda:
    """Only `identity`, `build` and `load` need a GPU."""

    def __init__(self, options: Options, signature: Signature) -> None:
        self.host, self.fastmath, self.use_cache = host_target(), options.fastmath, options.cache
        self.restrided = [step.param.number for step in signature.steps if abi_cuda.has_free_strides(step)]

    @property
    def identity(self) -> tuple[object, ...]:
        from .runtime.cuda import device

        return "cuda", self.host, device().arch, self.fastmath, self.restrided

    def host_draws(self, traced: Function) -> list[tuple[str, bool]]:
        return _draws(traced)

    def stages(self, traced: Function) -> dict[str, Function]:
        from . import codegen_ptx, passes

        traced = abi_cuda.with_free_strides(traced, self.restrided)
        return passes.run(_on_host(traced, self.host_draws(traced)), codegen_ptx.FOR_GPU)

    def schedule(self, loops: Function) -> Function:
        from .codegen_ptx.schedule.placement import schedule

        return schedule(loops)

    def is_native(self, call: StridedCall) -> bool:
        return False

    def _generate(self, scheduled: Function, arch: str) -> abi_cuda.Compiled:
        from .codegen_ptx import generate

        return generate(scheduled, self.host, arch, self.fastmath)

    def llvm(self, scheduled: Function) -> str:
        compiled = self._generate(scheduled, DEFAULT_ARCH)
        return f"; The host's program\n\n{compiled.host.llvm}\n; The kernels\n\n{compiled.llvm}"

    def assembly(self, scheduled: Function, arch: str = DEFAULT_ARCH) -> str:
        return self._generate(scheduled, arch).ptx

    def build(self, loops: Function) -> bytes:
        from .runtime.cuda import device
        from .runtime.cuda.executable import DeviceCode

        scheduled = self.schedule(loops)
        return DeviceCode.build(self._generate(scheduled, device().arch), len(scheduled.returned), self.host).to_bytes()

    def load(self, built: bytes, signature: Signature) -> versions.Version:
        from .runtime.cuda import device
        from .runtime.cuda.executable import DeviceCode, DeviceExecutable, version

        return version(signature, DeviceExecutable(DeviceCode.from_bytes(built), device(), self.use_cache))


def backend(options: Options, signature: Signature) -> Cpu | Cuda:
    """Arrays on the GPU choose it, unless the options say otherwise."""
    if signature.on_device and options.target == "cpu":
        raise UnsupportedError("a function with target='cpu' was given an array on the GPU; pass its `.numpy()`")
    name = options.target or ("cuda" if signature.on_device else os.environ.get("TENSORC_TARGET", "").strip() or "cpu")
    if name not in TARGETS:
        raise ValueError(f"TENSORC_TARGET must be 'cpu' or 'cuda', not {name!r}")
    return Cuda(options, signature) if name == "cuda" else Cpu(options)
