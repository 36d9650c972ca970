"""Writes docs/supported.md from the front end's own tables: `python -m tools.list_supported`."""

from __future__ import annotations

import builtins
import importlib
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tensorc.frontend import library
from tensorc.frontend.evaluator import host_calls, stdlib
from tensorc.frontend.library import members

PAGE = Path(__file__).parents[1] / "docs/supported.md"
BEGIN = "<!-- The rest is written by `python -m tools.list_supported`. -->"
MODULES = (
    "numpy numpy.linalg numpy.fft numpy.lib.stride_tricks math cmath operator itertools functools collections copy"
)


def is_native(fn: Any) -> bool:
    return bool(library.implementation(fn) or stdlib.implementation(fn))


def functions(module: Any) -> dict[str, Any]:
    names = getattr(module, "__all__", None) or vars(module)
    return {name: fn for name in sorted(names) if not name.startswith("_") and callable(fn := getattr(module, name))}


def listing(names: Iterable[str]) -> str:
    return textwrap.fill(" ".join(f"`{name}`" for name in names), 120)


def tables() -> str:
    sections = {}
    for module in (*map(importlib.import_module, MODULES.split()), builtins):
        found = functions(module)
        sections[f"`{module.__name__}`"] = [name for name, fn in found.items() if is_native(fn)]
        on_host = [name for name, fn in found.items() if not is_native(fn) and host_calls.is_host_call(fn)]
        sections[f"`{module.__name__}`, as host calls"] = [name for name in on_host if name.islower()]
    sections["`builtins`"].remove("print")
    names = {*members.METHODS, *members.PROPERTIES, "dtype", "itemsize", "ndim", "shape", "size"}
    sections["Methods and attributes of arrays"] = sorted(name for name in names if hasattr(np.ndarray, name))
    return "".join(f"\n\n## {title}\n\n{listing(names)}" for title, names in sections.items() if names) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(BEGIN)[0] + BEGIN + tables())
