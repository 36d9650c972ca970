"""Divides a lowered function between the host and kernels.

The host allocates, branches and launches. A large parallel loop gets kernels of its own. Whatever else touches memory
joins a *run*, which one block executes: single elements, checks of them, small loops, and the loops in order around
them. A scalar that a kernel computes stays on the device, in a *cell*, and each later kernel that needs it loads it
there. So the host waits only where a size, a branch or a result depends on the data.

    s = parallel i, add { x[i] }            launch 528 blocks:   partials[block] = ...
    r = 1 / s                       ->      launch 1 block:      cell[0] = sum of partials
    parallel i { y[i] = x[i] * r }          launch:              r = 1 / cell[0];  y[i] = x[i] * r
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from ...ir import (
    I64,
    Block,
    Builder,
    Cast,
    Check,
    Constant,
    Elementwise,
    Empty,
    ExternalCall,
    Free,
    Function,
    HostCall,
    If,
    Iota,
    Load,
    Loop,
    Op,
    Parallel,
    Prefix,
    Size,
    Store,
    Type,
    Value,
)
from ...ir.abi_cuda import FAILED
from ...ir.gpu_ops import HostEmpty, Launch, Receive, Send
from ...passes.analysis.effects import contains, nested, written_by
from ...passes.analysis.graph import needed_for
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import Bounds, at_most
from ...passes.loops.steps import replacing
from ...passes.rewrite import Rewriter, with_blocks
from .carrying import SameArrays, host_arrays, through_memory
from .launches import launches
from .scatter import parallelise_scatters
from .teams import is_shareable, launch_teams

# One block runs this many iterations in about the time of a launch.
SMALL = 8192
# A run ends at this many operations or inputs.
MAX_RUN_OPS, MAX_RUN_INPUTS = 400, 200
MAX_SENT = FAILED  # the mailbox's other words


def schedule(lowered: Function) -> Function:
    """The host's program, with a `Launch` for each kernel. `lowered` should come from the passes with `FOR_GPU`."""
    function = parallelise_scatters(_Preparer().run(lowered))
    function = _OnHost(host_arrays(function.body, lambda op: not _fits_a_kernel(op))).run(function)
    body = _Placer(function.body, Layout(function.strides)).place_all()
    return _Renamer().run(dataclasses.replace(function, body=body, scheduled=True))


