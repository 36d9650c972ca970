"""The x86 program: a driver that checks, allocates and branches, and kernels that the thread pool shares.

A parallel loop with enough work becomes a kernel `(call, start, stop, totals, captures...)`, and equal kernels are
kept once. Its iterations are cut into tasks by its sizes alone, so a sum does not depend on the number of threads.
Small loops are written where they stand.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np

from ..ir import (
    I64,
    Check,
    Constant,
    Elementwise,
    Empty,
    Free,
    Function,
    HostCall,
    Load,
    Loop,
    Op,
    Parallel,
    Store,
    Value,
    sizes,
)
from ..ir.errors import Failure
from ..passes.graph import nested
from . import abi
from .arithmetic import memory_type
from .emitter import llvm_type
from .schedule import WORK_PER_NS, Schedule, schedule
from .target import Target
from .text import Module, Val, Writer, const
from .transpose import Transpose, transposer
from .vector_emitter import VectorEmitter

# Sharing less work than this costs more than it gains, even with the workers awake.
THREADED_NS = 3000
TASK_NS = 1500
MAX_TASKS = 256
STACK_ARRAY_BYTES, STACK_BYTES = 16 << 10, 128 << 10
# Work between looks at Ctrl-C, and iterations between them for a loop with none inside.
POLL_WORK, POLL_ITERATIONS = 1_000_000 * WORK_PER_NS, 1 << 16
# Without "stackrealign", LLVM spills wide registers to unaligned slots.
ATTRIBUTES = 'nounwind noinline "stackrealign"'


def generate(lowered: Function, target: Target, fastmath: bool = False) -> abi.Compiled:
    program = _Program(schedule(lowered, target), fastmath)
    program.write_main()
    return abi.Compiled(
        str(program.module),
        len(lowered.params),
        tuple(program.failures),
        tuple(program.host_sites),
        program.scalar_loops,
    )


def _is_complex(value: Value) -> bool:
    """Only scalars that enter or leave the program still are."""
    return value.dtype.kind == "c"


def _param_types(values: Sequence[Value]) -> list[str]:
    return ["ptr noalias" if v.rank else llvm_type(v) for v in values]


class _Program:
    def __init__(self, schedule: Schedule, fastmath: bool) -> None:
        self.schedule, self.fastmath = schedule, fastmath
        self.module = Module()
        self.failures: dict[Failure, int] = {}
        self.host_sites: list[abi.HostSite] = []
        self.scalar_loops = False
        body = schedule.function.body
        self.escaping = {*body.results, *(r for op in body.walk() for block in op.blocks for r in block.results)}
        self.escaping.update(v for op in body.walk() if isinstance(op, Loop) for v in op.init)

    def write_main(self) -> None:
        """`main` only unpacks the arrays' pointers, so that the driver can declare that they do not alias."""
        function = self.schedule.function
        arrays = [p for p in function.params if p.rank]
        with self.module.function("driver", "i64", ["ptr", "ptr", *_param_types(arrays)], "internal", ATTRIBUTES) as (
            f,
            params,
        ):
            call, slots, *pointers = params
            emitter = _CpuEmitter(self, f, call, in_task=False)
            emitter.bind(arrays, pointers)
            if any(self.schedule.threads in op.uses for op in function.body.ops):
                emitter.bind([self.schedule.threads], [f.call("i64", "tc_threads")])
            for k, param in enumerate(function.params):
                if not param.rank:
                    emitter.read_slot(param, f.offset(slots, k * abi.SLOT))
            for op in function.body.ops:
                emitter.bind(op.results, emitter.op(op))
            for k, result in enumerate(function.returned, len(function.params)):
                emitter.write_slot(result, f.offset(slots, k * abi.SLOT))
            f.ret(abi.OK)
        with self.module.function(abi.MAIN, "i64", ["ptr", "ptr"]) as (f, (call, slots)):
            pointers = [f.load("ptr", f.offset(slots, function.params.index(p) * abi.SLOT)) for p in arrays]
            f.ret(f.call("i64", "driver", call, slots, *pointers))

    def captures(self, loop: Parallel) -> list[Value]:
        """What a kernel must be given. Constants it writes again."""
        layout = self.schedule.layout
        values = dict(loop.uses)
        values |= dict.fromkeys(sizes.symbols(*(n for v in loop.uses if v.rank for n in layout.strides(v))))
        return [v for v in values if not isinstance(v.op, Constant)]

    def kernel(self, loop: Parallel, captures: list[Value]) -> str:
        head = ["ptr", "i64", "i64", "ptr"]
        with self.module.function("new", "i64", head + _param_types(captures), "internal", ATTRIBUTES) as (f, params):
            call, start, stop, totals, *registers = params
            emitter = _CpuEmitter(self, f, call, in_task=True)
            emitter.bind(captures, registers)
            for k, total in enumerate(emitter.part_of(loop, start, stop, whole=False)):
                f.store(total, f.offset(totals, 8 * k))
            f.ret(abi.OK)
        text = self.module.definitions.pop("new")
        name = f"kernel_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        self.module.definitions[name] = text.replace("@new(", f"@{name}(", 1)
        with self.module.function(f"{name}_task", "i64", ["ptr", "ptr", "i64"], "internal") as (f, (call, env, number)):
            types = ["i64", "i64", "ptr", *map(llvm_type, captures)]
            count, chunk, totals, *registers = (f.load(type, f.offset(env, 8 * k)) for k, type in enumerate(types))
            start = f.binary("mul", number, chunk)
            stop = f.intrinsic("smin", f.binary("add", start, chunk), count)
            mine = f.offset(totals, f.binary("mul", number, 8 * len(loop.results)))
            f.ret(f.call("i64", name, call, start, stop, mine, *registers))
        return name


class _CpuEmitter(VectorEmitter):
    def __init__(self, program: _Program, f: Writer, call: Val, in_task: bool) -> None:
        plan = program.schedule
        super().__init__(f, plan.target, plan.layout, program.fastmath, plan.plans)
        self.program, self.call, self.in_task = program, call, in_task
        self.loop_depth = 0
        self.on_stack: dict[Value, int] = {}
        self.complex: dict[Value, list[Val]] = {}
        self.budget = f.alloca(8, 8)
        f.store(POLL_WORK, self.budget)

    def op(self, op: Op) -> Sequence[Val]:
        match op:
            case Empty():
                return [self.allocate(op)]
            case Free(array):
                if array not in self.on_stack:
                    self.f.call("void", "tc_free", self.call, self.value(array))
                return []
            case HostCall():
                return self.host_call(op)
            case Transpose(source, start, source_pitch, target, to, target_pitch, rows, columns):
                name = transposer(self.f.module, self.target, source.dtype.itemsize)
                ends = self.address(source, start), self.size(source_pitch), self.address(target, to)
                self.f.call("void", name, *ends, *map(self.size, (target_pitch, rows, columns)))
                return []
            case Elementwise("complex", args):
                self.complex[op.result] = list(map(self.value, args))
                return self.complex[op.result][:1]
            case Constant(data) if _is_complex(op.result):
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
        failures = self.program.failures
        self.leave(
            abi.OTHER_VERSION if op.error == "Guard" else failures.setdefault(op.failure, len(failures) + 1), details
        )

    def pass_on(self, status: Val) -> None:
        with self.f.when(self.f.compare("ne", status, abi.OK), unlikely=True):
            self.leave(status)

    # Memory

    def allocate(self, op: Empty) -> Val:
        f, total = self.f, sizes.product(op.shape) * op.dtype.itemsize
        small = isinstance(total, int) and 0 <= total <= min(
            STACK_ARRAY_BYTES, STACK_BYTES - sum(self.on_stack.values())
        )
        if small and isinstance(total, int) and op.result not in self.program.escaping:
            self.on_stack[op.result] = total
            return f.alloca(max(total, 1))
        size = const("i64", total if isinstance(total, int) and total < 1 << 63 else -1)
        if not isinstance(total, int):
            size, overflows = const("i64", op.dtype.itemsize), const("i1", 0)
            for length in map(self.size, op.shape):
                overflows = f.binary("or", overflows, self.apply("multiply_overflows", I64, size, length))
                size = f.binary("mul", size, length)
            size = f.select(overflows, const("i64", -1), size)
        self.f.module.declare("tc_alloc", "noalias ptr", ["ptr", "i64"])
        memory = f.call("ptr", "tc_alloc", self.call, size)
        with f.when(f.compare("eq", memory, Val("ptr", "null")), unlikely=True):
            self.leave(abi.NO_MEMORY, [size])
        return memory

    def read_slot(self, value: Value, slot: Val) -> None:
        if _is_complex(value):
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
        count, sites = len(op.args), self.program.host_sites
        sites.append(abi.HostSite(op.callee, tuple(kinds[:count]), tuple(kinds[count:])))
        self.pass_on(f.call("i64", "tc_host", self.call, len(sites) - 1, slots))
        for value, place in zip(op.results, places[count:]):
            self.read_slot(value, f.offset(slots, place))
        return [self.values[result] for result in op.results]

    # Loops

    def loop(self, op: Loop) -> Sequence[Val]:
        self.program.scalar_loops |= not self.lane and not any(inner in self.plans for inner in op.body.walk())
        self.loop_depth += 1
        results = super().loop(op)
        self.loop_depth -= 1
        return results

    def iteration(self, op: Loop, index: Val, carried: Sequence[Val]) -> Sequence[Val]:
        results = super().iteration(op, index, carried)
        f, ops = self.f, list(op.body.walk())
        if any(isinstance(inner, Loop | Parallel) for inner in ops):
            known = {*op.uses, *op.body.params, *(r for inner in op.body.ops for r in inner.results)} - self.varying
            work = self.size(self.program.schedule.block_work(op.body.ops, known))
            left = f.binary("sub", f.load("i64", self.budget), work)
            f.store(left, self.budget)
            self.poll_when(f.compare("ugt", left, POLL_WORK))
        elif not self.ends_soon(op):
            self.poll_when(f.compare("eq", f.binary("and", index, POLL_ITERATIONS - 1), POLL_ITERATIONS - 1))
        return results

    def ends_soon(self, op: Loop) -> bool:
        """A loop that walks through an array is no longer than the array."""
        walks = any(isinstance(inner, Load | Store) and self.layout.step(inner, op.index) for inner in op.body.ops)
        return walks or (isinstance(op.count, int) and op.count <= 16 * POLL_ITERATIONS)

    def poll_when(self, due: Val) -> None:
        with self.f.when(due, unlikely=True):
            self.f.store(POLL_WORK, self.budget)
            self.pass_on(self.f.call("i64", "tc_poll", self.call))

    def parallel(self, op: Parallel) -> Sequence[Val]:
        if self.in_task or self.lane:
            return super().parallel(op)
        nanoseconds = self.program.schedule.work(op, op.uses) // WORK_PER_NS
        if isinstance(nanoseconds, int):
            small = nanoseconds < THREADED_NS
        else:  # a single loop deep within others is a row or a column
            small = self.loop_depth > 1 and not any(inner.blocks for inner in op.body.ops)
        if small or any(_is_complex(v) for inner in nested(op) for v in inner.operands):
            self.in_task = True
            results = super().parallel(op)
            self.in_task = False
            return results
        return self.launch(op, self.size(nanoseconds))

    def launch(self, op: Parallel, nanoseconds: Val) -> Sequence[Val]:
        f, captures = self.f, self.program.captures(op)
        kernel, registers = self.program.kernel(op, captures), [self.value(v) for v in captures]
        count, totals = self.size(op.count), f.alloca(8 * max(1, len(op.results) * MAX_TASKS))

        def alone() -> list[Val]:
            self.pass_on(f.call("i64", kernel, self.call, 0, count, totals, *registers))
            return [const("i64", 1)]

        def shared() -> list[Val]:
            wanted = f.intrinsic("umin", f.binary("udiv", nanoseconds, 2 * TASK_NS), const("i64", MAX_TASKS // 2))
            unit = self.plans[op].lanes if op in self.plans else 1
            chunk = f.binary("mul", ceil_divide(count, f.binary("mul", wanted, 2 * unit)), unit)
            env = f.alloca(8 * (3 + len(registers)))
            for k, register in enumerate([count, chunk, totals, *registers]):
                f.store(register, f.offset(env, 8 * k))
            tasks = ceil_divide(count, chunk)
            self.pass_on(
                f.call("i64", "tc_parallel", self.call, Val("ptr", f"@{kernel}_task"), env, tasks, nanoseconds)
            )
            return [tasks]

        def ceil_divide(a: Val, b: Val) -> Val:
            return f.binary("add", f.binary("udiv", f.binary("sub", a, 1), b), 1)

        def task_totals(task: Val, _: Sequence[Val]) -> list[Val]:
            first = f.offset(totals, f.binary("mul", task, 8 * len(op.results)))
            return [f.load(llvm_type(r), f.offset(first, 8 * k)) for k, r in enumerate(op.results)]

        worthwhile = f.binary("and", f.compare("uge", nanoseconds, THREADED_NS), f.compare("sgt", count, 1))
        (tasks,) = f.choose(worthwhile, shared, alone)
        return self.fold_parts(op, const("i64", 0), tasks, 1, task_totals) if op.results else []
