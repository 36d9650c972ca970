"""Host calls of a library's functions, whose results no spec describes.

The function is tried when compiling, on the example's values where those can be worked out and on made-up ones
elsewhere. That shows the dtypes and ranks of its result, and which arguments it writes. Lengths are left open, and
each call checks the rest. A result that is neither a number, an array nor a container stays on the host.
"""

from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ir import Size, Value, sizes
from ..arrays.array import Array
from ..arrays.conversion import as_dtype, lift
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar
from ..calltime import library_results
from ..calltime.host_runner import GENERATORS
from ..calltime.introspection import fails, fields, is_constant, package_of
from ..calltime.reachability import Roots
from ..calltime.structures import Structure
from ..capture.host_sharing import Sharer
from ..control import unions
from ..model import concrete
from ..model.containers import MUTABLE, flatten, is_instance, take_apart
from ..model.python_trace import BEFORE_THE_CALL, tracer
from ..model.stand_ins import HostObject, OutsideObject, Text, type_of
from ..trace import examples
from ..trace.refusals import unsupported
from ..trace.region import opened_since
from ..trace.stand_in import StandIn
from . import constant_calls, host_calls
from .constant_calls import LIBRARIES, is_of_a_library
from .host_calls import ExpectedResult

_UNKNOWN_LENGTH = 8  # in a made-up array


def _is_leaf(x: Any) -> bool:
    return isinstance(x, StandIn | Operand) and not (isinstance(x, OutsideObject) and isinstance(x.example, MUTABLE))


def obstacle(arguments: Any) -> Any:
    """One of the `arguments` that the host cannot be given, or that would run the user's code when it is tried."""

    def is_welcome(x: Any) -> bool:
        if unions.is_mixed(x):
            return True
        if isinstance(x, OutsideObject):
            return is_of_a_library(x.example)
        return isinstance(x, Array | Scalar | HostObject) or is_constant(x) or package_of(x) in (*LIBRARIES, "builtins")

    return next((x for x in flatten(arguments, _is_leaf)[0] if not is_welcome(x)), None)


def refusal(label: str, obstacle: Any) -> Exception:
    what = "a function of yours" if callable(obstacle) else f"a {type_of(obstacle).__name__}"
    reason = f"`{label}` cannot be compiled, nor run on the host when it is given {what}"
    return unsupported(reason, "put the whole call in a function under tensorc.host")


def call(label: str, fn: Any, args: Sequence[Any], kwargs: dict[str, Any], rehearse: Any = None) -> Any:
    """`fn(*args, **kwargs)` at run time. If trying `fn` would have an effect, `rehearse` does the same without."""
    trace = tracer()
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    if (found := obstacle(given)) is not None:
        raise refusal(label, found)
    result, tried, writes = _probe(label, rehearse or fn, given)
    leaves: list[Any] = []
    pattern = library_results.describe(result, [tried[key] for key in writes], leaves)
    objects = {id(x): _host_object(label, x) for x in leaves if not library_results.is_numeric(x)}
    numeric = [x for x in leaves if id(x) not in objects]
    expected = [
        ExpectedResult(as_dtype(np.asarray(x).dtype), tuple(f"{k}.{axis}" for axis in range(np.ndim(x))), type(x))
        for k, x in enumerate(numeric)
    ]
    expected += [ExpectedResult(given[key].dtype, given[key].sizes, np.ndarray) for key in writes]
    if shared := [x for x in flatten((fn, given), _is_leaf)[0] if _has_state(x)]:
        trace.outside.sharers.append(
            Sharer(len(trace.signature.hosts), Roots(None, {}, shared), trace.builder.location)
        )
    cells = [objects[id(x)].cell for x in leaves if id(x) in objects]
    held = [x for x in flatten((fn, given), _is_leaf)[0] if isinstance(x, HostObject)]
    checked = functools.partial(library_results.call_expecting, pattern, writes, bool(cells or held or shared))
    for contents in (contents for x in held for contents in x.shares):
        contents.value  # noqa: B018  (it raises if an array that the object may hold has since been written)
    parts, rebuild = flatten((fn, tuple(args), kwargs), _is_leaf)
    values = host_calls.emit(label, checked, (cells, *rebuild([*map(_as_original, parts)])), {}, expected)
    for value, example in zip(values, numeric):
        _remember(value, example)
    # A result may be a view of an argument, or hold one. Ours is not, so a write to either must not be relied on.
    results = {id(example): value for value, example in zip(values, numeric)} | objects
    for mine, theirs in zip(flatten(given, _is_leaf)[0], flatten(tried, _is_opaque)[0]):
        for example in (x for x in leaves if isinstance(mine, Array) and _may_hold(x, theirs)):
            _overlap(results[id(example)], mine)
    for key, value in zip(writes, values[len(numeric) :]):
        given[key][...] = value
    numbers = iter(values)
    return _built(pattern, (objects.get(id(x)) or next(numbers) for x in leaves), [given[key] for key in writes])


