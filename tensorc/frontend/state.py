"""The Python side of a trace: variables, and the items and attributes of objects.

All of these are slots. A slot that changes inside a region leaves its old value there, to be joined afterwards.
A change that slots cannot describe, such as growing a list, makes the regions around it unroll.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..ir import I64, Constant, Location, Op, Type, Value
from ..ir.signature import Signature
from .context import LONGEST, NeedsValue, Trace, TraceBuilder, current, unsupported
from .region import clock, innermost, opened_since

if TYPE_CHECKING:
    from .inputs import Inputs
    from .outside import Outside

# Limits on one compilation. They are far above real use, and stop a runaway early.
MAX_UNROLLED = 10_000  # iterations of one loop
MAX_STATEMENTS = 200_000  # after unrolling and inlining
MAX_OPERATIONS = 200_000
MAX_NESTING = 48  # of regions, and of calls

# When the objects that a program is given were made.
BEFORE_THE_CALL = -1
_FIRST_PARAM = -(1 << 40)


class Marker:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


UNBOUND = Marker("UNBOUND")  # in a slot that has no value
DEAD = Marker("DEAD")  # in place of a value that cannot be read on this path


class Restart(BaseException):
    """Trace again from the top, knowing something new."""


class Fails(BaseException):
    """The program always raises here, and the operation that does so has been emitted."""


class NeedsUnrolling(NeedsValue):
    """Something cannot be done in a region. `sites` are regions to do without; `symbols` point to more of them."""

    def __init__(self, reason: str, way_out: str, symbols: Sequence[Value] = (), sites: Iterable[Hashable] = ()):
        super().__init__(symbols, reason)
        self.args = unsupported(reason, way_out).args
        self.sites = tuple(sites)


def too_large(what: str, limit: int) -> Exception:
    return unsupported(
        f"the program has more than {limit} {what} after unrolling and inlining",
        "loop over ranges or arrays, which do not unroll, or compile it in parts",
    )


class CountingBuilder(TraceBuilder):
    count = 0
    # Finds the present line, where no evaluator keeps `location` up to date.
    locate: Callable[[], Location | None] | None = None

    def append(self, op: Op) -> None:
        self.count += 1
        if self.count > MAX_OPERATIONS:
            raise too_large("operations", MAX_OPERATIONS)
        if self.locate:
            self.location = self.locate()
        super().append(op)


class Tracer(Trace):
    """A trace of Python code."""

    inputs: Inputs
    outside: Outside

    def __init__(self, static: dict[Hashable, NeedsValue]) -> None:
        super().__init__()
        self.builder: CountingBuilder = CountingBuilder()
        self._top, self._top_facts = self.builder.block, self.builder.facts
        # The loops and branches to resolve while tracing, each with the reason.
        self.static = static
        # The loop or branch that made each parameter and result of a region.
        self.origins: dict[Value, Hashable] = {}
        # The place in the program: a node, and the site of the call that it is in.
        self.site: Hashable = None
        self.calls = self.statements = self.stores = 0
        self.raises = 0  # how many `assert`s, and `if`s that may end in `raise`, have been traced
        self.may_leave_generator = False  # whether the loop over the running generator has a `break` or a `return`
        self.signature = Signature(0, ())
        # What code without source sees of each object, by id.
        self.proxies: dict[int, Any] = {}
        self._package: str | None = None
        # Holding each object keeps its id its own.
        self._births: dict[int, tuple[Any, int]] = {}
        self._frozen: dict[int, tuple[Any, Hashable]] = {}

    def call(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        from .calls import call

        return call(fn, args, kwargs)

    def known(self, x: Any) -> Any:
        from .objects import known

        return known(x)

    def file_of(self, fn: Any) -> str | None:
        """The file to report for a function's lines. Inside a library, the caller's line is of more use."""
        file, package = fn.__code__.co_filename, str(fn.__globals__.get("__name__")).partition(".")[0]
        self._package = self._package or package
        return None if package != self._package and "site-packages" in file else file

    def param(self, type: Type, name: str) -> Value:
        """A new parameter of the function, even from inside a region."""
        value = Value(type, name)
        value.order = (_FIRST_PARAM + len(self._top.params), 0)  # before all that could be defined from it
        self._top.params += (value,)
        return value

    def position(self, param: Value) -> int:
        return param.order[0] - _FIRST_PARAM

    def constant(self, data: np.ndarray) -> Value:
        """A constant that is in scope everywhere."""
        op = Constant(data).defining([Value(Type(data.dtype, data.shape))])
        self._top.ops.insert(self._guards, op)
        return op.result

    def size_param(self, name: str) -> Value:
        value = self.param(Type(I64), name)
        self._top_facts.assume(value.size)
        self.limits[value] = LONGEST
        return value

    def made(self, thing: Any) -> Any:
        """Note that a mutable object exists from now on."""
        if id(thing) not in self._births:
            self._births[id(thing)] = thing, next(clock)
        return thing

    def born(self, thing: Any) -> int:
        return self._births.get(id(thing), (None, BEFORE_THE_CALL))[1]

    def freeze(self, container: Any, site: Hashable) -> None:
        """Refuse changes to a container that may or may not be the same object as another."""
        self._frozen[id(container)] = container, site

    def check_not_frozen(self, container: Any) -> None:
        if id(container) in self._frozen:
            raise NeedsUnrolling(
                f"this {type(container).__name__} is changed, but which object it is depends on a branch or a loop",
                "build a new one instead of changing it",
                sites=[self._frozen[id(container)][1]],
            )

    def restructure(self, thing: Any, what: str) -> None:
        """Allow a change to `thing` that cannot be undone. `what` says which."""
        self.check_not_frozen(thing)
        if sites := [region.site for region in opened_since(self.born(thing))]:
            raise NeedsUnrolling(
                f"{what} inside a branch or a loop that depends on data",
                "make an array beforehand and assign to its elements",
                sites=sites,
            )


def tracer() -> Tracer:
    return cast(Tracer, current())


def place(error: BaseException) -> Location | None:
    """The line that raised `error`: the present one, when first asked."""
    return vars(error).setdefault("_tensorc_location", current().builder.location)


def locate(error: BaseException, where: str) -> None:
    """Add the user's line to an error's message."""
    if len(error.args) <= 1 and type(error).__str__ is Exception.__str__ and all(type(x) is str for x in error.args):
        error.args = (f"{error}{where}",)
    else:
        error.add_note(where.lstrip("\n"))


@dataclass(eq=False)
class Scope:
    """The variables of one call."""

    names: set[str]
    parent: Scope | None
    variables: dict[str, Any] = field(default_factory=dict)
    born: int = field(default_factory=clock.__next__)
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
        if region is not None and self not in region.slots and self.born < region.born:
            region.slots[self] = self.get()
        self.put(value)


class Variable(Slot):
    __slots__ = ()

    @property
    def born(self) -> int:
        return self.owner.born

    def get(self) -> Any:
        return self.owner.variables.get(self.key, UNBOUND)

    def put(self, value: Any) -> None:
        self.owner.variables[self.key] = value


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


def fields(instance: Any) -> dict[str, Any]:
    """The attributes that an instance holds itself, in its dict or in `__slots__`."""
    state = object.__getstate__(instance) or {}
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state  # type: ignore[return-value]
