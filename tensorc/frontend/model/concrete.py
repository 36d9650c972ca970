"""From stand-ins to the concrete objects that library code, or Python itself, needs."""

from __future__ import annotations

import re
import types
from collections.abc import Callable
from typing import Any

from ...ir import UnsupportedError
from ..arrays import conversion
from ..arrays.array import Array
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar
from ..calltime.introspection import has_buffer, is_constant, is_table, is_users
from ..trace.raised import natively
from ..trace.refusals import NeedsValue, unsupported
from ..trace.stand_in import StandIn
from .containers import MUTABLE, flatten
from .python_trace import tracer
from .ranges import Range
from .stand_ins import Emulated, OutsideObject, TaggedUnion, Text, definite, type_of

_CONVERT = "make an array of it first, with np.asarray or .to_numpy(), or do this outside"


def opened(x: Any, use: str = "") -> Any:
    """The container itself, if `x` is one from outside. With a `use`, any other outside object is refused."""
    if isinstance(x, Emulated):
        x.refuse(use or "used like this")
    if isinstance(x, OutsideObject):
        if isinstance(x.example, MUTABLE):
            return tracer().outside.contents(x)
        if use:
            raise refusal(x, use)
    if use and has_own_rules(x) and any(base.__module__ == "collections.abc" for base in type(x).__mro__):
        reason = f"a {type_of(x).__name__} cannot be {use} by a method that it has from collections.abc"
        raise unsupported(reason, "define that method in the class")
    return x


def refusal(x: OutsideObject, use: str) -> Exception:
    is_convertible = is_table(type_of(x)) or hasattr(x.example, "__array__") or has_buffer(x.example)
    way_out = _CONVERT if is_convertible else "pass an array or a list"
    return unsupported(f"`{x.name}`, a {type_of(x).__name__}, cannot be {use}", way_out)


def plain(x: Any) -> Any:
    """`x` as library code can take it."""
    if isinstance(x, Operand | int | float):
        return x
    x = opened(definite(x, UnsupportedError))
    if isinstance(x, Text):
        return known_text(x)
    if isinstance(x, Range):
        return x.pinned()
    if type(x) in (tuple, list, dict):
        old = list(x.values()) if type(x) is dict else x
        new = list(map(plain, old))
        if any(a is not b for a, b in zip(old, new)):
            return dict(zip(x, new)) if type(x) is dict else type(x)(new)
    return x


# Special methods that real code calls unasked: on a built-in container, and on anything else.
_OF_CONTAINERS = ("__array__", "__array_function__", "__array_ufunc__", "__iter__", "__len__", "__getitem__")
_OF_OBJECTS = (
    *_OF_CONTAINERS, "__index__", "__int__", "__float__", "__complex__", "__bool__", "__eq__", "__lt__", "__gt__",
    "__add__", "__mul__", "__abs__",
)  # fmt: skip


def has_own_rules(x: Any) -> bool:
    """Whether real code that is given `x` would run methods that the user wrote, untraced and unguarded."""
    kind = type_of(x)
    if kind.__module__ == "builtins":
        return False
    names = _OF_CONTAINERS if issubclass(kind, (tuple, *MUTABLE)) else _OF_OBJECTS
    written = (vars(base).get(name) for base in kind.__mro__ if is_users(base) for name in names)
    return any(isinstance(fn, types.FunctionType) and is_users(fn) and not is_generated(fn) for fn in written)


def is_generated(fn: types.FunctionType) -> bool:
    """Whether `dataclass` wrote it."""
    return "__create_fn__" in getattr(fn, "__wrapped__", fn).__code__.co_qualname


def require_no_objects(x: Any, taker: str) -> None:
    """Library code knows arrays, numbers and built-in containers. It would take anything else for one element."""
    if isinstance(x, Operand) or is_constant(x):
        return
    is_foreign = isinstance(x, OutsideObject) and not (isinstance(x.example, MUTABLE) or callable(x.example))
    if is_foreign or has_own_rules(x):
        reason = f"`{taker}` of a {type_of(x).__name__} cannot be compiled"
        raise unsupported(reason, _CONVERT)
    if isinstance(x := opened(x), tuple | list | dict):
        for item in x.values() if isinstance(x, dict) else x:
            require_no_objects(item, taker)


def known_text(text: Text) -> str:
    if not _can_show(text.args):
        raise unsupported("this text comes from a method that uses outside state", "use str() or an f-string")
    return natively(text.fn, *_shown(text.args))


def _can_show(args: tuple[Any, ...]) -> bool:
    """Whether the user's classes in `args` may be used now. A format such as "{0.rate}" names attributes too."""
    nodes: list[Any] = []
    flatten(args, lambda x: nodes.append(x) or isinstance(x, Emulated))  # type: ignore[func-returns-value]
    names = [name for x in nodes if type(x) is str for name in re.findall(r"\.(\w+)(?=[^{]*})", x)]
    kinds = dict.fromkeys(x if isinstance(x, type) else type_of(x) for x in nodes)
    answers = [tracer().outside.can_show(kind, *names) for kind in kinds if is_users(kind)]
    return all(answers) and not any(isinstance(x, types.ModuleType) for x in nodes)


def _shown(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Real objects, whose text is the program's."""
    leaves, rebuild = flatten(args)
    leaves = [known(x.pinned() if isinstance(x, Range) else x) for x in leaves]
    for leaf in leaves:
        if isinstance(leaf, Array):
            raise NeedsValue([leaf.read()], "an array that is turned into text")
        if isinstance(leaf, StandIn):
            leaf.refuse("turned into text")
    return rebuild(leaves)


def known(x: Any) -> Any:
    """A value that Python itself needs, such as the key of a dict."""
    if isinstance(x, Scalar):
        return x.python_type(conversion.known(x, "a number that is used as a key or as text"))
    if isinstance(x, TaggedUnion):
        return known(x.options[tracer().pin(x.tag.size, "which of several values is used as a key or as text")])
    if type(x) is tuple:
        return tuple(map(known, x))
    return known_text(x) if isinstance(x, Text) else x


def is_run_time(x: Any) -> bool:
    """Whether `x` holds anything that is not known until the call."""
    leaves, _ = flatten(x, lambda item: isinstance(item, OutsideObject | Emulated))
    return any(isinstance(leaf, Operand | Text | TaggedUnion | OutsideObject | Range | Emulated) for leaf in leaves)


def text(fn: Callable[..., str], *args: Any) -> Any:
    """`fn(*args)`, now or at call time."""
    return Text(fn, snapshot(args)) if not _can_show(args) or is_run_time(args) else natively(fn, *_shown(args))


def snapshot(x: Any) -> Any:
    """`x` as it is now, whatever is later written to its arrays and containers."""
    leaves, rebuild = flatten(x, lambda item: isinstance(item, Emulated))
    leaves = [leaf.deferred() if isinstance(leaf, Emulated) else leaf for leaf in leaves]
    return rebuild([Array.of(leaf.read()) if isinstance(leaf, Array) else leaf for leaf in leaves])
