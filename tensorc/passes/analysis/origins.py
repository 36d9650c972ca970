"""Follows a value back through the loops and branches that only pass it on."""

from __future__ import annotations

from ...ir import If, Loop, SetSubtensor, Value


class Origins:
    """With `through_writes`, an updated array has the origin of the array it updates: it can live in that memory."""

    def __init__(self, through_writes: bool) -> None:
        self._through_writes = through_writes
        self._known: dict[Value, Value] = {}

    def __call__(self, value: Value) -> Value:
        path = []
        while value not in self._known:
            path.append(value)
            if (earlier := self._step(value)) is None:
                self._known[value] = value
            else:
                value = earlier
        self._known.update(dict.fromkeys(path, self._known[value]))
        return self._known[value]

    def stays(self, loop: Loop, k: int) -> bool:
        """Whether each iteration passes on the `k`-th carried value that it was given."""
        return self(loop.body.results[k]) is loop.carried[k]

    def _step(self, value: Value) -> Value | None:
        match op := value.op:
            case SetSubtensor() if self._through_writes:
                return op.x
            case Loop() if self.stays(op, k := op.results.index(value)):
                return op.init[k]
            case If():
                first, second = (self(block.results[op.results.index(value)]) for block in op.blocks)
                return first if first is second else None
        return None