class _Renamer(Rewriter):
    """Kernels and the host compute some scalars each for itself. Every one of those gets a name of its own."""

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.values[before], self.sizes[before] = after, after.size

    def enter(self, parent: Op, block: Block) -> None:
        """Nothing is folded, so no fact is needed."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        new = self.translate(op)
        blocks = {n: self.region(new, b) for n, b in zip(new.block_names, new.blocks)}
        self.b.append(new.replace(**blocks).defining(results := self.define(op.results)))
        return results


class _OnHost(_Renamer):
    def __init__(self, arrays: set[Value]) -> None:
        super().__init__()
        self.arrays = arrays

    def run(self, function: Function) -> Function:
        return super().run(function) if self.arrays else function

    def rewrite(self, op: Op) -> Sequence[Value]:
        moves = isinstance(op, Empty) and op.result in self.arrays
        return super().rewrite(HostEmpty(*op.fields).defining(op.results) if moves else op)


class _Preparer(SameArrays):
    """Also takes each complex scalar apart where it enters the program, so that kernels see only its parts."""

    def split(self, values: Iterable[Value]) -> None:
        for z in values:
            if z.dtype.kind == "c":
                self.b.elementwise("real", z)
                self.b.elementwise("imag", z)

    def body(self, block: Block) -> tuple[Value, ...]:
        self.split(map(self.value, block.params))
        return super().body(block)

    def rewrite(self, op: Op) -> Sequence[Value]:
        results = super().rewrite(op)
        self.split(results if isinstance(op, HostCall) else ())
        return results


def _fits_a_kernel(op: Op) -> bool:
    bounds = Bounds(op)
    return not any(
        isinstance(inner, ExternalCall | Launch)
        or (inner.blocks and any(result.rank for result in inner.results))
        or (isinstance(inner, Free) and inner.array in op.uses)
        or (isinstance(inner, Empty) and bounds.elements(inner.shape) is None)
        for inner in nested(op)
    )


def _in_order(loop: Parallel) -> list[Op]:
    b = Builder()
    init = [b.identity(fn, result.dtype) for fn, result in zip(loop.combine, loop.results)]

    def step(i: Value, *totals: Value) -> list[Value]:
        return list(map(b.elementwise, loop.combine, totals, Rewriter(b).inline(loop.body, i)))  # type: ignore[arg-type]

    replacing(b, loop, b.loop(loop.count, init, step))
    return b.block.ops


class _Placer:
    """Places the operations of one block that the host runs."""

    def __init__(self, block: Block, layout: Layout, inherited: Sequence[Op] = ()) -> None:
        self.block, self.layout = block, layout
        self.waiting = deque(block.ops)
        self.host: list[Op] = []
        self.deferred = list(inherited)  # in order: the run, and how to compute each scalar that the host lacks
        self.absent = {result for op in inherited for result in op.results}
        self.run: dict[Op, None] = {}
        self.frees: list[Op] = []  # of arrays that the run uses
        self.cells: list[Value] = []
        self.written = {array for op in block.ops for array in written_by(op)}

    def place_all(self) -> Block:
        while self.waiting:
            self.place(self.waiting[0], self.waiting.popleft)
        self.fetch(self.block.results)
        self.end_run()
        return Block(self.block.params, [*self.host, *map(Free, self.cells)], self.block.results)

    def place(self, op: Op, done: Callable[[], object]) -> None:
        """`op` is first among the waiting, so that what it uses stays alive, until `done`."""
        replacement: Sequence[Op] = ()
        match op:
            case Constant() | Iota() | Elementwise() | Cast():
                (self.host.append if self.absent.isdisjoint(op.uses) else self.defer)(op)
            case Load(array) | Store(array) if isinstance(array.op, HostEmpty):
                self.fetch(op.uses)
                self.host.append(op)
            case Load(array) if array not in self.written and not any(array in o.uses for o in self.run):
                self.defer(op)
            case Check() if self.absent.isdisjoint(op.uses):
                self.on_host(op)
            case Load() | Store() | Check():
                self.join_run(op)
            case Free(array):
                (self.frees if any(array in other.uses for other in self.run) else self.host).append(op)
            case Empty():
                self.fetch(op.uses)
                self.host.append(op)
            case Launch():
                self.end_run()
                self.launch(op)
            case Parallel():
                replacement = self.parallel(op)
            case Loop() | If():
                replacement = self.control(op)
            case ExternalCall():
                self.on_host(op)
            case _:
                raise NotImplementedError(f"the GPU has no schedule for {op.name}")
        done()
        self.written.update(*map(written_by, replacement))
        self.waiting.extendleft(reversed(replacement))

    # Scalars

    def defer(self, op: Op) -> None:
        self.deferred.append(op)
        self.absent.update(op.results)

    def fetch(self, values: Iterable[Value]) -> None:
        """Compute the values on the host, which waits for the device if they depend on it."""
        if not (wanted := [value for value in values if value in self.absent]):
            return
        arithmetic = [op for op in self.deferred if op not in self.run and not isinstance(op, Load)]
        needed = needed_for(wanted, arithmetic)
        computed = {result for op in needed for result in op.results}
        sent = [v for v in dict.fromkeys([*wanted, *(v for op in needed for v in op.uses)]) if v not in computed]
        while sent := [value for value in sent if value in self.absent]:
            self.end_run(sent)
        self.host += needed
        self.arrived(computed)

    def arrived(self, values: set[Value]) -> None:
        self.absent -= values
        self.deferred = [op for op in self.deferred if values.isdisjoint(op.results)]

    # Kernels

    def launch(self, op: Launch) -> None:
        self.fetch(op.operands)
        prologue = needed_for(op.uses, self.deferred)
        self.host.append(op.replace(body=Block((), [*prologue, *op.body.ops])))

    def join_run(self, op: Op) -> None:
        inputs = {value for other in (*self.run, op) for value in other.uses}
        if len(inputs) > MAX_RUN_INPUTS or sum(1 for other in self.run for _ in nested(other)) > MAX_RUN_OPS:
            self.end_run()
        # The host sizes the team and its scratch arrays, so it must know the lengths of the loops and arrays.
        sized: list[Op] = [inner for inner in nested(op) if isinstance(inner, Parallel | Prefix | Empty)]
        if contains(op, Empty) or not at_most(Bounds(op).width([op]), SMALL):
            sized += [inner for inner in nested(op) if isinstance(inner, Loop)]
        self.fetch(value for inner in sized for value in inner.operands if value.dtype == I64)
        self.defer(op)
        self.run[op] = None

    def end_run(self, wanted: Sequence[Value] = ()) -> None:
        """Launch the run. What is used after it is left in cells, unless the host waits for `wanted` values anyway."""
        if not (self.run or wanted):
            return
        later = [*self.block.results, *(value for op in self.waiting for value in op.uses)]
        scalars = [op for op in self.deferred if op not in self.run]
        alive = {*later, *(value for op in needed_for(later, scalars) for value in op.uses)}
        lasting = [result for op in self.run for result in op.results if result in alive]
        sent = list(dict.fromkeys([*wanted, *lasting]))[:MAX_SENT] if wanted else []
        kept = [value for value in lasting if value not in sent]
        b = Builder()
        arrays = {dtype: b.empty(dtype, (len(kept),)) for dtype in dict.fromkeys(value.dtype for value in kept)}
        self.host += b.block.ops
        self.cells += arrays.values()
        steps = needed_for([*kept, *sent], self.deferred, keep=[op for op in self.run if op.has_effect])
        steps += [Store(arrays[value.dtype], (k,), value) for k, value in enumerate(kept)]
        steps += [Send(k, value) for k, value in enumerate(sent)]
        if steps:
            self.host += launch_teams(Parallel(1, Block((Value(Type(I64)),), steps)), self.layout)
        loads: list[Op] = [Load(arrays[value.dtype], (k,)).defining([value]) for k, value in enumerate(kept)]
        self.deferred, self.run = loads + scalars, {}
        self.host += self.frees
        self.frees = []
        if sent:
            self.host.append(Receive(tuple(value.dtype for value in sent)).defining(sent))
            self.arrived(set(sent))

    def parallel(self, loop: Parallel) -> Sequence[Op]:
        """Gives the operations that replace `loop`, if it does not join the run."""
        if not _fits_a_kernel(loop):
            return _in_order(loop)
        width = Bounds(loop).width([loop])
        if at_most(width, SMALL) and is_shareable(loop):
            self.join_run(loop)
            return ()
        return launches(loop, self.layout)

    # Control flow

    def on_host(self, op: Op) -> None:
        """Floats stay on the device, for the kernels within a region to load."""
        self.fetch([*op.operands, *(value for value in op.uses if value.dtype.kind != "f")])
        self.end_run()
        inherited = needed_for(op.uses, self.deferred)
        self.host.append(with_blocks(op, [_Placer(block, self.layout, inherited).place_all() for block in op.blocks]))

    def control(self, op: Loop | If) -> Sequence[Op]:
        """A region goes to one block if its loops are small. If that is not known yet, a loop is compiled both ways."""
        needs_device = contains(op, Load, Store, Parallel, Empty) or not self.absent.isdisjoint(op.uses)
        fits = needs_device and _fits_a_kernel(op) and len(op.uses) <= MAX_RUN_INPUTS
        width = Bounds(op).width([op]) if fits else SMALL + 1
        if fits and (isinstance(op, Prefix) or at_most(width, SMALL)):
            self.join_run(op)
        elif replacement := through_memory(op):
            return replacement
        elif isinstance(width, int) or isinstance(op, If):
            self.on_host(op)
        else:
            self.both_ways(op, width)
        return ()

    def both_ways(self, loop: Loop, width: Size) -> None:
        self.fetch(loop.uses)
        self.end_run()
        b = Builder()
        small, large = (_Placer(Block((), [], loop.results), self.layout) for _ in range(2))
        small.join_run(loop)
        large.on_host(loop)
        is_small = b.compare("less_equal", width, SMALL)
        b.append(If(is_small, small.place_all(), large.place_all()).defining(loop.results))
        self.host += b.block.ops
