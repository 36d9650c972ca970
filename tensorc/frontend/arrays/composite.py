"""Arrays and scalars of dtypes that the IR lacks, held as arrays of those that it has.

    datetime64[s][n]                    the ticks: i64[n]
    [("m", f8), ("at", f8, (2,))][n]    one array for each field: f64[n] and f64[n, 2]

Indexing applies to each part. Whatever else needs the elements is in `library/composites.py`, or is refused.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir import Shape, Value
from ..trace.refusals import unsupported
from .array import Array
from .operand import Operand


@functools.cache
def _canonical(dtype: np.dtype) -> np.dtype:
    """Equal dtypes are one object, so that paths which have them can join."""
    return dtype


class Composite(Operand):
    """`kind` is the class of the object. A part is None for a field of text or objects, which cannot be used."""

    __hash__ = None  # type: ignore[assignment]

    origin = None

    def __init__(self, dtype: np.dtype, parts: Sequence[Any], kind: type = np.ndarray) -> None:
        self.element, self.parts, self.kind = _canonical(dtype), tuple(parts), kind

    @property
    def dtype(self) -> np.dtype:
        return self.element

    @property
    def python_type(self) -> type:
        return self.kind

    @property
    def sizes(self) -> Shape:
        k, part = next((k, part) for k, part in enumerate(self.parts) if part is not None)
        return part.sizes[: part.ndim - (self.dtype[k].ndim if self.dtype.names else 0)]

    def read(self) -> Value:
        if self.dtype.names:
            raise unsupported("this use of a structured array cannot be compiled", "use its fields")
        raise unsupported(f"this use of {self.dtype} cannot be compiled", "use its ticks, .astype(np.int64)")

    def field(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise ValueError(f"no field of name {name}")
        if (part := self.parts[self.dtype.names.index(name)]) is None:  # type: ignore[union-attr]
            raise unsupported(
                f"the field {name!r} is of dtype {self.dtype[name]}, which cannot be compiled",
                "pass an array without it",
            )
        return part

    def all_parts(self) -> list[Any]:
        return [*map(self.field, self.dtype.names)] if self.dtype.names else [*self.parts]

    def each(self, change: Callable[[Any], Any]) -> Composite:
        parts = [None if part is None else change(part) for part in self.parts]
        return of_ticks(parts[0], self.dtype) if not self.dtype.names else Composite(self.dtype, parts, self.kind)

    def __getitem__(self, key: Any) -> Any:
        if not self.dtype.names:
            return self.each(lambda ticks: ticks[key])
        if isinstance(key, str) or (issubclass(self.kind, np.void) and type(key) is int):
            part = self.field(key if isinstance(key, str) else self.dtype.names[key])
            return part[()] if issubclass(self.kind, np.void) and not part.ndim else part
        if isinstance(key, list) and key and isinstance(key[0], str):
            raise unsupported("a list of fields cannot be compiled", "take them one by one")
        found = self.each(lambda part: part[self.key_of(part, key)])
        if not found.ndim and not any(item is ... for item in (key if isinstance(key, tuple) else (key,))):
            found.kind = np.record if self.kind is np.recarray else np.void  # still a view, as NumPy's is
        return found

    def key_of(self, part: Any, key: Any) -> tuple[Any, ...]:
        """The key for a part, which may have further axes. It gives an array even for one element."""
        key = key if isinstance(key, tuple) else (key,)
        return (*key, *[...] * (not any(item is ... for item in key)), *[slice(None)] * (part.ndim - self.ndim))


def of_ticks(ticks: Any, dtype: np.dtype) -> Composite:
    return Composite(dtype, [ticks], np.ndarray if isinstance(ticks, Array) else dtype.type)
