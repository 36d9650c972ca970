"""Why a function was compiled again, for the logger `tensorc`. It compares the new version with the one before."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .ir import signature as sig

SHOWN = 3


class Conditions(NamedTuple):
    """When a version applies."""

    signature: sig.Signature
    specialised_on: Sequence[str]


def reason(old: Conditions | None, new: Conditions) -> str:
    if old is None:
        return "this is its first call"
    if (old.signature.positional, old.signature.keywords) != (new.signature.positional, new.signature.keywords):
        return "it was given other arguments, or by other keywords"
    kept = set(new.specialised_on)
    if lost := [text for text in old.specialised_on if text not in kept]:
        return f"the last version is only for {_listed(lost)}"
    tests = {_test(step) for step in new.signature.steps if isinstance(step, sig.Guard | sig.ScalarInput)}
    steps = [step for step in old.signature.steps if isinstance(step, sig.Guard | sig.ScalarInput)]
    if changed := [_name(step.source) for step in steps if _test(step) not in tests]:
        return f"`{changed[0]}` has changed"
    return "its sizes compare differently, or its arrays overlap differently"


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:SHOWN]) + (f" and {len(items) - SHOWN} more" if len(items) > SHOWN else "")


def _test(step: sig.Guard | sig.ScalarInput) -> tuple[Any, ...]:
    if isinstance(step, sig.ScalarInput):
        return _name(step.source), step.type
    describe: Any = {"is": id, "type": id, "same": _name}.get(step.test, repr)
    return _name(step.source), step.test, describe(step.expected)


def _name(source: Any) -> str:
    match source:
        case sig.Argument(position):
            return f"argument {position}"
        case sig.Item(sig.Fixed(dict()), str(variable)):
            return variable
        case sig.Item(owner, key):
            return f"{_name(owner)}[{key!r}]"
        case sig.Attribute(owner, name):
            return f"{_name(owner)}.{name}"
        case sig.Computed(_, args):
            return next((_name(arg) for arg in args if isinstance(arg, sig.Source)), "what it reads")
        case sig.Fixed(value) if callable(value):
            return getattr(value, "__name__", type(value).__name__)
    return f"a {type(getattr(source, 'value', source)).__name__}"
