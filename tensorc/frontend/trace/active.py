"""The state of one trace: the program so far, and what may be assumed about its sizes.

There are three ways to get a fact. It is proven; or it is `require`d, and the program raises where NumPy would; or it
is true of the example arguments and `guard`ed, and other arguments get another version.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ..._options import TRACE
from ...ir import (
    I64,
    Builder,
    Cast,
    Check,
    Constant,
    Elementwise,
    Location,
    Op,
    Reduce,
    Scan,
    Size,
    Sort,
    Subtensor,
    Value,
    constant_of,
    errors,
    size_of,
    sizes,
)
from ...ir.interpreter import Frame
from ...ir.sizes import FAR, LONGEST
from . import examples
from .open_ints import OpenInts
from .refusals import NeedsValue, unsupported

if TYPE_CHECKING:
    from .region import Region

T = TypeVar("T")

# Work on constant arrays up to this size is done at once, so that shapes computed with NumPy stay known.
FOLDED_ELEMENTS = 64
# A length that is deeper gets a name. `x[k:] - x[:-k]` adds three levels each time (benchmarks/compile_time.py).
DEEP_LENGTH = 3
LONG_SUM = 8  # terms; so does a longer sum, or the offsets of n joined arrays would have n² of them
_FOLDED = (Elementwise, Cast, Subtensor, Reduce, Scan, Sort)


class TraceBuilder(Builder):
    """A builder that also folds small constant arrays, and can remember work while its results are in scope."""

    def emit(self, op: Op, result: Value | None = None) -> Value:
        is_lossy = isinstance(op, Cast) and op.x.dtype.kind == "c" and op.dtype.kind in "iuf"
        if is_lossy and any(action == "error" for action, _, _ in current().warning_filters):
            raise np.exceptions.ComplexWarning("Casting complex values to real discards the imaginary part")
        if isinstance(op, _FOLDED) and _is_small_and_constant(op):
            frame = Frame()
            frame.values = {v: v.op.data for v in op.operands if isinstance(v.op, Constant)}
            if not isinstance(op, Subtensor) or _in_bounds(frame, op):
                with np.errstate(all="ignore"):
                    return super().emit(Constant(np.array(op.evaluate(frame), order="C")))
        return super().emit(op, result)

    def recall(self, key: Any) -> Any:
        return next((scope[key] for scope in self._scalars if key in scope), None)

    def remember(self, key: Any, make: Callable[[], T]) -> T:
        found: Any = self.recall(key)
        if found is None:
            found = make()
            self._scalars[-1][key] = found
        return found


def _is_small_and_constant(op: Op) -> bool:
    operands = op.operands
    for v in operands:
        if not isinstance(v.op, Constant):
            return False
    if not any(v.rank for v in operands):
        return False
    shape: Any = op.index.shape if isinstance(op, Subtensor) else max((v.shape for v in operands), key=len)
    return all(type(n) is int for n in shape) and math.prod(shape) <= FOLDED_ELEMENTS


def _in_bounds(frame: Frame, op: Subtensor) -> bool:
    """False after a check that always fails."""
    return all(((p >= 0) & (p < n)).all() for p, n in zip(frame.positions(op.index), frame[op.x].shape))


class Trace:
    def __init__(self) -> None:
        self.builder = TraceBuilder()
        self.hints: dict[Value, int] = {}
        self.open_ints = OpenInts()
        self.region: Region | None = None  # the innermost that is open
        self.depth = 0
        self.gradient_order = 0  # how many times what is being traced may yet be differentiated
        self.in_theano_gradient = False  # Theano's conventions differ at ties and kinks
        self.notes: dict[Location | None, str] = {}
        self.pins: list[str] = []
        self.warning_filters: list[tuple[str, str, type]] = []  # an action, how the message starts, and a category
        self.pinned_lengths = 0  # how many of the `pins` are of the lengths of arrays
        self.written: list[int] = []  # for each change so far, when the array, container or variable was made
        # A symbol is no larger in magnitude than its limit.
        self.limits: dict[Value, Size] = {}
        self._names: dict[Size, Value] = {}
        self._last_error: tuple[BaseException | None, tuple[str, tuple[Size, ...]]] = None, ("", ())
        self._top, self._top_facts, self.guards = self.builder.block, self.builder.facts, 0

    def __enter__(self) -> Self:
        self._token = TRACE.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        TRACE.reset(self._token)

    def call(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`fn(*args, **kwargs)`, as if the program had made the call. It is the one way up to the evaluator."""
        raise NotImplementedError

    def loop_index(self, count: Size | None, name: str = "") -> Size:
        index = self.builder.loop_index(count, name)
        self.limits[self.builder.block.params[-1]] = LONGEST if count is None else count
        return index

    def hint(self, size: Size) -> int | None:
        """The size for the example arguments, or None if it depends on more than them."""
        if isinstance(size, int):
            return size
        if not all(symbol in self.hints for symbol in sizes.symbols(size)):
            return None
        return sizes.evaluate(size, self.hints.__getitem__, lambda fn, *args: sizes.CALLS[fn](*args))

    def guard(self, *holds: Size) -> None:
        """Make this version apply only where each size is at least 0. They must mention nothing but parameters."""
        if unproven := tuple(size for size in holds if not self.builder.facts.nonnegative(size)):
            check = Check(unproven, "Guard")
            check.location = self.builder.location
            self._top.ops.insert(self.guards, check)
            self.guards += 1
            for size in unproven:
                self._top_facts.assume(size)

    def suits_any_length(self) -> bool:
        """Whether the guards ask only that lengths be equal, or below billions."""
        guards = [op for op in self._top.ops if isinstance(op, Check) and op.error == "Guard"]
        return all(-size in op.holds or sizes.constant(size) >> 30 > 0 for op in guards for size in op.holds)

    def named(self, length: Size) -> Size:
        """A length that is short to write. If it depends on the arguments alone, guards can still mention it."""
        if sizes.depth(length) <= DEEP_LENGTH and len(sizes.terms(length)) <= LONG_SUM:
            return length
        if (hint := self.hint(length)) is None:
            value = self.builder.elementwise("maximum", self.builder.scalar(length), self.builder.constant(0))
            self.builder.facts.assume(value.size)
        elif length in self._names:
            value = self._names[length]
        else:
            b = Builder()
            value = self._names[length] = b.elementwise("maximum", b.scalar(length), b.constant(0))
            self._top.ops[self.guards : self.guards] = b.block.ops
            self.guards += len(b.block.ops)
            self._top_facts.assume(value.size)
            self.hints[value] = max(hint, 0)
        self.limits[value] = LONGEST
        return value.size

    def proves(self, *holds: Size) -> bool:
        return all(map(self.builder.facts.nonnegative, holds))

    def speculate(self, *holds: Size) -> bool:
        """Whether each size is at least 0, by proof or by a guard that the example arguments pass."""
        unproven = [size for size in holds if not self.builder.facts.nonnegative(size)]
        if any(hint is None or hint < 0 for hint in map(self.hint, unproven)):
            return False
        self.guard(*map(self.moderated, unproven))
        for size in unproven:
            self._top_facts.assume(size)
        return True

    def moderated(self, size: Size) -> Size:
        """The size, made safe to add up: each int argument in it is guarded to be within `FAR`, or else pinned."""
        for symbol in sizes.symbols(size):
            if (hint := self.hints.get(symbol)) is None or symbol in self.limits:
                continue
            low, high = (-FAR, FAR) if abs(hint) <= FAR else (hint, hint)
            self.guard(symbol.size - low, high - symbol.size)
            if low == high:
                size = sizes.substitute(size, {symbol: hint})
        return size

    def pin(self, size: Size, why: str) -> int:
        """The size as an int, on which this version is then specialised."""
        size = self.builder.facts.simplify(size)
        if isinstance(size, int):
            return size
        self.open_ints.want(*sizes.symbols(size))
        hint = self.hint(size)
        if hint is None:
            if (found := self.settle(self.builder.scalar(size), why)) is None:
                raise NeedsValue([s for s in sizes.symbols(size) if s not in self.hints], why)
            return int(found)
        if not self.proves(size - hint, hint - size):
            self.guard(size - hint, hint - size)
            self.pins.append(f"{why} is {hint}")
            self.pinned_lengths += any(symbol in self.limits for symbol in sizes.symbols(size))
        return hint

    def settle(self, value: Value, why: str) -> np.ndarray | None:
        """The contents of a value that comes from nothing but constants and sizes, which are then pinned."""
        self.open_ints.want(value)
        used: dict[Value, None] = {}
        found = examples.evaluate(value, lambda x: used.setdefault(x) or self.hints[x] if x in self.hints else None)
        for symbol in used if found is not None else ():
            self.pin(symbol.size, f"a size that decides {why}")
        return found

    def truth(self, condition: Value, why: str) -> bool:
        """A bool scalar as a bool, if it only compares sizes. This version is then specialised on the answer."""
        if (known := constant_of(condition)) is not None:
            return bool(known)
        self.open_ints.want(condition)
        unknown = [condition]
        match condition.op:
            case Elementwise("invert", (inner,)):
                return not self.truth(inner, why)
            case Elementwise("bitwise_and", (a, b)):
                return self.truth(a, why) and self.truth(b, why)
            case Elementwise("bitwise_or", (a, b)):
                return self.truth(a, why) or self.truth(b, why)
            case Elementwise(fn, (a, b)) if a.dtype == I64 and fn in _HOLDS:
                gap = size_of(a) - size_of(b)
                holds = _HOLDS[fn](gap)
                if self.speculate(*holds):
                    return True
                if any(self.speculate(-size - 1) for size in holds):
                    return False
                unknown = [s for s in sizes.symbols(gap) if s not in self.hints]
        if (found := self.settle(condition, why)) is None:
            raise NeedsValue(unknown, why)
        return bool(found)

    def require(
        self, holds: Sequence[Size], error: type[BaseException], message: str, details: Sequence[Size] = ()
    ) -> None:
        """Raise `error` unless each size is at least 0: now if that is certain, and otherwise at run time."""
        facts = self.builder.facts
        if unproven := [size for size in holds if not facts.nonnegative(size)]:
            # A constant below 64 bits would wrap in the check, and no value of the rest makes up for it.
            if any(facts.nonnegative(-size - 1) or sizes.terms(size).get((), 0) < -(1 << 63) for size in unproven):
                raise self.error(error, message, details)
            self.builder.check(unproven, errors.register(error), *_fill_known(message, details))

    def require_true(
        self, condition: Value, error: type[BaseException], message: str, details: Sequence[Size] = ()
    ) -> None:
        known = constant_of(condition)
        if known is None:
            self.builder.check_true(condition, errors.register(error), *_fill_known(message, details))
        elif not known:
            raise self.error(error, message, details)

    def error(self, error: type[BaseException], message: str, details: Sequence[Size] = ()) -> BaseException:
        """An exception with the example's sizes in its message, and with what `fail` needs for those of any call."""
        made = error(message.format(*["?" if hint is None else hint for hint in map(self.hint, details)]))
        self._last_error = made, _fill_known(message, details)
        return made

    def fail(self, exception: BaseException) -> None:
        """Raise the exception whenever the program gets here."""
        made, template = self._last_error
        if made is not exception:
            template = str(exception).replace("{", "{{").replace("}", "}}"), ()
        self.builder.add(Check((-1,), errors.register(type(exception)), *template))


