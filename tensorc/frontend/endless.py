"""Refuses a `while` loop that only a change from outside could end.

A call reads outside objects once, and takes it that nothing else writes what it reads of an array. So it would never
see the flag that another thread, or a signal handler, sets in `while not state.stop`.

Such a loop's condition hangs on nothing that an iteration changes, or only on flags that it sets. The loop gets a
check that fails once an iteration leaves those as they were. Other loops get nothing.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..ir import (
    BOOL,
    I64,
    Block,
    Check,
    Constant,
    Elementwise,
    HostCall,
    If,
    Index,
    Op,
    SetSubtensor,
    Subtensor,
    Type,
    UnsupportedError,
    Value,
)
from .context import builder, current
from .values import all_of, negate

ENDLESS = (
    "nothing in this loop changes what ends it, and compiled code does not see changes that other threads or signal "
    'handlers make during a call; read the flag with tensorc.host(lambda: ..., result="bool[]"), or keep the loop '
    "outside and compile its body"
)


def refuse_if_stuck(body: Block, ends_by_raising: bool) -> None:
    """`body` is that of a conditional loop, and is open. An error is a way out only for a loop that has no other."""
    causes, again = _Causes(body), body.results[0]
    if ends_by_raising and any(causes.may_raise_later(op) for op in body.ops):
        return
    if (flags := causes.of([again])) is not None:
        kept = [builder().elementwise("equal", flag, causes.next[flag]) for flag in flags]
        current().require_true(negate(all_of([again, *kept])), UnsupportedError, ENDLESS)


def _nested(op: Op) -> Iterable[Op]:
    return Block(ops=[op]).walk()


class _Causes:
    def __init__(self, body: Block) -> None:
        self.index, *carried = body.params
        self.next = dict(zip(carried, body.results))
        self.ops = set(body.walk())

    def of(self, values: Iterable[Value]) -> list[Value] | None:
        """The carried flags on which the values depend, or None if anything else that changes has a part in them."""
        flags, pending, seen = [], list(values), set()
        while pending:
            if (value := pending.pop()) in seen or self.next.get(value) is value:
                continue
            seen.add(value)
            if value is self.index or (value in self.next and not self._is_flag(value)):
                return None
            if value in self.next:
                flags.append(value)
                pending.append(self.next[value])
            elif (op := value.op) is None or op not in self.ops:
                continue
            elif isinstance(op, If):
                pending += [op.condition, *self._options(value)]
            elif any(isinstance(inner, HostCall) for inner in _nested(op)):
                return None
            elif isinstance(op, Subtensor) and self._is_never_written(op):
                pending += [used for used in op.uses if used is not op.x]
            else:
                pending += op.uses
        return flags

    def may_raise_later(self, op: Op) -> bool:
        """Whether `op` may fail after it has passed. That a counter overflows in the end does not count."""
        inner = list(_nested(op))
        if any(isinstance(each, HostCall) and each.label not in ("print", "raise") for each in inner):
            return True
        fails = any(isinstance(each, Check) and each.error != "OverflowError" for each in inner)
        return fails and self.of(op.uses) != []

    def _options(self, value: Value) -> list[Value]:
        """The values between which `value` only chooses."""
        match value.op:
            case If(_, then, otherwise) as op if op in self.ops:
                return [block.results[op.results.index(value)] for block in (then, otherwise)]
            case Elementwise("where", (_, a, b)) as op if op in self.ops:
                return [a, b]
        return []

    def _is_flag(self, param: Value) -> bool:
        """A bool, or a number that is only ever set to constants."""
        if param.rank or param.dtype == BOOL:
            return not param.rank
        pending, seen = [self.next[param]], {param}
        while pending:
            if (value := pending.pop()) not in seen and not isinstance(value.op, Constant):
                seen.add(value)
                if not (options := self._options(value)):
                    return False
                pending += options
        return True

    def _is_never_written(self, read: Subtensor) -> bool:
        """Whether the loop writes only other parts of the array."""
        param = self._before_other_writes(read.x, read)
        return param in self.next and self._before_other_writes(self.next[param], read) is param

    def _before_other_writes(self, array: Value, read: Subtensor) -> Value:
        while isinstance(write := array.op, SetSubtensor) and write in self.ops and _are_apart(read.index, write.index):
            array = write.x
        return array


def _are_apart(a: Index, b: Index) -> bool:
    facts, positions = builder().facts.child(), []
    for index in (a, b):
        position = [Value(Type(I64)).size for _ in index.shape]
        for i, length in zip(position, index.shape):
            facts.assume_below(i, length)
        positions.append(index.at(position))
    return not (a.arrays or b.arrays) and any(map(facts.differ, *positions))
