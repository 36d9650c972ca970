"""What the CPU's transformations know of the place where a loop stands."""

from __future__ import annotations

from ..._llvm.target import Target
from ...ir import I64, Function, Type, Value
from ...passes.loops.steps import Scope


class Site(Scope):
    def __init__(self, function: Function, target: Target) -> None:
        super().__init__(function)
        self.target, self.thread_count = target, Value(Type(I64), "threads")

    @property
    def threads(self) -> Value | None:
        """How many there are, unless a loop around has taken them."""
        return self.thread_count if self.is_outermost else None
