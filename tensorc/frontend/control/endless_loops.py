"""Refuses a `while` loop that only a change from outside could end.

A call reads outside objects once, and takes it that nothing else writes what it reads of an array. So it would never
see the flag that another thread, or a signal handler, sets in `while not state.stop`.

Such a loop's condition hangs on nothing that an iteration changes, or only on flags that it sets. The loop gets a
check that fails once an iteration leaves those as they were. One that looks only now and then, as in
`if step % 100 == 0 and flags[0]: break`, gets its check where it looks. Other loops get nothing: for them
`capture/stop_flags.py` raises once the flag has changed.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...ir import (
    BOOL,
    I64,
    Block,
    Cast,
    Check,
    Constant,
    Elementwise,
    HostCall,
    If,
    Index,
    Iota,
    Op,
    Reduce,
    SetSubtensor,
    Subtensor,
    Type,
    UnsupportedError,
    Value,
)
from ...ir.interpreter import Frame
from ..trace.active import builder, current
from ..trace.conditions import all_of, negate

ENDLESS = (
    "nothing in this loop changes what ends it, and compiled code does not see changes that other threads or signal "
    'handlers make during a call; read the flag with tensorc.host(lambda: ..., result="bool[]"), or keep the loop '
    "outside and compile its body"
)


def refuse_if_stuck(body: Block, ends_by_raising: bool) -> None:
    """`body` is that of a conditional loop, and is open. An error is a way out if the loop raises one itself."""
    causes, again = _Causes(body), body.results[0]
    if ends_by_raising and any(causes.may_raise_later(op) for op in body.ops):
        return
    if (flags := causes.of([again])) is not None:
        kept = [builder().elementwise("equal", flag, causes.next[flag]) for flag in flags]
        current().require_true(negate(all_of([again, *kept])), UnsupportedError, ENDLESS)
        return
    for block, gate in _bools(body):
        for truth in (False, True) if causes.is_read_from_a_fixed_array(gate) else ():
            if _Assuming(gate, truth, body).value(again):
                with builder().region(block):
                    current().require_true(negate(gate) if truth else gate, UnsupportedError, ENDLESS)
                return


def _bools(block: Block) -> list[tuple[Block, Value]]:
    """Those of the block and of its branches, with the block that defines each."""
    found: list[tuple[Block, Value]] = []
    for op in block.ops:
        found += [each for inner in op.blocks if isinstance(op, If) for each in _bools(inner)]
        found += [(block, value) for value in op.results if value.type == Type(BOOL)]
    return found


class _Assuming:
    """The scalars that follow from the value of one."""

    def __init__(self, gate: Value, truth: bool, body: Block) -> None:
        self.frame: Any = Frame()
        self.frame.values = {gate: np.array(truth)}
        self._run(body)

    def value(self, x: Value) -> Any:
        """None if it does not follow."""
        return x.op.data if isinstance(x.op, Constant) and not x.rank else self.frame.values.get(x)

    def _run(self, block: Block) -> None:
        for op in block.ops:
            for inner in op.blocks if isinstance(op, If) else ():
                self._run(inner)
            for x in op.results:
                if not x.rank and x not in self.frame.values:
                    self.frame.values[x] = self._evaluate(x)

    def _evaluate(self, x: Value) -> Any:
        match op := x.op:
            case If(condition, then, otherwise):
                return self._pick(condition, *[block.results[op.results.index(x)] for block in (then, otherwise)])
            case Elementwise("where", operands):
                return self._pick(*operands)
            case Elementwise("bitwise_and" | "bitwise_or" as fn, operands) if x.dtype == BOOL:
                known, decides = [self.value(each) for each in operands], np.array(fn == "bitwise_or")
                return decides if decides in known else None if None in known else ~decides
            case Elementwise() | Cast() | Iota() if all(self.value(each) is not None for each in op.uses):
                self.frame.values |= {each: self.value(each) for each in op.uses}
                return np.asarray(op.evaluate(self.frame))
        return None

    def _pick(self, condition: Value, a: Value, b: Value) -> Any:
        if (known := self.value(condition)) is not None:
            return self.value(a if known else b)
        return self.value(a) if self.value(a) == self.value(b) else None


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

    def is_read_from_a_fixed_array(self, value: Value) -> bool:
        """Whether a bool is a test of array elements, the same in every iteration."""
        operands = [*value.op.operands] if isinstance(value.op, Elementwise | Cast) else []
        operands += [x for each in operands if isinstance(each.op, Cast | Iota) for x in each.op.operands]
        return any(isinstance(x.op, Subtensor | Reduce) for x in (value, *operands)) and self.of([value]) == []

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
