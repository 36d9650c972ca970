"""The CPU's program: a driver that checks, allocates and branches, and kernels that the thread pool shares.

A parallel loop with `work` becomes a kernel `(call, start, stop, totals, captures...)`, and equal kernels are
kept once. Its iterations are cut into tasks by its sizes alone, so a sum does not depend on the number of threads.
Other loops are written where they stand.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ... import abi
from ..._llvm.partition import COLD, SCALAR_LOOP
from ..._llvm.target import Target
from ..._llvm.writer import OpenLoop, Val, Writer, const
from ...ir import Constant, Empty, Free, Function, Loop, Op, Parallel, Store, Value, sizes
from ...ir.cpu_ops import Invoke, Prefetch, ThreadCount, Transpose, with_callees
from ...ir.draws import Draw
from ...passes.analysis.effects import nested
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import at_most
from ..schedule.costs import TASK_NS, THREADED_NS, op_cycles
from . import draws, streams, transpose
from .effort import in_small_functions, mark_if_cold, scalar_loops
from .main import ATTRIBUTES, MainEmitter, ProgramModule, param_types
from .polls import POLL_WORK, Pace, paces
from .scalar import llvm_type
from .vector import VectorEmitter

MAX_TASKS = 256
STACK_BYTES = 128 << 10
INLINE_DRAWS = 16  # a program with more calls shared functions, or LLVM's time would grow with their square
LONG_FORMULA = 20  # cycles


def generate(
    scheduled: Function, target: Target, fastmath: bool = False, make_emitter: Callable[..., CpuEmitter] | None = None
) -> abi.Compiled:
    return CpuModule(target, fastmath, make_emitter).finish(scheduled)


def _cleared(loop: Parallel, layout: Layout) -> tuple[Store, int] | None:
    """The first store and the bytes of an iteration, if the loop only writes zeros to a stretch of memory."""
    stores = [op for op in loop.body.ops if isinstance(op, Store)]
    if loop.combine or not stores or stores != loop.body.ops or layout.step(stores[0], loop.index) != len(stores):
        return None
    for k, store in enumerate(stores):
        is_zero = isinstance(store.value.op, Constant) and not any(store.value.op.data.tobytes())
        if not is_zero or store.array is not stores[0].array or layout.offset(store) != layout.offset(stores[0]) + k:
            return None
    return stores[0], len(stores) * stores[0].array.dtype.itemsize


class CpuModule(ProgramModule):
    """Those functions that the program invokes may be defined before it is known."""

    def __init__(self, target: Target, fastmath: bool, make_emitter: Callable[..., CpuEmitter] | None = None) -> None:
        super().__init__()
        self.target, self.fastmath, self.layout = target, fastmath, Layout({})
        self.emitter, self._is_plain = functools.partial(make_emitter or CpuEmitter, self), not make_emitter
        self.scalar_loops: set[Op] = set()
        self.paces: dict[Op, Pace] = {}
        self.escaping: set[Value] = set()
        self.draws: list[Draw] = []
        self.has_tile = self._has_long_formula = False

    def finish(self, function: Function) -> abi.Compiled:
        def driver(f: Writer, call: Val) -> CpuEmitter:
            emitter, numbers = self.emitter(f, call), sorted({op.generator for op in self.draws})
            emitter.open_streams = {number: streams.StreamMemory.closed(f) for number in numbers}
            return emitter

        if self._is_plain:  # another emitter would know the operations as they are
            function = in_small_functions(function)
        for callee in with_callees(function)[:-1]:
            if callee.name not in self.module.definitions:
                self.define(callee)
        self._survey(function)
        self.write_main(function, driver)
        in_order = any(isinstance(inner, Loop) for op in self.scalar_loops for inner in nested(op))
        # Interleaving hides a long formula's latency, but would spill a tile's totals.
        return self.compiled(function, in_order, self._has_long_formula and not self.has_tile)

    def _survey(self, function: Function) -> None:
        ops = function.body.walk()
        self.layout.include(function.strides)
        self.scalar_loops.update(scalar_loops(function.body))
        self.paces |= paces(function.body, self.target, self.layout)
        self.escaping.update(function.body.results, *(block.results for op in ops for block in op.blocks))
        self.escaping.update(*(op.init for op in ops if isinstance(op, Loop)))
        self.draws += [op for op in ops if isinstance(op, Draw)]
        for loop in (op for op in ops if isinstance(op, Parallel) and op.lanes):
            self.has_tile |= bool(loop.once) and not loop.is_innermost
            self._has_long_formula = self._has_long_formula or sum(map(op_cycles, loop.body.ops)) > LONG_FORMULA

    def define(self, callee: Function) -> None:
        self._survey(callee)
        types = ["ptr", "ptr", *param_types(callee.params)]
        with self.module.function(callee.name, "i64", types, "internal", ATTRIBUTES) as (f, (call, results, *params)):
            mark_if_cold(f, callee)
            for k, result in enumerate(CpuEmitter(self, f, call).block(callee.body, *params)):
                f.store(result, f.offset(results, 8 * k))
            f.ret(abi.OK)

    def captures(self, loop: Parallel) -> list[Value]:
        """What a kernel must be given. Constants it writes again."""
        return [v for v in self.layout.inputs(loop.replace(work=None)) if not isinstance(v.op, Constant)]

    def keep_once(self, kind: str) -> str:
        """Name the function `new` by its text."""
        text = self.module.definitions.pop("new")
        name = f"{kind}_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        self.module.definitions[name] = text.replace("@new(", f"@{name}(", 1)
        return name

    def drawer(self, op: Draw, inputs: list[Value]) -> str:
        types = ["ptr"] * (2 + len(streams.StreamMemory._fields)) + list(map(llvm_type, inputs))
        with self.module.function("new", "i64", types, "internal", ATTRIBUTES) as (f, (call, result, *params)):
            emitter, count = CpuEmitter(self, f, call), len(streams.StreamMemory._fields)
            emitter.bind(inputs, params[count:])
            f.store(draws.DrawWriter(emitter, op, streams.StreamMemory(*params[:count])).write(), result)
            f.ret(abi.OK)
        return self.keep_once("draw")

    def kernel(self, loop: Parallel, captures: list[Value]) -> str:
        head = ["ptr", "i64", "i64", "ptr"]
        with self.module.function("new", "i64", head + param_types(captures), "internal", ATTRIBUTES) as (f, params):
            call, start, stop, totals, *registers = params
            emitter = self.emitter(f, call)
            emitter.bind(captures, registers)
            for k, total in enumerate(emitter.part_of(loop, start, stop, whole=False)):
                f.store(total, f.offset(totals, 8 * k))
            f.ret(abi.OK)
        name = self.keep_once("kernel")
        with self.module.function(f"{name}_task", "i64", ["ptr", "ptr", "i64"], "internal") as (f, (call, env, number)):
            f.effect("void", COLD)
            types = ["i64", "i64", "ptr", *map(llvm_type, captures)]
            count, chunk, totals, *registers = (f.load(type, f.offset(env, 8 * k)) for k, type in enumerate(types))
            start = f.binary("mul", number, chunk)
            stop = f.intrinsic("smin", f.binary("add", start, chunk), count)
            mine = f.offset(totals, f.binary("mul", number, 8 * len(loop.results)))
            f.ret(f.call("i64", name, call, start, stop, mine, *registers))
        return name


class CpuEmitter(MainEmitter, VectorEmitter):
    program: CpuModule
    open_streams: dict[int, streams.StreamMemory]

    def __init__(self, program: CpuModule, f: Writer, call: Val) -> None:
        VectorEmitter.__init__(self, f, program.target, program.layout, program.fastmath)
        self.serve(program, call)
        self.on_stack: dict[Value, int] = {}

    def op(self, op: Op) -> Sequence[Val]:
        match op:
            case Free(array) if array in self.on_stack:
                return []
            case Draw():
                return self.draw(op)
            case Invoke(callee, args):
                results = self.f.alloca(8 * len(op.results), 8) if op.results else Val("ptr", "null")
                self.pass_on(self.f.call("i64", callee.name, self.call, results, *map(self.value, args)))
                return [self.f.load(llvm_type(r), self.f.offset(results, 8 * k)) for k, r in enumerate(op.results)]
            case ThreadCount():
                return [self.f.call("i64", "tc_threads")]
            case Prefetch(array, offset, size):
                self.fetch(self.first_lane(array, offset), size * self.lanes)
                return []
            case Transpose(source, start, source_pitch, target, to, target_pitch, rows, columns):
                name = transpose.transposer(self.f.module, self.target, source.dtype.itemsize)
                ends = self.address(source, start), self.size(source_pitch), self.address(target, to)
                self.f.call("void", name, *ends, *map(self.size, (target_pitch, rows, columns)))
                return []
        return super().op(op)

    def call_out(self, site: abi.HostSite | abi.RoutineSite, words: Val) -> Val:
        table = self.f.external(abi.site_symbol(number := self.program.site(site)))
        if isinstance(site, abi.HostSite):
            return self.f.call("i64", "tc_call_host", self.call, table, words)
        return self.f.call("i64", "tc_run_batch", self.call, table, number, words)

    def draw(self, op: Draw) -> Sequence[Val]:
        f, memory = self.f, self.open_streams[op.generator]

        def natively() -> list[Val]:
            if len(self.program.draws) <= INLINE_DRAWS:
                return [draws.DrawWriter(self, op, memory).write()]
            lengths: Any = sizes.symbols(*(n for x in (op.result, *op.params) for n in x.shape))
            inputs, result = [*op.params, *lengths], f.alloca(8, 8)
            name = self.program.drawer(op, inputs)
            self.pass_on(f.call("i64", name, self.call, result, *memory, *map(self.value, inputs)))
            return [f.load(llvm_type(op.result), result)]

        if op.valid is None:
            return natively()
        return f.choose(f.binary("xor", self.value(op.valid), 1), lambda: self.host_call(op), natively, unlikely=True)

    # Memory

    def allocate(self, op: Empty) -> Val:
        f, total = self.f, sizes.product(op.shape) * op.dtype.itemsize
        small = isinstance(total, int) and 0 <= total <= min(
            abi.STACK_ARRAY_BYTES, STACK_BYTES - sum(self.on_stack.values())
        )
        if small and isinstance(total, int) and op.result not in self.program.escaping:
            self.on_stack[op.result] = total
            return f.alloca(max(total, 1))
        return super().allocate(op)

    def fetch(self, first: Val, length: int) -> None:
        to_read, to_every_level, data = (const("i32", k) for k in (0, 3, 1))
        for line in range(0, length, self.target.line_bytes):
            self.f.call("void", "llvm.prefetch.p0", self.f.offset(first, line), to_read, to_every_level, data)

    # Loops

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
        if op in self.program.scalar_loops:
            f.effect("void", SCALAR_LOOP)
        if not pace or not pace.strip or pace.whole:
            with f.loop(start, stop, init, step, proceed) as loop:
                if pace and pace.strip:
                    last = (1 << pace.strip.bit_length() - 1) - 1
                    with f.when(f.compare("eq", f.binary("and", loop.index, last), last), unlikely=True):
                        self.poll()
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
        if pace.whole:  # or LLVM keeps its product with the work up to date inside the loop
            iterations = f.binary("or", iterations, 1)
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
        if op.work is None:
            return super().parallel(op)
        if (is_done := self.zero_lazily(op)) is None:
            return self.launch(op, self.size(op.work))
        with self.f.when(self.f.compare("eq", is_done, 0)):
            return self.launch(op, self.size(op.work))

    def zero_lazily(self, op: Parallel) -> Val | None:
        """If the loop may clear a huge new array, whether the system has taken that on."""
        if not (found := _cleared(op, self.layout)) or at_most(op.count * found[1], abi.LAZY_BYTES - 1):
            return None
        f, (store, width) = self.f, found
        if not isinstance(store.array.op, Empty) or self.layout.offset(store) != len(op.body.ops) * op.index.size:
            return None
        memory, size = self.value(store.array), self.size(op.count * width)
        is_huge = f.compare("sge", size, abi.LAZY_BYTES)
        return f.choose(is_huge, lambda: [f.call("i64", "tc_zero_lazily", memory, size)], lambda: [const("i64", 0)])[0]

    def part_of(self, op: Parallel, start: Val, stop: Val, whole: bool) -> Sequence[Val]:
        """The C library clears a long stretch up to twice as fast, since it does not read what it overwrites."""
        if whole or not (found := _cleared(op, self.layout)):
            return super().part_of(op, start, stop, whole)
        f, (store, width) = self.f, found
        self.values[op.index], count = start, f.intrinsic("smax", f.binary("sub", stop, start), const("i64", 0))
        f.call("ptr", "memset", self.place(store), const("i32", 0), f.binary("mul", count, width))
        return []

    def launch(self, op: Parallel, nanoseconds: Val) -> Sequence[Val]:
        f, captures = self.f, self.program.captures(op)
        kernel, registers = self.program.kernel(op, captures), [self.value(v) for v in captures]
        count, totals = self.size(op.count), f.alloca(8 * max(1, len(op.results) * MAX_TASKS))

        def alone() -> list[Val]:
            self.pass_on(f.call("i64", kernel, self.call, 0, count, totals, *registers))
            return [const("i64", 1)]

        def shared() -> list[Val]:
            wanted = f.intrinsic("umin", f.binary("udiv", nanoseconds, 2 * TASK_NS), const("i64", MAX_TASKS // 2))
            unit = op.lanes or 1
            chunk = f.binary("mul", ceil_divide(count, f.binary("mul", wanted, 2 * unit)), unit)
            env = f.alloca(8 * (3 + len(registers)))
            for k, register in enumerate([count, chunk, totals, *registers]):
                f.store(register, f.offset(env, 8 * k))
            tasks = ceil_divide(count, chunk)
            task, in_order = Val("ptr", f"@{kernel}_task"), int(op.in_order)
            self.pass_on(f.call("i64", "tc_parallel", self.call, task, env, tasks, nanoseconds, in_order))
            return [tasks]

        def ceil_divide(a: Val, b: Val) -> Val:
            return f.binary("add", f.binary("udiv", f.binary("sub", a, 1), b), 1)

        def task_totals(task: Val, _: Sequence[Val]) -> list[Val]:
            first = f.offset(totals, f.binary("mul", task, 8 * len(op.results)))
            return [f.load(llvm_type(r), f.offset(first, 8 * k)) for k, r in enumerate(op.results)]

        worthwhile = f.binary("and", f.compare("uge", nanoseconds, THREADED_NS), f.compare("sgt", count, 1))
        (tasks,) = shared() if worthwhile == const("i1", 1) else f.choose(worthwhile, shared, alone)
        return self.fold_parts(op, const("i64", 0), tasks, task_totals) if op.results else []