def differs(a: Size, b: Size) -> Size:
    """A size that is at least 0 where `a != b`."""
    return sizes.maximum(a - b, b - a) - 1


def same(a: Size, b: Size) -> tuple[Size, Size]:
    """Sizes that are both at least 0 where `a == b`."""
    return a - b, b - a


_HOLDS: dict[str, Callable[[Size], Sequence[Size]]] = {
    "less": lambda gap: [-gap - 1],
    "less_equal": lambda gap: [-gap],
    "greater": lambda gap: [gap - 1],
    "greater_equal": lambda gap: [gap],
    "equal": lambda gap: same(gap, 0),
    "not_equal": lambda gap: [differs(gap, 0)],
}


def _fill_known(message: str, details: Sequence[Size]) -> tuple[str, tuple[Size, ...]]:
    """Write constant details into the message. A check has room for twelve others."""
    kept = [size for size in details if not isinstance(size, int)][:12]
    holes = iter(["{}"] * len(kept))
    return message.format(*[n if isinstance(n, int) else next(holes, "?") for n in details]), tuple(kept)


def shape_text(shape: Sequence[Size]) -> str:
    """A shape in a message, with a hole for each length."""
    return "({},)" if len(shape) == 1 else f"({','.join(['{}'] * len(shape))})"


def running() -> Trace | None:
    return TRACE.get()


def current() -> Trace:
    trace = TRACE.get()
    if trace is None:
        raise unsupported("a traced value was used after its function was compiled", "return it rather than keep it")
    return trace


def builder() -> TraceBuilder:
    return current().builder


def require(holds: Sequence[Size], error: type[BaseException], message: str, *details: Size) -> None:
    current().require(holds, error, message, details)
