"""Store-to-load forwarding: what fusion has made local stays in a register."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Block, Builder, Function, If, Load, Op, Shape, Store, Value
from ..analysis.dependence import apart
from ..analysis.effects import written_by
from ..rewrite import Editor

# Of each array, the latest so many elements are remembered, which keeps the pass linear.
REMEMBERED = 48


def forward_stores(function: Function) -> Function:
    """Reuse what was just loaded or stored, and drop a store that is overwritten before anything can see it."""
    return Forwarder().run(function)


def _latest(table: dict[Value, dict], array: Value) -> list:
    return list(table.get(array, {}).items())[-REMEMBERED:]


class Forwarder(Editor):
    def __init__(self, builder: Builder | None = None) -> None:
        super().__init__(builder)
        self.known: dict[Value, dict[Shape, Value]] = {}
        self.unseen: dict[Value, dict[Shape, Op]] = {}  # stores of this block that nothing has read

    def keep_apart(self, table: dict[Value, dict], array: Value, position: Shape) -> None:
        """Forget the entries that may be at `position`."""
        table[array] = {other: item for other, item in _latest(table, array) if apart(position, other)}

    def rewrite(self, op: Op) -> Sequence[Value]:
        match new := self.translate(op):
            case Load(array, position):
                if position not in self.known.get(array, ()):
                    self.keep_apart(self.unseen, array, position)
                    self.known[array] = dict([*_latest(self.known, array), (position, self.emit(new, op)[0])])
                return [self.known[array][position]]
            case Store():
                return self.store(new, None)
            case If(condition, Block(ops=[Store() as store]), Block(ops=[])) if not op.results:
                return self.store(self.translate(store), condition)
        if not op.blocks and not op.has_effect:
            return self.emit(new, op)
        self.unseen = {}
        changed = set(map(self.value, written_by(op)))
        after = {array: known for array, known in self.known.items() if array not in changed}
        self.known = self.known if isinstance(op, If) else after
        results = self.emit(new, op)
        self.known = after
        return results

    def store(self, new: Op, condition: Value | None) -> Sequence[Value]:
        """Stores to one element become one, even those under a `condition`."""
        assert isinstance(new, Store)
        b, (array, position, value) = self.b, new.fields
        before = self.known.get(array, {}).get(position)
        self.keep_apart(self.known, array, position)
        if not condition or before:
            self.known[array][position] = (
                b.elementwise("where", condition, value, before) if condition and before else value
            )
        if earlier := self.unseen.get(array, {}).get(position):
            b.block.ops.remove(earlier)
            test, old = (earlier.condition, earlier.then.ops[0]) if isinstance(earlier, If) else (None, earlier)
            value = b.elementwise("where", condition, value, old.fields[2]) if condition else value
            condition = condition and test and b.elementwise("bitwise_or", condition, test)
        new = new if value is new.value else new.replace(value=value)
        b.append(If(condition, Block(ops=[new]), Block()) if condition else new)
        self.keep_apart(self.unseen, array, position)
        self.unseen[array][position] = b.block.ops[-1]
        return ()

    def body(self, block: Block) -> tuple[Value, ...]:
        outer, self.known = self.known, dict(self.known)
        results = super().body(block)
        self.known, self.unseen = outer, {}
        return results
