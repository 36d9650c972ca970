"""Stand-ins: what an expression can be besides a plain Python object, a traced array or a traced scalar."""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ...ir import Location, Size, Value
from ...ir.core import record
from ...ir.signature import Computed, Source
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar
from ..calltime.introspection import NUMBERS
from ..trace.active import builder, current
from ..trace.conditions import supposing
from ..trace.refusals import NeedsUnrolling
from ..trace.stand_in import StandIn
from .python_trace import tracer
from .slots import UNBOUND, Scope

if TYPE_CHECKING:
    from ..capture.changes import Edit
    from ..evaluator.frames import Home
    from .liveness import Outline


def is_number(x: Any) -> bool:
    return isinstance(x, (*NUMBERS, Scalar))


class Callee(StandIn):
    """Callable from library code, such as `sorted` or `tensorc.grad`."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return current().call(self, *args, **kwargs)


class Wrapper(Callee):
    """What a decorator such as `np.vectorize` has made of a function, in compiled code."""

    def apply(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


@record
class OutsideObject(Callee):
    """A mutable object from outside the call. Whatever is read from it is guarded, and changes wait for the run."""

    source: Source
    example: Any
    name: str
    mode: str  # how the numbers within it are treated; see `capture/inputs.py`
    read: dict[Any, Any] = field(default_factory=dict)
    changed: dict[Any, Any] = field(default_factory=dict)
    # By slot: when it was first assigned, and whether it has been on this path. See `capture/changes.py`.
    written: dict[Any, tuple[int, Any]] = field(default_factory=dict)
    # For a list, a dict or a set: a copy to work on, once all of it is needed; until then, the items assigned.
    contents: Any = None
    stored: dict[Any, Any] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    sources: dict[int, Source] = field(default_factory=dict)  # of the items read, by id

    python_type = property(lambda self: type(self.example))

    def name_of(self, member: str) -> str:
        return self.name if type(self.example) is types.CellType else f"{self.name}.{member}".removeprefix(".")


class HostObject(Callee):
    """What a host call made, such as a sparse matrix. At call time it is the only item of the list at `source`."""

    python_type = property(lambda self: type(self.example))

    def __init__(self, example: Any) -> None:
        self.example, self.source = example, Computed(list, ())
        self.shares: list[Any] = []  # storages that go stale with the arrays that it may hold
        self.cell = OutsideObject(self.source, None, "", "")


@record
class Closure(Callee):
    """A function whose `def` or `lambda` was traced."""

    python_type = types.FunctionType

    outline: Outline
    home: Home
    scope: Scope | None
    defaults: tuple[Any, ...] = ()
    keyword_defaults: dict[str, Any] = field(default_factory=dict)
    wrapped: Any = None  # what `functools.wraps` has named it after

    def attribute(self, name: str) -> Any:
        return getattr(self.outline.node, "name", "<lambda>") if name == "__name__" else super().attribute(name)


@record
class Method(Callee):
    """A built-in method of an object whose changes have to be watched."""

    python_type = types.BuiltinMethodType

    owner: Any
    name: str


@record
class Text(StandIn):
    """A string that holds traced values. It is `fn(*args)`, once those are known."""

    python_type = str

    fn: Callable[..., Any]
    args: tuple[Any, ...]


class DeferredException(Text):
    """An exception whose arguments hold traced values."""

    python_type: Any = property(lambda self: self.args[0])
    has_effects = False  # whether making it may have, so that it must be made even if no handler looks at it


class Emulated(StandIn):
    """A container that lives at run time, or a view of one. See `growing/`."""

    source: Source | None = None  # of one from outside

    def refuse(self, use: str) -> NoReturn:
        reason = f"a {self.python_type.__name__} that a loop or a test on data changes cannot be {use}"
        raise NeedsUnrolling(reason, "loop over it, or make an array of it")

    def attribute(self, name: str) -> Any:
        return Method(self, name) if callable(getattr(self.python_type, name)) else super().attribute(name)

    def reference(self) -> tuple[Any, Size]:
        """Its pool and its number there, for another container to hold."""
        self.refuse("kept in a container")

    def deferred(self) -> Text:
        """How to make Python's own object of it, as it is now."""
        self.refuse("returned or printed")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.refuse("used as an array here")


