"""Traced arrays. An array is a storage and an index into it, so a view is just another index.

    t = x + 1         Array(Storage(%t), (i0, i1))
    t[1:, 0]          Array(the same storage, (i0 + 1, 0))

Reading takes the storage's present value, and writing gives it a new one. That is how views see each other's writes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...ir import Index, Shape, Size, Value, sizes
from ..trace.active import builder, current
from ..trace.refusals import unsupported
from ..trace.storage import Storage
from .operand import Operand
from .scalars import Scalar


class Array(Operand):
    __slots__ = ("__weakref__", "block", "index", "part", "storage", "writeable")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, storage: Storage, index: Index | None = None, writeable: bool = True, part: str = "") -> None:
        self.storage = storage
        self.index = index or Index.identity(storage.shape)
        self.writeable = writeable
        self.part = part  # "real" or "imag", in a view of half of each complex element
        self.origin = None
        self.block = builder().block

    @staticmethod
    def of(value: Value) -> Array:
        """A new array with these contents."""
        if value.rank:
            return Array(Storage(value))
        return Array(Storage(builder().full((1,), value)), Index((0,)))

    @property
    def dtype(self) -> np.dtype:
        dtype = self.storage.dtype
        return np.finfo(dtype).dtype if self.part else dtype

    @property
    def swapped(self) -> bool:
        return self.storage.swapped

    def with_byte_order(self, swapped: bool) -> Array:
        """This new array, marked as one to which NumPy gives the other byte order, or not."""
        self.storage.swapped = swapped
        return self

    @property
    def sizes(self) -> Shape:
        return self.index.shape

    @property
    def python_type(self) -> type:
        return np.ndarray

    # Views

    def view_at(self, index: Index, writeable: bool = True) -> Array:
        """The view whose element at `i` is this array's at `index(i)`."""
        return Array(self.storage, self._locate(index), self.writeable and writeable, self.part)

    def transposed(self, axes: Sequence[int]) -> Array:
        if list(axes) == list(range(self.ndim)):
            return self
        coordinates = tuple(sizes.axis(axes.index(k)) for k in range(self.ndim))
        return self.view_at(Index(coordinates, tuple(self.sizes[k] for k in axes)))

    def _locate(self, index: Index | None) -> Index:
        """Where an index into this array points in its storage."""
        if index is None:
            return self.index
        if self.index.coordinates == sizes.axes(self.ndim):
            return index
        found = self.index.then(index)
        if not any(map(_divides_an_axis, self.index.coordinates)):
            return found
        facts = builder().facts.child()
        for k, length in enumerate(found.shape):
            facts.assume_below(sizes.axis(k), length)
        return Index(tuple(facts.simplify(sizes.cancel_remainders(c)) for c in found.coordinates), found.shape)

    # Contents

    def read(self, index: Index | None = None) -> Value:
        return self._part_of(self.storage.read(self._locate(index)))

    def write(
        self,
        value: Value,
        index: Index | None = None,
        combine: str = "",
        unique: bool = True,
        where: Value | None = None,
    ) -> None:
        """Write a scalar, or an array of the index's shape, of this array's dtype. `where` is a mask of that shape."""
        self.check_writeable()
        index = self._locate(index)
        if self.part:
            if combine:
                raise unsupported(f"{combine}.at on .{self.part} cannot be compiled", "apply it to the complex array")
            value = self._with_part(self.storage.read(index), value)
        self.storage.write(index, value, combine, unique, where)

    def update_each(self, index: Index, new: Callable[[Value, Index], Value]) -> None:
        """Replace the elements at `index` one by one, each by `new(element, its position in the index)`."""
        self.check_writeable()
        b, storage, index = builder(), self.storage, self._locate(index)
        places = [_as_values(coordinate, index) for coordinate in index.coordinates]

        def step(k: Size, contents: Value) -> list[Value]:
            here = Index(sizes.unflatten(k, index.shape))
            element = Index(tuple(b.subtensor(place, here).size for place in places))
            old = storage.load(contents, element)
            value = self._with_part(old, new(self._part_of(old), here))
            return [storage.store(contents, element, value, unique=True)]

        storage.advance(b.loop(sizes.product(index.shape), [storage.value], step)[0], index)

    def _part_of(self, whole: Value) -> Value:
        return builder().elementwise(self.part, whole) if self.part else whole

    def _with_part(self, whole: Value, value: Value) -> Value:
        if not self.part:
            return value
        b = builder()
        parts = [value if name == self.part else b.elementwise(name, whole) for name in ("real", "imag")]
        return b.elementwise("complex", *parts)

    def check_writeable(self) -> None:
        if self.storage.is_strided and not self.writeable:
            raise unsupported("a write to a view from as_strided cannot be compiled", "write to the array itself")
        if not self.writeable:
            raise ValueError("assignment destination is read-only")
        if self.storage.writeable_if is not None:
            current().require_true(self.storage.writeable_if, ValueError, "assignment destination is read-only")

    def is_view_of_same(self, other: object) -> bool:
        """Whether both name the same elements of the same memory."""
        return (
            isinstance(other, Array)
            and self.storage is other.storage
            and (self.index, self.part) == (other.index, other.part)
        )

    # Python's protocols

    if TYPE_CHECKING:  # see `library/protocols.py`

        def __setitem__(self, key: Any, value: Any) -> None: ...

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return current().pin(self.sizes[0], "the length of an array that Python iterates over")

    def __iter__(self) -> Iterator[Any]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return (self[k] for k in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())


def _divides_an_axis(coordinate: Size) -> bool:
    return any(
        isinstance(atom, sizes.Call) and any(isinstance(symbol, sizes.Axis) for symbol in atom.symbols)
        for atom in sizes.atoms(coordinate)
    )


def _as_values(coordinate: Size, index: Index) -> Value:
    """A coordinate at every position of its index."""
    if not Index((coordinate,)).arrays:
        return builder().iota(coordinate, index.shape)
    calls: dict[str, Any] = {"floordiv": np.floor_divide, "mod": np.remainder, "negative": lambda x: (x < 0) * 1}
    calls |= {"min": np.minimum, "max": np.maximum}

    def leaf(symbol: Any) -> Any:
        return wrap(builder().iota(symbol.size, index.shape) if isinstance(symbol, sizes.Axis) else symbol)

    return sizes.evaluate(coordinate, leaf, lambda fn, *args: calls[fn](*args)).read()


def wrap(value: Value) -> Any:
    """A result as NumPy gives it: a scalar if it has no axes, and otherwise a new array."""
    return Array.of(value) if value.rank else Scalar(value)
