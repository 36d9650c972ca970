"""Follows a value back through the loops and branches that only pass it on."""

from __future__ import annotations

from ...ir import If, Loop, SetSubtensor, Value


class Origins:
    """With `through_writes`, an updated array has the origin of the array it updates: it can live in that memory."""

    def __init__(self, through_writes: bool) -> None:
        self._through_writes = through_writes
        self._known: dict[Value, Value] = {}

    def __call__(self, value: Value) -> Value:
        pending = [value]  # no recursion, since a chain may be as long as the program
        while value not in self._known:
            sources = self._sources(last := pending[-1])
            if unknown := [source for source in sources if source not in self._known]:
                pending += unknown
            else:
                self._known[pending.pop()] = self._origin(last, [self._known[source] for source in sources])
        return self._known[value]

    def stays(self, loop: Loop, k: int) -> bool:
        """Whether each iteration passes on the `k`-th carried value that it was given."""
        return self(loop.body.results[k]) is loop.carried[k]

    def _sources(self, value: Value) -> list[Value]:
        match op := value.op:
            case SetSubtensor() if self._through_writes:
                return [op.x]
            case Loop():
                return [op.init[k := op.results.index(value)], op.body.results[k]]
            case If():
                return [block.results[op.results.index(value)] for block in op.blocks]
        return []

    def _origin(self, value: Value, of_sources: list[Value]) -> Value:
        if isinstance(op := value.op, Loop):
            return of_sources[0] if of_sources[1] is op.carried[op.results.index(value)] else value
        return of_sources[0] if len(set(of_sources)) == 1 else value
