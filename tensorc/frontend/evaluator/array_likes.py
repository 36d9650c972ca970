"""Tables, images, buffers and lists of numbers from outside. Each call asks them for their arrays before it runs.

    np.asarray(x), np.frombuffer(x), x.to_numpy(), x.values, frame["price"]     a source, like an attribute
    np.diff(x), out[:] = x                  the same, where NumPy would do nothing but convert `x`
    a + b, np.sum(a), a.mean()              refused if `a` has rules of its own, such as labels or skipped NaNs

A list or `bytes` that turns out to be needed in another way is compiled in by the next attempt (`Growth.spell_out`).
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import UnsupportedError
from ...ir.signature import Attribute, Computed, Fixed, Item, Source
from ..arrays.array import Array
from ..arrays.conversion import lift
from ..arrays.operand import Operand
from ..arrays.scalars import as_size, integer
from ..calltime import views
from ..calltime.introspection import NUMBERS, fails, has_buffer, is_constant, is_table, package_of
from ..calltime.strings import call_named
from ..capture import changes
from ..capture.guards import ASKED, guard
from ..capture.inputs import ARGUMENT, CAPTURED, STATIC
from ..control import flow
from ..model import concrete
from ..model.containers import SEQUENCES, flatten, is_instance
from ..model.python_trace import SHORT, Restart, tracer
from ..model.ranges import Counted
from ..model.slots import Marker
from ..model.stand_ins import OutsideObject, type_of
from ..trace.active import require
from ..trace.raised import natively
from ..trace.refusals import NeedsValue, unsupported
from ..trace.region import innermost
from . import attributes, calls

_ARRAYS = Marker("ARRAYS")  # among what has been read of an object: each array that it gave, and its source
_COLUMN = Marker("COLUMN")  # and of an `.iloc`: the Series that it belongs to
_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")
# With any of these, an object has a say in what NumPy's functions and operators do with it.
_HOOKS = ("__array_ufunc__", "__array_wrap__", "__array_priority__", "__sub__")

_CONVERTERS = ("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray")
# These convert their arguments before anything else, so no method or hook of a table runs.
CONVERT_FIRST = """
    array_equal atleast_1d atleast_2d average bincount column_stack concatenate convolve copy corrcoef correlate
    count_nonzero cov diff digitize dot empty_like full_like gradient histogram hstack interp isin median ones_like
    outer percentile polyfit quantile sort stack unique vstack where zeros_like fft rfft norm
""".split()  # noqa: SIM905
# NumPy's names for the parameters that take data, rather than shapes, axes or values to be cast.
_DATA = "a a1 a2 arr array arrays ary b condition element fp m object p tup v weights x xp y".split()  # noqa: SIM905
# These write to their argument, or tell a list from an array.
_NEED_THE_OBJECT = ("block", "fill_diagonal", "place", "put", "put_along_axis", "putmask")


def is_opaque(x: Any) -> bool:
    """Whether `x` is a table or a buffer, whose own code is never traced."""
    return isinstance(x, OutsideObject) and (is_table(type_of(x)) or has_buffer(x.example))


# Reading


def _read(x: OutsideObject, name: str, fn: Callable[..., Any], *args: Any) -> Any:
    """`fn(x, *args)`, as Python gives it at the start of each call."""
    key = fn, repr(args)
    if key not in x.read:
        x.read[ASKED] = None
        try:
            value = natively(fn, x.example, *args)
        except Exception:
            guard(Computed(fails, (Fixed(fn), x.source, *map(Fixed, args))), "is", True)
            raise
        if type(value) is np.ndarray and has_buffer(x.example):
            value = views.without_lock(value, x.example)
        x.read[key] = tracer().outside.load(_source(x, fn, args), value, name, STATIC if x.mode == STATIC else ARGUMENT)
    if isinstance(found := x.read[key], Array):
        if x.name in tracer().growth.afresh:
            tracer().growth.afresh[x.name] = True
        # Whatever is in a loop may happen again.
        x.read.setdefault(_ARRAYS, []).extend([(found, fn, args)] * (1 + (innermost() is not None)))
    return found


def _source(x: OutsideObject, fn: Callable[..., Any], args: tuple[Any, ...]) -> Source:
    step: Any = {getattr: Attribute, operator.getitem: Item}.get(fn)
    return step(x.source, *args) if step else Computed(fn, (x.source, *map(Fixed, args)))


def _known(x: OutsideObject, given: Any) -> Any:
    """A key, or the arguments of a method, as Python needs them."""
    leaves, rebuild = flatten(given, is_opaque)
    try:
        leaves = [leaf if isinstance(leaf, Array) else concrete.known(leaf) for leaf in leaves]
    except NeedsValue as error:
        refusal = concrete.refusal(x, "indexed by data")
        error.args = refusal.args
        # To unroll a long loop would be to leave all of its work to Python.
        raise (error if tracer().are_short(flow.blame(error)) else refusal) from None
    if others := [leaf for leaf in leaves if not is_constant(leaf)]:
        raise concrete.refusal(x, f"indexed by a {type_of(others[0]).__name__}")
    return rebuild(leaves)


def attribute(x: OutsideObject, name: str) -> Any:
    """One that is no method."""
    found = _read(x, x.name_of(name), getattr, name)
    if name in ("iloc", "iat") and _is_a_column(x):
        found.read[_COLUMN] = x
    return found


def call_method(x: OutsideObject, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name not in ("to_numpy", "__array__"):
        raise concrete.refusal(x, f"asked for `.{name}()`")
    return _read(x, x.name, call_named, name, *_known(x, (args, kwargs)))


def length(x: OutsideObject) -> Any:
    return _read(x, f"len({x.name})", len)


def has_open_length(x: Any) -> bool:
    return is_opaque(x) or (isinstance(x, OutsideObject) and tracer().growth.afresh.get(x.name) is True)


def get_item(x: OutsideObject, key: Any) -> Any:
    is_a_position = issubclass(type_of(key), int | np.integer) and type_of(key) is not bool
    if is_a_position and _COLUMN in x.read:
        return _numbers(x.read[_COLUMN])[key]
    if is_a_position and _is_a_row(x):
        return _item(x, key)
    if not is_table(type_of(x)) and type_of(x) not in (bytes, memoryview):  # a slice would be a copy, made too early
        raise concrete.refusal(x, "indexed like this")
    key = _known(x, key)
    return _read(x, f"{x.name}[{key!r}]", operator.getitem, key)


def counted(x: Any) -> Counted | None:
    return Counted(_numbers(x).sizes[0], lambda i: _item(x, integer(i))) if _is_a_row(x) or _is_a_column(x) else None


def labels(x: OutsideObject) -> tuple[Any, ...]:
    """The items of a table, if they are the names of its columns."""
    if not is_table(type_of(x)) or not all(type(item) is str for item in natively(iter, x.example)):
        raise concrete.refusal(x, "looped over")
    return _read(x, x.name, tuple)


def _is_a_row(x: Any) -> bool:
    """Whether `x` is a buffer whose items are Python's numbers."""
    if not is_opaque(x) or type_of(x).__module__ not in ("builtins", "array") or memoryview(x.example).ndim != 1:
        return False
    return memoryview(x.example).format in "bBhHiIlLqQfd"


