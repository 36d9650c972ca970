"""From a Python function and example arguments to a program, and the rules for calling it."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._tracebacks import raised_at
from ..ir import Check, Function, HostCall, Location, UnsupportedError, errors
from ..ir.signature import Argument, Fixed, Signature
from .calltime import host_runner
from .calltime.introspection import is_ours
from .capture.host_sharing import keep_hosts_apart
from .capture.inputs import ARGUMENT, STATIC, Devices, History, Inputs
from .capture.outside_objects import Outside
from .control import flow
from .evaluator import array_likes, call, host_calls
from .evaluator.outside_containers import Copies
from .model.python_trace import Fails, Growth, Restart, Tracer, place
from .results import Results
from .trace.open_ints import WorthKnowing
from .trace.raised import Raised, caught, classified
from .trace.refusals import INSIDE, NeedsUnrolling, NeedsValue, unsupported

# Each further attempt resolves more loops or branches, or joins more overlapping arguments.
MAX_ATTEMPTS = 200
EXTRA_FRAMES = 1500


class Traced(NamedTuple):
    function: Function
    signature: Signature
    specialised_on: list[str]
    promotions: list[tuple[Location | None, str]]
    could_be_narrower: bool = False


class _EvaluatingTracer(Tracer):
    def call(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return call(fn, args, kwargs)

    def fail(self, exception: BaseException) -> None:
        error = exception.error if isinstance(exception, Raised) else exception
        self.builder.location = place(exception)
        if handler := self.handler_of(type(error)):
            handler.raised = error
        if handler or id(error) not in self.exceptions:
            return super().fail(error)
        with contextlib.suppress(Fails):
            host_calls.raise_at_run_time(self.exceptions[id(error)][1])


def trace(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    static: Sequence[str] = (),
    history: History | None = None,
    devices: Devices | None = None,
) -> Traced:
    """Trace `fn(*args, **kwargs)`, without running it or changing anything. An argument may be a `Spec`."""
    try:
        return _trace(fn, args, kwargs or {}, static, history or History(), devices)
    except Exception:
        if history is None or not history.first:
            raise
    # What fails for sizes that are left open may still compile for those of this call.
    return _trace(fn, args, kwargs or {}, static, History(history.first, pins_all=True), devices)


def _trace(
    fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], static: Sequence[str], history: History, devices: Any
) -> Traced:
    names = _argument_names(fn, len(args), list(kwargs))
    resolved: dict[Hashable, NeedsValue] = {}
    overlapping: list[Any] = []
    growth = Growth()
    refusal: NeedsUnrolling | None = None  # why the containers could not live at run time
    for attempt in range(MAX_ATTEMPTS, 0, -1):
        settled = set(resolved)  # those that are resolved part way through an attempt may have been regions before
        growth.forget(resolved)
        with _EvaluatingTracer(resolved, growth) as tracer, np.errstate(all="ignore"), _more_stack():
            tracer.inputs, tracer.outside = Inputs(history, overlapping, devices), Outside()
            tracer.signature.positional, tracer.signature.keywords = len(args), tuple(kwargs)
            tracer.builder.location, tracer.root = first_line(fn), inspect.unwrap(getattr(fn, "__func__", fn))
            try:
                traced = _attempt(tracer, fn, [*args, *kwargs.values()], names, static)
                if not growth.forget(resolved):
                    return traced
            except Restart:
                continue
            except WorthKnowing as found:
                resolved, growth = _compile_in(found.names, tracer)
            except Exception as found:
                error = classified(found)
                sites = flow.blame(error) if isinstance(error, NeedsValue) and attempt > 1 else []
                sites = [site for site in sites if site not in settled]
                if isinstance(error, NeedsValue) and attempt > 1 and not sites:
                    sites = list(growth.causes)  # Python's own containers may do, in loops that unroll
                    refusal = error if sites and isinstance(error, NeedsUnrolling) else refusal
                if sites:
                    resolved.update(dict.fromkeys(sites, error) | resolved)  # type: ignore[arg-type]
                elif tracer.open_ints.names:
                    resolved, growth = _compile_in(tracer.open_ints.names, tracer)
                elif isinstance(error, UnsupportedError) and growth.spell_out():
                    resolved, growth = {}, Growth(afresh=growth.afresh, spelt=growth.spelt)
                else:
                    error = refusal if refusal and isinstance(error, NeedsValue) else error
                    raise raised_at(_for_the_user(error), place(error)) from _brief(error.__cause__)
    raise unsupported("tracing does not settle", "compile the function in parts")


def _compile_in(names: set[str], tracer: Tracer) -> tuple[dict[Hashable, NeedsValue], Growth]:
    """Start afresh, since what was resolved or left until run time may have been so for want of these ints."""
    tracer.inputs.history.worth_knowing |= names
    tracer.inputs.history.wasted += tracer.statements
    return {}, Growth()


@contextlib.contextmanager
def _more_stack() -> Iterator[None]:
    """Each call and each `if` of the program takes many frames here, and libraries nest them deeply."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + EXTRA_FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _attempt(tracer: Tracer, fn: Any, passed: list[Any], names: list[tuple[str, str]], static: Sequence[str]) -> Traced:
    signature, results, copies = tracer.signature, Results(), Copies()
    copies.make()
    loaded = [
        tracer.outside.load(Argument(k), value, label, STATIC if parameter in static else ARGUMENT)
        for k, (value, (parameter, label)) in enumerate(zip(passed, names))
    ]
    args, kwargs = loaded[: signature.positional], dict(zip(signature.keywords, loaded[signature.positional :]))
    try:
        result = call(tracer.outside.load(Fixed(fn), fn, ""), args, kwargs)
    except Fails:
        pass
    except Exception as error:
        if not _must_wait_for_the_run(tracer, raised := caught(error)):
            raise raised from raised.error.__cause__
        tracer.fail(raised)
    else:
        # State first, so that what is both stored and returned keeps its exact type.
        results.may_widen = False
        signature.effects = tracer.outside.effects(results.export) + copies.effects(results.export)
        results.may_widen = True
        signature.result = results.export(result)
    array_likes.check_reads()
    keep_hosts_apart()
    signature.watch = tracer.outside.flags.watch()
    writes = tracer.inputs.finish()
    tracer.inputs.remember()
    strides = {x.param: steps for x in tracer.inputs.arrays.values() if (steps := x.storage.value_strides)}
    function = tracer.builder.function(getattr(fn, "__name__", "function"), results.values, writes, strides)
    specialised_on, notes = tracer.inputs.specialised_on + tracer.pins, list(tracer.notes.items())
    return Traced(function, signature, specialised_on, notes, tracer.inputs.could_be_narrower)


