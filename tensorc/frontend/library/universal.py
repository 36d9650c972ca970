"""Ufuncs: the formulas of those that the IR has no row for, and the methods `outer`, `at` and `reduceat`."""

from __future__ import annotations

import functools
import math
from typing import Any

from ...ir import BOOL, Index, Size, Value, size_of, sizes
from ...ir.elementwise import COMBINERS, FUNCTIONS
from ..arrays import indexing, layout, library_calls, ufuncs
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_same_shape
from ..arrays.conversion import as_array, as_axis, as_dtype, convert, promotion_type, strong
from ..arrays.ufuncs import FORMULAS
from ..trace.active import builder
from .common import accumulator, cast, with_axes, without_gradient
from .output import deliver, folding_dtype
from .reductions import COMBINES_NARROWED, ON_BOOL, accumulate, reduce
from .registry import implements, np


def make_complex(real: Any, imag: Any) -> Any:
    dtype = np.result_type(real.dtype, np.float32)
    return ufuncs.elementwise("complex", (real, imag), (dtype, dtype))


def _lexically(compare: np.ufunc) -> Any:
    """The maximum or minimum of complex numbers. One with a NaN wins."""
    return lambda a, b: np.where(compare(a, b) | np.isnan(a), a, b)


def _wide(x: Any) -> Any:
    return cast(x, np.float32) if x.dtype == np.float16 else x


def _reciprocal(x: Any) -> Any:
    return 1 / x if x.dtype.kind in "fc" else np.where(abs(x) == 1, x, 0)


def _lcm(a: Any, b: Any) -> Any:
    return abs(a) // np.gcd(a, b) * abs(b)


