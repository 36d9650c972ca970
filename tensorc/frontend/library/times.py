"""`datetime64` and `timedelta64`. NumPy picks the units; the arithmetic is on ticks, of which the least is NaT."""

from __future__ import annotations

from typing import Any

from ...ir import I64
from ..arrays.array import Array
from ..arrays.composite import Composite, of_ticks
from ..arrays.conversion import lift, operand, promotion_type, strong
from ..arrays.python_numbers import COMPARISONS
from ..arrays.ufuncs import loop_dtypes
from ..trace.refusals import unsupported
from .common import cast, unwrapped
from .registry import np

NAT = np.int64(-(2**63))
_ON_TICKS = ("add", "subtract", "negative", "positive", "absolute", "minimum", "maximum", "remainder", "multiply")


def as_times(x: Any, dtype: np.dtype | None = None) -> Composite:
    """A date or a duration, in the unit of `dtype` if that has one. Integers are ticks of it."""
    if not isinstance(x, Composite) and isinstance(x, str | np.datetime64 | np.timedelta64 | np.ndarray):
        refuse_clocks(x)
        data = np.array(x, dtype)
        return of_ticks(lift(data.view(I64)[() if np.isscalar(x) else ...]), data.dtype)
    if not isinstance(x, Composite):
        assert dtype is not None
        return of_ticks(cast(strong(x), I64), dtype)
    dtype = x.dtype if dtype is None else np.empty(0, x.dtype).astype(dtype).dtype
    if dtype.kind != x.dtype.kind or np.datetime_data(dtype) == np.datetime_data(x.dtype):
        return of_ticks(x.parts[0], dtype)
    return of_ticks(_unless_nat([x], _converted(x.parts[0], x.dtype, dtype), NAT), dtype)


def refuse_clocks(x: Any) -> None:
    if any(word in repr(x).lower() for word in ("now", "today")):
        raise unsupported("the present date cannot be compiled", "pass it as an argument")


def _converted(ticks: Any, old: np.dtype, new: np.dtype) -> Any:
    by_month = [np.datetime_data(dtype)[0] in ("Y", "M") for dtype in (old, new)]
    if np.datetime_data(old)[0] == "generic":
        return ticks
    if by_month[0] == by_month[1]:
        spans = [np.timedelta64(1, np.datetime_data(dtype)) for dtype in (old, new)]
        up, down = (span.astype(np.result_type(*spans)).astype(I64) for span in spans)
        return ticks * up if down == 1 else ticks * up // down
    if old.kind == "m":
        raise unsupported("durations in months or years cannot be converted to days", "keep them in one of the two")
    days, months = np.dtype("M8[D]"), np.dtype("M8[M]")
    if by_month[0]:
        return _converted(_first_day(_converted(ticks, old, months)), days, new)
    ticks = _converted(ticks, old, days)
    guess = (ticks * 4800 + 14 * 4800) // 146097  # by the mean month, from half a month on: right, or one too many
    return _converted(guess - (_first_day(guess) > ticks), months, new)


def _first_day(month: Any) -> Any:
    """Both count from 1970. In years that start in March, the leap day comes last."""
    year, since_march = divmod(month + (1970 * 12 - 2), 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * since_march + 2) // 5 - 719468


def _unless_nat(operands: list[Any], result: Any, otherwise: Any) -> Any:
    for x in operands:
        if isinstance(x, Composite):
            result = unwrapped(np.where(x.parts[0] == NAT, otherwise, result))
    return result


def ufunc(fn: np.ufunc, *args: Any, out: Any = None) -> Any:
    name = fn.__name__
    given = [as_times(x) if isinstance(x, np.datetime64 | np.timedelta64) else operand(x) for x in args]
    *dtypes, result_dtype = loop_dtypes(fn, [*map(promotion_type, given), None])
    operands = [as_times(x, t) if t.kind in "mM" else cast(strong(x), t) for x, t in zip(given, dtypes)]
    numbers = [x.parts[0] if isinstance(x, Composite) else x for x in operands]
    if name in ("isnat", "isnan", "isfinite"):
        result = (numbers[0] == NAT) != (name == "isfinite")
    elif name in COMPARISONS:
        result = _unless_nat(operands, fn(*numbers), name == "not_equal")
    elif result_dtype.kind not in "mM" and name in ("divide", "floor_divide"):
        result = _unless_nat(operands, fn(*numbers), np.nan if name == "divide" else 0)
    elif name in ("multiply", "divide", "floor_divide") and any(t.kind == "f" for t in dtypes):
        exact = (np.multiply if name == "multiply" else np.divide)(*numbers)
        result = _unless_nat(operands, np.where(np.isfinite(exact), exact.astype(I64), NAT), NAT)
    elif name in ("divide", "floor_divide"):  # by an integer, towards zero
        quotient = (numbers[0] - np.fmod(*numbers)) // numbers[1]
        result = _unless_nat(operands, np.where(numbers[1] == 0, NAT, quotient), NAT)
    elif name in _ON_TICKS:
        result = np.where(numbers[1] == 0, NAT, fn(*numbers)) if name == "remainder" else fn(*numbers)
        result = _unless_nat(operands, result, NAT)
    else:
        raise unsupported(f"np.{name} of dates or durations cannot be compiled", "use their ticks, .astype(np.int64)")
    result = of_ticks(result, result_dtype) if result_dtype.kind in "mM" else result
    if out is None:
        return result
    if not isinstance(out, Array | Composite) or not np.can_cast(result_dtype, out.dtype, "same_kind"):
        raise TypeError(f"Cannot cast ufunc '{name}' output from {result_dtype!r} with casting rule 'same_kind'")
    out[...] = result
    return out


def in_order(fn: Any, x: Composite, *args: Any, **options: Any) -> Any:
    """NaT sorts last, and wins both a minimum and a maximum. Less one, it wraps round to the greatest integer."""
    shift, name = int(fn.__name__ not in ("min", "amin", "argmin")), fn.__name__
    if name == "searchsorted":
        wanted = as_times(args[0])
        x, wanted = (as_times(y, np.result_type(x.dtype, wanted.dtype)) for y in (x, wanted))
        args = wanted.parts[0] - shift, *args[1:]
    result = fn(x.parts[0] - shift, *args, **options)
    if name.startswith(("arg", "search")):
        return result
    first, *others = result if isinstance(result, tuple) else [result]
    return (of_ticks(first + shift, x.dtype), *others) if others else of_ticks(first + shift, x.dtype)


def total(fn: Any, x: Composite, axis: Any = None) -> Composite:
    """`sum`, `cumsum` or `mean`."""
    if x.dtype.kind == "M":
        raise TypeError(f"ufunc 'add' cannot use operands with types {x.dtype!r} and {x.dtype!r}")
    add, ticks = np.cumsum if fn is np.cumsum else np.sum, x.parts[0]
    sums = np.where(add(ticks == NAT, axis) > 0, NAT, add(ticks, axis))
    result = of_ticks(unwrapped(sums), x.dtype)
    return ufunc(np.divide, result, add(np.ones_like(ticks), axis)) if fn is np.mean else result
