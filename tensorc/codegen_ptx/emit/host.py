"""Writes the host's part of a program for the GPU, as `ir/abi_cuda.py` describes it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._llvm.target import Target
from ..._llvm.writer import Val, Writer
from ...codegen_llvm.emit.arithmetic import memory_type
from ...codegen_llvm.emit.main import MainEmitter, ProgramModule
from ...ir import Constant, Function, Load, Loop, Op, Value, abi_cuda, sizes
from ...ir.gpu_ops import Fill, Launch
from ...passes.analysis.strides import Layout
from .kernels import Kernels, gpu_target


def generate(function: Function, host: Target, arch: str, fastmath: bool = False) -> abi_cuda.Compiled:
    program, kernels = ProgramModule(), Kernels(gpu_target(arch), Layout(function.strides), fastmath)
    constants: dict[bytes, int] = {}
    program.write_main(function, lambda f, call: _HostEmitter(program, f, call, host, kernels, constants))
    return abi_cuda.Compiled(
        program.compiled(function), kernels.ptx(), tuple(kernels.names), tuple(constants), str(kernels.module)
    )


class _HostEmitter(MainEmitter):
    def __init__(
        self,
        program: ProgramModule,
        f: Writer,
        call: Val,
        target: Target,
        kernels: Kernels,
        constants: dict[bytes, int],
    ) -> None:
        super().__init__(f, target, kernels.layout, kernels.fastmath)
        self.serve(program, call)
        self.kernels, self.constants = kernels, constants
        self.received = f.alloca(8, 8)

    def constant(self, data: np.ndarray) -> Val:
        if not data.ndim:
            return super().constant(data)
        return self.f.call(
            "ptr", "tc_constant", self.call, self.constants.setdefault(data.tobytes(), len(self.constants))
        )

    def op(self, op: Op) -> Sequence[Val]:
        match op:
            case Launch():
                self.launch(op)
            case Fill(array, byte):
                size = self.size(sizes.product(array.shape) * array.dtype.itemsize)
                self.pass_on(self.f.call("i64", "tc_fill", self.call, self.value(array), byte, size))
            case _:
                return super().op(op)
        return []

    def load(self, op: Load) -> Val:
        address = self.address(op.array, self.layout.offset(op))
        self.pass_on(self.f.call("i64", "tc_read", self.call, self.received, address, op.array.dtype.itemsize))
        return self.f.load(memory_type(op.array.dtype), self.received)

    def iteration(self, op: Loop, index: Val, carried: Sequence[Val]) -> Sequence[Val]:
        results = super().iteration(op, index, carried)
        self.pass_on(self.f.call("i64", "tc_poll", self.call))
        return results

    def launch(self, op: Launch) -> None:
        captured: dict[Value, None] = op.body.captures()
        captured |= dict.fromkeys(sizes.symbols(*(n for v in captured if v.rank for n in self.layout.strides(v))))
        params = [value for value in captured if value.rank or not isinstance(value.op, Constant)]
        f, words = self.f, self.f.alloca(8 * max(len(params), 1), 8)
        for k, param in enumerate(params):
            f.store(self.to_memory(self.value(param)), f.offset(words, 8 * k))
        grid = self.size(op.blocks_wanted), self.size(op.threads)
        self.pass_on(f.call("i64", "tc_launch", self.call, self.kernels.add(op, params), *grid, words, len(params)))
