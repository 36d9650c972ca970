"""Writes the host's part of a program for the GPU, as `ir/abi_cuda.py` describes it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._llvm.target import Target
from ..._llvm.writer import Val, Writer, const
from ...codegen_llvm.emit.arithmetic import memory_type
from ...codegen_llvm.emit.main import MainEmitter, ProgramModule
from ...ir import Check, Constant, Free, Function, Loop, Op, Size, Value, abi_cuda, sizes
from ...ir.gpu_ops import DivMod, HostEmpty, Launch, Receive, Send, ThreadCheck
from ...passes.analysis.effects import contains
from ...passes.analysis.strides import Layout
from .kernels import NARROW, Kernels, Parameter, gpu_target


def generate(function: Function, host: Target, arch: str, fastmath: bool = False) -> abi_cuda.Compiled:
    program = ProgramModule()
    kernels = Kernels(gpu_target(arch), Layout(function.strides), fastmath, program.status)
    constants: dict[bytes, int] = {}
    program.write_main(function, lambda f, call: _HostEmitter(program, f, call, host, kernels, constants))
    uses_board = any(isinstance(op, ThreadCheck | Receive) for op in function.body.walk())
    tables = tuple(kernels.names), tuple(constants)
    return abi_cuda.Compiled(program.compiled(function), kernels.ptx(), *tables, uses_board, kernels.llvm())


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
        self.may_have_failed = False  # some kernel before this point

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
            case HostEmpty():
                return [self.allocate_by("tc_alloc_host", op)]
            case Free(array) if isinstance(array.op, HostEmpty):
                self.f.call("void", "tc_free_host", self.call, self.value(array))
            case Receive(dtypes):
                self.pass_on(self.f.call("i64", "tc_wait", self.call))
                places = [self.f.offset(self.word(abi_cuda.INBOX), 8 * k) for k in range(len(dtypes))]
                return [self.from_memory(self.f.load(memory_type(t), place), t) for t, place in zip(dtypes, places)]
            case _:
                self.may_have_failed |= isinstance(op, Loop) and contains(op, ThreadCheck)
                return super().op(op)
        return []

    def word(self, number: int) -> Val:
        return self.f.load("i64" if number == abi_cuda.LAUNCHES else "ptr", self.f.offset(self.call, 8 * number))

    def iteration(self, op: Loop, index: Val, carried: Sequence[Val]) -> Sequence[Val]:
        results = super().iteration(op, index, carried)
        self.pass_on(self.f.call("i64", "tc_poll", self.call))
        return results

    def launch(self, op: Launch) -> None:
        captured: dict[Value, None] = op.body.captures()
        captured |= dict.fromkeys(sizes.symbols(*(n for v in captured if v.rank for n in self.layout.strides(v))))
        params: dict[Parameter, Val] = {
            value: self.to_memory(self.value(value))
            for value in captured
            if value.rank or not isinstance(value.op, Constant)
        }
        for division in (inner for inner in op.body.walk() if isinstance(inner, DivMod)):
            known = all(symbol in captured for symbol in sizes.symbols(division.b, division.limit))
            if known and not isinstance(division.b, int):
                params[division.b, division.limit] = self.reciprocal(division.b, division.limit)
        checks, sends = contains(op, Check), contains(op, Send)
        needed = {abi_cuda.RECORD: checks or self.may_have_failed, abi_cuda.MAILBOX: checks or sends}
        params |= {k: self.word(k) for k, is_needed in (needed | {abi_cuda.LAUNCHES: checks}).items() if is_needed}
        f, words = self.f, self.f.alloca(8 * max(len(params), 1), 8)
        for k, word in enumerate(params.values()):
            f.store(word, f.offset(words, 8 * k))
        kernel = self.kernels.add(op, {key: word.type for key, word in params.items()}, self.may_have_failed)
        grid = self.size(op.blocks_wanted), self.size(op.threads)
        self.pass_on(f.call("i64", "tc_launch", self.call, kernel, *grid, words, len(params), int(checks)))
        self.may_have_failed |= checks

    def reciprocal(self, divisor: Size, limit: Size) -> Val:
        """`m + (s << 32)`, such that `a // divisor` is `a * m >> s` for each `a` below the limit, or else 0.

        A GPU has no instruction for division. This is the method of Granlund and Montgomery (1994), for 31 bits.
        """
        f, d = self.f, self.size(sizes.maximum(divisor, 1))
        zeros = f.intrinsic("ctlz", f.binary("sub", d, 1), const("i1", 0))
        shift = f.binary("and", f.binary("sub", 31 + 64, zeros), 63)
        factor = f.binary("add", f.binary("udiv", f.binary("shl", 1, shift), d), 1)
        fits = f.compare("sle", self.size(sizes.maximum(limit, divisor)), NARROW)
        return f.select(fits, f.binary("or", factor, f.binary("shl", shift, 32)), 0)
