"""Leaves to the host the draws that a target cannot make itself."""

from __future__ import annotations

from collections.abc import Container, Sequence

from ...ir import Draw, Op, Value
from ..rewrite import Rewriter


class DrawsOnHost(Rewriter):
    def __init__(self, kinds: Container[tuple[str, bool]]) -> None:
        super().__init__()
        self.kinds = kinds

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Draw) and op.kind in self.kinds:
            return self.emit(self.translate(op.as_host_call()), op)
        return self.copy(op)
