"""Where containers come to live at run time (`growing/`), and how the evaluator's operations reach them there."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeGuard, cast

import numpy as np

from ...ir import Size, Value
from .. import growing
from ..arrays.array import Array
from ..arrays.operand import Operand
from ..arrays.scalars import as_size, integer
from ..calltime.introspection import package_of
from ..control import flow
from ..model import concrete
from ..model.containers import GROWABLE, ORDERED, flatten
from ..model.python_trace import APPENDED, COPIED, SHORT, tracer
from ..model.ranges import Counted
from ..model.stand_ins import Emulated, Method, OutsideObject, type_of
from ..trace.conditions import true
from ..trace.refusals import NeedsUnrolling, NeedsValue, unsupported
from ..trace.region import opened_since
from . import calls, iteration, subscripts
from .outside_containers import Appended

_ALGORITHMS = ("heapq", "_heapq", "bisect", "_bisect")  # modules
MAX_WRITTEN_OUT = 100  # items of a container from outside
# To these an empty list is one of integers.
_TAKE_POSITIONS = (np.take, np.delete, np.insert, np.put, np.bincount, np.ix_, np.repeat, np.add.at)


def call_method(x: Emulated, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(x, Appended):
        x = x.tail if name in ("append", "extend") else x.refuse(f"asked for `.{name}`")
    if name in ("extend", "extendleft", "update"):
        args = tuple(map(_at_run_time, args))
    fn = growing.methods.method(x, name) or x.refuse(f"asked for `.{name}`")
    try:
        inspect.signature(fn).bind(x, *args, **kwargs)
    except TypeError:  # Python's own method may well take them
        x.refuse(f"asked for `.{name}` with these arguments")
    return calls.call(fn, (x, *args), kwargs)


def implementation(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
    """What to call instead of `fn`, if anything."""
    if not isinstance(fn, types.FunctionType | types.BuiltinFunctionType | types.MethodType | type | np.ufunc):
        fn = fn if package_of(fn) == "numpy" and isinstance(fn, Hashable) else None
    module = str(getattr(fn, "__module__", ""))
    if module.startswith("tensorc.frontend.growing"):
        return calls.evaluated(fn) if ".methods." in module else fn
    if isinstance(fn, types.MethodType):
        if not isinstance(fn.__self__, Array):
            return None
        if fn.__name__ == "tolist" and not args and (_is_grown(list) or _is_long(fn.__self__)):
            return functools.partial(calls.evaluated(growing.methods.sequences.tolist), fn.__self__)
    elif module in _ALGORITHMS and (ours := _same_name(fn, sys.modules[module], growing.methods.heaps)):
        return calls.evaluated(ours)
    elif fn is tuple:
        return (
            calls.evaluated(growing.methods.sequences.as_tuple)
            if len(args) == 1 and has_no_known_length(args[0])
            else None
        )
    elif fn == dict.fromkeys:
        return calls.evaluated(growing.methods.tables.fromkeys) if args and _is_long(args[0]) else None
    elif fn in GROWABLE and fn is not collections.defaultdict and _is_made_at_run_time(fn, args):
        return functools.partial(_construct, fn) if (tracer().site, fn) not in tracer().static else None
    elif fn is sorted and args:
        return None if (tracer().site, list) in tracer().static else functools.partial(_sorted, tracer().site)
    elif package_of(fn) not in ("numpy", "scipy", "math") or fn in (np.isscalar, np.iterable):
        return None
    if not _holds_a_list((*args, *kwargs.values())):
        return None
    joining = args and is_growing(args[0]) and _same_name(fn, np, growing.methods.joining)
    if joining and set(kwargs) <= {"axis"} and len(args) < 3:
        return calls.evaluated(joining)
    if joining or fn is np.block:
        raise growing.items.cannot_hold(
            f"cannot be given to np.{fn.__name__} like this", "give only the list and `axis`"
        )
    convert = functools.partial(as_arrays, empty_is_float=fn not in _TAKE_POSITIONS)
    return lambda *given, **named: calls.call(fn, convert(given), {name: convert(x) for name, x in named.items()})


def _same_name(fn: Any, home: Any, ours: Any) -> Any:
    """The function in the module `ours` for one in the module `home`, or None."""
    found = (x for name, x in vars(ours).items() if isinstance(x, types.FunctionType) and vars(home).get(name) is fn)
    return next(found, None)


def is_growing(x: Any) -> TypeGuard[growing.Growing]:
    return isinstance(x, Emulated) and isinstance(x, growing.Growing)  # most programs never import the second


def _holds_a_list(x: Any) -> bool:
    return any(map(_holds_a_list, x)) if type(x) in (tuple, list) else is_growing(x)


def as_arrays(x: Any, empty_is_float: bool = True) -> Any:
    """`x` as NumPy takes it."""
    if is_growing(x):
        return growing.as_array(x, empty_is_float)
    return type(x)(as_arrays(item, empty_is_float) for item in x) if _holds_a_list(x) else x


def operate(name: str, a: Any, b: Any, in_place: bool) -> Any:
    """An operator with one of these, or a list that is repeated too often to be written out."""
    if any(isinstance(x, growing.View) for x in (a, b)):
        (a if isinstance(a, growing.View) else b).refuse("used with an operator")
    result = calls.call(growing.methods.operators.operate, (name, a, b, in_place))
    if result is NotImplemented:
        (a if isinstance(a, Emulated) else b).refuse(f"used with the operator `{name}` like this")
    return result


def takes_operator(name: str, a: Any, b: Any) -> bool:
    if isinstance(a, Emulated) or isinstance(b, Emulated):
        return True
    count = None if name != "mul" else b if type(a) is list else a if type(b) is list else None
    is_open = isinstance(count, Operand) and tracer().hint(as_size(count)) is None
    return count is not None and (tracer().site, list) not in tracer().static and (_is_grown(list) or is_open)


# Making them


def _is_grown(kind: type) -> bool:
    return (tracer().site, kind) in tracer().growth.causes


def _is_made_at_run_time(kind: Any, args: tuple[Any, ...]) -> bool:
    """Which of an array's items a set holds depends on data, however few they are."""
    return _is_grown(kind) or any(_is_long(x) or (kind is set and isinstance(x, Array)) for x in args[:1])


