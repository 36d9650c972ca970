"""NumPy's functions for structured arrays, dates and durations. Most apply to each part (`arrays/composite.py`)."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from ...ir import I64
from ..arrays.composite import Composite, of_ticks
from ..arrays.conversion import as_axis, as_sizes, is_traced, known, lift
from ..arrays.operand import Operand
from ..trace.raised import natively
from ..trace.refusals import unsupported
from . import creation, times
from .registry import np

_MOVING = "reshape ravel flatten transpose swapaxes moveaxis squeeze take repeat broadcast_to".split()  # noqa: SIM905
_ORDERING = "sort argsort searchsorted unique min max amin amax argmin argmax".split()  # noqa: SIM905


def is_composite(dtype: Any) -> bool:
    """Whether an argument that may name a dtype names one of these."""
    if dtype is np.datetime64 or dtype is np.timedelta64:
        return True
    if isinstance(dtype, str):
        return dtype.lstrip("<=").startswith(("datetime64", "timedelta64", "M8", "m8"))
    if type(dtype) is list:
        return bool(dtype) and all(type(field) is tuple and field[:1] and type(field[0]) is str for field in dtype)
    return isinstance(dtype, np.dtype) and (dtype.kind in "mM" or dtype.names is not None)


def involves(items: Any) -> bool:
    """Whether there is such an array, scalar or dtype among `items`."""
    return any(
        isinstance(x, Composite | np.datetime64 | np.timedelta64)
        or is_composite(x)
        or (type(x) in (list, tuple) and involves(x[:64]))
        for x in items
    )


def implementation(fn: Any) -> Callable[..., Any] | None:
    """Our version of one of NumPy's functions, for arguments that `involve` these."""
    name = getattr(fn, "__name__", "")
    if isinstance(fn, np.ufunc) and fn.nout == 1 and not fn.signature:
        return functools.partial(times.ufunc, fn)
    if vars(np).get(name) not in [fn]:
        return None
    if name in ("zeros", "empty", "full"):
        return functools.partial(_new, name)
    if name in _MOVING:
        return lambda a, *args, **options: _as_times(a, name).each(lambda ticks: fn(ticks, *args, **options))
    if name in _ORDERING:
        return lambda a, *args, **options: times.in_order(fn, _as_times(a, name), *args, **options)
    if name in ("sum", "cumsum", "mean"):
        return lambda a, *args, **options: times.total(fn, _as_times(a, name), *args, **options)
    return _FUNCTIONS.get(name)


def _constant(x: Any) -> Any:
    """What NumPy has worked out, as the program holds it."""
    if isinstance(x, np.ndarray) and x.dtype.names:
        return Composite(x.dtype, [_constant(x[name].copy()) for name in x.dtype.names])
    return x if not isinstance(x, np.ndarray) else times.as_times(x) if x.dtype.kind in "mM" else lift(x)


def _as_times(x: Any, use: str) -> Composite:
    if x.dtype.names:
        raise unsupported(
            f"`{use}` of a structured array cannot be compiled", "apply it to a field, and index with that"
        )
    return times.as_times(x)


def _new(name: str, shape: Any, *args: Any, **options: Any) -> Any:
    if name == "full":
        given = dict(zip(("fill_value", "dtype"), args)) | options
        made = _new("empty", shape, given.get("dtype") or given["fill_value"].dtype)
        made[...] = given["fill_value"]
        return made
    (dtype,) = map(np.dtype, (*args, *options.values()))
    shape = (*as_sizes(shape), *dtype.shape)
    if dtype.base.names:
        return Composite(dtype.base, [_new(name, shape, dtype.base[field]) for field in dtype.base.names])
    make = getattr(creation, name)
    return of_ticks(make(shape, I64), dtype.base) if dtype.base.kind in "mM" else make(shape, dtype.base)


def _new_like(name: str, a: Any, dtype: Any = None) -> Any:
    return _new(name, a.shape, a.dtype if dtype is None else dtype)


def _array(object: Any, dtype: Any = None, *, copy: Any = True, **options: Any) -> Any:
    if not is_traced(object):
        times.refuse_clocks(object)
        return _constant(natively(np.array, object, dtype, **options))
    if isinstance(object, list | tuple):
        made = _new("empty", len(object), dtype or np.result_type(*[x.dtype for x in object]))
        for k, x in enumerate(object):
            made[k] = x
        return made
    dtype = object.dtype if dtype is None else np.dtype(dtype)
    if dtype.names or object.dtype.names:
        if dtype != object.dtype:
            raise unsupported("a structured array cannot be converted", "assign the fields one by one")
        made = object.each(lambda part: part.copy()) if copy else object
        return made if made.kind is np.ndarray else Composite(dtype, made.parts)
    if dtype.kind not in "mM":
        return creation.array(object.parts[0], dtype)
    converted = times.as_times(object, dtype)
    return converted.each(functools.partial(creation.array, copy=copy or dtype != object.dtype or None, **options))


