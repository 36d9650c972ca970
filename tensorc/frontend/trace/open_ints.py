"""An int from outside stays a parameter for as long as it only enters arithmetic, so a step counter compiles once.

Any other use is worth knowing the value for: a length, an index, a branch, a library's argument. Tracing then starts
again with that int compiled in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ...ir import (
    BOOL,
    I64,
    Cast,
    Check,
    Copy,
    Elementwise,
    Iota,
    Op,
    Reduce,
    Scan,
    SetSubtensor,
    Size,
    Subtensor,
    Value,
    size_of,
    sizes,
)
from . import examples

# More than this are a table rather than a counter and a few coefficients.
MAX_OPEN = 16
# An array's loop is several times faster if it knows the second operand (`x**2`, `x // 3`).
_REDUCED_IN_STRENGTH = ("power", "floor_divide", "remainder", "fmod")


class WorthKnowing(BaseException):
    """Trace again, with the ints of these names compiled in."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)


class OpenInts:
    def __init__(self) -> None:
        self.names: set[str] = set()
        self._count = 0
        # The values that would be known if the ints were, each with the names of those that it comes from.
        self._origins: dict[Value, frozenset[str]] = {}
        self._examples: dict[Value, Any] = {}  # of the scalars among them

    def add(self, param: Value, name: str, example: Any) -> None:
        self._count += 1
        if self._count > MAX_OPEN:
            raise WorthKnowing([name])
        self.names.add(name)
        self._examples[param], self._origins[param] = example, frozenset([name])

    def want(self, *values: Any) -> None:
        """Start again if any of these comes from open ints."""
        if names := self._names_in(values):
            raise WorthKnowing(names)

    def note(self, op: Op, hints: dict[Value, int]) -> None:
        """`hints` has the sizes that are left open, which count as known too."""
        is_on_arrays = not op.blocks and op.results and op.results[0].rank
        if not self._origins or (is_on_arrays and self._origins.keys().isdisjoint(op.uses)):
            return

        def example_of(x: Value) -> Any:
            return examples.evaluate(x, lambda y: self._examples.get(y, hints.get(y)))

        names = self._names_in(op.operands)
        is_known = all(x in self._origins or x in hints or (x.op and not x.op.operands) for x in op.operands)
        self.want(*sizes.symbols(*(n for result in op.results for n in result.shape)))
        match op:
            case Check(holds):
                # Perhaps the int outgrows 64 bits, as one that is compiled in may.
                if names and is_known and any(_fails(size, example_of) for size in holds):
                    raise WorthKnowing(names)
            case Elementwise(fn, (a, b)) if not is_known and op.result.type == (BOOL, ()) and a.dtype == I64:
                self.want(*sizes.symbols(size_of(a), size_of(b)))  # a bound, or a test for overflow
            case Elementwise(fn, (_, b)) if fn in _REDUCED_IN_STRENGTH and op.result.rank:
                self.want(b)
            case Subtensor(_, index) | SetSubtensor(_, index):
                self.want(*sizes.symbols(*index.coordinates, *index.shape))
            case Elementwise() | Cast() | Iota() | Copy() | Reduce() | Scan():
                pass
            case _:
                self.want(*op.operands, *(x for block in op.blocks for x in block.results))
        if names and is_known:
            self._origins.update(dict.fromkeys(op.results, names))
            self._examples.update({x: example_of(x) for x in op.results if not x.rank})

    def _names_in(self, values: Iterable[Any]) -> frozenset[str]:
        return frozenset().union(*[self._origins[x] for x in values if x in self._origins])


def _fails(size: Size, example_of: Callable[[Value], Any]) -> bool:
    found = {x: example_of(x) for x in sizes.symbols(size)}
    if any(value is None for value in found.values()):
        return False
    return sizes.evaluate(size, lambda x: int(found[x]), lambda fn, *args: sizes.CALLS[fn](*args)) < 0