def _must_wait_for_the_run(tracer: Tracer, raised: Raised) -> bool:
    """Whether something would be lost by raising a certain error now: output, or an earlier error of another kind."""
    error, explicit = raised.error, raised.is_explicit
    ops = list(tracer.builder.block.walk())
    earlier = {errors.ERRORS[op.error] for op in ops if isinstance(op, Check) and op.error != "Guard"}
    other_kind = any(explicit or not issubclass(kind, type(error)) for kind in earlier)
    return any(isinstance(op, HostCall) for op in ops) or other_kind


def _argument_names(fn: Any, positional: int, keywords: list[str]) -> list[tuple[str, str]]:
    """For each argument, the parameter that takes it, and a name for it."""
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    plain = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = {p.kind: p.name for p in parameters}
    extra = rest.get(inspect.Parameter.VAR_POSITIONAL, "args")
    names = [(plain[k],) * 2 if k < len(plain) else (extra, f"{extra}[{k - len(plain)}]") for k in range(positional)]
    named = {p.name for p in parameters}
    return names + [(key if key in named else rest.get(inspect.Parameter.VAR_KEYWORD, key), key) for key in keywords]


def first_line(fn: Any) -> Location | None:
    plain = inspect.unwrap(fn)
    code = None if is_ours(plain) else getattr(plain, "__code__", None)
    return code and Location(code.co_filename, code.co_firstlineno, code.co_name)


def _brief(cause: BaseException | None) -> BaseException | None:
    """The accident behind a refusal is worth only its last frame."""
    while cause and cause.__traceback__ and cause.__traceback__.tb_next and not sys.flags.dev_mode:
        cause.__traceback__ = cause.__traceback__.tb_next
    return cause


def _for_the_user(found: Raised | UnsupportedError) -> BaseException:
    """The error with the user's line."""
    where = errors.describe(place(found))
    if not isinstance(found, Raised):
        if INSIDE not in vars(found):
            return UnsupportedError(f"{found}{where}")
        inner, outer = vars(found)[INSIDE][0], vars(found)[INSIDE][-1]
        inside = f"in `{outer}`" + f", which leads to `{inner}`" * (inner != outer)
        return UnsupportedError(f"{inside}: {found}. If that is not yours to change, wrap it with tensorc.host{where}")
    if isinstance(error := found.error, np.exceptions.AxisError):
        return type(error)(f"{error}{where}")
    host_runner.locate(error, where)
    vars(error).pop("_tensorc_location", None)
    return error