def _is_long(x: Any) -> bool:
    """Whether a loop over `x` should not be written out."""
    if isinstance(x, Emulated | iteration.Generator):
        return True
    is_counted = not isinstance(x, range) and (not isinstance(x, Array) or x.ndim > 0)
    return is_counted and (found := iteration.counted(x)) is not None and found.length not in range(SHORT + 1)


def has_no_known_length(x: Any) -> bool:
    return is_growing(x) and tracer().hint(as_size(subscripts.length(x))) is None


def born(x: Any, site: Hashable) -> Any:
    """A container that the program has just made, or its stand-in if it has turned out to need one."""
    trace, kind = tracer(), cast(Hashable, type(x))
    place = site, kind
    if place not in trace.growth.causes:
        trace.birthplaces.setdefault(id(trace.made(x)), (place,))
        return x
    if type(x) is list:
        return growing.from_known(x, place)
    made = growing.new(type(x), getattr(x, "maxlen", getattr(x, "default_factory", None)), place)
    if x and isinstance(x, dict):
        calls.call(growing.methods.tables.Dict.update, (made, growing.from_known(iteration.listed(x.items()))))
    elif x:
        call_method(made, "update" if type(x) is set else "extend", (iteration.listed(x),), {})
    return made


def if_new(x: Any, site: Hashable, since: int) -> Any:
    trace = tracer()
    is_new = type(x) in GROWABLE and trace.born(x) > since and id(x) not in trace.birthplaces
    return born(x, site) if is_new else x


def _at_run_time(x: Any) -> Any:
    """A loop over the result has one body, however many items there are."""
    return growing.from_known(list(x)) if type(x) in (list, tuple) and len(x) > 2 else x


def _construct(kind: type, *args: Any, **kwargs: Any) -> Any:
    options: list[Any] = []
    if kind is collections.deque:
        options, args = [(), concrete.known(kwargs.pop("maxlen", (*args, None, None)[1]))], args[:1]
    made = born(kind(*options), tracer().site)
    for given in args:
        fill(made, given, tracer().site)
    if kwargs:
        calls.call(Method(made, "update"), (), kwargs)
    return made


def display(empty: Any, given: Any, site: Hashable) -> Any:
    """A display or a comprehension."""
    return fill(born(empty, site), given, site)


