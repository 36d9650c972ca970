"""Cuts a module into parts that LLVM can compile at once, each with no more effort than it repays.

No function of ours gains by being inlined into another, so any can go anywhere. A part declares the others that it
mentions, and has its own copy of any constants.
"""

from __future__ import annotations

import re
from typing import NamedTuple

# Comments: in each function that gains from LLVM's scalar passes, and in each whose time goes to those that it calls.
SCALAR_LOOP, COLD = "; a scalar loop", "; cold"
# In lines, of which LLVM does some 15 in a millisecond, or 70 with no effort. It takes 1 ms to set itself up.
LEAST_SPLIT, LARGE_PART, LARGE_COLD_PART = 60, 250, 1000
MANY_PARTS = 16
LONGEST_OPTIMISED = 2500  # the scalar passes are quadratic in a loop's stores, and take a second for 3,000 lines

_ENTITY = re.compile(r"^(?:define [^@]*@([\w.]+).*\n(?:[^}\n].*\n|\n)*}|(?:declare [^@]*)?@([\w.]+).*)", re.MULTILINE)
_MENTION = re.compile(r"@([\w.]+)")


class Part(NamedTuple):
    text: str
    pipeline: str


def partition(text: str, optimise: bool) -> list[Part]:
    """The costliest part comes first."""
    if _lines(text) < LEAST_SPLIT:
        return [Part(text, "scalar" if optimise else "none")]
    entities = {found[1] or found[2]: found[0] for found in _ENTITY.finditer(text)}
    functions = {name: entity for name, entity in entities.items() if entity.startswith("define")}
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


def _lines(text: str) -> int:
    return text.count("\n")


def _shared(entity: str) -> str:
    return entity.replace("define internal", "define hidden", 1)


def _module(functions: dict[str, str], entities: dict[str, str]) -> str:
    own = "\n\n".join(functions.values())
    others = [_shared(entities[name]) for name in dict.fromkeys(_MENTION.findall(own)) if name not in functions]
    return "\n".join([own, *(re.sub(r"(?s)^define (.*?) {\n.*", r"declare \1", entity) for entity in others)])
