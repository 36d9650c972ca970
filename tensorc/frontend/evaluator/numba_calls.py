"""Functions under Numba's decorators. Their source is followed by Numba's rules (`rules.py`), and nothing is jitted.

Numba is never imported here: if a program holds one of its objects, it already has been.
"""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ir.signature import Fixed
from .. import growing
from ..arrays import layout
from ..arrays.array import Array
from ..arrays.conversion import operand, promotion_type
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar
from ..arrays.ufuncs import loop_dtypes
from ..calltime.introspection import package_of
from ..capture.guards import guard
from ..capture.members import example_of
from ..library.python import python_number
from ..model import concrete
from ..model.python_trace import tracer
from ..model.stand_ins import OutsideObject, is_number
from ..trace.raised import natively
from ..trace.refusals import unsupported
from . import calls, exceptions, prelude, rules, vectorized

# What Numba's own functions amount to in a program that, as far as it can tell, has one thread.
_HELPERS: dict[str, Any] = {
    "prange": lambda *bounds: calls.call(range, bounds),
    "literal_unroll": lambda container: container,
    "literally": lambda x: x,
    "get_num_threads": lambda: 1,
    "get_thread_id": lambda: 0,
}
_REFUSED = {
    "_Intrinsic": ("is a Numba intrinsic, which is written in LLVM", "write it in Python"),
    "StencilFunc": ("is a Numba stencil", "write it with slices"),
    "JitClassType": ("is a Numba jitclass", "remove the decorator; plain classes compile"),
    "CFunc": ("is a Numba cfunc", "use numba.njit, or remove the decorator"),
}


def _numba() -> Any:
    return sys.modules["numba"]


def _kind(x: Any) -> str:
    """The name of the nearest class of `x` that is Numba's."""
    return next((base.__name__ for base in type(x).__mro__ if package_of(base) == "numba"), "")


def implementation(fn: Any) -> Callable[..., Any] | None:
    """What a call from Python to one of Numba's objects does."""
    example = example_of(fn)
    name, kind = getattr(example, "__name__", ""), _kind(example)
    if isinstance(example, type | types.FunctionType) and package_of(example) == "numba" and name in _HELPERS:
        return _HELPERS[name]
    maker = example_of(getattr(fn, "__func__", fn))
    if str(getattr(maker, "__module__", "")).startswith("numba.typed") and hasattr(maker, "__qualname__"):
        return _TYPED.get(maker.__qualname__)
    if isinstance(example, type) and issubclass(example, _numba().types.Type):
        return functools.partial(_new_type, example)
    if (dtype := scalar_type(fn)) is not fn:
        return lambda x: rules.cast(rules.unified(x), np.dtype(dtype)) if is_number(rules.unified(x)) else dtype(x)
    if kind in _REFUSED:
        raise unsupported(
            f"`{getattr(fn, 'name', name)}` {_REFUSED[kind][0]}, and cannot be compiled", _REFUSED[kind][1]
        )
    if kind not in ("CPUDispatcher", "DUFunc", "GUFunc"):
        return None
    if isinstance(fn, OutsideObject):
        guard(fn.source, "is", example)
    if kind == "CPUDispatcher":
        return lambda *args, **kwargs: _boxed(_jitted(example, args, kwargs))
    return functools.partial(_ufunc, example)


def call_from_numba(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], caller: rules.NumbaRules) -> Any:
    """A call that Numba would compile too, or NotImplemented."""
    if not isinstance(fn, OutsideObject):
        return NotImplemented
    if _kind(fn.example) == "CPUDispatcher":
        guard(fn.source, "is", fn.example)
        return _jitted(fn.example, args, kwargs)
    if _kind(fn.example) == "_ObjModeContextType":
        caller.is_in_python = True
        return exceptions.Managed(calls.call(prelude.finishing, (lambda: setattr(caller, "is_in_python", False),)))
    if not isinstance(fn.example, types.FunctionType) or package_of(fn.example) == "numba":
        return NotImplemented
    return _follow(_overload(fn.example, args, kwargs), args, kwargs, rules.NumbaRules({}, caller.checks_division))


def scalar_type(x: Any) -> Any:
    """NumPy's type in place of one such as `numba.float32`. Anything else stays as it is."""
    if isinstance(x, OutsideObject) and _kind(x.example) in ("Boolean", "Integer", "Float", "Complex"):
        guard(x.source, "is", x.example)
        return np.dtype(x.example.name).type
    return x


def _follow(fn: types.FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any], by: rules.NumbaRules) -> Any:
    location, site = tracer().builder.location, tracer().site
    result = calls.call_function(tracer().outside.load(Fixed(fn), fn, fn.__name__), args, dict(kwargs), True, by)
    tracer().builder.location, tracer().site = location, site
    return _each(rules.unified, result)