def fill(made: Any, given: Any, site: Hashable) -> Any:
    """Add the items of an iterable. If they come from a loop of any length, `made` will grow."""
    kind = type_of(made)

    def add(item: Any) -> Value:
        if kind in (dict, collections.OrderedDict):
            if len(pair := iteration.listed(item)) != 2:
                raise ValueError(f"dictionary update sequence element has length {len(pair)}; 2 is required")
            subscripts.store_item(made, *pair)
        else:
            calls.call(Method(made, "append" if kind in ORDERED else "add"), (item,))
        return true()

    if isinstance(given, Emulated):
        tracer().grow(made, ())
    if is_growing(made) or isinstance(given, Emulated) or kind is collections.Counter:
        calls.call(Method(made, "extend" if kind in ORDERED else "update"), (given,))
    elif (site, kind) in tracer().static:
        with may_grow(made):
            for item in iteration.listed(given):
                add(item)
    else:
        iteration.for_each(site, iteration.as_iterable(given), add, flow.always, ())
    return made


def _sorted(site: Hashable, iterable: Any, /, **kwargs: Any) -> Any:
    made = fill(born([], site), iterable, site)
    calls.call(Method(made, "sort"), (), kwargs)
    return made


@contextlib.contextmanager
def may_grow(x: Any, appends: bool = False, changes: bool = False) -> Iterator[None]:
    """Around a use of a container that may turn out to depend on data."""
    try:
        yield
    except NeedsValue as error:
        if type_of(x) in GROWABLE and not isinstance(x, Emulated):
            sites = flow.blame(error)
            if sites and changes and isinstance(x, set | dict):  # after the key, the regions around would be next
                sites += [region.site for region in opened_since(tracer().born(x))]
            # To pick one of some arrays, it is better to unroll a loop than to copy them all.
            if isinstance(error, NeedsUnrolling) or not sites or not _holds_arrays(x):
                grow(x, sites, error, appends)
        raise


def grow(x: Any, sites: Sequence[Hashable] = (), error: NeedsValue | None = None, appends: bool = False) -> None:
    if not isinstance(x, OutsideObject):
        tracer().grow(x, sites, error)
    elif type_of(x) in GROWABLE:
        tracer().grow_outside(x, sites, error, APPENDED if appends and type_of(x) is list else COPIED)


def copy_if_long(x: OutsideObject) -> None:
    """Rather than unroll a loop over it."""
    if type_of(x) in GROWABLE and len(x.example) > MAX_WRITTEN_OUT and not _holds_arrays(x):
        grow(x)


def _holds_arrays(x: Any) -> bool:
    leaves = flatten(x.example if isinstance(x, OutsideObject) else x, _is_opaque)[0]
    return any(isinstance(leaf, Array | np.ndarray | OutsideObject) or callable(leaf) for leaf in leaves)


def _is_opaque(x: Any) -> bool:
    return isinstance(x, Emulated | OutsideObject)


# Loops


def iterable(x: Emulated) -> iteration.OneShot:
    """A count and a way to get each item, unless the loop has turned out to change the container."""
    site, (owner, name) = (tracer().site, "changed"), growing.viewed(x) if isinstance(x, growing.View) else (x, "keys")
    if site in tracer().static:
        return call_method(x, "__iter__", (), {})
    vector = growing.cells(owner)
    version, order = (
        vector.version,
        None if owner.python_type in ORDERED else calls.call(growing.methods.tables.order, (owner,)),
    )

    def at(i: Size) -> Any:
        if growing.cells(owner).version != version:
            raise NeedsUnrolling("this loop changes what it loops over", "loop over a copy", sites=[site])
        if order is None:
            return growing.items.get(vector, integer(i))
        return calls.call(growing.methods.tables.entry, (owner, order[integer(i)], name))

    def one_by_one() -> Iterator[Any]:
        try:
            return found.items()
        except NeedsValue as error:
            reason = f"data decides the length of this {x.python_type.__name__}, so its items cannot be spelt out"
            error.args = unsupported(reason, "loop over it with `for`, index it, or make an array of it").args
            raise

    found = Counted(vector.field("length") if order is None else order.sizes[0], at)
    return iteration.Stream(one_by_one, found)
