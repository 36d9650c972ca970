"""The shape of the IR: values, operations, blocks and functions.

An operation is a dataclass. Its operands, the sizes it mentions, its regions and its text all follow from its
fields, so a new one declares only its fields, its result type and its meaning.
"""

from __future__ import annotations

import dataclasses
import operator
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np

from . import sizes
from .sizes import Poly, Shape, Size

DTYPES: dict[str, np.dtype] = {"bool": np.dtype(bool)} | {
    f"{kind}{8 * width}": np.dtype(f"{kind}{width}")
    for kind, widths in {"i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (2, 4, 8), "c": (8, 16)}.items()
    for width in widths
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
BOOL, I64, F32, F64 = (DTYPES[name] for name in ("bool", "i64", "f32", "f64"))
V = TypeVar("V")


class cached_property(Generic[V]):
    """Before Python 3.12, that of `functools` takes a lock, which was 5% of a compilation."""

    def __init__(self, compute: Callable[[Any], V]) -> None:
        self.compute, self.name = compute, compute.__name__

    def __get__(self, instance: Any, owner: type) -> V:
        if instance is None:
            raise AttributeError(self.name)
        setattr(instance, self.name, found := self.compute(instance))
        return found


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def record(cls: type[V]) -> type[V]:
    """A dataclass that compares by identity. Each method that `dataclass` writes adds 0.1 ms to a first compilation."""

    def first_time(self: V, *args: Any, **kwargs: Any) -> None:
        cls.__init__ = _initialiser(cls)  # type: ignore[method-assign]
        cls.__init__(self, *args, **kwargs)

    cls.__doc__ = cls.__doc__ or cls.__name__
    if "__repr__" not in vars(cls):
        cls.__repr__ = _with_fields  # type: ignore[method-assign]
    cls.__init__ = first_time  # type: ignore[method-assign,assignment]
    return dataclass(init=False, eq=False, repr=False)(cls)


def _initialiser(cls: Any) -> Any:
    """The `__init__` that `dataclass` would have written."""
    fields = [each for each in dataclasses.fields(cls) if each.init]
    factories = {each.name: each.default_factory for each in fields if each.default_factory is not MISSING}
    lines = [f"def __init__(self, {', '.join(each.name for each in fields)}):"]
    lines += [f"if {name} is MISSING: {name} = factories[{name!r}]()" for name in factories]
    lines += [f"self.{each.name} = {each.name}" for each in fields] or ["pass"]
    exec("\n ".join(lines), scope := {"MISSING": MISSING, "factories": factories})
    made: Any = scope["__init__"]
    made.__defaults__ = tuple(each.default for each in fields if each.default is not MISSING or each.name in factories)
    return made


@dataclass_transform(frozen_default=True)
def value_record(cls: type[V]) -> type[V]:
    """One that compares by its fields, which nobody may change."""
    made: Any = record(cls)
    fields = operator.attrgetter(*(each.name for each in dataclasses.fields(made)))
    made.__eq__ = lambda self, other: fields(self) == fields(other) if type(other) is type(self) else NotImplemented
    made.__hash__ = lambda self: hash(fields(self))
    return made


@reprlib.recursive_repr()
def _with_fields(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in dataclasses.fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


class IRError(Exception):
    """Ill-formed IR: bad text, or a bug in whatever built it."""


class UnsupportedError(Exception):
    """The program is valid Python, but cannot be compiled. The message gives the line, the reason and a way out."""

    __module__ = "tensorc"


class Location(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int
    function: str


class Type(NamedTuple):
    """An array. Rank 0 is a scalar, which lives in a register."""

    dtype: np.dtype
    shape: Shape = ()


SCALARS = {dtype: Type(dtype) for dtype in DTYPES.values()}


class Value(sizes.Atom):
    """Defined once, by an operation or as a block's parameter. An i64 value can also be an atom of a size."""

    __slots__ = ("dtype", "name", "op", "rank", "shape", "type")

    def __init__(self, type: Type, name: str = "") -> None:
        self.name, self._size = name, None
        self.op: Op | None = None
        self.order = (next(sizes.serial), 0)
        self.type, self.dtype, self.shape, self.rank = type, type.dtype, type.shape, len(type.shape)

    def retype(self, type: Type) -> None:
        """Only before its first use, for a type that mentions values which were made with it."""
        self.type, self.dtype, self.shape, self.rank = type, type.dtype, type.shape, len(type.shape)

    def __repr__(self) -> str:
        return f"%{self.name or self.order[0]}"


@value_record
class Index:
    """For each position `(i0, i1, ...)` within `shape`, a position in another array.

    This one idea is slicing, transposing, broadcasting, reshaping, windowing and gathering:

        x[1:, ::2].T    is  Index((i1 + 1, 2*i0), ...)
        x[rows]         is  Index((%rows, i1), ...)

    An i64 array in a coordinate has the index's shape and stands for its own element at that position.
    Coordinates are always in bounds: whoever builds an index emits the checks.
    """

    coordinates: tuple[Size, ...]
    shape: Shape = ()

    @staticmethod
    def identity(shape: Shape) -> Index:
        return Index(sizes.axes(len(shape)), shape)

    def is_identity(self, shape: Shape) -> bool:
        if self.shape != shape:
            return False
        axes = sizes.axes(len(shape))
        return self.coordinates == axes or all(
            c == axis or (c == 0 and n == 1) for c, axis, n in zip(self.coordinates, axes, shape, strict=True)
        )

    @property
    def arrays(self) -> list[Value]:
        return [s for s in sizes.symbols(*self.coordinates) if isinstance(s, Value) and s.rank]

    def at(self, position: Sequence[Size]) -> tuple[Size, ...]:
        """The coordinates for one position. Index arrays are left as they are."""
        bound = {sizes.axis_atom(k): p for k, p in enumerate(position)}
        return tuple(sizes.substitute(c, bound) for c in self.coordinates)

    def then(self, outer: Index) -> Index:
        """The index of `x[self][outer]` into `x`. `self` must have no index arrays."""
        return Index(self.at(outer.coordinates), outer.shape)


@record
class Block:
    """Straight-line code. It may use any value that is defined before it in an enclosing block."""

    params: tuple[Value, ...] = ()
    ops: list[Op] = field(default_factory=list)
    results: tuple[Value, ...] = ()

    def walk(self) -> list[Op]:
        """Every operation, nested ones after their parent."""
        found: list[Op] = []
        for op in self.ops:
            found.append(op)
            for block in op.blocks:
                found += block.walk()
        return found

    def captures(self) -> dict[Value, None]:
        """The outer values that the block uses, in order."""
        used: dict[Value, None] = {}
        for param in self.params:
            if param.rank:
                _collect(param.shape, used)
        defined = list(self.params)
        for op in self.ops:
            used.update(op.uses)
            defined += op.results
        used.update(dict.fromkeys(self.results))
        for value in defined:
            used.pop(value, None)
        return used


class Op:
    """An operation. It does not change once it is in a block."""

    name: ClassVar[str]
    field_names: ClassVar[tuple[str, ...]]
    block_names: ClassVar[tuple[str, ...]]
    results: tuple[Value, ...] = ()
    location: Location | None = None

    def infer(self) -> Sequence[Type] | None:
        """The result types, or None if whoever builds the operation states them. Raises `IRError`."""
        raise NotImplementedError

    def evaluate(self, frame: Any) -> Any:
        """The operation's meaning in NumPy: its result, or a tuple of them. `frame` is the interpreter's."""
        raise NotImplementedError

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def fields(self) -> tuple[Any, ...]:
        return tuple([getattr(self, name) for name in self.field_names])

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return tuple([getattr(self, name) for name in self.block_names])

    @cached_property
    def inside(self) -> list[Op]:
        """Every operation in the blocks, at any depth. Not for a trace, whose blocks are still being edited."""
        return [x for block in self.blocks for op in block.ops for x in ((op, *op.inside) if op.blocks else (op,))]

    @cached_property
    def is_innermost(self) -> bool:
        return not any(op.blocks for block in self.blocks for op in block.ops)

    @cached_property
    def operands(self) -> dict[Value, None]:
        """The values in the fields, those inside sizes included."""
        return _collect(self.fields, {})

    @cached_property
    def uses(self) -> dict[Value, None]:
        """Everything that must be defined first: operands, captures, and the sizes of the results."""
        if not self.blocks and (not self.results or (len(self.results) == 1 and not self.results[0].rank)):
            return self.operands
        found = dict(self.operands)
        for block in self.blocks:
            found.update(block.captures())
        for result in self.results:
            if result.rank:
                _collect(result.shape, found)
        for result in self.results:
            found.pop(result, None)
        return found

    @cached_property
    def has_effect(self) -> bool:
        """Whether it must run even if nothing uses its results."""
        return any(op.has_effect for block in self.blocks for op in block.ops)

    def mapped(self, value: Callable[[Value], Value], size: Callable[[Size], Size]) -> Self:
        """A copy on other values and sizes, with the same blocks. The commonest operations have quicker ways."""
        return type(self)(*map_field(self.fields, value, size))

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. It has no results until it is emitted or `defining` gives it some."""
        new = type(self)(*map(changes.get, self.field_names, self.fields))
        new.location = self.location
        return new

    def defining(self, results: Sequence[Value]) -> Self:
        self.results = tuple(results)
        for result in results:
            result.op = self
        return self


def _collect(items: tuple[Any, ...], found: dict[Value, None]) -> dict[Value, None]:
    for item in items:
        if (kind := type(item)) is Value:
            found[item] = None
        elif kind is tuple:
            _collect(item, found)
        elif kind is Poly:
            for symbol in item.symbols:
                if type(symbol) is Value:
                    found[symbol] = None
        elif kind is Index:
            _collect(item.coordinates + item.shape, found)
    return found


_PLAIN = frozenset([int, bool, str, type(None), Block])


def map_field(item: Any, value: Callable[[Value], Value], size: Callable[[Size], Size]) -> Any:
    """Rebuild a field with its values and sizes replaced. Blocks are left alone."""
    kind = type(item)
    if kind is tuple:
        mapped = []
        for x in item:
            inner = type(x)
            mapped.append(value(x) if inner is Value else x if inner in _PLAIN else map_field(x, value, size))
        return tuple(mapped)
    if kind is Value:
        return value(item)
    if kind is Poly:
        return size(item)
    if kind is Index:
        return Index(tuple(map(size, item.coordinates)), tuple(map(size, item.shape)))
    return item


OPS: dict[str, type[Op]] = {}
T = TypeVar("T", bound=Op)


@dataclass_transform(eq_default=False)
def op(cls: type[T]) -> type[T]:
    """Declare an operation. Its name in text is the class's, in snake case."""
    made: Any = record(cls)
    made.name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
    made.field_names = tuple(f.name for f in dataclasses.fields(made))
    # Quicker ways to the same answers, since every pass asks them of every operation.
    made.fields = property(operator.attrgetter(*made.field_names)) if len(made.field_names) > 1 else vars(Op)["fields"]
    made.mapped = vars(made).get("mapped", Op.mapped)  # that of a base would miss a field
    made.block_names = tuple(f.name for f in dataclasses.fields(made) if "Block" in str(f.type))
    if not made.block_names:
        made.blocks, made.is_innermost = (), True
        made.has_effect = getattr(made, "has_effect", False)  # unless it declares that itself
    OPS[made.name] = made
    return made


def require(condition: object, message: str) -> None:
    if not condition:
        raise IRError(message)


@record
class Function:
    """A program. Its array parameters never overlap, and their sizes are ints or polynomials of i64 parameters.

    `writes` lists the parameters that the program changes. Their final values are the last results of `body`,
    after the returned ones. `strides`, in elements, describes the parameters that are not dense and row-major.
    Once `lowered`, arrays are memory: stores have made the writes, and only the returned results remain.
    Once `scheduled`, it is for one target, and no pass applies to it.
    """

    name: str
    body: Block
    writes: tuple[Value, ...] = ()
    strides: Mapping[Value, Shape] = field(default_factory=dict)
    lowered: bool = False
    scheduled: bool = False

    @property
    def params(self) -> tuple[Value, ...]:
        return self.body.params

    @property
    def returned(self) -> tuple[Value, ...]:
        results = self.body.results
        return results if self.lowered else results[: len(results) - len(self.writes)]

    def with_body(self, body: Block) -> Function:
        return dataclasses.replace(self, body=body)
