"""Variables that hold a value between calls."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from .. import _device
from .._names import missing
from ..tensor.type import TensorType
from ..tensor.var import _tensor_py_operators


class Container:
    """The memory of a variable. `data` is a NumPy array, or a `DeviceArray` if the container is `on_device`."""

    def __init__(self, type: TensorType, strict: bool = False, allow_downcast: bool | None = None) -> None:
        self.type, self.strict, self.allow_downcast = type, strict, allow_downcast
        self.on_device = False
        self.data: Any = None

    def set(self, value: Any, borrow: bool = False) -> None:
        if _device.is_device_array(value):
            if borrow and self.on_device:
                self.data = self.type.filter(value)
                return
            value = _device.to_host(value)
        array = self.type.filter(value, self.strict, self.allow_downcast)
        self.keep(array if borrow or (self.on_device and array.ndim) else array.copy())

    def keep(self, array: Any) -> None:
        self.data = _device.to_device(array) if self.on_device and self.type.ndim else _device.to_host(array)

    value = property(lambda self: self.data, lambda self, value: self.set(value, borrow=True))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"data": None if self.data is None else _device.to_host(self.data)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A model that was trained on a GPU loads without one."""
        vars(self).update(state, on_device=state["on_device"] and _device.target() == "cuda")
        if self.data is not None:
            self.keep(self.data)


class SharedVariable(_tensor_py_operators):
    def __init__(self, container: Container, name: str | None = None) -> None:
        super().__init__(container.type, name=name)
        self.container = container

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        data = self.container.data
        if isinstance(data, np.ndarray):
            return data if borrow else data.copy()
        if return_internal_type:
            return data if borrow else _device.to_device(data.numpy())
        return data.numpy()

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        self.container.set(new_value, borrow)

    def zero(self, borrow: bool = False) -> None:
        self.set_value(np.zeros(self.container.data.shape, self.dtype), borrow=True)

    def clone(self) -> SharedVariable:
        """Another variable with the same memory."""
        new = SharedVariable(self.container, self.name)
        new.tag = copy.copy(self.tag)
        return new


def shared(
    value: Any,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Any = None,
    target: str | None = None,
) -> Any:
    """With `borrow`, the variable starts in the array's own memory, where updates may be written."""
    array = value if _device.is_device_array(value) else np.asanyarray(value)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"a shared variable holds an array of numbers, not a {type(value).__name__}")
    kind = TensorType(array.dtype, [False] * array.ndim if broadcastable is None else broadcastable)
    container = Container(kind, strict, allow_downcast)
    container.on_device = _device.target() == "cuda" if target is None else target != "cpu"
    container.set(array, borrow)
    return SharedVariable(container, name)


__getattr__ = missing(__name__)
