"""Updates that give a new array and leave the old one as it was.

    set_subtensor(x[1:], y)       on traced arrays, which remember the subscript that gave them
    set_subtensor(x, np.s_[1:], y)    anywhere

No copy is asked for: the passes make the write in place unless the old array is read later.
"""

from __future__ import annotations

from typing import Any, overload

import numpy as np

from .arrays import layout
from .arrays.conversion import is_weak, result_type
from .library.creation import asarray
from .trace.active import running

_MISSING: Any = object()


@overload
def set_subtensor(part: Any, y: Any, /) -> Any: ...
@overload
def set_subtensor(x: Any, index: Any, y: Any, /) -> Any: ...
def set_subtensor(x: Any, index: Any, y: Any = _MISSING, /) -> Any:
    """`x` with `x[index]` replaced by `y`. In a compiled function, also `set_subtensor(x[index], y)`."""
    result, index, y = _prepare("set_subtensor", x, index, y)
    result[index] = y
    return result


@overload
def inc_subtensor(part: Any, y: Any, /) -> Any: ...
@overload
def inc_subtensor(x: Any, index: Any, y: Any, /) -> Any: ...
def inc_subtensor(x: Any, index: Any, y: Any = _MISSING, /) -> Any:
    """`x` with `y` added to `x[index]`, once for each time that an element is named.

    In a compiled function, also `inc_subtensor(x[index], y)`.
    """
    result, index, y = _prepare("inc_subtensor", x, index, y)
    dtype = result_type(result.dtype, y) if is_weak(y) else _as_array(y).dtype
    if not np.can_cast(dtype, result.dtype, "same_kind"):
        raise TypeError(f"cannot add {dtype} to an array of {result.dtype}; convert one of them with astype")
    np.add.at(result, index, _as_array(y, dtype))
    return result


def _as_array(x: Any, dtype: Any = None) -> Any:
    return (asarray if running() else np.asarray)(x, dtype)


def _prepare(name: str, x: Any, index: Any, y: Any) -> tuple[Any, Any, Any]:
    """A new array equal to the one to update, the index, and the values."""
    if y is _MISSING:
        origin = getattr(x, "origin", None) if running() else None
        if origin is None:
            raise TypeError(
                f"{name}(x[index], y) needs a subscript of an array inside a compiled function; "
                f"write {name}(x, index, y), which works everywhere"
            )
        (x, index), y = origin, index
    if not running():
        return np.array(x), index, y
    array = _as_array(x)
    order = layout.memory_order([array], array.ndim)
    new = layout.arranged(array.transposed(order).read(), order, layout.is_order_known(array))
    return new.with_byte_order(array.swapped), index, y
