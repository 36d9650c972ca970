"""The part of a program that the calling thread runs, on either target: the way in, memory, errors and host calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ... import abi
from ..._llvm.partition import COLD
from ..._llvm.writer import Module, Val, Writer, const
from ..._tracebacks import stack_of
from ...ir import I64, Check, Constant, Elementwise, Empty, Free, Function, HostCall, Op, Value, sizes
from ...ir.errors import Failure
from ...ir.library_ops import StridedCall
from . import batches
from .arithmetic import memory_type
from .effort import mark_if_cold
from .scalar import Emitter, llvm_type

# Without "stackrealign", LLVM spills wide registers to unaligned slots.
ATTRIBUTES = 'nounwind noinline "stackrealign"'


def is_complex(value: Value) -> bool:
    """Only scalars that enter or leave the program still are."""
    return value.dtype.kind == "c"


def param_types(values: Sequence[Value]) -> list[str]:
    return ["ptr noalias" if v.rank else llvm_type(v) for v in values]


class ProgramModule:
    def __init__(self) -> None:
        self.module = Module()
        self.failures: dict[tuple[Failure, object], int] = {}  # with the calls that lead to each
        self.host_sites: dict[abi.Site, int] = {}

    def site(self, site: abi.Site) -> int:
        """Equal sites have one number, so that equal kernels have one text."""
        return self.host_sites.setdefault(site, len(self.host_sites))

    def status(self, check: Check) -> int:
        """What the program returns if the check fails."""
        if check.error == "Guard":
            return abi.OTHER_VERSION
        return self.failures.setdefault((check.failure, stack_of(check.location)), len(self.failures) + 1)

    def write_main(self, function: Function, make_emitter: Callable[[Writer, Val], MainEmitter]) -> None:
        """`main` only unpacks the arrays' pointers, so that the driver can declare that they do not alias."""
        arrays = [p for p in function.params if p.rank]
        types = ["ptr", "ptr", *param_types(arrays)]
        with self.module.function("driver", "i64", types, "internal", ATTRIBUTES) as (f, (call, slots, *pointers)):
            mark_if_cold(f, function)
            driver = make_emitter(f, call)
            driver.bind(arrays, pointers)
            for k, param in enumerate(function.params):
                if not param.rank:
                    driver.read_slot(param, f.offset(slots, k * abi.SLOT))
            for op in function.body.ops:
                driver.bind(op.results, driver.op(op))
            for k, result in enumerate(function.returned, len(function.params)):
                driver.write_slot(result, f.offset(slots, k * abi.SLOT))
            f.ret(abi.OK)
        with self.module.function(abi.MAIN, "i64", ["ptr", "ptr"]) as (f, (call, slots)):
            f.effect("void", COLD)
            places = [f.offset(slots, k * abi.SLOT) for k, p in enumerate(function.params) if p.rank]
            f.ret(f.call("i64", "driver", call, slots, *[f.load("ptr", place) for place in places]))

    def compiled(self, function: Function, optimise: bool = False, interleave: bool = False) -> abi.Compiled:
        tables = tuple(failure for failure, _ in self.failures), tuple(self.host_sites)
        return abi.Compiled(str(self.module), len(function.params), *tables, optimise, interleave)