def _modf(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


def reinterpret(x: Any, dtype: Any) -> Any:
    return wrap(builder().cast(x.read(), np.dtype(dtype), bits=True))


def _frexp(x: Any) -> Any:
    x = cast(x, np.float64)
    tiny = abs(x) < 2.0**-1022
    bits = reinterpret(without_gradient(np.where(tiny, x * 2.0**54, x)), np.int64)
    exponent = np.where(np.isfinite(x) & (x != 0), (bits >> 52 & 0x7FF) - np.where(tiny, 1022 + 54, 1022), 0)
    return _scaled(x, -exponent), exponent


def _scaled(x: Any, exponent: Any) -> Any:
    """By two factors, each a normal number."""
    first, second = (reinterpret(part + 1023 << 52, np.float64) for part in (exponent // 2, exponent - exponent // 2))
    return x * first * second


def _ldexp(x: Any, n: Any) -> Any:
    mantissa, exponent = _frexp(x)
    # From a mantissa, only the second product can round.
    return _scaled(mantissa, np.clip(np.clip(cast(n, np.int64), -4000, 4000) + exponent, -1100, 1100))


def _spacing(x: Any) -> Any:
    away = np.where(x < 0, x.dtype.type(-np.inf), np.inf) if x.dtype != np.float16 else np.inf
    return np.where(np.isinf(x), np.nan, np.nextafter(x, away) - x)


def _expm1(z: Any) -> Any:
    half = np.sin(z.imag / 2)
    return make_complex(np.expm1(z.real) * np.cos(z.imag) - 2 * half * half, np.exp(z.real) * np.sin(z.imag))


def _never(x: Any) -> Any:
    return np.False_


FORMULAS.update(
    square=lambda x: x * x,
    reciprocal=_reciprocal,
    positive=lambda x: x,
    fabs=abs,
    float_power=np.power,
    divmod=lambda a, b: (a // b, a % b),
    lcm=_lcm,
    modf=_modf,
    frexp=_frexp,
    ldexp=_ldexp,
    spacing=_spacing,
    heaviside=lambda x, half: np.where(x == 0, half, np.where(np.isnan(x), x, x > 0)),
    logical_and=lambda a, b: cast(a, BOOL) & cast(b, BOOL),
    logical_or=lambda a, b: cast(a, BOOL) | cast(b, BOOL),
    logical_xor=lambda a, b: cast(a, BOOL) ^ cast(b, BOOL),
    logical_not=lambda x: ~cast(x, BOOL),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: _wide(x) * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: _wide(x) * (180 / math.pi)),
    # Loops for integers
    **dict.fromkeys(["floor", "ceil", "trunc", "conjugate"], lambda x: x),
    **dict.fromkeys(["isnan", "isinf"], _never),
    isfinite=lambda x: np.True_,
    # Loops for complex numbers
    maximum=_lexically(np.greater_equal),
    minimum=_lexically(np.less_equal),
    rint=lambda z: make_complex(np.rint(z.real), np.rint(z.imag)),
    exp2=lambda z: np.exp(z * math.log(2)),
    expm1=_expm1,
    log2=lambda z: np.log(z) / math.log(2),
    log10=lambda z: np.log(z) / math.log(10),
    log1p=lambda z: np.log(1 + z),
)


def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return ufuncs.call(ufunc, with_axes(a, range(a.ndim, a.ndim + b.ndim)), b, **options)


def at(ufunc: np.ufunc, a: Any, key: Any, /, *others: Any) -> None:
    if not isinstance(a, Array):
        raise TypeError("first operand must be array")
    if len(others) != ufunc.nin - 1:
        raise ValueError(f"{ufunc.__name__}.at needs {ufunc.nin - 1} operand(s) after the indices")
    a.check_writeable()
    types = [a.dtype, *[promotion_type(strong(y)) for y in others], None]
    loop = ufuncs.loop_dtypes(ufunc, types, casting="unsafe")
    index, _, unique = indexing.select(a.sizes, key)
    if any(as_array(y).ndim > len(index.shape) for y in others):  # unlike an assignment, it drops no leading 1s
        raise ValueError("array is not broadcastable to correct shape")
    name = ON_BOOL.get(ufuncs.name_of(ufunc), "") if a.dtype == BOOL else ufuncs.name_of(ufunc)
    combines = others and not a.storage.is_encoded
    if combines and name in COMBINES_NARROWED and _narrows_alike(loop[0], a.dtype):
        a.write(indexing.fitted(strong(others[0]), a.dtype, index.shape), index, name, unique)
    elif combines and name in FUNCTIONS and set(loop) == {a.dtype} and a.dtype.kind in FUNCTIONS[name].kinds:
        a.write(indexing.fitted(others[0], a.dtype, index.shape), index, name, unique)
    else:
        _at_one_by_one(ufunc, a, index, [indexing.fitted(y, loop[1], index.shape) for y in others], loop[0])


def _narrows_alike(loop: np.dtype, target: np.dtype) -> bool:
    """Whether casting the operand to the target first gives the same result, but for rounding."""
    return loop.kind == target.kind or {loop.kind, target.kind} == {"i", "u"}


def _at_one_by_one(ufunc: np.ufunc, a: Array, index: Index, others: list[Value], dtype: np.dtype) -> None:
    b = builder()

    def new(old: Value, here: Index) -> Value:
        operands = [b.subtensor(y, here) if y.rank else y for y in others]
        return b.cast(ufuncs.compute(ufuncs.name_of(ufunc), b.cast(old, dtype), *operands)[0], a.dtype)

    a.update_each(index, new)


def _fold_rows(name: str, rows: Value) -> Value:
    """As if from the first row. A reduction starts from 0.0, so it would lose the sign of a sum of negative zeros."""
    b = builder()
    if rows.dtype.kind == "c":
        return b.elementwise("complex", *(_fold_rows(name, b.elementwise(part, rows)) for part in ("real", "imag")))
    total = b.reduce(name, rows, [0])
    if name != "add" or rows.dtype.kind != "f":
        return total
    signed = b.elementwise("negative", b.elementwise("subtract", b.constant(0, rows.dtype), total))
    return b.elementwise("where", b.reduce("bitwise_and", b.elementwise("signbit", rows), [0]), signed, total)


def _fold_segments(name: str, x: Value, bounds: Value, count: Size) -> Value:
    """Each segment is its first row, with any others combined into it. NumPy adds those pairwise, as in a sum."""
    b, name = builder(), ON_BOOL.get(name, name) if x.dtype == BOOL else name

    def row(i: Size) -> Index:
        return Index((i, *sizes.axes(x.rank - 1)), x.shape[1:])

    def segment(k: Size, result: Value) -> list[Value]:
        start, stop = (size_of(b.subtensor(bounds, Index((k + side,)))) for side in (0, 1))

        def step(i: Size, total: Value) -> list[Value]:
            return [b.cast(ufuncs.compute(name, total, b.subtensor(x, row(start + 1 + i)))[0], x.dtype)]

        if name in COMBINERS and (x.dtype.kind != "c" or name == "add"):  # 1 + 0j is no identity for an infinity
            length = sizes.maximum(stop - start, 1)
            rows = Index((start + sizes.axis(0), *sizes.axes(x.rank)[1:]), (length, *x.shape[1:]))
            total = b.cast(_fold_rows(name, b.cast(b.subtensor(x, rows), accumulator(x.dtype))), x.dtype)
        else:
            (total,) = b.loop(stop - start - 1, [b.subtensor(x, row(start))], step)
        return [b.set_subtensor(result, row(k), total, unique=True)]

    return b.loop(count, [b.empty(x.dtype, (count, *x.shape[1:]))], segment)[0]


def reduceat(ufunc: np.ufunc, a: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    array, starts = as_array(a), as_array(indices)
    axis = as_axis(axis, array.ndim)
    array = np.moveaxis(array, axis, 0)
    n = array.shape[0]
    if starts.ndim != 1:
        raise ValueError("the indices of reduceat must be one-dimensional")
    array[np.where(starts < 0, n, starts)]  # which checks them
    bounds = np.append(cast(starts, np.int64), n).read()
    x = cast(array, folding_dtype(ufunc.reduce, array, dtype, out)).read()
    result = Array.of(_fold_segments(ufuncs.name_of(ufunc), x, bounds, starts.sizes[0]))
    return deliver(layout.copy(np.moveaxis(result, 0, axis), dtype=result.dtype), out)


def generalised(ufunc: np.ufunc, /, *args: Any, out: Any = None, dtype: Any = None, casting: str = "same_kind") -> Any:
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands but {len(args)} were given")
    inputs = list(map(strong, args[: ufunc.nin]))
    outs = [*(args[ufunc.nin :] or (out if isinstance(out, tuple) else [out])), *[None] * ufunc.nout][: ufunc.nout]
    types = [*(x.dtype for x in inputs), *[None] * ufunc.nout]
    loop = list(map(as_dtype, ufuncs.loop_dtypes(ufunc, types, None if dtype is None else as_dtype(dtype), casting)))
    values = list(map(convert, inputs, loop))
    made = library_calls.apply(ufunc, values, loop[ufunc.nin :], library_calls.probed_lengths(ufunc, values))
    for value, target in zip(made, outs):
        if target is not None:
            require_same_shape(value.shape, as_array(target).sizes, "the result and `out` differ in shape")
            np.copyto(target, wrap(value), casting=casting)
    results = tuple(wrap(value) if target is None else target for value, target in zip(made, outs))
    return results[0] if ufunc.nout == 1 else results


def register(ufunc: np.ufunc) -> None:
    """Any package's."""
    if ufunc.signature:
        implements(ufunc)(functools.partial(generalised, ufunc))
        return
    implements(ufunc, exact_layout=True)(functools.partial(ufuncs.call, ufunc))
    if ufunc.nout == 1:
        implements(ufunc.at)(functools.partial(at, ufunc))
    if (ufunc.nin, ufunc.nout) == (2, 1):
        for method in (reduce, accumulate, outer, reduceat) if ufuncs.name_of(ufunc) == ufunc.__name__ else (outer,):
            implements(getattr(ufunc, method.__name__))(functools.partial(method, ufunc))


for _name in sorted({*FUNCTIONS, *FORMULAS}):
    if isinstance(_ufunc := vars(np).get(_name), np.ufunc):
        register(_ufunc)
