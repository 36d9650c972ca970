"""Uses of a number or an array whose type depends on the path that was taken.

Any use can branch on the tag. Most need not, since all the options give the same bits: an index, a comparison of
integers, or `total + v` where `total` is 0 or of `v`'s dtype. Those use the carrier, and the tag is then dead code.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...ir import BOOL, I64, Value
from ..arrays.conversion import lift, result_type
from ..arrays.operand import Operand
from ..arrays.scalars import OUTGROWN, Scalar, as_size, integer, is_weak, weak
from ..model.containers import flatten
from ..model.python_trace import tracer
from ..model.stand_ins import TaggedUnion, is_number, present
from ..trace.active import builder
from ..trace.conditions import all_of, negate
from ..trace.raised import natively
from . import flow
from .number_types import as_one, dtype_of, from_carrier, holds, is_plain, is_python_constant

# One use is traced at most so many times, for the combinations of its operands' options.
MAX_CASES = 64

_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_BITWISE = {"and", "or", "xor"}
_MAY_OVERFLOW = {"add": "add_overflows", "sub": "subtract_overflows", "mul": "multiply_overflows"}
_BY_A_POSITIVE = {"floordiv", "mod", "rshift"}


def is_mixed(x: Any) -> bool:
    """Whether `x` is one of several numbers, arrays of one rank or dtypes, or else None."""
    if type(x) is not TaggedUnion or x.conflicts:
        return False
    found = [option for option in x.options.values() if option is not None]
    return len(found) > 1 and all(isinstance(option, Operand | np.dtype) or is_number(option) for option in found)


def _is_number(x: Any) -> bool:
    return type(x) is TaggedUnion and all(map(is_number, x.options.values()))


def options_of(x: Any) -> list[Any]:
    return list(x.options.values()) if type(x) is TaggedUnion else [x]


def by_value(x: Any) -> Any:
    """`x`, for a use that tells only bools, integers and floats apart: a scalar, if its options are of one kind."""
    if type(x) is tuple:
        return tuple(map(by_value, x))
    if type(x) is slice:
        return slice(*by_value((x.start, x.stop, x.step)))
    if not _is_number(x) or x.carrier is None:
        return x
    if len({dtype_of(option).kind.replace("u", "i") for option in x.options.values()}) > 1:
        return x
    return weak(x.carrier) if x.carrier.dtype == I64 else Scalar(x.carrier)


def by_dtype(x: Any) -> Any:
    """`x`, for a use that makes an array of it."""
    if _is_number(x) and x.carrier is not None and all(dtype_of(y) == x.carrier.dtype for y in x.options.values()):
        return Scalar(x.carrier)
    return x


def for_dtype(x: Any, dtype: np.dtype) -> Any:
    """`x`, to be converted to `dtype`: a scalar, if one conversion does for all the options."""
    if not _is_number(x):
        return x
    others = [option for option in x.options.values() if not holds(dtype, option)]
    if not others or (dtype.kind == "f" and all(dtype_of(y).kind != "c" and is_plain(y) for y in others)):
        return Scalar(as_one(x, dtype))
    if dtype.kind in "iu" and all(is_weak(y) for y in others) and type(whole := by_value(x)) is Scalar and whole.weak:
        return whole  # only Python's ints can be out of range
    return x


def dtypes_in(x: Any, dtypes: list[np.dtype]) -> Any:
    """An int with a bit for the dtype that `x` has, by its place in `dtypes`."""
    return for_each_option(lambda option: 1 << dtypes.index(dtype_of(option)), x)


def by_promotion(dtypes: list[np.dtype], seen: Any, make: Callable[[np.dtype], Any]) -> Any:
    """`make(dtype)`, where that is the promotion of those `dtypes` that have a bit in `seen`."""
    results = promotions(dtypes)
    order = list(dict.fromkeys(results))
    tag = lift(list(map(order.index, results)))[seen - 1].read()
    return TaggedUnion(tag, dict(enumerate(map(make, order))), builder().location).among(range(len(order)))


def promotions(dtypes: list[np.dtype]) -> list[np.dtype]:
    """The promotion of each subset but the empty one, in the order of their bits."""
    subsets = range(1, 1 << len(dtypes))
    return [np.result_type(*(dtype for k, dtype in enumerate(dtypes) if n >> k & 1)) for n in subsets]


def as_array(x: Any) -> Any:
    """A list of numbers as an array, if too many are mixed to branch on each. Anything else stays as it is."""
    if type(x) not in (list, tuple) or math.prod(len(y.options) for y in _mixed_in(x)) <= MAX_CASES:
        return x
    numbers, rebuild = flatten(x)
    if not all(is_number(y) and is_plain(y) for number in numbers for y in options_of(number)):
        return x
    dtypes = list(dict.fromkeys(dtype_of(y) for number in numbers for y in options_of(number)))
    seen = functools.reduce(operator.or_, (dtypes_in(number, dtypes) for number in numbers))
    return by_promotion(dtypes, seen, lambda dtype: lift(rebuild([Scalar(as_one(y, dtype)) for y in numbers])))


def promoted(x: Any) -> Any:
    """`x` with a float that is wide enough in place of each mixed number that may be one, as a gradient needs."""

    def widest(y: TaggedUnion) -> Any:
        if not _is_number(y):
            raise y.refusal()
        dtype = np.result_type(*map(dtype_of, y.options.values()))
        return from_carrier(as_one(y, dtype), dtype, all(map(is_weak, y.options.values()))) if dtype.kind in "fc" else y

    return replaced(x, widest)


def as_integer(x: Any) -> Any:
    """`x`, for a use that takes any integer."""

    def index(option: Any) -> Any:
        return integer(as_size(option) if isinstance(option, Operand) else natively(operator.index, option))

    return for_each_option(index, x) if is_mixed(x := by_value(present(x))) else x


# Branching


def for_each_option(fn: Callable[..., Any], *args: Any) -> Any:
    """`fn(*args)`, in a branch for each option of the mixed values in `args` and in their containers."""
    found = {id(x): x for x in _mixed_in(args)}
    if not found:
        return fn(*args)
    first = next(iter(found.values()))
    if math.prod(len(x.options) for x in found.values()) > MAX_CASES:
        raise first.refusal()
    site = tracer().site, "mixed", len(found)
    return flow.split(
        site, first, lambda option: for_each_option(fn, *replaced(args, lambda x: option if x is first else x))
    )


def has_mixed(x: Any) -> bool:
    return next(_mixed_in(x), None) is not None


def _parts(x: Any) -> Sequence[Any]:
    if type(x) is slice:
        return x.start, x.stop, x.step
    return x if type(x) in (tuple, list) else list(x.values()) if type(x) is dict else ()


def _is_an_optional_bound(part: Any, whole: Any) -> bool:
    """As in `x[: -k or None]`."""
    return type(whole) is slice and type(part) is TaggedUnion


def _mixed_in(x: Any) -> Iterator[TaggedUnion]:
    if is_mixed(x):
        yield x
    for part in _parts(x):
        yield from [part] if _is_an_optional_bound(part, x) else _mixed_in(part)


def replaced(x: Any, change: Callable[[TaggedUnion], Any]) -> Any:
    """`x` with each mixed value in it changed."""
    if is_mixed(x):
        return change(x)
    if not has_mixed(x):
        return x
    parts = [change(part) if _is_an_optional_bound(part, x) else replaced(part, change) for part in _parts(x)]
    return slice(*parts) if type(x) is slice else dict(zip(x, parts)) if type(x) is dict else type(x)(parts)


# Doing without a branch


def operate(name: str, fn: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """The operator `fn`, once for all the options, or NotImplemented if they do not agree."""
    sides = options_of(a), options_of(b)
    unions = [x for x in (a, b) if type(x) is TaggedUnion]
    every = [*sides[0], *sides[1]]
    if not all(map(_is_number, unions)) or not all(isinstance(x, Operand) or is_number(x) for x in every):
        return NotImplemented
    is_carried = all(x.carrier is not None for x in unions) and all(map(is_number, every))
    is_whole, is_python = all(dtype_of(x).kind in "biu" for x in every), all(map(is_weak, every))
    if name in _COMPARISONS and is_carried and (is_whole or is_python):  # these comparisons are exact
        result = fn(*(_carried(x, weak if is_python else Scalar) for x in (a, b)))
        return _by_path(lift(result).read(), a, b, fn)
    if not all(map(is_plain, every)):
        return NotImplemented
    pairs = list(itertools.product(*sides))
    (dtype, *others), in_python = {result_type(*pair) for pair in pairs}, {all(map(is_weak, pair)) for pair in pairs}
    if others and is_carried and is_whole and _keeps_to_constants(name, fn, a, b):
        return _by_path(fn(*(_carried(x, Scalar) for x in (a, b))).read(), a, b, fn)
    if others or (dtype.kind in "iu" and not all(holds(dtype, x) for x in every if is_number(x))):
        return NotImplemented
    if in_python == {False} or (in_python == {True} and name not in _COMPARISONS):
        is_python = True in in_python
        return fn(*(from_carrier(as_one(x, dtype), dtype, is_python) if type(x) is TaggedUnion else x for x in (a, b)))
    if is_carried and all(dtype_of(x) == dtype for x in every):
        return _wrapping_or_not(name, fn, a, b, dtype)
    return NotImplemented


def _carried(x: Any, make: Callable[[Value], Any]) -> Any:
    return make(x.carrier) if type(x) is TaggedUnion else x  # type: ignore[arg-type]


def _is_exact(name: str, right: Any) -> bool:
    """Whether Python's integers and NumPy's give the same, unless the result overflows."""
    return name in _BITWISE or name in _MAY_OVERFLOW or (name in _BY_A_POSITIVE and type(right) is int and right > 0)


def _keeps_to_constants(name: str, fn: Callable[[Any, Any], Any], a: Any, b: Any) -> bool:
    """Whether, as in `h * 31` where `h` is 0 or a uint32, Python's part is constants that the carrier holds."""
    x, constant = (a, b) if type(a) is TaggedUnion else (b, a)
    dtype = _carried(x, Scalar).dtype
    if type(constant) is not int or not _is_exact(name, b) or not holds(dtype, constant):
        return False
    if name == "rshift" and b >= 8 * dtype.itemsize:
        return False
    return all(
        holds(dtype, fn(p, q)) if type(p) is type(q) is int else dtype_of(p if x is a else q) == dtype != I64
        for p, q in itertools.product(options_of(a), options_of(b))
    )


