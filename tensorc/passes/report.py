"""What the passes did to a program, told by source line."""

from __future__ import annotations

import itertools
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
from .loops.fuse import Candidate
from .remarks import Remark, Transformation

Note = tuple[Location | None, str]
SHOWN = 3  # places for each highlight
# Fusion has notes of its own, and the others act nearly everywhere.
_UNTOLD = {Transformation.FUSION, Transformation.BUFFER_REUSE, Transformation.HOISTING, Transformation.COALESCING}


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
    highlights: tuple[str, ...] = ()  # what most likely costs time

    def __str__(self) -> str:
        memory = "an unknown number of" if self.temporary_bytes is None else f"{self.temporary_bytes:,}"
        counts = [
            (self.kernels, "kernel", "kernels"),
            (self.copies, "copy", "copies"),
            (self.host_calls, "host call", "host calls"),
        ]
        summary = ", ".join(f"{count} {one if count == 1 else many}" for count, one, many in counts)
        lines = [f"{self.name}: {summary}, {memory} temporary bytes", *(f"  * {text}" for text in self.highlights)]
        lines += [""] * bool(self.highlights)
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
    return f"  {place(location)}  {text_at(location)}".rstrip()


def place(location: Location) -> str:
    return location.file.replace("\\", "/").rpartition("/")[2] + f":{location.line}"


def text_at(location: Location) -> str:
    return linecache.getline(location.file, location.line).strip()


def _listed(noun: str, numbers: Iterable[int]) -> str:
    """`line 3`, or `lines 3, 5-9`."""
    ordered, parts = sorted(set(numbers)), list[str]()
    for _, run in itertools.groupby(ordered, lambda number: number - ordered.index(number)):
        first, *rest = run
        parts += [f"{first}-{rest[-1]}"] if len(rest) > 1 else map(str, (first, *rest))
    return f"{noun}{'s' * (len(ordered) > 1)} {', '.join(parts)}"


def explain(
    stages: Mapping[str, Function],
    specialised_on: Sequence[str] = (),
    promotions: Iterable[Note] = (),
    is_native: Callable[[StridedCall], bool] = lambda call: True,
    work: Mapping[Location | None, float] | None = None,
    remarks: Sequence[Remark] = (),
) -> Report:
    """`work` estimates the time of each line."""
    fused = stages["fuse"]
    numbers = {kernel: number for number, kernel in enumerate(kernels(fused.body), 1)}
    copies = [
        (op.location, f"copy: {op.reason}")
        for op in stages["inplace"].body.walk()
        if isinstance(op, Copy) and op.reason
    ]
    calls = [op for op in fused.body.walk() if isinstance(op, ExternalCall)]
    kinds = {op: call_kind(op, is_native) for op in calls}
    hosts = [op for op in calls if kinds[op].startswith("host")]
    promoted = [(location, f"promoted to float64: {text}") for location, text in promotions]
    notes = [*_membership(numbers), *_unfused(fused, numbers), *copies]
    notes += [*((op.location, kind) for op, kind in kinds.items()), *promoted, *_transformations(remarks)]
    repeated = {op for loop in fused.body.walk() if isinstance(loop, Loop) for op in loop.body.walk()}
    concerns = {
        "Python runs in a loop": [op.location for op in hosts if op in repeated],
        "Python runs": [op.location for op in hosts if op not in repeated],
        "A library is called in a loop": [op.location for op in calls if op in repeated and op not in hosts],
        "A whole array is copied": [location for location, _ in copies],
        "float32 becomes float64": [location for location, _ in promoted],
        "A loop must run in order": [op.location for op in numbers if isinstance(op, Loop)],
    }
    return Report(
        fused.name,
        len(numbers),
        len(copies),
        len(hosts),
        peak_bytes(stages["loops"]),
        tuple(specialised_on),
        tuple(notes),
        (*_costliest(work or {}), *_concerns(concerns)),
    )


def _transformations(remarks: Sequence[Remark]) -> Iterator[Note]:
    """A line may have several loops. An obstacle is told only if the transformation acted on none of them."""
    acted: dict[Location | None, dict[Transformation, None]] = defaultdict(dict)
    for transformation, location, obstacle_found in remarks:
        if location and not obstacle_found and transformation not in _UNTOLD:
            acted[location][transformation] = None
    yield from ((location, f"loops: {', '.join(each.value for each in found)}") for location, found in acted.items())
    for transformation, location, reason in remarks:
        if location and reason and transformation not in acted.get(location, ()):
            yield location, f"no {transformation.value}: {reason}"


def call_kind(op: ExternalCall, is_native: Callable[[StridedCall], bool]) -> str:
    is_in_python = type(op) is HostCall or (isinstance(op, StridedCall) and not is_native(op))
    return f"{'host' if is_in_python else 'library'} call: {op.label}"


def _costliest(work: Mapping[Location | None, float]) -> Iterator[str]:
    lines = {location: time for location, time in work.items() if location}
    if len(lines) > 1 and lines[top := max(lines, key=lines.__getitem__)] > sum(work.values()) / 2:
        yield f"Most of the work, by estimate (`profile` measures it):{_quote(top)[1:]}"


def _concerns(concerns: Mapping[str, Sequence[Location | None]]) -> Iterator[str]:
    for concern, locations in concerns.items():
        if places := [place(location) for location in sorted(set(filter(None, locations)))]:
            more = f" and {len(places) - SHOWN} more" * (len(places) > SHOWN)
            yield f"{concern}: {', '.join(places[:SHOWN])}{more}"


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
    by_line: dict[Location, dict[int, list[Location]]] = defaultdict(dict)
    for kernel, number in numbers.items():
        for location in (lines := source_lines(kernel)):
            by_line[location][number] = lines
    for location, found in by_line.items():
        others = {other.line for lines in found.values() for other in lines if other[:2] != location[:2]}
        yield location, _listed("kernel", found) + (f", fused with {_listed('line', others)}" if others else "")


def _unfused(function: Function, numbers: Mapping[Op, int]) -> Iterator[Note]:
    """One note for each line and reason."""
    pairs: dict[Note, list[tuple[int, int]]] = defaultdict(list)
    for first, second, reason in _refusals(function.body, facts_of(function), numbers):
        pairs[max(source_lines(second), default=None), reason].append((numbers[second], numbers[first]))
    for (location, reason), found in pairs.items():
        later, earlier = (_listed("kernel", side) for side in zip(*found))
        yield location, f"{later} {'are' if later.startswith('kernels') else 'is'} not fused with {earlier}: {reason}"


def _refusals(block: Block, facts: Facts, numbers: Mapping[Op, int]) -> Iterator[tuple[Op, Op, str]]:
    """For each kernel that needs what another one made, why they are two."""
    maker: dict[Value, Op] = {}
    for op in block.ops:
        earlier = dict.fromkeys(maker[value] for value in op.uses if value in maker)
        if op in numbers:
            for first in earlier:
                reason = "one of them must run in order"
                if isinstance(first, Parallel) and isinstance(op, Parallel):
                    is_total = any(maker.get(value) is first and not value.rank for value in op.uses)
                    between = "one needs the other's total" if is_total else "other work must come between them"
                    one, other = Candidate(first), Candidate(op)
                    reason = one.obstacle(other, facts) or one.drawback(other, facts) or between
                yield first, op, reason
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
