"""Pooling over the last axes: `tensorc.nn`'s windows, with Theano's count of them and its rule for ties."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ....ir import Size, Value, size_of, sizes
from ....ir.elementwise import identity
from ..._names import missing
from ..._traced import at_least, at_most, builder, current, is_negative, require, same, simplify
from ...gof.graph import Op, Variable
from ...gradient import Lop
from ..elemwise import ge, maximum, switch, tensor_copy
from ..reductions import extreme
from ..shapes import as_lengths, known_value
from ..var import as_tensor_variable

__all__ = ["Pool", "Pooling", "max_pool_2d_same_size", "pool_2d", "pool_3d"]

_MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")


@dataclass(frozen=True)
class Pooling(Op):
    """Its inputs are the tensor, then the window, the stride and the padding along each axis."""

    mode: str
    ignore_border: bool

    moves_only = True

    def infer(self, *inputs: Any) -> Any:
        x, rank = inputs[0], len(inputs) // 3
        return x.type.clone(broadcastable=[*x.broadcastable[:-rank], *[False] * rank])

    def reads(self, position: int) -> bool:
        return position == 0

    def emit(self, *values: Value) -> Value:
        from ....nn._windows import Window, offset_axes, windows

        b, x, rank = builder(), values[0], len(values) // 3
        options = [size_of(n) for n in values[1:]]
        axes = [(n, *options[k::rank]) for k, n in enumerate(x.shape[-rank:])]
        along = [Window(size, stride, 1, pad, self._count(n, size, stride, pad)) for n, size, stride, pad in axes]
        if self.mode == "max":
            return extreme("maximum", windows(x, along, identity("maximum", x.dtype)), offset_axes(x, along))
        total = b.reduce("add", windows(x, along), offset_axes(x, along))
        if self.mode == "sum":
            return total
        cells = sizes.product(self._cells(sizes.axis(k), *axis) for k, axis in enumerate(axes, x.rank - rank))
        varies = any(isinstance(symbol, sizes.Axis) for symbol in sizes.symbols(cells))
        divisor = b.cast(b.iota(cells, total.shape if varies else ()), x.dtype)
        return b.elementwise("divide" if x.dtype.kind == "f" else "floor_divide", total, divisor)

    def _count(self, n: Size, size: Size, stride: Size, pad: Size) -> Size:
        message = "a window of {} with a stride of {} and padding of {}: the first two must be positive, and the "
        message += "padding smaller than the window"
        require([size - 1, stride - 1, pad, size - pad - 1], ValueError, message, size, stride, pad)
        if self.ignore_border:
            count = at_least(simplify((n + 2 * pad - size) // stride) + 1)
        else:
            require(same(pad, 0), ValueError, "padding needs ignore_border=True")
            apart, overlapping = sizes.ceildiv(n, stride), at_least(sizes.ceildiv(n - size, stride)) + 1
            count = simplify(apart + is_negative(stride - size) * (overlapping - apart))
        builder().facts.assume(count)
        return count

    def _cells(self, position: Size, n: Size, size: Size, stride: Size, pad: Size) -> Size:
        """What the window at `position` is divided by, along one axis."""
        if self.ignore_border and (self.mode == "average_inc_pad" or current().proves(-pad)):
            return size
        start = position * stride - pad
        return at_most(start + size, n) - (start if pad == 0 else sizes.maximum(start, 0))


def _either(new: Any, old: Any, names: str, default: Any = None) -> Any:
    is_default = new is None or (isinstance(new, tuple) and new == default)
    if old is not None and not is_default:
        raise ValueError("{1} is the old name of {0}; pass only one".format(*names.split()))
    return new if old is None else old


def _pool(rank: int, name: str) -> Any:
    zeros = (0,) * rank

    def pool(
        input: Any,
        ws: Any = None,
        ignore_border: bool | None = None,
        stride: Any = None,
        pad: Any = zeros,
        mode: str = "max",
        ds: Any = None,
        st: Any = None,
        padding: Any = None,
    ) -> Any:
        """`ws`, `stride` and `pad` may be variables. `ds`, `st` and `padding` are their old names."""
        ws, stride = _either(ws, ds, "ws ds"), _either(stride, st, "stride st")
        if ws is None:
            raise ValueError("pooling needs a window, ws")
        return Pool(bool(ignore_border), mode, rank)(input, ws, stride, _either(pad, padding, "pad padding", zeros))

    pool.__name__ = pool.__qualname__ = name
    return pool


pool_2d, pool_3d = _pool(2, "pool_2d"), _pool(3, "pool_3d")


class Pool:
    """`Pool(ignore_border, mode, ndim)(x, ws, stride, pad)`."""

    def __init__(self, ignore_border: bool = False, mode: str = "max", ndim: int = 2, openmp: Any = None) -> None:
        if mode not in _MODES:
            raise ValueError(f"the mode of pooling is one of {', '.join(_MODES)}; not {mode!r}")
        self.ignore_border, self.mode, self.ndim = ignore_border, mode, ndim

    def __call__(self, x: Any, ws: Any, stride: Any = None, pad: Any = None) -> Any:
        x, rank = as_tensor_variable(x), self.ndim
        if x.ndim < rank:
            raise NotImplementedError(f"pooling over {rank} axes needs at least {rank} dimensions, not {x.ndim}")
        window = as_lengths(ws, rank, "a window")
        strides = window if stride is None else as_lengths(stride, rank, "a stride")
        pads = as_lengths([0] * rank if pad is None else pad, rank, "padding")
        for size, margin in zip(map(known_value, window), map(known_value, pads)):
            if margin and not self.ignore_border:
                raise NotImplementedError("padding needs ignore_border=True")
            if margin and size is not None and margin >= size:
                raise NotImplementedError("the padding must be smaller than the window")
        return Pooling(self.mode, bool(self.ignore_border))(x, *window, *strides, *pads)

    @staticmethod
    def out_shape(
        imgshape: Any,
        ws: Any = None,
        ignore_border: bool = False,
        stride: Any = None,
        pad: Any = None,
        ndim: int = 2,
        ds: Any = None,
        st: Any = None,
        padding: Any = None,
    ) -> list[Any]:
        shape, window = list(imgshape), _either(ws, ds, "ws ds")
        if len(shape) < ndim:
            raise TypeError(f"pooling over {ndim} axes needs at least {ndim} lengths")
        strides, pads = _either(stride, st, "stride st"), _either(pad, padding, "pad padding")
        options = window, window if strides is None else strides, [0] * ndim if pads is None else pads
        axes = [(n, *[option[k] for option in options]) for k, n in enumerate(shape[-ndim:])]
        return [*shape[:-ndim], *[_windows_along(ignore_border, *axis) for axis in axes]]


def _windows_along(ignore_border: bool, n: Any, size: Any, stride: Any, pad: Any) -> Any:
    is_symbolic = any(isinstance(x, Variable) for x in (n, size, stride, pad))
    larger = maximum if is_symbolic else max
    if ignore_border:
        return larger((n + 2 * pad - size) // stride + 1, 0)
    apart, overlapping = -(-n // stride), larger(-((size - n) // stride), 0) + 1
    return switch(ge(stride, size), apart, overlapping) if is_symbolic else apart if stride >= size else overlapping


def max_pool_2d_same_size(input: Any, patch_size: Sequence[int]) -> Any:
    """Each patch's maximum in its own place, and zeros elsewhere."""
    x = tensor_copy(input)
    maxima = pool_2d(x, patch_size, True)
    return Lop(maxima, x, maxima)


__getattr__ = missing(__name__)
