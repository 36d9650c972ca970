"""Calls of ufuncs, and the operators that stand for them.

NumPy itself picks the loop, so dtypes and type errors are its own. Here the operands are cast, broadcast, and given
to a row of the IR's table, to one of `FORMULAS`, which the library fills, or else to the ufunc's own loop.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir import BOOL, F64, I64, Copy, Shape, Value, constant_of, routines
from ...ir.elementwise import FUNCTIONS
from ..trace.active import builder, current
from . import layout, library_calls
from .array import Array, wrap
from .broadcasting import common_shape, require_fit, spread, stretch, stretching
from .conversion import as_array, as_dtype, convert, lift, operand, promotion_type, shape_of
from .operand import Operand
from .python_numbers import COMPARISONS
from .scalars import LARGEST, Scalar, is_huge, is_weak

NUMPY = tuple(map(int, np.__version__.split(".")[:2]))
# By `name_of`: ufuncs, or loops of them, that the IR has no row for. They take and give traced values, or give
# NotImplemented.
FORMULAS: dict[str, Callable[..., Any]] = {}
_MIRRORED = {"less": "greater", "less_equal": "greater_equal", "greater": "less", "greater_equal": "less_equal"}


def operate(ufunc: np.ufunc, args: Sequence[Any], out: Array | None = None) -> Any:
    """An operator. Python tries the other operand if this gives NotImplemented."""
    for arg in args:
        if not isinstance(arg, Operand | np.ndarray | np.generic | list | tuple | range) and not is_weak(arg):
            if arg is None and ufunc in (np.equal, np.not_equal) and any(map(shape_of, args)):
                return np.full_like(next(filter(shape_of, args)), ufunc is np.not_equal, bool)
            if not hasattr(arg, "_as_operand"):
                return NotImplemented
    if ufunc.signature:
        return ufunc(*args, out=out)
    if ufunc is np.power and isinstance(args[0], Array) and type(args[1]) is int and args[1] == 2:
        ufunc, args = np.square, args[:1]
    return call(ufunc, *args, out=out)


@functools.cache
def _resolve(ufunc: np.ufunc, keys: Any, dtype: Any, casting: Any) -> tuple[np.dtype, ...]:
    options: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    try:
        return ufunc.resolve_dtypes(tuple(key[1] for key in keys), casting=casting, **options)
    except TypeError as error:
        # NumPy's own subclasses are private, and cannot be made from a message.
        raise TypeError(str(error)) from None


def loop_dtypes(ufunc: np.ufunc, types: Sequence[Any], dtype: Any = None, casting: str = "same_kind") -> Any:
    """The dtypes in which NumPy computes, for those of the operands and then of `out` (or None)."""
    # The dtype float64 equals the type float, so the cache needs more than the types.
    keys: Any = tuple((type(t), t) for t in types)
    return _resolve(ufunc, keys, dtype, casting)


def reduction_dtype(ufunc: np.ufunc, dtype: np.dtype, out: np.dtype) -> np.dtype:
    """The dtype in which NumPy reduces an array of `dtype` into one of `out`."""
    try:
        return ufunc.resolve_dtypes((out, dtype, None), casting="unsafe", reduction=True)[0]
    except TypeError as error:
        raise TypeError(str(error)) from None


def is_new_array(out: Any) -> bool:
    """Whether `out` asks for an array even where a scalar would do, as `...` does from NumPy 2.3 on."""
    return out is ... and NUMPY >= (2, 3)


def call(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
) -> Any:
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands but {len(args)} were given")
    if out is not None and len(args) > ufunc.nin:
        raise TypeError("cannot specify 'out' as both a positional and keyword argument")
    if isinstance(out, tuple) and len(out) != ufunc.nout:
        raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
    if isinstance(out, Array) and ufunc.nout > 1:
        raise TypeError("'out' must be a tuple of arrays")
    outs = [] if is_new_array(out) else list(args[ufunc.nin :] or (out if isinstance(out, tuple) else [out]))
    outs += [None] * (ufunc.nout - len(outs))
    targets = [x for x in outs if x is not None]
    for target in targets:
        if not isinstance(target, Array):
            raise TypeError("return arrays must be of ArrayType")
        target.check_writeable()
    inputs = [operand(arg) for arg in args[: ufunc.nin]]
    if all(map(is_weak, inputs)) and dtype is None:
        inputs = [x if is_huge(x) and len(inputs) > 1 else Scalar(lift(x).read()) for x in inputs]
    types = [*map(promotion_type, inputs), *[None if x is None else x.declared_dtype for x in outs]]
    loop = loop_dtypes(ufunc, types, None if dtype is None else as_dtype(dtype), casting)
    _note_promotion(ufunc, inputs, loop[0], dtype)
    name = name_of(ufunc)
    if name in COMPARISONS:
        name, inputs, loop = _comparable(name, inputs, loop)

    mask = [] if where is True else [as_mask(where)]
    shape = common_shape([shape_of(x) for x in inputs + mask])
    for target in targets:
        require_fit(shape, target.sizes, "the broadcast shape %s does not fit the output operand's, %s")
        shape = target.sizes
    axes, known = _order(order, targets or inputs + mask, len(shape))
    values = [_arranged(x, as_dtype(t), shape, axes) for x, t in zip(inputs, loop)]
    results = compute(name, *values)

    finished = []
    for value, result_dtype, target in zip(results, loop[ufunc.nin :], outs):
        value = builder().cast(value, as_dtype(result_dtype))
        if target is None:
            value = spread(value, tuple(shape[k] for k in axes))
            if value.rank and value in values:
                value = builder().emit(Copy(value))
            finished.append(layout.arranged(value, axes, known) if shape or out is ... else Scalar(value))
            continue
        _write_arranged(target, builder().cast(value, target.dtype), axes, *mask)
        finished.append(target)
    return finished[0] if ufunc.nout == 1 else tuple(finished)


def elementwise(name: str, args: Sequence[Any], dtypes: Sequence[np.dtype]) -> Any:
    """A row of the IR's table on numbers and traced values, cast to `dtypes` and broadcast."""
    shape = common_shape([shape_of(x) for x in args])
    axes, known = _order("K", args, len(shape))
    value = builder().elementwise(name, *[_arranged(x, t, shape, axes) for x, t in zip(args, dtypes)])
    return layout.arranged(value, axes, known) if shape else Scalar(value)