class MainEmitter(Emitter):
    """Code that can call the runtime."""

    def serve(self, program: ProgramModule, call: Val) -> None:
        self.program, self.call = program, call
        self.complex: dict[Value, list[Val]] = {}

    def op(self, op: Op) -> Sequence[Val]:
        match op:
            case Empty():
                return [self.allocate(op)]
            case Free(array):
                self.f.call("void", "tc_free", self.call, self.value(array))
                return []
            case HostCall():
                return self.host_call(op)
            case StridedCall():
                return self.strided_call(op)
            case Elementwise("complex", args):
                self.complex[op.result] = list(map(self.value, args))
                return self.complex[op.result][:1]
            case Constant(data) if is_complex(op.result):
                self.complex[op.result] = [self.constant(data.real), self.constant(data.imag)]
                return self.complex[op.result][:1]
            case Elementwise("real" | "imag" as part, (z,)):
                return [self.complex[z][part == "imag"]]
        return super().op(op)

    # Errors

    def leave(self, status: Val | int, details: Sequence[Val] = ()) -> None:
        for k, detail in enumerate(details):
            self.f.store(detail, self.f.offset(self.call, 8 * k))
        self.f.ret(status)

    def fail(self, op: Check, details: Sequence[Val]) -> None:
        self.leave(self.program.status(op), details)

    def pass_on(self, status: Val) -> None:
        with self.f.when(self.f.compare("ne", status, abi.OK), unlikely=True):
            self.leave(status)

    # Memory

    def allocate(self, op: Empty) -> Val:
        return self.allocate_by("tc_alloc", op)

    def allocate_by(self, routine: str, op: Empty) -> Val:
        f, total = self.f, sizes.product(op.shape) * op.dtype.itemsize
        size = const("i64", total if isinstance(total, int) and total < 1 << 63 else -1)
        if not isinstance(total, int):
            size, overflows = const("i64", op.dtype.itemsize), const("i1", 0)
            for length in map(self.size, op.shape):
                overflows = f.binary("or", overflows, self.apply("multiply_overflows", I64, size, length))
                size = f.binary("mul", size, length)
            size = f.select(overflows, const("i64", -1), size)
        self.f.module.declare(routine, "noalias ptr", ["ptr", "i64"])
        memory = f.call("ptr", routine, self.call, size)
        with f.when(f.compare("eq", memory, Val("ptr", "null")), unlikely=True):
            self.leave(abi.NO_MEMORY, [size])
        return memory

    def read_slot(self, value: Value, slot: Val) -> None:
        if is_complex(value):
            part = "float" if value.dtype.itemsize == 8 else "double"
            self.complex[value] = [self.f.load(part, self.f.offset(slot, k, part)) for k in range(2)]
            self.values[value] = self.complex[value][0]
        elif value.rank:
            self.values[value] = self.f.load("ptr", slot)
        else:
            self.values[value] = self.from_memory(self.f.load(memory_type(value.dtype), slot), value.dtype)

    def write_slot(self, value: Value, slot: Val) -> None:
        for k, part in enumerate(self.complex.get(value) or [self.to_memory(self.value(value))]):
            self.f.store(part, self.f.offset(slot, k, part.type))

    def host_call(self, op: HostCall) -> list[Val]:
        f = self.f
        kinds = [(v.dtype, v.rank) for v in (*op.args, *op.results)]
        for k in op.pairs:  # complex arrays, which are real here
            kinds[k] = (np.result_type(kinds[k][0], 1j), kinds[k][1] - 1)
        slots = f.alloca(abi.SLOT * (1 + sum(1 + rank for _, rank in kinds)))
        places = [abi.SLOT * sum(1 + rank for _, rank in kinds[:k]) for k in range(len(kinds))]
        for value, (_, rank), place in zip(op.args, kinds, places):
            self.write_slot(value, f.offset(slots, place))
            for k, length in enumerate(value.shape[:rank], 1):
                f.store(self.size(length), f.offset(slots, place + k * abi.SLOT))
        count, named = len(op.args), tuple((dtype.str, rank) for dtype, rank in kinds)
        lent = tuple(k for k in op.lent if not isinstance(op.args[k].op, Constant))
        self.pass_on(self.call_out(abi.HostSite(op.callee, named[:count], named[count:], lent), slots))
        for value, place in zip(op.results, places[count:]):
            self.read_slot(value, f.offset(slots, place))
        return [self.values[result] for result in op.results]

    def strided_call(self, op: StridedCall) -> list[Val]:
        f, (header, starts, rest) = self.f, batches.describe(op, self.layout)
        pointers = map(self.address, op.arrays, starts)
        items = [*(self.size(header[name]) for name in abi.BATCH_HEADER), *pointers, *map(self.size, rest)]
        words = f.alloca(8 * len(items), 8)
        for k, item in enumerate(items):
            f.store(item, f.offset(words, 8 * k))
        site = abi.RoutineSite(op.routine, op.signature, tuple(dtype.str for dtype in op.dtypes), op.written)
        self.pass_on(self.call_out(site, words))
        flag = f.offset(words, 8 * abi.BATCH_HEADER.index("invalid"))
        return [f.compare("ne", f.load("i64", flag), 0)] if op.checked else []

    def call_out(self, site: abi.HostSite | abi.RoutineSite, words: Val) -> Val:
        return self.f.call("i64", "tc_host", self.call, self.program.site(site), words)