@record
class Super(StandIn):
    python_type = super

    start: type
    instance: Any


@record
class TaggedUnion(StandIn):
    """One of several things that have no common type, such as None or an array. `tag` tells which."""

    python_type = object

    tag: Value
    options: dict[int, Any]
    location: Location | None
    # Where the option is a number, its exact value, if several are and one dtype holds them all.
    carrier: Value | None = None

    def has(self, tag: int) -> Value:
        return builder().compare("equal", self.tag.size, tag)

    def without(self, unwanted: Any, error: type[Exception], message: str) -> Any:
        """What is left after a run-time check that this is not `unwanted`."""
        for tag, option in self.options.items():
            if option is unwanted:
                current().require_true(builder().elementwise("invert", self.has(tag)), error, message)
        return self.among([tag for tag, option in self.options.items() if option is not unwanted])

    def among(self, tags: Sequence[int]) -> Any:
        """What this is where it is known to have one of `tags`."""
        if len(tags) == 1:
            return self.options[tags[0]]
        if len(tags) == len(self.options):
            return self
        return TaggedUnion(self.tag, {tag: self.options[tag] for tag in tags}, self.location, self.carrier)

    @property
    def conflicts(self) -> bool:
        """Whether the options are arrays or numbers of different ranks, which no use of it could accept."""
        return len({getattr(x, "ndim", 0) for x in self.options.values() if isinstance(x, (Operand, *NUMBERS))}) > 1

    def refuse(self, *use: Any, **options: Any) -> NoReturn:
        raise self.refusal()

    __array__ = __bool__ = refuse

    def refusal(self, name: str = "a value") -> Exception:
        where = f" after line {self.location.line}" if self.location else ""
        options = " or ".join(describe(x) for x in self.options.values() if x is not UNBOUND)
        reason = f"{name} is {options}{where}, depending on the path taken"
        return NeedsUnrolling(reason, "give it one dtype and rank on every path", [self.tag])


def narrowed(x: Any) -> Any:
    """`x` without the options that the open branches rule out, as `if x is not None` does one."""
    if type(x) is not TaggedUnion:
        return x
    assumed = tracer().assumptions()
    tags = [tag for tag in x.options if all(supposing(c, x.tag.size, tag) in (None, truth) for c, truth in assumed)]
    return x.among(tags) if tags else x


def bound(x: Any, name: str, error: type[Exception] = UnboundLocalError) -> Any:
    """The value of a slot, which must have one."""
    x = narrowed(x)
    if x is UNBOUND or type(x) is TaggedUnion:
        message = f"cannot access '{name}' where it is not associated with a value"
        if not isinstance(x, TaggedUnion):
            raise error(message)
        x = x.without(UNBOUND, error, message)
        if type(x) is TaggedUnion and x.conflicts:
            raise x.refusal(f"`{name}`")
    return x


def present(x: Any, error: type[Exception] = TypeError) -> Any:
    """`x`, for a use that None could not have."""
    if type(x) is TaggedUnion:
        return x.without(None, error, "a value is None where an array, a number or an object is needed")
    return x


def definite(x: Any, error: type[Exception] = TypeError) -> Any:
    """`present`, for a use that needs a single type."""
    if type(x := present(x, error)) is TaggedUnion:
        raise x.refusal()
    return x


def describe(x: Any) -> str:
    if isinstance(x, Operand) and x.python_type is np.ndarray:
        return f"an array of {x.declared_dtype} with rank {x.ndim}"
    if is_number(x):
        return f"a scalar of type {type_of(x).__name__}"
    if x is None or isinstance(x, str):
        return repr(x)
    return f"a {type_of(x).__name__}" + (f" of {len(x)}" if isinstance(x, tuple | list | dict) else "")


def type_of(x: Any) -> type:
    """`type(x)` as the program sees it."""
    return x.python_type if isinstance(x, Operand | StandIn) else type(x)


class LocalGenerator(StandIn):
    """A random generator that the program makes. At call time it is the only item of the list at `source`."""

    python_type: Any = property(lambda self: self.kind)

    def __init__(self, kind: type) -> None:
        self.kind, self.source = kind, Computed(list, ())
        tracer().made(self)