def attribute(x: HostObject, name: str) -> Any:
    if callable(getattr(type_of(x), name, None)):
        return functools.partial(getattr(type_of(x), name), x)
    return call(f"{type_of(x).__name__}.{name}", operator.attrgetter(name), (x,), {})


def _as_original(x: Any) -> Any:
    """The host would otherwise get a copy of an outside object, and a change to that would be lost."""
    if not isinstance(x, OutsideObject):
        return x
    tracer().outside.lend(x)
    return OutsideObject(x.source, None, x.name, x.mode)


def _is_opaque(x: Any) -> bool:
    return not isinstance(x, tuple | list | dict | slice)


def _may_hold(x: Any, array: np.ndarray) -> bool:
    parts = flatten([x, getattr(x, "__dict__", ())], _is_opaque)[0]
    return any(isinstance(part, np.ndarray) and np.may_share_memory(part, array) for part in parts)


def _overlap(result: Any, argument: Array) -> None:
    storage = result.storage if isinstance(result, Array) else lift([0]).storage
    storage.may_overlap(argument.storage)
    if isinstance(result, HostObject):
        result.shares.append(storage)


def _has_state(x: Any) -> bool:
    return isinstance(x, OutsideObject) and not isinstance(x.example, types.FunctionType)


def _host_object(label: str, x: Any) -> HostObject:
    if not is_of_a_library(x) or hasattr(x, "__next__") or type(x) is np.ndarray:
        what = f"an array of {x.dtype}" if type(x) is np.ndarray else f"a {type(x).__name__}"
        raise unsupported(f"`{label}` gives {what}, which cannot be compiled", "call it outside")
    return HostObject(x)


def _built(pattern: Any, leaves: Iterator[Any], written: Sequence[Any]) -> Any:
    kind, detail, *parts = pattern
    if isinstance(kind, str):
        return detail if kind == "constant" else written[detail] if kind == "written" else next(leaves)
    items = [_built(part, leaves, written) for part in parts[0]]
    count = len(items) - len(detail)
    if not issubclass(kind, tuple):
        return tracer().made(items if kind is list else dict(zip(detail, items)))
    return Structure(kind, count, detail).build(*items)


# Trying the function


class _Style(NamedTuple):
    values: int  # 0 for the example's where they are known; 1 and 2 for two kinds of made-up ones
    length: int  # of an axis that the example does not decide


def _probe(label: str, fn: Any, given: dict[Any, Any]) -> tuple[Any, dict[Any, Any], tuple[Any, ...]]:
    """A result, the arguments that gave it, and the keys of those that are written."""
    leaves, rebuild = flatten((fn, given), _is_leaf)
    arrays, errors = [key for key, x in given.items() if isinstance(x, Array)], []

    def attempt(style: _Style, writeable: Sequence[Any]) -> tuple[Any, dict[Any, Any], list[Any]]:
        callee, tried = rebuild([_example(x, style, k) for k, x in enumerate(leaves)])
        before = copy.deepcopy({key: x for key, x in tried.items() if _is_copied(given[key])})
        for key in writeable:
            tried[key] = tried[key].copy()
        result = _quietly(callee, tried)
        return result, tried, [key for key, old in before.items() if _differs(old, tried[key])]

    # A length that depends on data is most often that of an argument.
    inputs = tracer().inputs.arrays.values()
    lengths = [*dict.fromkeys(n for made in inputs for n in getattr(made.example, "shape", ()))][:3]
    styles = [_Style(values, length) for length in (*lengths, _UNKNOWN_LENGTH) for values in range(3)]
    for style, writeable in itertools.product(styles, ([], arrays)):
        try:
            result, tried, changed = attempt(style, writeable)
        except Exception as error:
            errors.append(error)
            continue
        if any(key not in arrays for key in changed):
            raise unsupported(f"`{label}` changes a container or an object that it is given", "call it outside")
        needed = [key for key in writeable if fails(attempt, style, [k for k in arrays if k != key])]
        return result, tried, tuple(dict.fromkeys(changed + needed))
    reason = f"`{label}` cannot be compiled, and trying it to find the type of its result raised {errors[1]!r}"
    raise unsupported(reason, "wrap it with tensorc.host, which is told that type")


