"""Scalar replacement: an element that one iteration stores and the next one loads stays in a register.

    loop j { x[i] += a[i, j] }        ->    x[i] = loop j, from x[i] { total + a[i, j] }
    loop j { y[j + 1] = f(y[j]) }     ->    loop j, from y[0] { y[j + 1] = f(last) }

LLVM does some of this, but not under a mask, nor among the stores of several rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from ...ir import BOOL, Block, Builder, Empty, If, Load, Loop, Op, Parallel, Shape, Size, Store, Value, sizes
from ...passes.analysis.dependence import apart
from ...passes.analysis.effects import is_barrier, written_by
from ...passes.loops.steps import replacing, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter, with_blocks, with_ops
from .site import Site

MAX_ELEMENTS = 8  # of one loop, since they take registers (`nbody_pairs`)

Element = tuple[Value, Shape]

MAX_CARRIED = 64  # stores to one array; more would not stay in registers, and each is compared with every load


def _accesses(loop: Loop) -> dict[Value, list[Load | Store]]:
    """Of the outer arrays that the loop writes, and uses in no other way. Passing on an array is another way."""
    found: dict[Value, list[Op]] = {array: [] for array in loop.uses if array in written_by(loop)}
    if any(r.rank for op in (loop, *loop.inside) if op.blocks for r in op.results):
        return {}
    for op in loop.inside if found else ():
        for array in found.keys() & op.operands:
            found[array].append(op)
    plain = {array: [op for op in users if isinstance(op, Load | Store)] for array, users in found.items()}
    return {array: users for array, users in plain.items() if users == found[array]}


def _if_it_runs(b: Builder, loop: Loop, run: Callable[[], Sequence[Value]]) -> list[Op]:
    """An element that the loop touches need exist only then."""
    runs = b.compare("greater", 1 if loop.count is None else loop.count, 0)
    runs = b.elementwise("bitwise_and", runs, loop.init[0]) if loop.conditional else runs
    return replacing(b, loop, b.branch(runs, run, lambda: loop.init))


@step(Transformation.SCALAR_REPLACEMENT, Loop)
def keep_in_registers(loop: Loop, site: Site) -> list[Op] | None:
    elements: dict[Element, bool] = {}  # whether it may be stored even if it has not changed
    may_raise, in_order = is_barrier(loop), set(_in_order(loop.body))

    def exists(array: Value, position: Shape) -> bool:
        direct = any(op.position == position and op in loop.body.ops for op in users) and not may_raise
        return direct or site.has_element(array, position)

    def never_meet(moving: list[Load | Store], positions: list[Shape]) -> bool:
        facts = site.inside(loop, loop.body).facts
        return all(isinstance(op, Load) and any(map(facts.differ, op.position, p)) for op in moving for p in positions)

    for array, every in _accesses(loop).items():
        users = [op for op in every if all(symbol in loop.uses for symbol in sizes.symbols(*op.position))]
        positions, moving = list(dict.fromkeys(op.position for op in users)), [op for op in every if op not in users]
        if len(positions) + len(elements) > MAX_ELEMENTS or (may_raise and not isinstance(array.op, Empty)):
            continue
        distinct = all(itertools.starmap(apart, itertools.combinations(positions, 2)))
        distinct = distinct and (not moving or (bool(users) and never_meet(moving, positions)))
        if distinct and in_order.issuperset(users) and all(exists(array, p) for p in positions):
            stored = {op.position for op in users if isinstance(op, Store) and op in loop.body.ops}
            indices = [op.index.size for op in site.around if isinstance(op, Parallel)]
            stored |= {p for p in positions if isinstance(array.op, Empty) and all(index in p for index in indices)}
            elements |= {(array, position): position in stored for position in positions}
    if not elements:
        return None
    b = site.builder(loop, with_facts=True)

    def run() -> Sequence[Value]:
        writer = _InRegisters(b, elements)
        writer.ops([loop])
        for k, (array, position) in enumerate(elements):
            # Another thread may own an element that this loop never named.
            changed = b.constant(True, BOOL) if elements[array, position] else writer.state[len(elements) + k]
            b.branch(changed, lambda: b.store(array, position, writer.state[k]))
        return list(map(writer.value, loop.results))

    return _if_it_runs(b, loop, run)


def _in_order(block: Block) -> list[Op]:
    """The operations that no parallel loop holds."""
    nested = (each for op in block.ops if isinstance(op, Loop | If) for inner in op.blocks for each in _in_order(inner))
    return [*block.ops, *nested]


class _InRegisters(Rewriter):
    """`state` has the elements, and then for each whether it has changed."""

    def __init__(self, b: Builder, elements: dict[Element, bool]) -> None:
        super().__init__(b)
        self.places, self.arrays = list(elements), {array for array, _ in elements}
        self.state = [b.load(*element) for element in elements] + [b.constant(False, BOOL)] * len(elements)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if self.arrays.isdisjoint(op.uses):
            return self.copy(op)
        if isinstance(op, Parallel):  # it reads only other elements
            before, results = self.state, self.copy(op)
            self.state = before
            return results
        if isinstance(op, Load):
            place = op.array, op.position
            return [self.state[self.places.index(place)]] if place in self.places else self.copy(op)
        if isinstance(op, Store):
            k = self.places.index((op.array, op.position))
            self.state[k], self.state[len(self.places) + k] = self.value(op.value), self.b.constant(True, BOOL)
            return ()
        new, before = self.translate(op), self.state

        def through(block: Block, *given: Value) -> list[Value]:
            self.bind(block.params, given[: len(block.params)])
            self.state = list(given[len(block.params) :])
            return [*self.body(block), *self.state]

        if isinstance(new, If):
            results = self.b.branch(
                new.condition, lambda: through(new.then, *before), lambda: through(new.otherwise, *before)
            )
        else:
            assert isinstance(new, Loop)
            iteration = lambda i, *carried: through(new.body, self.b.scalar(i), *carried)  # noqa: E731
            results = self.b.loop(new.count, [*new.init, *before], iteration, new.conditional)
        self.state = list(results[len(op.results) :])
        return results[: len(op.results)]


@step(Transformation.CARRYING, Loop)
def carry_stores(loop: Loop, site: Site) -> list[Op] | None:
    if is_barrier(loop) or any(isinstance(op, Loop) or (op.blocks and not isinstance(op, If)) for op in loop.inside):
        return None
    carried: dict[Op, Store] = {}
    for users in _accesses(loop).values():
        stores = {op: _moved(op.position, loop, loop.index.size - 1) for op in users if isinstance(op, Store)}
        if len(stores) > MAX_CARRIED or any(
            symbol is not loop.index and symbol not in loop.uses
            for p in stores.values()
            for symbol in sizes.symbols(*p)
        ):
            continue
        for load in (op for op in users if isinstance(op, Load) and op in loop.body.ops):
            sources = [store for store, last in stores.items() if not apart(last, load.position)]
            is_clear = all(apart(store.position, load.position) for store in stores)
            if is_clear and len(sources) == 1 and stores[sources[0]] == load.position and sources[0] in loop.body.ops:
                carried[load] = sources[0]
    if not carried:
        return None
    b, own = site.builder(loop, with_facts=True), len(loop.init)

    def iteration(i: Size, *values: Value) -> list[Value]:
        writer = Rewriter(b)
        writer.bind([*loop.body.params, *(load.result for load in carried)], [b.scalar(i), *values])
        writer.ops(op for op in loop.body.ops if op not in carried)
        b.location = loop.location
        return [*map(writer.value, (*loop.body.results, *(store.value for store in carried.values())))]

    def run() -> Sequence[Value]:
        first = [b.load(store.array, _moved(store.position, loop, -1)) for store in carried.values()]
        return b.loop(loop.count, [*loop.init, *first], iteration, loop.conditional)[:own]

    return _if_it_runs(b, loop, run)


@step(Transformation.HOISTING, Loop)
def hoist_loads(loop: Loop, site: Site) -> list[Op] | None:
    """Within a parallel loop, where each may be a gather."""
    if site.is_outermost:
        return None
    fixed = [op for op in loop.body.ops if isinstance(op, Load) and loop.uses.keys() >= op.operands.keys()]
    written = written_by(loop) if fixed else ()
    fixed = [op for op in fixed if op.array not in written and site.has_element(op.array, op.position)]
    rest = [op for op in loop.body.ops if op not in fixed]
    return [*fixed, with_blocks(loop, [with_ops(loop.body, rest)])] if fixed else None


def _moved(position: Shape, loop: Loop, index: Size) -> Shape:
    return tuple(sizes.substitute(coordinate, {loop.index: index}) for coordinate in position)
