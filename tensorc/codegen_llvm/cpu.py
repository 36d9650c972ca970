"""The x86 program: a driver that checks, allocates and branches, and kernels that the thread pool shares.

A parallel loop with enough work becomes a kernel `(call, start, stop, totals, captures...)`, and equal kernels are
kept once. Its iterations are cut into tasks by its sizes alone, so a sum does not depend on the number of threads.
Small loops are written where they stand.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from ..ir import (
    Constant,
    Empty,
    Free,
    Function,
    Load,
    Loop,
    Op,
    Parallel,
    Size,
    Store,
    Value,
    sizes,
)
from ..passes.graph import nested
from . import abi
from .driver import ATTRIBUTES, Driver, Program, is_complex, param_types
from .emitter import llvm_type
from .lookahead import LINE_BYTES, FetchRow, fetches_ahead
from .schedule import WORK_PER_NS, Schedule, schedule
from .target import Target
from .text import Val, Writer, const
from .transpose import Transpose, transposer
from .vector_emitter import VectorEmitter

# Sharing less work than this costs more than it gains, even with the workers awake.
TASK_NS = 1500
THREADED_NS = 2 * TASK_NS
MAX_TASKS = 256
STACK_ARRAY_BYTES, STACK_BYTES = 16 << 10, 128 << 10
# Work between looks at Ctrl-C, and iterations between them for a loop with none inside.
POLL_WORK, POLL_ITERATIONS = 1_000_000 * WORK_PER_NS, 1 << 16


def generate(lowered: Function, target: Target, fastmath: bool = False) -> abi.Compiled:
    program = _Program(schedule(lowered, target), fastmath)
    function = program.schedule.function
    program.write_main(function, program.driver)
    return program.compiled(function, program.scalar_loops, program.schedule.waits_on_latency())


class _Program(Program):
    def __init__(self, schedule: Schedule, fastmath: bool) -> None:
        super().__init__()
        self.schedule, self.fastmath = schedule, fastmath
        self.scalar_loops = False
        body = schedule.function.body
        self.fetches = fetches_ahead(body, schedule.layout)
        self.escaping = {*body.results, *(r for op in body.walk() for block in op.blocks for r in block.results)}
        self.escaping.update(v for op in body.walk() if isinstance(op, Loop) for v in op.init)

    def driver(self, f: Writer, call: Val) -> Driver:
        emitter, threads = _CpuEmitter(self, f, call, in_task=False), self.schedule.threads
        if any(threads in op.uses for op in self.schedule.function.body.ops):
            emitter.bind([threads], [f.call("i64", "tc_threads")])
        return emitter

    def captures(self, loop: Parallel) -> list[Value]:
        """What a kernel must be given. Constants it writes again."""
        return [v for v in self.schedule.layout.inputs(loop) if not isinstance(v.op, Constant)]

    def kernel(self, loop: Parallel, captures: list[Value]) -> str:
        head = ["ptr", "i64", "i64", "ptr"]
        with self.module.function("new", "i64", head + param_types(captures), "internal", ATTRIBUTES) as (f, params):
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


class _CpuEmitter(Driver, VectorEmitter):
    program: _Program

    def __init__(self, program: _Program, f: Writer, call: Val, in_task: bool) -> None:
        plan = program.schedule
        VectorEmitter.__init__(self, f, plan.target, plan.layout, program.fastmath, plan.plans)
        self.serve(program, call)
        self.in_task = in_task
        self.loop_depth = 0
        self.on_stack: dict[Value, int] = {}
        self.budget = f.alloca(8, 8)
        f.store(POLL_WORK, self.budget)

    def op(self, op: Op) -> Sequence[Val]:
        match op:
            case Free(array) if array in self.on_stack:
                return []
            case FetchRow(array, row):
                self.fetch(array, row * self.layout.strides(array)[0], op.bytes)
                return []
            case Transpose(source, start, source_pitch, target, to, target_pitch, rows, columns):
                name = transposer(self.f.module, self.target, source.dtype.itemsize)
                ends = self.address(source, start), self.size(source_pitch), self.address(target, to)
                self.f.call("void", name, *ends, *map(self.size, (target_pitch, rows, columns)))
                return []
        return super().op(op)

    # Memory

    def allocate(self, op: Empty) -> Val:
        f, total = self.f, sizes.product(op.shape) * op.dtype.itemsize
        small = isinstance(total, int) and 0 <= total <= min(
            STACK_ARRAY_BYTES, STACK_BYTES - sum(self.on_stack.values())
        )
        if small and isinstance(total, int) and op.result not in self.program.escaping:
            self.on_stack[op.result] = total
            return f.alloca(max(total, 1))
        return super().allocate(op)

    def vector_step(
        self, op: Parallel, ops: list[Op], lanes: int, first: Val, left: Val | int | None, totals: Sequence[Val]
    ) -> list[Val]:
        self.values[op.index] = first
        for array, offset in self.program.fetches.get(op, ()):
            self.fetch(array, offset, lanes * array.dtype.itemsize)
        return super().vector_step(op, ops, lanes, first, left, totals)

    def fetch(self, array: Value, offset: Size, length: int) -> None:
        to_read, to_every_level, data = (const("i32", k) for k in (0, 3, 1))
        for line in range(0, length, LINE_BYTES):
            place = self.f.offset(self.address(array, offset), line)
            self.f.call("void", "llvm.prefetch.p0", place, to_read, to_every_level, data)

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
        if small or any(is_complex(v) for inner in nested(op) for v in inner.operands):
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
