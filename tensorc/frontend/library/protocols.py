"""Python's and NumPy's protocols on traced values: operators, subscripts, attributes and conversions.

They need the library, which needs the classes. So they are written here, and copied onto those on import.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ...ir import sizes
from ..arrays import conversion, indexing, python_numbers, ufuncs
from ..arrays.array import Array
from ..arrays.composite import Composite
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar, as_size, is_weak, length
from ..trace.active import current
from . import composites, times
from .dispatch import implementation
from .members import assign_attribute, attribute

_ARRAY_FIELDS = {*Array.__slots__, *Operand.__slots__}


def _extends(target: type) -> Callable[[type], type]:
    def install(methods: type) -> type:
        for name, member in vars(methods).items():
            if isinstance(member, FunctionType | property):
                setattr(target, name, member)
        return methods

    return install


@_extends(Operand)
class _OfAnyOperand:
    @property
    def shape(self: Any) -> tuple[Any, ...]:
        return tuple(map(length, self.sizes))

    @property
    def size(self: Any) -> Any:
        return length(sizes.product(self.sizes))

    def __getattr__(self: Any, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return attribute(self, name)

    def __getitem__(self, key: Any) -> Any:
        return indexing.get(conversion.as_array(self), key)

    def __bool__(self) -> bool:
        return current().truth(conversion.truth(self), "a condition")

    def __index__(self) -> int:
        return current().pin(as_size(self), "an integer that Python needs")

    def __array_function__(self, fn: Any, types: Any, args: Any, kwargs: Any) -> Any:
        ours = (composites.implementation if composites.involves(args) else implementation)(fn)
        return current().call(fn, *args, **kwargs) if ours is None else ours(*args, **kwargs)

    def _constant(self) -> Any:
        return conversion.known(self, "a number that Python needs")


@_extends(Array)
class _OfArrays:
    def __setitem__(self: Any, key: Any, value: Any) -> None:
        indexing.put(self, key, value)

    def __setattr__(self: Any, name: str, value: Any) -> None:
        if name in _ARRAY_FIELDS:
            object.__setattr__(self, name, value)
        else:
            assign_attribute(self, name, value)

    def _operate(self, ufunc: np.ufunc, *args: Any) -> Any:
        return times.ufunc(ufunc, *args) if composites.involves(args) else ufuncs.operate(ufunc, args)

    def _update(self: Any, ufunc: np.ufunc, other: Any) -> Any:
        return ufuncs.operate(ufunc, (self, other), out=self)


@_extends(Composite)
class _OfComposites:
    __getattr__, __setitem__ = composites.attribute, composites.assign

    def _operate(self, ufunc: np.ufunc, *args: Any) -> Any:
        return times.ufunc(ufunc, *args)

    def _update(self: Any, ufunc: np.ufunc, other: Any) -> Any:
        return times.ufunc(ufunc, self, other, out=self) if self.kind is np.ndarray else NotImplemented


@_extends(Scalar)
class _OfScalars:
    def _operate(self: Any, ufunc: np.ufunc, *args: Any) -> Any:
        if all(map(is_weak, args)):
            return python_numbers.operate(ufunc, *args)
        if ufunc in (np.equal, np.not_equal) and not self.weak and any(type(arg) in (str, bytes) for arg in args):
            return np.bool_(ufunc is np.not_equal)
        # With a sequence, Python's numbers do not broadcast, and `*` tries to repeat it.
        if (self.weak or ufunc is np.multiply) and any(isinstance(arg, list | tuple | str) for arg in args):
            return NotImplemented
        return times.ufunc(ufunc, *args) if composites.involves(args) else ufuncs.operate(ufunc, args)

    def _update(self, ufunc: np.ufunc, other: Any) -> Any:
        return NotImplemented