def astype(x: Any, dtype: Any, copy: Any = True) -> Any:
    made = _array(x, dtype, copy=copy)
    return made if x.python_type is np.ndarray or made.dtype.names else made[()]


def _concatenate(arrays: Any, axis: Any = 0, **options: Any) -> Composite:
    dtype = np.result_type(*[x.dtype for x in arrays])
    if not dtype.names:
        return of_ticks(np.concatenate([times.as_times(x, dtype).parts[0] for x in arrays], axis), dtype)
    fields = [[x.field(name) for x in arrays] for name in dtype.names]
    join = [_concatenate if isinstance(parts[0], Composite) else np.concatenate for parts in fields]
    return Composite(dtype, [fn(parts, as_axis(axis, arrays[0].ndim)) for fn, parts in zip(join, fields)])


def _where(condition: Any, x: Any, y: Any) -> Composite:
    dtype = np.result_type(*[_as_times(z, "np.where").dtype for z in (x, y)])
    return of_ticks(np.where(condition, *[times.as_times(z, dtype).parts[0] for z in (x, y)]), dtype)


def _known(x: Any) -> Any:
    times.refuse_clocks(x)
    return np.array(known(x.parts[0], "a range of dates"), x.dtype)[()] if isinstance(x, Composite) else x


def _scalar(kind: type, x: Any, unit: Any = None) -> Composite:
    if isinstance(x, int) and unit is None:
        return times.as_times(natively(kind, x))
    return times.as_times(x, np.dtype(kind) if unit is None else kind(0, unit).dtype)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "array": _array,
    **{f"{name}_like": functools.partial(_new_like, name) for name in ("zeros", "empty")},
    **dict.fromkeys(["asarray", "asanyarray"], functools.partial(_array, copy=None)),
    "copy": _array,
    "astype": astype,
    "concatenate": _concatenate,
    "where": _where,
    "datetime64": functools.partial(_scalar, np.datetime64),
    "timedelta64": functools.partial(_scalar, np.timedelta64),
    "arange": lambda *args, **options: _constant(natively(np.arange, *map(_known, args), **options)),
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
}


def view(x: Any, dtype: Any = None) -> Any:
    if dtype is np.recarray and x.dtype.names:
        return Composite(x.dtype, x.parts, np.recarray)
    numbers = _as_times(x, "view").parts[0] if isinstance(x, Composite) else x
    if is_composite(dtype := dtype or x.dtype) and not np.dtype(dtype).names and numbers.itemsize == 8:
        return of_ticks(numbers.view(I64), np.dtype(dtype))
    return numbers.view(dtype)


def attribute(x: Composite, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    if name == "T":
        return _as_times(x, ".T").each(lambda ticks: ticks.T)
    if name in ("view", "astype"):
        return functools.partial(view if name == "view" else astype, x)
    if name == "copy":
        return functools.partial(astype, x, x.dtype)
    if name in _MOVING:
        return lambda *args, **options: _as_times(x, name).each(lambda ticks: getattr(ticks, name)(*args, **options))
    if name != "sort" and (found := implementation(getattr(np, name, None))):
        return types.MethodType(found, x)
    raise unsupported(f"`.{name}` of {x.dtype} cannot be compiled", "use NumPy's function, or do it outside")


def assign(x: Composite, key: Any, value: Any) -> None:
    names = x.dtype.names
    if not names:
        x.parts[0][key] = times.as_times(_array(value, x.dtype) if isinstance(value, list) else value, x.dtype).parts[0]
    elif isinstance(key, str) or (issubclass(x.kind, np.void) and type(key) is int):
        x.field(key if isinstance(key, str) else names[key])[...] = value
    else:
        # Fields go by position, and are all read before any is written.
        is_record = isinstance(value, Composite) and value.dtype.names
        items = [value.field(name).copy() for name in value.dtype.names] if is_record else value
        items = items if isinstance(items, tuple) or is_record else [items] * len(names)
        if isinstance(value, list) or (isinstance(value, Operand) and not is_record and value.ndim):
            raise unsupported("a list or a plain array cannot be assigned to records", "assign the fields one by one")
        if len(items) != len(names):
            raise ValueError(f"could not assign {len(items)} values to a structure with {len(names)} fields")
        for name, item in zip(names, items):
            x.field(name)[x.key_of(x.field(name), key)] = item
