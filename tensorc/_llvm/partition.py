"""Cuts a module into parts that LLVM can compile at once, each with no more effort than it repays.

No function of ours gains by being inlined into another, so any can go anywhere. A part declares the others that it
mentions, and has its own copy of any constants.
"""

from __future__ import annotations

import re
from typing import NamedTuple

# A comment, in each function that gains from LLVM's scalar passes.
SCALAR_LOOP = "; a scalar loop"
# In lines, of which LLVM does some 15 in a millisecond. It takes 2 ms to set itself up for each part.
LEAST_PART, LARGE_PART = 70, 800
# Parameters times branches, as which the memory of LLVM's good register allocator grows. This is some 20 MB.
CROWDED = 150_000

_ENTITY = re.compile(r"^(?:define [^@]*@([\w.]+).*\n(?:[^}\n].*\n|\n)*}|(?:declare [^@]*)?@([\w.]+).*)", re.MULTILINE)
_MENTION = re.compile(r"@([\w.]+)")


class Part(NamedTuple):
    text: str
    pipeline: str


def partition(text: str, optimise: bool) -> list[Part]:
    """The costliest part comes first."""
    if (total := _lines(text)) < 2 * LEAST_PART:
        return [Part(text, "scalar" if optimise else "none")]
    entities = {found[1] or found[2]: found[0] for found in _ENTITY.finditer(text)}
    groups: dict[str, list[dict[str, str]]] = {"scalar": [], "crowded": [], "none": []}
    for name, entity in sorted(entities.items(), key=lambda item: -_lines(item[1])):
        if entity.startswith("define"):
            is_cold = total >= 2 * LARGE_PART and _is_cold(entity)  # a small program's calls may be very brief
            plain = "crowded" if is_cold and _is_crowded(entity) else "none"
            alike = groups["scalar" if optimise and SCALAR_LOOP in entity else plain]
            if not alike or sum(map(_lines, alike[-1].values())) >= min(0.4 * total, LARGE_PART):
                alike.append({})
            alike[-1][name] = _shared(entity.replace("noinline", "noinline optnone", 1) if is_cold else entity)
    return [Part(_module(group, entities), pipeline) for pipeline, alike in groups.items() for group in alike]


def _lines(text: str) -> int:
    return text.count("\n")


def _is_cold(function: str) -> bool:
    """Whether it only prepares and starts kernels, in which its time then goes."""
    return "@kernel" in function.partition("\n")[2] and not re.search(r"\nloop|= f(add|sub|mul|div)", function)


def _is_crowded(function: str) -> bool:
    return function.partition("\n")[0].count(",") * function.count(" br ") > CROWDED


def _shared(entity: str) -> str:
    return entity.replace("define internal", "define hidden", 1)


def _module(functions: dict[str, str], entities: dict[str, str]) -> str:
    own = "\n\n".join(functions.values())
    others = [_shared(entities[name]) for name in dict.fromkeys(_MENTION.findall(own)) if name not in functions]
    return "\n".join([own, *(re.sub(r"(?s)^define (.*?) {\n.*", r"declare \1", entity) for entity in others)])
