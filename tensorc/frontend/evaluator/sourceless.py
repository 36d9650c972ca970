"""Traces a function whose source cannot be found: one from standard input or `exec`, or whose file has changed.

Its own code runs, on what `proxies.py` shows it. Its loops unroll, and a branch on data cannot be traced.
"""

from __future__ import annotations

import contextlib
import gc
import re
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

from ...ir import BOOL, constant_of
from ..arrays.array import Array
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar, type_name
from ..control import flow
from ..model import bytecode
from ..model.python_trace import MAX_NESTING, tracer
from ..model.slots import UNBOUND
from ..model.stand_ins import OutsideObject
from ..trace.raised import natively
from ..trace.refusals import NeedsValue
from ..trace.region import opened_since
from . import exceptions, proxies

# Python names the type that it cannot work with.
_STAND_IN = re.compile(r"\b(Proxy|Array|Scalar)\b")
_HIDERS: list[None] = []
_LOCK = threading.Lock()


def made(fn: Any) -> bool:
    return proxies.made(fn)


def call(fn: OutsideObject, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outside, code = tracer().outside, fn.example.__code__
    bytecode.refuse_what_cannot_run(code)
    side = proxies.Globals(fn)
    defaults = side.wrap(outside.member(fn, "__defaults__")) if fn.example.__defaults__ else None
    copy = types.FunctionType(code, side, fn.example.__name__, defaults, tuple(side.cells.values()))
    if fn.example.__kwdefaults__:
        named = outside.contents(outside.member(fn, "__kwdefaults__"))
        copy.__kwdefaults__ = {name: side.wrap(x) for name, x in named.items()}
    span = exceptions.Span() if bytecode.tests_for_a_bool(code) else None
    with _hiding_members():
        result = _run(copy, args, kwargs)
    if span and any(value.dtype == BOOL and constant_of(value) is None for op in span.ops() for value in op.results):
        raise bytecode.no_source("`is True` and `is False` cannot be compiled beside a test on data", code)
    # Code that runs on a traced array sees the dtype of its values, which is native.
    if any(storage.swapped for storage in tracer().inputs.arrays) and bytecode.reads_dtypes(code):
        raise bytecode.no_source("`.dtype` of a byte-swapped array cannot be compiled", code)
    return result


def _member(x: Any, name: str) -> Any:
    is_asked = not name.startswith("__") and isinstance(sys._getframe(1).f_globals, proxies.Globals)
    if is_asked and not hasattr(x.python_type, name):
        raise AttributeError(name)  # `__getattr__` words it
    return object.__getattribute__(x, name)


def _item(x: Scalar, key: Any) -> Any:
    """A loop over `x` also comes here, and would take an IndexError for its end."""
    if isinstance((frame := sys._getframe(1)).f_globals, proxies.Globals) and (x.weak or type(key) is int):
        raise bytecode.no_source(f"indexing a {type_name(x)}, or a loop over it, cannot be compiled", frame.f_code)
    return Operand.__getitem__(x, key)


_HOOKS = (Array, "__getattribute__", _member), (Scalar, "__getattribute__", _member), (Scalar, "__getitem__", _item)


@contextlib.contextmanager
def _hiding_members() -> Iterator[None]:
    """Such code sees of a traced value only what its real type has. The hooks would slow all other tracing."""
    with _LOCK:
        _HIDERS.append(None)
        for hook in _HOOKS if len(_HIDERS) == 1 else ():
            setattr(*hook)
    try:
        yield
    finally:
        with _LOCK:
            _HIDERS.pop()
            for kind, name, _ in () if _HIDERS else _HOOKS:
                delattr(kind, name)


def call_inner(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function that such code has defined. What it changes of its variables no region could undo."""
    if not any(opened_since(tracer().born(fn))):
        return _run(fn, args, kwargs)
    before = holdings(fn)
    try:
        return _run(fn, args, kwargs)
    finally:
        for holder, old in (changes := changed(before)):  # the loop around the call is about to be traced again
            _restore(holder, old)
        if changes:
            tracer().restructure(fn, f"`{fn.__name__}`, which has no source, changes a variable or a container")


def holdings(*roots: Any) -> list[tuple[Any, list[Any]]]:
    return [(holder, _items(holder)) for holder in _holders(roots, set())]


def changed(before: list[tuple[Any, list[Any]]]) -> list[tuple[Any, list[Any]]]:
    return [(holder, old) for holder, old in before if not _are_same(old, _items(holder))]


def _holders(x: Any, seen: set[int]) -> Iterator[Any]:
    """The cells and the containers that an inner function can change."""
    if id(x) in seen:
        return
    seen.add(id(x))
    if made(x):
        shared = {id(cell) for cell in x.__globals__.cells.values()}  # these are slots
        parts = [*(cell for cell in x.__closure__ or () if id(cell) not in shared), *(x.__defaults__ or ())]
    elif type(x) in (types.CellType, list, dict, set):
        yield x
        parts = list(x.values()) if type(x) is dict else _items(x)
    elif type(x) is types.GeneratorType:
        parts = gc.get_referents(x)
    else:
        parts = list(x) if type(x) is tuple else []
    for part in parts:
        yield from _holders(part, seen)


def _items(holder: Any) -> list[Any]:
    if type(holder) is types.CellType:
        return [proxies.contents_of(holder)]
    return list(holder.items() if type(holder) is dict else holder)


def _are_same(a: Any, b: Any) -> bool:
    """Tuples are made anew at the border."""
    return len(a) == len(b) and all(x is y or (type(x) is type(y) is tuple and _are_same(x, y)) for x, y in zip(a, b))


def _restore(holder: Any, items: list[Any]) -> None:
    if type(holder) is not types.CellType:
        holder.clear()
        (holder.extend if type(holder) is list else holder.update)(items)
    elif items[0] is UNBOUND:
        del holder.cell_contents
    else:
        holder.cell_contents = items[0]


def _run(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    trace, side = tracer(), fn.__globals__
    if trace.calls >= MAX_NESTING:
        raise flow.too_deep()
    trace.calls += 1
    try:
        args, kwargs = tuple(map(side.wrap, args)), {name: side.wrap(x) for name, x in kwargs.items()}
        with side.running():
            result = natively(fn, *args, **kwargs)
    except Exception as error:
        is_here = _place(error)
        if is_here and type(error) is NeedsValue and error.why == "a condition":
            error.args = bytecode.no_source("a branch or a loop on data cannot be compiled", fn.__code__).args
        elif is_here and type(error) is NeedsValue:
            error.args = bytecode.no_source(f"{error.why} that depends on data cannot be compiled", fn.__code__).args
        elif isinstance(error, TypeError | AttributeError) and _STAND_IN.search(str(error)):
            refusal = bytecode.no_source("this cannot be compiled", fn.__code__)
            vars(refusal).update(vars(error))
            raise refusal from None
        raise
    finally:
        trace.calls -= 1
    return side.unwrap(result)


def _place(error: Exception) -> bool:
    """Give the error its line, unless the evaluator has."""
    traceback, found = error.__traceback__, None
    while traceback is not None:
        if isinstance(traceback.tb_frame.f_globals, proxies.Globals):
            found = proxies.line_of(traceback.tb_frame)._replace(line=traceback.tb_lineno)
        traceback = traceback.tb_next
    return vars(error).setdefault("_tensorc_location", found or tracer().builder.location) is found
