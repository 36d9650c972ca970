"""Regions and effects: branches, loops, checks, calls to the host, and gradients that the user gives."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from .array_ops import may_be_equal
from .core import BOOL, I64, Block, Op, Type, Value, op, require
from .errors import ERRORS, Failure
from .sizes import Size


@op
class If(Op):
    """The results of one of two blocks. A size that differs between them is itself a result."""

    condition: Value
    then: Block
    otherwise: Block

    def infer(self) -> None:
        require(self.condition.type == Type(BOOL), "the condition must be a bool scalar")
        for block in self.blocks:
            require(not block.params, "a branch takes no parameters")
            _check_handover(block.results, self.results)

    def evaluate(self, frame: Any) -> Any:
        return frame.run(self.then if frame[self.condition] else self.otherwise, ())


@op
class Loop(Op):
    """Run `body(i, *carried)` for `i` = 0, 1, ... below `count`; each run yields the next carried values.

    A `conditional` loop also stops, or never starts, when the first carried value is false; its `count` may be
    None. A size that changes is carried too, and the types of the parameters and results mention it.
    """

    count: Size | None
    init: tuple[Value, ...]
    body: Block
    conditional: bool = False

    @property
    def index(self) -> Value:
        return self.body.params[0]

    @property
    def carried(self) -> tuple[Value, ...]:
        return self.body.params[1:]

    def infer(self) -> None:
        require(self.body.params and self.index.type == Type(I64), "a loop's first parameter is its i64 index")
        for values in (self.init, self.body.results, self.results):
            _check_handover(values, self.carried)
        if self.conditional:
            require(self.init and self.init[0].type == Type(BOOL), "the first carried value must be a bool scalar")
        require(self.conditional or self.count is not None, "the loop needs a count or a condition")

    def evaluate(self, frame: Any) -> Any:
        carried = tuple(frame[v] for v in self.init)
        for i in itertools.count() if self.count is None else range(frame.size(self.count)):
            if self.conditional and not carried[0]:
                break
            carried = frame.run(self.body, (i, *carried))
        return carried


@op
class Prefix(Loop):
    """A loop that yields `fn(total, item)` for each total that it carries, and may combine the items in any grouping.

    No item depends on a total, and no iteration touches what another writes. To the passes it is just a loop.
    """


@op
class Check(Op):
    """Raise `errors.ERRORS[error]` unless every size in `holds` is at least 0.

    `message` is a format string with one `{}` for each of the `details`, of which there are at most 12.
    """

    holds: tuple[Size, ...]
    error: str
    message: str = ""
    details: tuple[Size, ...] = ()

    has_effect = True

    def infer(self) -> list[Type]:
        require(self.error in ERRORS, f"no error is named {self.error}")
        require(len(self.details) <= 12, "a check has at most 12 details")
        return []

    @property
    def failure(self) -> Failure:
        return Failure(self.error, self.message, self.location)

    def evaluate(self, frame: Any) -> Any:
        if any(frame.size(size) < 0 for size in self.holds):
            raise self.failure.exception([frame.size(size) for size in self.details])
        return ()


class ExternalCall(Op):
    """An operation that leaves generated code. It keeps its place, may raise, and may use all of each array."""

    has_effect = True
    if TYPE_CHECKING:

        @property
        def label(self) -> str:
            """What it calls, in the user's words."""

    @property
    def targets(self) -> list[Value]:
        """The arrays that it writes."""
        return []


@op
class HostCall(ExternalCall):
    """Call the program's `callee`-th Python function, in order with checks and other host calls.

    It gets NumPy scalars and read-only arrays, and returns a new list with one item for each result. A result's
    size may be an earlier result. `pairs` numbers the operands and results that are complex arrays to the callee,
    but here have a last axis of two reals. Those that are `lent` need not be copied: the callee keeps none of them, or
    nothing writes to them again.
    """

    callee: int
    label: str
    args: tuple[Value, ...]
    pairs: tuple[int, ...] = ()
    lent: tuple[int, ...] = ()

    def infer(self) -> None:
        return None

    def evaluate(self, frame: Any) -> Any:
        return tuple(frame.hosts[self.callee](*(frame[a].copy() if a.rank else frame[a][()] for a in self.args)))


@op
class CustomGradient(Op):
    """`outputs`, unchanged. Their cotangents go through `rule` to `inputs` instead, or with no inputs, nowhere.

    `captured` is what else the outputs were computed from. A gradient with respect to that would be lost.
    """

    outputs: tuple[Value, ...]
    inputs: tuple[Value, ...]
    captured: tuple[Value, ...]
    rule: Block

    has_effect = False

    def infer(self) -> list[Type]:
        if self.inputs or self.rule.params:
            _check_handover(self.outputs, self.rule.params)
        _check_handover(self.rule.results, self.inputs)
        return [output.type for output in self.outputs]

    def evaluate(self, frame: Any) -> Any:
        return tuple(frame[output] for output in self.outputs)


@op
class Checkpoint(Op):
    """`outputs`, unchanged. `body` computes them again, which a gradient does rather than keep what led to them."""

    outputs: tuple[Value, ...]
    body: Block

    has_effect = False

    def infer(self) -> list[Type]:
        _check_handover(self.body.results, self.outputs)
        return [output.type for output in self.outputs]

    def evaluate(self, frame: Any) -> Any:
        return tuple(frame[output] for output in self.outputs)


def _check_handover(given: tuple[Value, ...], wanted: tuple[Value, ...]) -> None:
    require(len(given) == len(wanted), f"{len(given)} values are given where {len(wanted)} are wanted")
    for a, b in zip(given, wanted):
        require(a.dtype == b.dtype and may_be_equal(a.shape, b.shape), "a value changes its type across a region")