def _order(name: str, operands: Sequence[Any], rank: int) -> tuple[list[int], bool]:
    name = layout.order_letter(name, "K")
    if rank < 2:
        return list(range(rank)), True
    if name == "K":
        return layout.memory_order(operands, rank), all(map(layout.is_order_known, operands))
    return layout.order_named(name, None, rank)[0], name != "A"


def _arranged(x: Any, dtype: np.dtype, shape: Shape, axes: list[int]) -> Value:
    """An operand as `dtype`, broadcast to `shape` and transposed by `axes`."""
    if not shape_of(x) or axes == sorted(axes):
        return stretch(convert(x, dtype), shape)
    return builder().cast(x.view_at(stretching(x.sizes, shape)).transposed(axes).read(), dtype)


def store(target: Array, source: Any, mask: Any = None) -> None:
    """`target[...] = source` where `mask` holds, in the order of the target's memory. The shapes are known to fit."""
    axes = layout.memory_order([target], target.ndim)
    _write_arranged(target, _arranged(source, target.dtype, target.sizes, axes), axes, mask)


def _write_arranged(target: Array, value: Value, axes: list[int], mask: Any = None) -> None:
    view = target.transposed(axes)
    view.write(value, where=None if mask is None else spread(_arranged(mask, BOOL, target.sizes, axes), view.sizes))


def as_mask(where: Any) -> Any:
    mask = lift(where)
    if mask.dtype != BOOL and isinstance(where, Array):
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool') according to the rule 'safe'")
    return mask


