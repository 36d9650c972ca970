"""Functions of NumPy and SciPy that we have no version of.

    all the arguments are known       it runs now (`constant_calls.py`)
    it is written in Python           its source is followed, as the user's is
    that fails, at any depth          the trace starts again, and makes the outermost call a host call

If that call cannot be made on the host, say because it is given one of the user's functions, the calls inside it get
their turn. The function that is being compiled never becomes a host call.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Hashable
from typing import Any

from ...ir import UnsupportedError
from ..calltime.introspection import package_of
from ..capture.members import example_of
from ..control import flow, unions
from ..model.containers import flatten, is_instance
from ..model.python_trace import Restart, tracer
from ..model.stand_ins import HostObject, OutsideObject
from ..trace.raised import classified, place
from ..trace.refusals import INSIDE, NeedsValue, too_large, unsupported
from . import constant_calls, probed_calls

# Statements. Beyond so many, following a call takes seconds, and the host is the better choice.
MAX_FOLLOWED = 4000
# These look at where an array lies, which a copy on the host does not show.
_BY_ADDRESS = ("shares_memory", "byte_bounds", "from_dlpack", "nested_iters", "ndarray")
_IMPURE_MODULES = ("scipy.io", "scipy.datasets", "numpy.ctypeslib", "numpy.testing")


def applies_to(fn: Any) -> bool:
    fn = example_of(fn)
    return constant_calls.is_of_a_library(fn) and not (isinstance(fn, type) and issubclass(fn, BaseException))


def has_methods(owner: OutsideObject) -> bool:
    """Whether the methods of an object that are not written in Python may be host calls."""
    return applies_to(owner) and not constant_calls.home_of(owner.example).startswith("numpy.random")


def holds_host_object(args: Any) -> bool:
    return any(isinstance(x, HostObject) for x in flatten(args, lambda x: type(x) not in (tuple, list, dict))[0])


def call(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], follow: Callable[[], Any] | None) -> Any:
    """`follow` makes the call by the function's source, if it has any."""
    trace, example = tracer(), example_of(fn)
    if not _is_pure(example):
        return follow() if follow and package_of(example) != "numpy" else _refuse(fn)
    is_root = inspect.unwrap(example) is trace.root
    if not is_root and (known := constant_calls.folded(fn, args, kwargs)) is not NotImplemented:
        return known
    site = trace.site, example if isinstance(example, types.FunctionType | type) else type(example)
    is_on_host = isinstance(fn, HostObject) or holds_host_object((args, kwargs))
    if (is_inner := trace.following_until is not None) and trace.statements > (trace.following_until or 0):
        raise too_large("statements", MAX_FOLLOWED)
    must_follow = is_root or is_inner or (site, "source") in trace.static
    if follow and must_follow:
        return follow()
    makers = [trace.constructors[id(x)] for x in (fn, *args) if id(x) in trace.constructors]
    if follow and makers and not is_on_host and (site, "host") not in trace.static:
        return _attempt(site, follow)
    if unmoved := [(maker, "host") for maker in makers if (maker, "host") not in trace.static]:
        # An object whose method has to run on the host had better be made there.
        trace.static.update(dict.fromkeys(unmoved, NeedsValue([], "an object")))
        raise Restart
    if follow and (obstacle := probed_calls.obstacle((args, kwargs))) is not None:
        return _follow_despite(obstacle, constant_calls.name_of(example), follow)
    if is_inner and not is_on_host:
        return _refuse(fn)
    if follow and not is_on_host and (site, "host") not in trace.static:
        return _attempt(site, follow)
    try:
        label = constant_calls.name_of(fn.example if isinstance(fn, HostObject) else example)
        return unions.for_each_option(lambda given, named: probed_calls.call(label, fn, given, named), args, kwargs)
    except UnsupportedError as error:
        if follow is None or is_on_host:
            raise
        trace.static[site, "source"] = error  # type: ignore[assignment]
        raise Restart from None


def _is_pure(fn: Any) -> bool:
    home = constant_calls.home_of(fn)
    if home.startswith(_IMPURE_MODULES) or getattr(fn, "__name__", "") in _BY_ADDRESS:
        return False
    if home.startswith("numpy"):
        return not constant_calls.has_effects(fn)
    return not getattr(fn, "__qualname__", "").startswith(("set_", "seterr", "get_workers"))


def _refuse(fn: Any) -> Any:
    if getattr(fn, "__name__", "") in _BY_ADDRESS:
        reason = f"`{constant_calls.name_of(fn)}` depends on where an array lies in memory, and cannot be compiled"
        raise unsupported(reason, "call it outside")
    raise constant_calls.refusal(example_of(fn))


def _follow_despite(obstacle: Any, name: str, follow: Callable[[], Any]) -> Any:
    """What stops the library's own code is of no use to the user. What keeps it from the host is."""
    location = tracer().builder.location
    try:
        return follow()
    except UnsupportedError as error:
        if callable(obstacle) and place(error) == location:
            error.args = probed_calls.refusal(name, obstacle).args
            vars(error).pop(INSIDE, None)
        raise


def _attempt(site: Hashable, follow: Callable[[], Any]) -> Any:
    trace = tracer()
    caller, pinned, trace.following_until = trace.site, trace.pinned_lengths, trace.statements + MAX_FOLLOWED
    try:
        result = follow()
        if trace.pinned_lengths == pinned:
            trace.constructors |= {id(result): site} if is_instance(result) and trace.born(result) >= 0 else {}
            return result
        cause: Any = NeedsValue([], "a length")  # it would be compiled again for each
    except Exception as error:
        # Even an error that seems to be the program's may come from a test that our stand-ins fail.
        cause = classified(error)
    finally:
        trace.following_until = None
    blamed = [s for s in flow.blame(cause) if s not in trace.static] if isinstance(cause, NeedsValue) else []
    is_inside = blamed and all(_is_within(s, caller) for s in blamed)
    trace.static.update(dict.fromkeys(blamed if is_inside else [(site, "host")], cause))
    raise Restart


def _is_within(site: Hashable, caller: Hashable) -> bool:
    return isinstance(site, tuple) and (site == caller or _is_within(site[0], caller))