def _wrapping_or_not(name: str, fn: Callable[[Any, Any], Any], a: Any, b: Any, dtype: np.dtype) -> Any:
    """An operator on Python's ints and int64s, or on the two kinds of bool."""
    if not ((dtype == I64 and _is_exact(name, b)) or (dtype == BOOL and name in _BITWISE)):
        return NotImplemented
    values = [as_one(x, dtype) for x in (a, b)]
    pairs = [pair for pair in itertools.product(options_of(a), options_of(b)) if all(map(is_weak, pair))]
    if name in _MAY_OVERFLOW and not all(all(map(is_python_constant, p)) and holds(I64, fn(*p)) for p in pairs):
        outgrown = all_of([builder().elementwise(_MAY_OVERFLOW[name], *values), _is_python(a), _is_python(b)])
        tracer().require_true(negate(outgrown), OverflowError, OUTGROWN)
    return _by_path(fn(*map(Scalar, values)).read(), a, b, fn)


def _is_python(x: Any) -> Value:
    if type(x) is not TaggedUnion:
        return builder().constant(is_weak(x), BOOL)
    return all_of(negate(x.has(tag)) for tag, option in x.options.items() if not is_weak(option))


def _by_path(value: Value, a: Any, b: Any, fn: Callable[[Any, Any], Any]) -> Any:
    """`value`, which is `fn(a, b)`: a Python number on the paths where both are, and a NumPy scalar on the others."""
    in_python = {is_weak(p) and is_weak(q) for p in options_of(a) for q in options_of(b)}
    if len(in_python) == 1:
        return weak(value) if True in in_python else Scalar(value)
    location, dtype = builder().location, BOOL if value.dtype == BOOL else I64
    if type(a) is type(b):
        tag = builder().cast(all_of([_is_python(a), _is_python(b)]), I64)
        return TaggedUnion(tag, {0: Scalar(value), 1: from_carrier(value, dtype, True)}, location, value)

    def result(p: Any, q: Any) -> Any:
        if not (is_weak(p) and is_weak(q)):
            return Scalar(value)
        return from_carrier(value, dtype, True) if Scalar in (type(p), type(q)) else fn(p, q)

    x = a if type(a) is TaggedUnion else b
    options = {tag: result(option, b) if x is a else result(a, option) for tag, option in x.options.items()}
    return TaggedUnion(x.tag, options, location, value)


def better(lesser: bool, beats: Value, a: Any, b: Any) -> Any:
    """`b if beats else a`, as `min` or `max` gives. The carrier of integers is a plain minimum or maximum."""
    x = flow.branch((tracer().site, "better"), beats, lambda: b, lambda: a)
    if type(x) is not TaggedUnion or x.carrier is None or x.carrier.dtype.kind not in "iu":
        return x
    if not all(is_number(y) and holds(x.carrier.dtype, y) for y in (*options_of(a), *options_of(b))):
        return x
    value = builder().elementwise("minimum" if lesser else "maximum", *(as_one(y, x.carrier.dtype) for y in (b, a)))
    options = {
        tag: from_carrier(value, option.dtype, option.weak) if type(option) is Scalar else option
        for tag, option in x.options.items()
    }
    return TaggedUnion(x.tag, options, x.location, value)
