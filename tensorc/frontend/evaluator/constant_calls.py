"""Library functions that we have no version of. Pure ones may run while tracing, if their arguments are known."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import pickle
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from ...ir import Constant
from ...ir.signature import Fixed
from ..arrays.array import Array
from ..arrays.conversion import lift
from ..arrays.operand import Operand
from ..calltime.introspection import is_constant, package_of
from ..capture import keys
from ..capture.members import example_of
from ..model import concrete
from ..model.containers import adopt, flatten, is_instance, take_apart
from ..model.python_trace import tracer
from ..model.stand_ins import Callee, OutsideObject, type_of
from ..trace.limits import check_call, check_ranges
from ..trace.raised import natively
from ..trace.refusals import NeedsValue, unsupported
from ..trace.stand_in import StandIn
from . import iteration

LIBRARIES = ("numpy", "scipy")
PACKAGES = {
    "numpy", "math", "cmath", "operator", "_operator", "itertools", "collections", "fractions", "statistics", "string",
    "re", "textwrap", "bisect", "_bisect", "_struct", "typing", "numbers", "colorsys", "contextlib", "enum",
}  # fmt: skip
BUILTINS = {
    "ascii", "bin", "bytes", "chr", "frozenset", "hex", "issubclass", "object", "oct", "ord",
}  # fmt: skip
# NumPy's functions that read or change something besides their arguments.
_IMPURE = (
    "load", "save", "fromfile", "fromregex", "genfromtxt", "memmap", "open_memmap", "set", "get", "printoptions",
    "datetime64", "show_", "info",
)  # fmt: skip
_FUNCTIONS = (types.FunctionType, functools.partial)

# By the id of each copy that a function is given: the copy, the original, and the copy's items or an array's bytes.
Copies: TypeAlias = dict[int, tuple[Any, Any, Any]]


def is_pure(fn: Any) -> bool:
    name, owner = getattr(fn, "__name__", ""), getattr(fn, "__self__", getattr(fn, "__objclass__", None))
    if isinstance(fn, np.ufunc):
        return True
    if owner is not None and not isinstance(owner, types.ModuleType):  # a method of a built-in type
        kind = owner if isinstance(owner, type) else type(owner)
        return is_constant(owner) and kind.__module__.partition(".")[0] in ("builtins", *PACKAGES)
    package = package_of(fn)
    if package == "numpy":
        return not has_effects(fn)
    return package in PACKAGES or (package == "builtins" and name in BUILTINS)


def has_effects(fn: Any) -> bool:
    """Of one of NumPy's functions."""
    name = getattr(fn, "__name__", "")
    return name.startswith(_IMPURE) and not name.endswith(("1d", "mask", "maskarray", "data", "domain"))


def is_of_a_library(x: Any) -> bool:
    return home_of(x).partition(".")[0] in LIBRARIES


def home_of(fn: Any) -> str:
    """The module that defines a function, a method or the class of an object."""
    if isinstance(fn, types.FunctionType):
        return str(fn.__globals__.get("__name__"))
    is_lapacks = type(fn).__name__ == "fortran" and hasattr(fn, "module_name")
    if is_lapacks or "SuperLU" in (type(fn).__name__, getattr(fn, "__objclass__", object).__name__):
        return "scipy"  # these name no module
    return str(getattr(getattr(fn, "__objclass__", fn), "__module__", None) or type(fn).__module__)


def name_of(fn: Any) -> str:
    name = getattr(fn, "__qualname__", getattr(fn, "__name__", type(fn).__name__))
    name = name.rpartition(".")[2] if name.startswith("pybind11") else name
    home = str(getattr(fn, "__module__", None) or home_of(fn))
    if "." in name and home.startswith(("numpy", "scipy")):  # a method, perhaps of a private base class
        return name.lstrip("_")
    public = itertools.takewhile(lambda part: part[:1] != "_", home.lstrip("_").split("."))
    module = package_of(fn).lstrip("_") if isinstance(fn, np.ufunc) else ".".join(public)
    return name if module in ("builtins", "__main__") else f"{module}.{name}"


def refusal(fn: Any, name: str = "") -> Exception:
    return unsupported(
        f"`{name or name_of(fn)}` cannot be compiled, and may do something else on each call",
        "call it outside and pass the result in, or wrap it with tensorc.host",
    )