def _note_promotion(ufunc: np.ufunc, inputs: Sequence[Any], loop: np.dtype, asked: Any) -> None:
    if loop == F64 and asked is None and any(shape_of(x) and x.dtype.char in "ef" for x in inputs):
        trace = current()
        operands = " and ".join(str(lift(x).dtype) for x in inputs)
        trace.notes.setdefault(trace.builder.location, f"{ufunc.__name__} of {operands} is computed in float64")


def _comparable(name: str, inputs: list[Any], loop: Sequence[np.dtype]) -> tuple[str, list[Any], Sequence[np.dtype]]:
    """Integers compare by their values, even where no dtype holds both."""
    if loop[0].kind not in "iu" or (loop[0] == loop[1] and not any(map(is_weak, inputs))):
        return name, inputs, loop
    if is_weak(inputs[0]) or (not is_weak(inputs[1]) and loop[0] == I64):
        name, inputs, loop = _MIRRORED.get(name, name), inputs[::-1], (loop[1], loop[0], BOOL)
    x, y = inputs
    if isinstance(y, int):
        info = np.iinfo(loop[0])
        if info.min <= y <= info.max:
            return name, inputs, loop
        return name, [np.zeros_like(x, np.int8), 1 if y > 0 else -1], (np.dtype(np.int8), np.dtype(np.int8), BOOL)
    if loop[0] != np.uint64:
        return name, inputs, (I64, I64, BOOL)
    # A uint64 beyond every int64 is greater, as 1 is than 0.
    huge = x > LARGEST
    return name, [np.where(huge, 1, x.astype(I64)), np.where(huge, 0, convert_operand(y, I64))], (I64, I64, BOOL)


def convert_operand(x: Any, dtype: np.dtype) -> Any:
    """A number or a traced value as `dtype`, not to be written to."""
    return x if isinstance(x, Array) and x.dtype == dtype else wrap(convert(x, dtype))


def name_of(ufunc: np.ufunc) -> str:
    """Another package's has its module in front, as in `scipy.special:expm1`."""
    return ufunc.__name__ if vars(np).get(ufunc.__name__) is ufunc else routines.name_of(ufunc)


def compute(name: str, *values: Value) -> Sequence[Value]:
    """The results of a ufunc's loop, for scalars and arrays of one shape."""
    b = builder()
    if name == "power" and (result := _power(*values)) is not None:
        return [result]
    row, dtype = FUNCTIONS.get(name), values[0].dtype
    if row and dtype.kind in row.kinds:
        return [b.elementwise(name, *values)]
    results = FORMULAS[name](*map(wrap, values)) if name in FORMULAS else NotImplemented
    if results is NotImplemented:
        ufunc = vars(np).get(name) or routines.find(name)
        loop = loop_dtypes(ufunc, [*(x.dtype for x in values), *[None] * ufunc.nout])
        return library_calls.apply(ufunc, values, list(map(as_dtype, loop[ufunc.nin :])))
    return [lift(x).read() for x in (results if isinstance(results, tuple) else [results])]


def _power(base: Value, exponent: Value) -> Value | None:
    """The powers that NumPy computes by other means, and its check of integer exponents."""
    b, known, kind = builder(), constant_of(exponent), base.dtype.kind
    if kind == "i":
        negative = as_array(wrap(exponent) < 0).any()
        message = "Integers to negative integer powers are not allowed."
        current().require_true((~negative).read(), ValueError, message)
    if known is None:
        return None
    if known == 2:
        return b.elementwise("multiply", base, base)
    if known == 1:
        return base
    if known == -1 and kind == "f":
        return b.elementwise("divide", b.constant(1, base.dtype), base)
    if known == 0.5 and kind == "f":
        root = wrap(b.elementwise("sqrt", base))
        # NumPy's scalars use `pow`, which is never negative, and is infinite at minus infinity.
        return lift(root if base.rank else np.where(wrap(base) == -np.inf, np.inf, abs(root))).read()
    return None
