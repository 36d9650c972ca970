"""The `match` statement, as a chain of branches."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..arrays.scalars import weak
from ..capture.keys import as_key
from ..control import flow
from ..model import concrete
from ..model.containers import SEQUENCES
from ..model.slots import UNBOUND
from ..model.stand_ins import TaggedUnion, type_of
from ..trace.refusals import unsupported
from . import attributes, iteration, python_ops, statements, stdlib
from .expressions import condition, evaluate
from .frames import CallFrame

# A class pattern of one of these matches its one positional pattern against the whole subject.
_WHOLE = (bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def run_match(frame: CallFrame, node: ast.Match) -> None:
    def attempt(cases: Sequence[ast.match_case]) -> None:
        if not cases:
            return
        first, site = cases[0], frame.at(cases[0].pattern)
        tests = [lambda: _matches(frame, first.pattern, subject)]
        if guard := first.guard:
            tests.append(lambda: weak(condition(frame, guard)))
        holds = _every(frame, tests)
        then = functools.partial(statements.run, frame, first.body)
        flow.branch(site, python_ops.truth(holds), then, lambda: attempt(cases[1:]), frame.live_after(node))

    subject = evaluate(frame, node.subject)
    attempt(node.cases)


def _every(frame: CallFrame, tests: Sequence[Callable[[], Any]]) -> Any:
    if not tests:
        return True
    site = frame.tracer.site, len(tests)
    return flow.branch(site, python_ops.truth(tests[0]()), lambda: _every(frame, tests[1:]), lambda: False)


def _each(frame: CallFrame, patterns: Sequence[ast.pattern], items: Sequence[Any]) -> Any:
    if any(item is UNBOUND for item in items):
        return False
    return _every(frame, [functools.partial(_matches, frame, *pair) for pair in zip(patterns, items)])


def _matches(frame: CallFrame, pattern: ast.pattern, x: Any) -> Any:
    site = frame.at(pattern), "pattern"
    if isinstance(x, TaggedUnion):
        return flow.split(site, x, lambda option: _matches(frame, pattern, option))
    match pattern:
        case ast.MatchValue(value):
            return python_ops.binary("eq", x, evaluate(frame, value))
        case ast.MatchSingleton(value):
            return python_ops.identical(x, value)
        case ast.MatchAs(None, name) | ast.MatchStar(name):
            if name:
                frame.store(name, x)
            return True
        case ast.MatchAs(ast.pattern() as inner, str(name)):
            frame.store(name, x)
            return _matches(frame, inner, x)
        case ast.MatchOr(options):
            return functools.reduce(
                lambda found, option: flow.branch(
                    (site, option), python_ops.truth(found), lambda: True, lambda: _matches(frame, option, x)
                ),
                options,
                False,
            )
        case ast.MatchSequence(parts) if _is_plainly(x, (tuple, range, *SEQUENCES)):
            items = iteration.listed(x)
            star = next((k for k, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
            if star is not None and (end := star + len(items) - len(parts) + 1) >= star:
                items[star:end] = [frame.tracer.made(items[star:end])]
            return len(items) == len(parts) and _each(frame, parts, items)
        case ast.MatchMapping(keys, parts, rest) if _is_plainly(x, (dict,)):
            others = frame.tracer.made(dict(concrete.opened(x)))
            items = [others.pop(as_key(evaluate(frame, key)), UNBOUND) for key in keys]
            if rest:
                frame.store(rest, others)
            return _each(frame, parts, items)
        case ast.MatchSequence() | ast.MatchMapping() if _has_the_shape(pattern, type_of(x)):
            raise unsupported(f"matching a {type_of(x).__name__} cannot be compiled", "convert it to a list or a dict")
        case ast.MatchClass(cls, parts, names, named) if stdlib.is_instance_of(x, kind := evaluate(frame, cls)):
            return _each(frame, [*parts, *named], _parts(x, kind, len(parts), names))
    return False


def _is_plainly(x: Any, kinds: tuple[type, ...]) -> bool:
    return issubclass(type_of(x), kinds) and not any(attributes.defines(x, name) for name in ("get", "__len__"))


def _has_the_shape(pattern: ast.pattern, kind: type) -> bool:
    wanted = Sequence if isinstance(pattern, ast.MatchSequence) else Mapping
    return issubclass(kind, wanted) and not issubclass(kind, str | bytes | bytearray)


def _parts(x: Any, kind: type, count: int, names: Sequence[str]) -> list[Any]:
    """What a class pattern's `count` positional patterns match, and then its named ones."""
    fields = attributes.find_attribute(kind, "__match_args__") if count else ()
    if fields is UNBOUND:
        fields = [None] * issubclass(kind, _WHOLE)
    if count > len(fields):
        raise TypeError(f"{kind.__name__}() accepts {len(fields)} positional sub-patterns ({count} given)")
    return [x if name is None else stdlib.getattr_(x, name, UNBOUND) for name in (*fields[:count], *names)]