def _jitted(dispatcher: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    fn, options = dispatcher.py_func, dispatcher.targetoptions
    if options.get("forceobj"):
        return calls.call(fn, args, kwargs)
    by = rules.NumbaRules(dispatcher.locals, options.get("error_model", "python") == "python")
    if dispatcher._can_compile:  # it was given no signature
        return _follow(fn, args, kwargs, by)
    given = natively(inspect.signature(fn).bind, *args, **kwargs)
    given.apply_defaults()
    args = [*map(rules.unified, given.args)]
    kinds = tuple(map(_type_of, args))
    signature = dispatcher.typingctx.resolve_overload(fn, dispatcher.nopython_signatures, kinds, {})
    if signature is None:
        raise TypeError(f"No matching definition for argument type(s) {', '.join(map(str, kinds))}")
    return converted(_follow(fn, [*map(converted, args, signature.args)], {}, by), signature.return_type)


def _overload(fn: types.FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The function that `numba.extending.overload` puts in the place of `fn`, for these arguments."""
    registered = _numba().core.typing.templates.builtin_registry.globals
    for template in (template for key, kind in registered if key is fn for template in kind.templates):
        choose = getattr(template, "_overload_func", None)
        if choose is None or package_of(choose) == "numba":  # as for `register_jitable`
            continue
        chosen = natively(choose, *map(_type_of, args), **{name: _type_of(x) for name, x in kwargs.items()})
        if chosen is not None:
            return getattr(chosen, "py_func", chosen)
    return fn


def _ufunc(fn: Any, *args: Any, **kwargs: Any) -> Any:
    """A function under `vectorize` or `guvectorize`. Its loop is chosen as NumPy would."""
    inner, is_general = fn._dispatcher, _kind(fn) == "GUFunc"
    by, signature = rules.NumbaRules(inner.locals, False), fn.signature
    count = len(fn.gufunc_builder.sin) if is_general else fn.nin
    inputs, outs = [operand(concrete.plain(rules.unified(x))) for x in args[:count]], list(args[count:])
    if (out := kwargs.pop("out", None)) is not None:
        outs = list(out) if isinstance(out, tuple) else [out]
    if extra := set(kwargs) - ({"axis", "axes"} if is_general else set()):
        raise unsupported(f"`{fn.__name__}` cannot be compiled with `{min(extra)}=`", "leave it out")
    if fn.is_dynamic if is_general else not fn._frozen:
        dtypes = [*(rules.dtype_of(x) for x in (*inputs, *outs[: len(outs) * is_general]))]
    else:
        dtypes = loop_dtypes(fn.ufunc, [*map(promotion_type, inputs), *[None] * fn.nout])
    declared = next((s.args for s in inner.overloads if _dtypes(s.args) == [*dtypes]), ()) if is_general else ()

    def kernel(*items: Any) -> Any:
        # A scalar may be declared as an array, of one element.
        ranks = [getattr(kind, "ndim", 0) for kind in declared] or [0] * len(items)
        items = tuple(np.atleast_1d(x) if rank else x for x, rank in zip(items, ranks))
        return _follow(inner.py_func, items, {}, by)

    return vectorized.apply_loop(kernel, signature, inputs, dtypes, outs, **kwargs)


def _dtypes(kinds: Sequence[Any]) -> list[np.dtype]:
    return [np.dtype(getattr(kind, "dtype", kind).name) for kind in kinds]


# Containers


class _Declared(NamedTuple):
    """The types of a container's keys and items."""

    key: Any
    item: Any

    def __call__(self, part: str, x: Any) -> Any:
        return converted(x, getattr(self, part, None))


def _known(x: Any) -> Any:
    if isinstance(x, OutsideObject):
        guard(x.source, "is", x.example)
    return tuple(map(_known, x)) if isinstance(x, tuple | list) else example_of(concrete.known(x))


def _new_type(cls: type, /, *args: Any, **kwargs: Any) -> Any:
    made = natively(cls, *_known(args), **{name: _known(x) for name, x in kwargs.items()})
    return tracer().outside.fixed(made, str(made))


def _typed(kind: type, key: Any, item: Any) -> Any:
    return growing.new(kind, declared=_Declared(_known(key), _known(item)))


_TYPED: dict[str, Any] = {
    "List": lambda *items: calls.call(list, items),
    "Dict": lambda *items: calls.call(dict, items),
    "List.empty_list": lambda item_type, allocated=0: _typed(list, None, item_type),
    "Dict.empty": lambda key_type, value_type, n_keys=0: _typed(dict, key_type, value_type),
}


# Types


def _type_of(x: Any) -> Any:
    numba = _numba()
    if isinstance(x, Array):
        order = "C" if layout.is_contiguous(x) else "F" if layout.is_contiguous(x.T) else "A"
        return numba.types.Array(numba.from_dtype(x.dtype), x.ndim, order, readonly=not x.writeable)
    if type(x) is tuple:
        return numba.types.BaseTuple.from_types([*map(_type_of, x)])
    try:
        return numba.typeof(x.python_type(1) if isinstance(x, Operand) else example_of(x))
    except ValueError:
        reason = "this argument cannot be matched with the types that a Numba function declares"
        raise unsupported(reason, "remove the signature") from None


def converted(x: Any, kind: Any) -> Any:
    """`x` as a type that the user declared. Only numbers change."""
    x, kind = rules.unified(x), getattr(kind, "type", kind)  # an optional number is a number where it is not None
    if isinstance(x, tuple) and hasattr(kind, "types"):
        return tuple.__new__(type(x), map(converted, x, kind.types))
    if not is_number(x) or _kind(kind) not in ("Boolean", "Integer", "Float", "Complex"):
        return x
    dtype = np.dtype(kind.name)
    return x if rules.dtype_of(x) == dtype else rules.cast(x, dtype)


def _each(change: Callable[[Any], Any], x: Any) -> Any:
    return tuple.__new__(type(x), (_each(change, item) for item in x)) if isinstance(x, tuple) else change(x)


def _boxed(result: Any) -> Any:
    """Numba hands Python its own numbers."""

    def box(x: Any) -> Any:
        if isinstance(x, np.generic):
            return x.item()
        is_a_result = isinstance(x, Scalar) and x.dtype == np.uint64 and not tracer().calls  # it may need all 64 bits
        return python_number(x.read()) if isinstance(x, Scalar) and not is_a_result else x

    return _each(box, result)