def call(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not is_pure(fn):
        raise refusal(fn)
    copies: Copies = {}
    args, kwargs = _known(fn, (args, kwargs), copies)
    return _run(fn, args, kwargs, copies)


def folded(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of a function of NumPy or SciPy, if it is the same for every call. Otherwise NotImplemented."""

    def is_known(x: Any) -> bool:
        return isinstance(x.read().op, Constant) if isinstance(x, Array) else is_constant(x) or package_of(x) == "numpy"

    real, leaves = example_of(fn), flatten((args, kwargs), lambda x: isinstance(x, StandIn))[0]
    is_fixed = not isinstance(fn, StandIn) or (
        isinstance(vars(fn).get("source"), Fixed) and type(real) is types.FunctionType
    )
    if not is_fixed or isinstance(real, type) or _may_draw(real) or not all(map(is_known, leaves)):
        return NotImplemented
    copies: Copies = {}
    try:
        with warnings.catch_warnings(action="error"):
            args, kwargs = _known(real, (args, kwargs), copies)
            with random_state_kept() as has_drawn:
                result = _run(real, args, kwargs, copies)
                if has_drawn():
                    return NotImplemented
    except Exception:  # it may want to write to an array, or have a warning to give on each call
        return NotImplemented
    # A view of an argument is better made by the function's source.
    parts = flatten(result, is_instance)[0]
    is_plain = all(not x.storage.may_alias if isinstance(x, Array) else is_constant(x) for x in parts)
    return result if is_plain else NotImplemented


@contextlib.contextmanager
def random_state_kept(is_wanted: bool = True) -> Iterator[Callable[[], bool]]:
    """Gives back what is drawn from NumPy's global generator, and tells whether anything has been."""
    random: Any = is_wanted and sys.modules.get("numpy.random")
    state = random and random.get_state(legacy=False)
    try:
        yield lambda: bool(random) and pickle.dumps(random.get_state(legacy=False)) != pickle.dumps(state)
    finally:
        if random:
            random.set_state(state)


def _may_draw(fn: Any) -> bool:
    code = getattr(inspect.unwrap(fn), "__code__", None)
    return code is not None and not {"rng", "seed", "random_state"}.isdisjoint(code.co_varnames + code.co_names)


def _run(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], copies: Copies) -> Any:
    check_call(getattr(fn, "__name__", ""), args)
    check_ranges(() if package_of(fn) in ("itertools", "_bisect", "_operator") else args)
    result = natively(fn, *args, **kwargs)
    for copy, _, items in copies.values():
        if _has_changed(copy, items):
            reason = f"`{name_of(fn)}` changes its argument, which cannot be compiled"
            raise unsupported(reason, "make the change with the container's own methods")
    if hasattr(result, "__next__"):
        return iteration.Stream(lambda: (_traced(item, copies) for item in keys.native(result)))
    return _traced(result, copies)


def _has_changed(copy: Any, items: Any) -> bool:
    if type(copy) is np.ndarray:
        return copy.tobytes() != items
    now = take_apart(copy)
    return now is not None and (len(now[1]) != len(items) or any(a is not b for a, b in zip(now[1], items)))


def _known(fn: Any, x: Any, copies: Copies) -> Any:
    """The real object that `x` stands for. A container is a copy."""

    def refuse() -> Exception:
        what = f" of a {type_of(x).__name__}" if isinstance(x, OutsideObject) else ""
        return unsupported(f"`{name_of(fn)}`{what} cannot be compiled", "wrap the call with tensorc.host")

    if isinstance(x, iteration.OneShot):
        return (_known(fn, item, copies) for item in iteration.iterate(x))
    if isinstance(x, Array) and (data := tracer().settle(x.read(), f"`{name_of(fn)}`")) is not None:
        array = np.array(data)
        array.flags.writeable = x.writeable
        copies[id(array)] = array, x, array.tobytes()
        return array
    is_iterable = hasattr(type_of(x), "__getitem__") or hasattr(type_of(x), "__iter__")
    only_passes_on = package_of(fn) == "itertools" and fn is not itertools.groupby and not is_iterable
    if not is_constant(x) and concrete.has_own_rules(x) and not only_passes_on:
        raise refuse()
    if (parts := take_apart(x)) is not None:
        items = [_known(fn, item, copies) for item in parts[1]]
        copy = parts[0].build(*items)
        if parts[0].is_mutable:
            copies[id(copy)] = copy, x, list(copy) if isinstance(copy, set) else items
        return copy
    if isinstance(x, Array) or (isinstance(x, OutsideObject) and not isinstance(x.example, _FUNCTIONS)):
        raise refuse()
    if isinstance(x, Callee) and package_of(fn) == "typing":
        raise refuse()
    try:
        return concrete.known(x) if isinstance(x, Operand) else concrete.plain(x)
    except NeedsValue as error:
        error.args = refuse().args
        raise


def _traced(result: Any, copies: Copies) -> Any:
    if id(result) in copies:
        return copies[id(result)][1]
    if isinstance(result, np.ndarray):
        made = lift(result)
        for copy, original, _ in copies.values():
            if type(copy) is np.ndarray and np.may_share_memory(result, copy):  # ours is no view
                made.storage.may_overlap(original.storage)
        return made
    if type(result) in (tuple, list):
        return adopt(type(result)(_traced(item, copies) for item in result))
    return adopt(result)
