"""Arrays that stay on the GPU between calls."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.ma import MaskedArray

from ..._options import Constructors, Options
from ...ir import DTYPES
from . import exchange
from .context import device, is_sparse
from .shadows import shadow_at

_WORTH_A_KERNEL = 1 << 20  # bytes of gaps, which a copy on the device leaves out


class _Unprintable(np.ndarray):
    """So that a debugger that shows a `DeviceArray`'s fields does not read the GPU's addresses on the host."""

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} at {self.ctypes.data:#x} on the GPU>"

    __str__ = __repr__


@functools.cache
def _on_gpu(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, compiled. The lambda makes it one of the user's calls to NumPy, as far as the tracer can tell."""
    return Constructors.builtin(lambda *args, **kwargs: fn(*args, **kwargs), Options(target="cuda"))


def _method(name: str) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, name)(*args, **kwargs)

    return lambda *args, **kwargs: _on_gpu(method)(*args, **kwargs)


def _is_basic(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return all(part is None or part is ... or type(part) in (int, slice) for part in parts)


class DeviceArray(NDArrayOperatorsMixin):
    """An array in the GPU's memory. Make one with `tensorc.cuda.to_device`.

    A compiled function reads and writes it where it is, and returns its own arrays as `DeviceArray`s too. Outside one,
    each operator, method or NumPy function is compiled on its own and runs on the GPU. Only `numpy()`, `np.asarray`
    and the conversions to Python's types copy it to the host.
    """

    __module__ = "tensorc.cuda"
    __slots__ = ("__weakref__", "_shadow")
    _shadow: np.ndarray

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make a DeviceArray with tensorc.cuda.to_device")

    shape = property(lambda self: self._shadow.shape)
    strides = property(lambda self: self._shadow.strides)
    dtype = property(lambda self: self._shadow.dtype)
    ndim = property(lambda self: self._shadow.ndim)
    size = property(lambda self: self._shadow.size)
    itemsize = property(lambda self: self._shadow.itemsize)
    nbytes = property(lambda self: self._shadow.nbytes)
    T = property(lambda self: array_over(self._shadow.T))

    def numpy(self) -> np.ndarray:
        """A copy on the host. It waits for the GPU."""
        shadow = self._shadow
        if not shadow.size:
            return np.empty(shadow.shape, shadow.dtype)
        low, high = byte_bounds(shadow)
        if high - low > _WORTH_A_KERNEL and is_sparse(shadow):
            return self.copy("K").numpy()
        span = np.empty(shadow.shape, shadow.dtype) if shadow.flags.c_contiguous else np.empty(high - low, np.uint8)
        exchange.ready(shadow).download(span, low)
        if shadow.flags.c_contiguous:
            return span
        return np.ndarray(shadow.shape, shadow.dtype, span, shadow.ctypes.data - low, shadow.strides).copy("K")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def item(self, *position: Any) -> Any:
        return self.numpy().item(*position)

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __repr__(self) -> str:
        return (
            f"DeviceArray({np.array2string(self.numpy(), separator=', ', prefix='DeviceArray(')}, dtype={self.dtype})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.numpy(),)

    # Other libraries

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exchange.to_interface(self._shadow)

    def __dlpack_device__(self) -> tuple[int, int]:
        return exchange.DLPACK_CUDA, 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device == (exchange.DLPACK_CPU, 0) and copy is not False:
            return self.numpy().__dlpack__(max_version=max_version, copy=copy)
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"this array is on GPU 0, and cannot be shared with the device {dl_device}")
        return exchange.to_dlpack((self.copy() if copy else self)._shadow, stream, max_version, bool(copy))

    # NumPy's operations

    def __len__(self) -> int:
        return len(self._shadow)

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if not _is_basic(index):
            return _on_gpu(operator.getitem)(self, index)
        parts = index if isinstance(index, tuple) else (index,)
        if ... in parts:
            return array_over(self._shadow[parts])
        view = array_over(self._shadow[(*parts, ...)])  # with an ellipsis, NumPy reads no element
        return view if view.ndim else view.numpy()[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        _on_gpu(operator.setitem)(self, index, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return _on_gpu(ufunc if method == "__call__" else getattr(ufunc, method))(*args, **kwargs)

    def __array_function__(self, fn: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return _on_gpu(fn)(*args, **kwargs)

    astype, copy, fill, flatten, ravel, reshape, squeeze, transpose = map(
        _method, ("astype", "copy", "fill", "flatten", "ravel", "reshape", "squeeze", "transpose")
    )
    all, any, argmax, argmin, max, mean, min, prod, std, sum, var = map(
        _method, ("all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var")
    )


def array_over(shadow: np.ndarray) -> DeviceArray:
    made = object.__new__(DeviceArray)
    made._shadow = shadow.view(_Unprintable)
    return made


def shadow_of(x: Any) -> np.ndarray:
    """For a `DeviceArray`, or another library's array on the GPU."""
    return np.asarray(x._shadow) if type(x) is DeviceArray else exchange.borrow(x, at_once=True)


def to_device(x: Any) -> DeviceArray:
    """Copy an array to the GPU. One that is there already, such as CuPy's or PyTorch's, is shared instead."""
    if isinstance(x, DeviceArray):
        return x
    if exchange.is_on_device(x):
        return array_over(exchange.borrow(x))
    if isinstance(x, MaskedArray):
        raise TypeError("a masked array cannot be put on the GPU; pass its `filled()`")
    array = np.asarray(x)
    if array.dtype.kind not in "biufc" or array.dtype.newbyteorder("=") not in DTYPES.values():
        raise TypeError(f"an array of dtype {array.dtype} cannot be put on the GPU")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    memory = device().copy_of(array)
    return array_over(shadow_at(memory.address, array.shape, None, array.dtype, memory))
