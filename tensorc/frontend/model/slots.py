"""Variables, and the items and attributes of objects. All of these are slots.

A slot that changes inside a region leaves its old value there, to be joined afterwards.
"""

from __future__ import annotations

from dataclasses import field
from typing import Any

from ...ir.core import record
from ..calltime.introspection import fields
from ..trace.region import clock, innermost
from .python_trace import tracer


class Marker:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


UNBOUND = Marker("UNBOUND")  # in a slot that has no value
DEAD = Marker("DEAD")  # in place of a value that cannot be read on this path


@record
class Scope:
    """The variables of one call."""

    names: set[str]
    parent: Scope | None
    variables: dict[str, Any] = field(default_factory=dict)
    born: int = field(default_factory=clock.__next__)
    loads: dict[str, int] = field(default_factory=dict)  # how often the program has read each
    # While a generator runs this scope's loop body, the variables that the loop needs.
    needed: Any = None


class Slot:
    """An item of a list or a dict."""

    __slots__ = ("key", "owner")

    def __init__(self, owner: Any, key: Any) -> None:
        self.owner, self.key = owner, key

    def __hash__(self) -> int:
        return hash((id(self.owner), self.key))

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and other.owner is self.owner and other.key == self.key

    @property
    def born(self) -> int:
        return tracer().born(self.owner)

    def get(self) -> Any:
        return self.owner[self.key]

    def put(self, value: Any) -> None:
        self.owner[self.key] = value

    def assign(self, value: Any) -> None:
        """What an assignment in the program does."""
        self.update(value)

    def update(self, value: Any) -> None:
        """`put`, in a way that the open region can undo."""
        region = innermost()
        if not isinstance(self, Variable):  # only another function's variable counts, and the frame notes that
            tracer().written.append(self.born)
        if region is not None and self not in region.slots and self.born < region.born:
            region.slots[self] = self.get()
        self.put(value)


class Variable(Slot):
    __slots__ = ()

    @property
    def born(self) -> int:
        return self.owner.born

    @property
    def loads(self) -> int:
        return self.owner.loads.get(self.key, 0)

    @property
    def is_a_jump(self) -> bool:
        """Whether it tells how a frame is being left. Each iteration of a loop resets those."""
        return self.key[0] == "$"

    def get(self) -> Any:
        return self.owner.variables.get(self.key, UNBOUND)

    def put(self, value: Any) -> None:
        self.owner.variables[self.key] = value


class Serial(Slot):
    """A storage's number, or 0 if it has none yet. Its copies in containers have it too, and are returned as it."""

    __slots__ = ()

    @property
    def born(self) -> int:
        return self.owner.born

    def get(self) -> Any:
        made = tracer().inputs.arrays.get(self.owner)
        return self.owner.serial if made is None else -1 - tracer().position(made.param)

    def put(self, value: Any) -> None:
        self.owner.serial = value


class Field(Slot):
    """An attribute of an object that the program made."""

    __slots__ = ()

    def get(self) -> Any:
        return fields(self.owner).get(self.key, UNBOUND)

    def put(self, value: Any) -> None:
        if value is not UNBOUND:
            object.__setattr__(self.owner, self.key, value)
        elif self.key in fields(self.owner):
            object.__delattr__(self.owner, self.key)