def _is_a_column(x: Any) -> bool:
    """Whether `x` is a Series of plain numbers. A loop over one gives Python's, and its `.iloc` NumPy's."""
    is_a_series = is_opaque(x) and package_of(type_of(x)) == "pandas" and type_of(x).__name__ == "Series"
    return is_a_series and isinstance(dtype := attribute(x, "dtype"), np.dtype) and dtype.kind in "biufc"


def _item(x: OutsideObject, position: Any) -> Any:
    return calls.call(attributes.attribute(_numbers(x)[position], "item"))


def _numbers(x: OutsideObject) -> Array:
    return _read(x, x.name, np.frombuffer, np.uint8) if type_of(x) is bytes else _read(x, x.name, np.asanyarray)


# What NumPy makes of them


def for_numpy(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a call, with an array for each that `fn` would only convert."""
    if isinstance(fn, np.ufunc):
        return (*map(as_operand, args[: fn.nin]), *args[fn.nin :]), kwargs
    name, module = getattr(fn, "__name__", ""), getattr(fn, "__module__", "")
    if module not in ("numpy", "numpy.linalg", "numpy.fft") or isinstance(fn, type) or name in _NEED_THE_OBJECT:
        return args, kwargs
    if kwargs.get("copy") is False or not _may_convert((*args, *kwargs.values())):
        return args, kwargs
    # Converting is what decides how 300 becomes an int8, and what becomes of a missing value.
    dtype = kwargs.get("dtype", (*args, None, None)[1]) if name in _CONVERTERS else None
    options = () if dtype is None or not is_constant(dtype) else (dtype,)
    try:
        names = list(inspect.signature(fn).parameters)
    except ValueError:  # older NumPy does not describe its builtins
        names = ["a"]

    def converted(parameter: str, x: Any) -> Any:
        return _converted(x, lambda kind: _only_converts(name, kind), *options) if parameter in _DATA else x

    given = map(converted, [*names, *[""] * len(args)], args)
    return tuple(given), {parameter: converted(parameter, x) for parameter, x in kwargs.items()}


def as_operand(x: Any) -> Any:
    """`x` as a ufunc or an operator takes it."""
    return _converted(x, lambda kind: not any(hasattr(kind, hook) for hook in _HOOKS))


def as_array(x: Any, *dtype: np.dtype) -> Any:
    """`x` as an index, or as what is assigned to an array."""
    return _converted(x, lambda kind: True, *dtype)


def _only_converts(name: str, kind: type) -> bool:
    if name in _CONVERTERS or hasattr(kind, "__array_function__"):
        return name in _CONVERTERS
    # np.sum and np.amax call a method if there is one, and np.flip takes what has an `ndim` for an array.
    return name in CONVERT_FIRST or not any(hasattr(kind, x) for x in (*_HOOKS, "ndim", name, name.removeprefix("a")))


def _may_convert(x: Any) -> bool:
    if type(x) in (tuple, list):
        return any(map(_may_convert, x))
    if isinstance(x, Operand) or is_constant(x) or hasattr(type(x), "_as_operand"):
        return False
    if not isinstance(x, OutsideObject):
        return is_instance(x) and attributes.defines(x, "__array__")
    kind = type_of(x)  # to NumPy, `bytes` are text
    return (
        kind in SEQUENCES or (kind is not bytes and has_buffer(x.example)) or any(hasattr(kind, p) for p in _PROTOCOLS)
    )


def _converted(x: Any, is_allowed: Callable[[type], bool], *dtype: Any) -> Any:
    if not _may_convert(x):
        return x
    if type(x) in (tuple, list):
        return type(x)(_converted(item, is_allowed, *dtype) for item in x)
    if type_of(x) in SEQUENCES:
        return _of_list(x, *dtype)
    if not is_allowed(type_of(x)):
        return x
    # The user's own method may read what the program has changed. A library's is seldom fit to be traced.
    method = getattr(type_of(x), "__array__", None) if attributes.defines(x, "__array__") else None
    if method and (not isinstance(x, OutsideObject) or tracer().file_of(method)):
        return attributes.protocol(x, "__array__", *map(np.dtype, dtype))
    return _read(x, x.name, np.asanyarray, *dtype)


def _of_list(x: OutsideObject, *dtype: Any) -> Any:
    growth, first = tracer().growth, x.example
    while type(first) in (*SEQUENCES, tuple) and first:
        first = first[0]
    # A few coefficients in a global are worth knowing.
    is_fixed = x.mode == STATIC or (x.mode == CAPTURED and x.name.isidentifier() and len(x.example) <= SHORT)
    if is_fixed or x.name in growth.spelt or x.contents is not None or not isinstance(first, NUMBERS):
        return x
    if fails(np.array, x.example, *dtype) or np.array(x.example, *dtype).dtype.kind not in "biufc":
        return x
    is_new, growth.afresh[x.name] = not growth.afresh.get(x.name), True
    if is_new and () in x.read:  # its length has been compiled in
        raise Restart
    return _read(x, x.name, np.array, *dtype).copy()


def frombuffer(buffer: Any, dtype: Any = float, count: Any = -1, offset: Any = 0) -> Any:
    is_a_buffer = isinstance(buffer, OutsideObject) and has_buffer(buffer.example)
    if is_a_buffer and (isinstance(count, Operand) or isinstance(offset, Operand)) and not np.dtype(dtype).names:
        whole, width = frombuffer(buffer, np.uint8), np.dtype(dtype).itemsize
        start, wanted = as_size(offset), as_size(count) * width
        require([start, whole.sizes[0] - start], ValueError, "offset must be within the buffer, not {}", start)
        if tracer().speculate(-1 - wanted):
            return whole[offset:].view(dtype)
        require([wanted], UnsupportedError, "a negative `count` must not depend on data; leave it out")
        require([whole.sizes[0] - start - wanted], ValueError, "buffer is smaller than requested size")
        return whole[offset : integer(start + wanted)].view(dtype)
    options = [concrete.known(option) for option in (dtype, count, offset)]
    if is_a_buffer:
        return _read(buffer, buffer.name, np.frombuffer, *options)
    if concrete.is_run_time((buffer, options)):
        raise unsupported(
            f"`numpy.frombuffer` of a {type_of(buffer).__name__} cannot be compiled", "use `.view(dtype)`"
        )
    made = lift(natively(np.frombuffer, buffer, *options))
    made.writeable = False
    return made


# After tracing


def check_reads() -> None:
    """Refuse whatever would show that each array was asked for once, and before the run."""
    objects, has_hosts = tracer().outside.objects, bool(tracer().outside.sharers)
    changed = [x for x in objects if type_of(x) in SEQUENCES and changes.changes_items(x)]
    for x in objects:
        reads = x.read.get(_ARRAYS, [])
        is_nested = type_of(x) in SEQUENCES and any(array.ndim > 1 for array, *_ in reads)
        if reads and (x.changed or x in changed or (is_nested and (changed or has_hosts))):
            raise unsupported(f"`{x.name}` is both converted and changed", "convert it outside")
        # A host function may change it. That is noticed in a list, in a table, and in memory that is lent.
        is_unwatched = has_hosts and type_of(x) not in SEQUENCES and not is_opaque(x)
        if is_unwatched or (len(reads) > 1 and any(array.storage.written for array, *_ in reads)):
            for _, fn, args in reads:
                if not views.share(fn(x.example, *args), fn(x.example, *args)):
                    reason = f"`{x.name}` makes a new array each time it is asked, and one of the two may be changed"
                    raise unsupported(reason, "convert it once, outside any loop or outside the function")
                guard(Computed(views.share, (_source(x, fn, args), _source(x, fn, args))), "is", True)
