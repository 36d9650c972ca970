"""What the CPU's transformations know of the place where a loop stands."""

from __future__ import annotations

from ..._llvm.target import Target
from ...ir import I64, Check, Function, Type, Value
from ...passes.loops.steps import Scope


class Site(Scope):
    def __init__(self, function: Function, target: Target) -> None:
        super().__init__(function)
        self.target, self.thread_count = target, Value(Type(I64), "threads")
        guards = [op for op in function.body.ops if isinstance(op, Check) and op.error == "Guard"]
        self.guarded = {value for op in guards for value in op.operands}

    @property
    def threads(self) -> Value | None:
        """How many there are, unless a loop around has taken them."""
        return self.thread_count if self.is_outermost else None
