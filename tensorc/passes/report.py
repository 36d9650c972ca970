"""What the passes did to a program, told by source line."""

from __future__ import annotations

import linecache
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..ir import (
    Block,
    Copy,
    Empty,
    ExternalCall,
    Facts,
    Free,
    Function,
    HostCall,
    Load,
    Location,
    Loop,
    Op,
    Parallel,
    Store,
    StridedCall,
    Value,
    sizes,
)
from .analysis.dependence import facts_inside, facts_of, learn
from .analysis.effects import nested, written_by
from .loops.fuse import drawback, obstacle

Note = tuple[Location | None, str]


@dataclass(frozen=True, repr=False)
class Report:
    """`kernels` counts loop nests over arrays, and `copies` the copies that the source did not ask for."""

    name: str
    kernels: int
    copies: int
    host_calls: int
    temporary_bytes: int | None  # at the peak, with one thread's scratch; None if a size is unknown
    specialised_on: tuple[str, ...]
    notes: tuple[Note, ...]

    def __str__(self) -> str:
        memory = "an unknown number of" if self.temporary_bytes is None else f"{self.temporary_bytes:,}"
        counts = [
            (self.kernels, "kernel", "kernels"),
            (self.copies, "copy", "copies"),
            (self.host_calls, "host call", "host calls"),
        ]
        summary = ", ".join(f"{count} {one if count == 1 else many}" for count, one, many in counts)
        lines = [f"{self.name}: {summary}, {memory} temporary bytes"]
        by_line: dict[Location | None, dict[str, None]] = defaultdict(dict)
        for location, text in self.notes:
            by_line[location][text] = None
        for location in sorted(by_line, key=lambda where: where or ()):
            lines.append(_quote(location))
            lines += [f"      {text}" for text in by_line[location]]
        if self.specialised_on:
            lines += ["  specialised on", *(f"      {text}" for text in self.specialised_on)]
        return "\n".join(lines)

    __repr__ = __str__


def _quote(location: Location | None) -> str:
    if location is None:
        return "  on entry or exit"
    name = location.file.replace("\\", "/").rpartition("/")[2]
    return f"  {name}:{location.line}  {linecache.getline(location.file, location.line).strip()}".rstrip()


def explain(
    stages: Mapping[str, Function],
    specialised_on: Sequence[str] = (),
    promotions: Iterable[Note] = (),
    is_native: Callable[[StridedCall], bool] = lambda call: True,
) -> Report:
    fused = stages["fuse"]
    numbers = {kernel: number for number, kernel in enumerate(kernels(fused.body), 1)}
    copies = [
        (op.location, f"copy: {op.reason}")
        for op in stages["inplace"].body.walk()
        if isinstance(op, Copy) and op.reason
    ]
    calls = [op for op in fused.body.walk() if isinstance(op, ExternalCall)]
    hosts = {op for op in calls if type(op) is HostCall or (isinstance(op, StridedCall) and not is_native(op))}
    notes = [*_membership(numbers), *_refusals(fused.body, facts_of(fused), numbers), *copies]
    notes += [(op.location, f"{'host' if op in hosts else 'library'} call: {op.label}") for op in calls]
    notes += [(location, f"promoted to float64: {text}") for location, text in promotions]
    return Report(
        fused.name,
        len(numbers),
        len(copies),
        len(hosts),
        peak_bytes(stages["loops"]),
        tuple(specialised_on),
        tuple(notes),
    )


def kernels(block: Block) -> Iterator[Op]:
    """The outermost parallel loops, and the ordered loops that hold none."""
    for op in block.ops:
        inside = list(nested(op))[1:]
        if isinstance(op, Parallel) or (
            isinstance(op, Loop) and not any(isinstance(o, Parallel | ExternalCall) for o in inside)
        ):
            yield op
        else:
            for inner in op.blocks:
                yield from kernels(inner)


def source_lines(op: Op) -> list[Location]:
    """The lines whose work `op` does. Reading a view is not work."""
    working = [o for o in nested(op) if not isinstance(o, Load) and (o.blocks or o.operands)]
    return sorted({o.location for o in working if o.location})


def _membership(numbers: Mapping[Op, int]) -> Iterator[Note]:
    for kernel, number in numbers.items():
        lines = source_lines(kernel)
        for location in lines:
            others = sorted({other.line for other in lines if other != location})
            fused = f", fused with line{'s' * (len(others) > 1)} {', '.join(map(str, others))}" if others else ""
            yield location, f"kernel {number}{fused}"


def _refusals(block: Block, facts: Facts, numbers: Mapping[Op, int]) -> Iterator[Note]:
    """For each kernel that needs what another one made, why they are two."""
    maker: dict[Value, Op] = {}
    for op in block.ops:
        earlier = dict.fromkeys(maker[value] for value in op.uses if value in maker)
        if op in numbers:
            for first in earlier:
                reason = "one of them must run in order"
                if isinstance(first, Parallel) and isinstance(op, Parallel):
                    reason = (
                        obstacle(first, op, facts) or drawback(first, op, facts) or "other work must come between them"
                    )
                lines = source_lines(op)
                yield (
                    lines[-1] if lines else None,
                    f"kernel {numbers[op]} is not fused with kernel {numbers[first]}: {reason}",
                )
            maker.update(dict.fromkeys([*op.results, *written_by(op)], op))
        else:
            for inner in op.blocks:
                yield from _refusals(inner, facts_inside(facts, op, inner), numbers)
            if len(earlier) == 1 and not isinstance(op, Store):
                maker.update(dict.fromkeys(op.results, *earlier))
        learn(facts, op)


def peak_bytes(function: Function) -> int | None:
    """The most memory held at once in arrays that are not returned."""
    returned = set(function.returned)
    for op in reversed(list(function.body.walk())):
        for k, result in enumerate(op.results):
            if result in returned and op.blocks:
                returned.update(
                    op.init[k : k + 1] if isinstance(op, Loop) else [block.results[k] for block in op.blocks]
                )
    allocated = [op.result for op in function.body.walk() if isinstance(op, Empty) and op.result not in returned]
    if sizes.symbols(*(n for array in allocated for n in array.shape)):
        return None

    def weight(array: Value) -> int:
        size = sizes.product(array.shape) * array.dtype.itemsize
        return size if isinstance(size, int) and array not in returned else 0

    def peak(block: Block, held: int) -> int:
        most = held
        for op in block.ops:
            most = max([most, *(peak(inner, held) for inner in op.blocks)])
            released = [op.array] if isinstance(op, Free) else op.init if isinstance(op, Loop) else []
            held += sum(weight(r) for r in op.results if r.rank and (op.blocks or isinstance(op, Empty | HostCall)))
            held -= sum(weight(v) for v in released if v.rank)
            most = max(most, held)
        return most

    return peak(function.body, 0)
