"""The x86 program: a driver that checks, allocates and branches, and kernels that the thread pool shares.

A parallel loop with enough work becomes a kernel `(call, start, stop, totals, captures...)`, and equal kernels are
kept once. Its iterations are cut into tasks by its sizes alone, so a sum does not depend on the number of threads.
Small loops are written where they stand.
"""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Sequence

from ..._llvm.target import Target
from ..._llvm.writer import OpenLoop, Val, Writer, const
from ...ir import Check, Constant, Empty, Free, Function, Loop, Op, Parallel, Size, Value, abi, sizes
from ...ir.loop_ops import FetchRow, Transpose
from ...passes.analysis.effects import nested
from ..schedule.prefetching import LINE_BYTES, fetches_ahead
from ..schedule.recipe import WORK_PER_NS, Schedule, schedule
from ..schedule.vectorisation import may_not_end
from .main import ATTRIBUTES, MainEmitter, ProgramModule, is_complex, param_types
from .polls import POLL_WORK, Pace, paces
from .scalar import llvm_type
from .transpose import transposer
from .vector import VectorEmitter

# Sharing less work than this costs more than it gains, even with the workers awake.
TASK_NS = 1500
THREADED_NS = 2 * TASK_NS
MAX_TASKS = 256
STACK_ARRAY_BYTES, STACK_BYTES = 16 << 10, 128 << 10


def generate(lowered: Function, target: Target, fastmath: bool = False) -> abi.Compiled:
    program = _CpuModule(schedule(lowered, target), fastmath)
    function = program.schedule.function
    program.write_main(function, program.driver)
    return program.compiled(function, program.scalar_loops, program.schedule.waits_on_latency())


class _CpuModule(ProgramModule):
    def __init__(self, schedule: Schedule, fastmath: bool) -> None:
        super().__init__()
        self.schedule, self.fastmath = schedule, fastmath
        self.scalar_loops = False
        body = schedule.function.body
        self.fetches = fetches_ahead(body, schedule.layout)
        self.paces = paces(schedule)
        self.escaping = {*body.results, *(r for op in body.walk() for block in op.blocks for r in block.results)}
        self.escaping.update(v for op in body.walk() if isinstance(op, Loop) for v in op.init)

    def driver(self, f: Writer, call: Val) -> MainEmitter:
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


class _CpuEmitter(MainEmitter, VectorEmitter):
    program: _CpuModule

    def __init__(self, program: _CpuModule, f: Writer, call: Val, in_task: bool) -> None:
        plan = program.schedule
        VectorEmitter.__init__(self, f, plan.target, plan.layout, program.fastmath, plan.plans)
        self.serve(program, call)
        self.in_task = in_task
        self.loop_depth = 0
        self.on_stack: dict[Value, int] = {}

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

    @contextlib.contextmanager
    def long_loop(
        self,
        op: Op | None,
        start: Val,
        stop: Val | None,
        init: Sequence[Val],
        step: int = 1,
        proceed: Callable[[OpenLoop], Val] | None = None,
    ) -> Iterator[OpenLoop]:
        """In strips, as `polls.py` has it."""
        f, pace = self.f, self.program.paces.get(op) if op else None
        if not pace or not pace.strip:
            with f.loop(start, stop, init, step, proceed) as loop:
                yield loop
            if pace:
                with f.when(self.spend(start, stop if stop and not proceed else loop.index, pace), unlikely=True):
                    self.poll()
            return
        with f.restartable([start, *init]) as ((first, *carried), restart):
            end = f.binary("add", first, pace.strip)
            end = f.intrinsic("smin", end, stop) if stop else end
            with f.loop(first, end, carried, step, proceed) as loop:
                yield loop
            # Given the index, LLVM keeps its product with the work up to date inside the loop.
            with f.when(self.spend(first, loop.index if proceed else end, pace), unlikely=True):
                restart(*self.poll(loop.index, *loop.results))

    def spend(self, start: Val, stop: Val, pace: Pace) -> Val:
        """Count the work of these iterations, and tell whether a poll is due."""
        f, place = self.f, self.f.offset(self.call, 8 * abi.SPENT)
        iterations = f.binary("sub", f.intrinsic("smax", start, stop), start)
        spent = f.binary("add", f.load("i64", place), f.binary("mul", iterations, pace.work))
        f.store(spent, place)
        return f.compare("uge", spent, POLL_WORK)

    def poll(self, *kept: Val) -> list[Val]:
        """`kept` wait in memory. If they lived across the call, LLVM might leave them there inside the loop too."""
        f = self.f
        places = [f.alloca(8 * x.lanes, 8) for x in kept]
        for x, place in zip(kept, places):
            f.effect("void", f"store volatile {x}, {place}, align 8")
        self.pass_on(f.call("i64", "tc_poll", self.call))
        return [f.effect(x.type, f"load volatile {x.type}, {place}, align 8") for x, place in zip(kept, places)]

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

    def order_matters(self, op: Parallel) -> bool:
        """Whether an iteration that never ends could keep an earlier one from failing."""
        inside = list(op.body.walk())
        fails = any(isinstance(inner, Check) for inner in inside)
        return fails and any(may_not_end(inner, op, self.layout) for inner in inside)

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
            task, in_order = Val("ptr", f"@{kernel}_task"), int(self.order_matters(op))
            self.pass_on(f.call("i64", "tc_parallel", self.call, task, env, tasks, nanoseconds, in_order))
            return [tasks]

        def ceil_divide(a: Val, b: Val) -> Val:
            return f.binary("add", f.binary("udiv", f.binary("sub", a, 1), b), 1)

        def task_totals(task: Val, _: Sequence[Val]) -> list[Val]:
            first = f.offset(totals, f.binary("mul", task, 8 * len(op.results)))
            return [f.load(llvm_type(r), f.offset(first, 8 * k)) for k, r in enumerate(op.results)]

        worthwhile = f.binary("and", f.compare("uge", nanoseconds, THREADED_NS), f.compare("sgt", count, 1))
        (tasks,) = f.choose(worthwhile, shared, alone)
        return self.fold_parts(op, const("i64", 0), tasks, 1, task_totals) if op.results else []
