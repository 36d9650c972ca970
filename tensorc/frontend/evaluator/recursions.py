"""Which calls of a function to itself are inlined, and which become a loop (`jumps/recursion.py`).

A recursion is inlined until it proves deep or wide, or to hang on a test that tracing cannot decide. If it then cannot
be a loop, as when its depth indexes a list of arrays, it is inlined after all.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import field
from typing import Any

from ...ir.core import record
from .. import growing
from ..arrays.array import Array
from ..arrays.operand import Operand
from ..control import flow
from ..control.unions import options_of
from ..jumps import recursion
from ..model import pace
from ..model.python_trace import SHORT, Restart, tracer
from ..model.stand_ins import Closure, Emulated, Method, OutsideObject, is_number
from ..trace.refusals import NeedsUnrolling, unsupported
from ..trace.region import clock, opened_since
from . import calls, python_ops, subscripts

MAX_INLINED = 64  # calls in one recursion


@record
class _Activation:
    function: Hashable
    site: Hashable
    args: list[Any]
    born: int = field(default_factory=clock.__next__)
    start: tuple[int, int] = field(default_factory=pace.work)
    calls: int = 0
    loop: recursion.Recursion | None = None
    handlers: int = 0


def call(fn: Closure, variables: dict[str, Any], run: Callable[[dict[str, Any]], Any]) -> Any:
    trace = tracer()
    this = _Activation((fn.outline, fn.scope, fn.home.function), (trace.site, "recursion"), list(variables.values()))
    earlier = [each for each in trace.activations if each.function == this.function]
    if earlier and earlier[0].loop:
        return _call_again(earlier[0], this)
    if earlier:
        _consider(earlier, this)
    trace.activations.append(this)
    try:
        if earlier or this.site not in trace.growth.jumps or this.site in trace.static:
            return run(variables)
        this.loop = recursion.Recursion(this.site, _remembering(fn, lambda args: run(dict(zip(variables, args)))))
        with trace.giving_up(this.site, flow.blame), trace.handled_by(None, (BaseException,)):
            this.handlers = len(trace.handlers)
            return this.loop.run(this.args)
    finally:
        trace.activations.pop()


def _remembering(fn: Closure, body: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Without its cache a recursion may take exponential time, so it gets a dict in place of that."""
    if id(fn if fn.scope else fn.home.function.example) not in tracer().cached:
        return body
    memo = growing.new(dict)

    def remembering(args: Any) -> Any:
        key = tuple(x for x in args if not isinstance(x, OutsideObject | Closure))  # those are the same in each call
        if_new = lambda: calls.call(Method(memo, "setdefault"), (key, body(args)))  # noqa: E731
        is_known = python_ops.truth(python_ops.contains(memo, key))
        return flow.branch((tracer().site, "memo"), is_known, lambda: subscripts.get_item(memo, key), if_new)

    return remembering


def _call_again(first: _Activation, this: _Activation) -> Any:
    trace = tracer()
    if len(trace.handlers) > first.handlers or any(x.loop and x.born > first.born for x in trace.activations):
        raise unsupported("a recursion on data cannot call itself in a `try`, a `with` or another one", "use a loop")
    assert first.loop
    return first.loop.call(this.args)


def _consider(earlier: list[_Activation], this: _Activation) -> None:
    trace, first, last = tracer(), earlier[0], earlier[-1]
    first.calls += 1
    pace.judge_recursion(len(earlier), first.start)
    sites = [region.site for region in opened_since(last.born)] if len(earlier) > 1 else []
    if list(map(_outline, this.args)) != list(map(_outline, last.args)):
        return
    if first.site not in trace.static:
        if sites or len(earlier) > SHORT or first.calls > MAX_INLINED:
            trace.growth.jumps.add(first.site)
            raise Restart
    elif sites and (len(earlier) > SHORT // 2 or any(map(_has_open_shape, this.args))):
        cause: Any = trace.static[first.site]
        error = NeedsUnrolling(cause.why, "", sites=[region.site for region in opened_since(first.born)])
        error.args, vars(error)["_tensorc_location"] = cause.args, vars(cause).get("_tensorc_location")
        raise error


def _has_open_shape(x: Any) -> bool:
    return isinstance(x, Array) and not all(isinstance(n, int) for n in x.sizes)


def _outline(x: Any) -> Any:
    """Equal for arguments that one body can take."""
    if all(is_number(y) or y is None or isinstance(y, str) for y in options_of(x)):
        return "a scalar"
    if isinstance(x, Emulated | set) or (type(x) is list and not any(isinstance(y, Array | list) for y in x)):
        return "a container"
    if isinstance(first := options_of(x)[0], Operand):
        return first.ndim
    return tuple(map(_outline, x)) if isinstance(x, tuple) else id(x)
