"""Copying a graph with replacements, while collecting its shared variables and their updates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._names import missing
from ..gof.graph import Variable, rebuild
from .io import In, Out, Param
from .sharedvalue import SharedVariable, shared

__all__ = ["In", "Param", "clone", "iter_over_pairs", "rebuild_collect_shared"]


def iter_over_pairs(pairs: Any) -> Any:
    return pairs.items() if isinstance(pairs, Mapping) else pairs


def wants_default_update(variable: Any, no_default_updates: Any) -> bool:
    if not isinstance(variable, SharedVariable) or getattr(variable, "default_update", None) is None:
        return False
    return variable not in no_default_updates if isinstance(no_default_updates, list) else not no_default_updates


def as_update(target: Any, value: Any) -> Any:
    """`value`, which must have exactly the type of `target`."""
    try:
        return target.type.filter_variable(value, allow_convert=False)
    except TypeError:
        raise TypeError(
            f"An update must have the same type as the original shared variable: {target} is {target.type}, "
            f"but its update is {getattr(value, 'type', repr(value))}. Use cast, or unbroadcast"
        ) from None


def rebuild_collect_shared(
    outputs: Any,
    inputs: Any = None,
    replace: Any = None,
    updates: Any = None,
    rebuild_strict: bool = True,
    copy_inputs_over: bool = True,
    no_default_updates: Any = False,
) -> tuple[list[Any], Any, list[Any]]:
    """Gives `(inputs, outputs, [copy of each variable, copy of each update, update pairs, shared variables])`."""
    clones: dict[Any, Any] = {}
    update_of: dict[Any, Any] = {}
    pairs: list[tuple[Any, Any]] = []
    found: dict[Any, None] = {}

    def add_update(target: Any, value: Any) -> None:
        update_of[target] = as_update(target, value)
        pairs.append((target, update_of[target]))

    def leaf(variable: Any) -> Any:
        if isinstance(variable, SharedVariable):
            found[variable] = None
        if variable not in update_of and wants_default_update(variable, no_default_updates):
            add_update(variable, variable.default_update)
        return variable if copy_inputs_over else variable.clone()

    def copied(item: Any) -> Any:
        if isinstance(item, Out):
            return Out(copied(item.variable), item.borrow)
        if not isinstance(item, Variable):
            raise TypeError(f"an output must be a variable or an Out, not {item!r}")
        return rebuild([item], clones, leaf, rebuild_strict)[0]

    for old, new in iter_over_pairs(replace or ()):
        if not isinstance(old, Variable):
            raise TypeError(f"only a variable can be replaced, not {old!r}")
        if old in clones:
            raise AssertionError(f"{old} is replaced after an earlier replacement has used it; list it first")
        clones[old] = copied(new if isinstance(new, Variable) else shared(new))

    new_inputs = [clones.setdefault(x, x if copy_inputs_over else x.clone()) for x in inputs or ()]
    for x in new_inputs:
        if isinstance(x, SharedVariable):
            raise TypeError(f"Cannot use a shared variable ({x}) as explicit input; replace it through `givens`")

    explicit: set[Any] = set()
    for target, value in iter_over_pairs(updates or ()):
        if not isinstance(target, SharedVariable):
            raise TypeError(f"only a shared variable can be updated, not {target!r}")
        if target in explicit:
            raise ValueError(f"the shared variable {target} has two updates")
        explicit.add(target)
        add_update(target, value)

    if outputs is None or isinstance(outputs, list | tuple):
        new_outputs = [copied(item) for item in outputs or ()]
    else:
        new_outputs = copied(outputs)
    for target, value in pairs:  # which grows as default updates are reached
        update_of[target] = copied(value)
        found[target] = None
    return new_inputs, new_outputs, [clones, update_of, pairs, list(found)]


def clone(output: Any, replace: Any = None, strict: bool = True, share_inputs: bool = True) -> Any:
    """A copy of the graph. A replacement may use the variables that are replaced, and is then copied as it is."""
    pairs = list(iter_over_pairs(replace or ()))
    if not all(isinstance(old, Variable) for old, _ in pairs):
        raise TypeError("only a variable can be replaced")
    clones = {old: new if isinstance(new, Variable) else shared(new) for old, new in pairs}
    several = isinstance(output, list | tuple)
    copies = rebuild(output if several else [output], clones, lambda x: x if share_inputs else x.clone(), strict)
    return copies if several else copies[0]


__getattr__ = missing(__name__)