def _is_copied(x: Any) -> bool:
    return isinstance(x, Array) or (not _is_leaf(x) and take_apart(x) is not None)


def _differs(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return True
    if type(old) is np.ndarray:
        return old.tobytes() != new.tobytes()
    if type(old) is dict:
        return list(old) != list(new) or _differs([*old.values()], [*new.values()])
    if is_instance(old) and not is_constant(old):
        return _differs(fields(old), fields(new))
    if type(old) is list:
        return len(old) != len(new) or any(map(_differs, old, new))
    return is_constant(old) and repr(old) != repr(new)


def _quietly(fn: Callable[..., Any], given: dict[Any, Any]) -> Any:
    """A call that neither warns nor uses up random numbers."""
    named = {key: x for key, x in given.items() if isinstance(key, str)}
    # Going back would make other threads' draws repeat, and the stand-in for a generator has a state of its own.
    has_own_state = issubclass(type(getattr(fn, "__self__", None)), GENERATORS)
    with warnings.catch_warnings(action="ignore"), constant_calls.random_state_kept(not has_own_state):
        return fn(*(x for key, x in given.items() if key not in named), **named)


def _example(x: Any, style: _Style, position: int) -> Any:
    """A real object for `x`."""
    if isinstance(x, OutsideObject | HostObject):
        # An extension's object, such as a factorisation, may not allow a copy.
        return copy.deepcopy(x.example) if hasattr(x.example, "__dict__") else x.example
    if isinstance(x, Text):
        return concrete.known(x)
    if not isinstance(x, Operand):
        return x
    data = _value(x.read()) if style.values == 0 or x.dtype.kind in "biu" else None
    data = _made_up(x, style, position) if data is None else np.array(data)
    data.flags.writeable = False
    return data if isinstance(x, Array) else x.python_type(data)


def _made_up(x: Operand, style: _Style, position: int) -> np.ndarray:
    """Numbers that increase, and matrices that are positive definite; or else rows that add up to 1."""
    shape = tuple(_length(n, style.length) for n in x.sizes)
    count = np.arange(math.prod(shape)).reshape(shape)
    if x.dtype.kind in "biu":
        return np.array((count if style.values < 2 else 0 * count) if shape else 2 - style.values // 2, x.dtype)
    if style.values == 2:
        return np.full(shape, 1 / max(shape[-1], 1) if shape else 0.5, x.dtype)
    data = (count + 1 + np.sin(count + position) / 3) / (count.size + 2) + position / 64
    if len(shape) > 1:
        data = data + np.eye(shape[-2], shape[-1]) * shape[-1]
        data = data + data.mT if shape[-1] == shape[-2] else data
    return np.array(data, x.dtype)


def _length(size: Size, otherwise: int) -> int:
    def leaf(symbol: Any) -> int:
        found = _value(symbol)
        return otherwise if found is None else int(found)

    return max(sizes.evaluate(size, leaf, lambda fn, *args: sizes.CALLS[fn](*args)), 0)


def _value(value: Value) -> np.ndarray | None:
    trace = tracer()
    arrays = {x.param: x for x in trace.inputs.arrays.values() if not x.storage.is_encoded and x.example is not None}

    loops = [region for region in opened_since(BEFORE_THE_CALL) if region.is_loop]
    first = {param: loop.storages[storage] for loop in loops for storage, param in loop.params.items()}

    def given(x: Value) -> Any:
        if x in first or any(x is loop.block.params[0] for loop in loops):  # as in the first iteration
            return _value(first[x]) if x in first else 0
        if x in arrays and arrays[x].keys[0] not in trace.inputs.on_device:
            return np.atleast_1d(np.transpose(arrays[x].example, arrays[x].order))  # type: ignore[arg-type]
        return trace.inputs.scalars[x][1] if x in trace.inputs.scalars else trace.probed.get(x, trace.hints.get(x))

    return examples.evaluate(value, given)


def _remember(x: Any, example: Any) -> None:
    """The result of one call may be the argument of the next."""
    value = lift(x).read()
    tracer().probed.update({value: example, **dict(zip(map(sizes.as_atom, value.shape), np.shape(example)))})
