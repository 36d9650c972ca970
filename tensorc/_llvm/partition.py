"""Cuts a module into parts that LLVM can compile at once, each with no more effort than it repays.

No function of ours gains by being inlined into another, so any can go anywhere. A part declares the others that it
mentions, and has its own copy of any constants.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Container
from typing import NamedTuple

# Comments: in each function that gains from LLVM's scalar passes, and in each whose time goes to those that it calls.
SCALAR_LOOP, COLD = "; a scalar loop", "; cold"
# In lines, of which LLVM does some 15 in a millisecond, or 70 with no effort. It takes 1 ms to set itself up.
LEAST_SPLIT, LARGE_PART, LARGE_COLD_PART = 60, 250, 1000
MANY_PARTS = 16
LONGEST_OPTIMISED = 2500  # the scalar passes are quadratic in a loop's stores, and take a second for 3,000 lines

_ENTITY = re.compile(r"^(?:define [^@]*@([\w.]+).*\n(?:[^}\n].*\n|\n)*}|(?:declare [^@]*)?@([\w.]+).*)", re.MULTILINE)
_VARIABLE = " = hidden global "
_MENTION = re.compile(r"@([\w.]+)")


class Part(NamedTuple):
    text: str
    pipeline: str


def partition(text: str, optimise: bool, done: Collection[str] = ()) -> list[Part]:
    """The costliest part comes first. The functions that are `done` are in none."""
    if _lines(text) < LEAST_SPLIT and not done:
        return [Part(text, "scalar" if optimise else "none")]
    entities = _entities(text)
    functions = {name: entity for name, entity in entities.items() if entity.startswith("define") and name not in done}
    hot = sum(_lines(entity) for entity in functions.values() if COLD not in entity)
    share = min(0.4 * hot, max(LARGE_PART, hot / MANY_PARTS))
    groups: dict[str, list[dict[str, str]]] = {"scalar": [], "none": [], "cold": []}
    for name, entity in sorted(functions.items(), key=lambda item: -_lines(item[1])):
        repays = optimise and SCALAR_LOOP in entity and _lines(entity) <= LONGEST_OPTIMISED
        pipeline = "cold" if COLD in entity else "scalar" if repays else "none"
        alike = groups[pipeline]
        if not alike or sum(map(_lines, alike[-1].values())) >= (LARGE_COLD_PART if pipeline == "cold" else share):
            alike.append({})
        alike[-1][name] = _shared(entity)
    return [Part(_module(group, entities), pipeline) for pipeline, alike in groups.items() for group in alike]


def ready_functions(entities: dict[str, str], done: Container[str]) -> list[str]:
    """Of a module that is not finished: those whose pipeline is known already, if they are enough for a part."""
    new = {name: entity for name, entity in entities.items() if name not in done and entity.startswith("define")}
    hot = {name: entity for name, entity in new.items() if COLD not in entity and SCALAR_LOOP not in entity}
    return list(hot) if sum(map(_lines, hot.values())) >= LARGE_PART else []


def part_of(functions: list[str], entities: dict[str, str]) -> Part:
    return Part(_module({name: _shared(entities[name]) for name in functions}, entities), "none")


def split(text: str, chosen: Container[str]) -> tuple[str, str]:
    """A module of the `chosen` functions, and one of the others, which also has the variables that both use."""
    entities = _entities(text.replace(" = private global ", _VARIABLE))
    defined = {name: x for name, x in entities.items() if x.startswith("define") or _VARIABLE in x}
    first, second = ({name: x for name, x in defined.items() if (name in chosen) == side} for side in (True, False))
    return _module(first, entities), _module(second, entities)


def _entities(text: str) -> dict[str, str]:
    return {found[1] or found[2]: found[0] for found in _ENTITY.finditer(text)}


def _lines(text: str) -> int:
    return text.count("\n")


def _shared(entity: str) -> str:
    return entity.replace("define internal", "define hidden", 1)


def _module(defined: dict[str, str], entities: dict[str, str]) -> str:
    own = "\n\n".join(defined.values())
    others = [_shared(entities[name]) for name in dict.fromkeys(_MENTION.findall(own)) if name not in defined]
    return "\n".join([own, *map(_declaration, others)])


def _declaration(entity: str) -> str:
    if entity.startswith("define"):
        return "declare" + entity.removeprefix("define").partition(" {\n")[0]
    name, is_variable, _ = entity.partition(_VARIABLE)
    return f"{name} = external hidden global i8, align 64" if is_variable else entity
