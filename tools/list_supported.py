"""Writes docs/supported.md from the front end's own tables: `python -m tools.list_supported`."""

from __future__ import annotations

import builtins
import importlib
import platform
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tensorc.frontend import library
from tensorc.frontend.evaluator import housekeeping, stdlib
from tensorc.frontend.library import members

PAGE = Path(__file__).parents[1] / "docs/supported.md"
BEGIN = "<!-- The rest is written by `python -m tools.list_supported`. -->"
MODULES = (
    "numpy numpy.linalg numpy.fft numpy.lib.stride_tricks math cmath operator itertools functools collections copy"
)


def is_native(fn: Any) -> bool:
    return bool(library.implementation(fn) or stdlib.implementation(fn) or housekeeping.implementation(fn))


def functions(module: Any) -> dict[str, Any]:
    names = getattr(module, "__all__", None) or vars(module)
    return {name: fn for name in sorted(names) if not name.startswith("_") and callable(fn := getattr(module, name))}


def listing(names: Iterable[str]) -> str:
    return textwrap.fill(" ".join(f"`{name}`" for name in names), 120)


def environment() -> str:
    """Other versions have other names."""
    python, numpy = (".".join(version.split(".")[:2]) for version in (platform.python_version(), np.__version__))
    return f"The names are those of Python {python} and NumPy {numpy}."


def sections() -> dict[str, tuple[Any, list[str]]]:
    """Under each title: the module or class, and its names that compile."""
    found = {}
    for module in (*map(importlib.import_module, MODULES.split()), builtins):
        public = functions(module)
        native = [name for name, fn in public.items() if is_native(fn)]
        found[f"`{module.__name__}`"] = module, [name for name in native if public[name] is not print]
    names = {*members.METHODS, *members.PROPERTIES, "dtype", "itemsize", "ndim", "shape", "size"}
    found["Methods and attributes of arrays"] = np.ndarray, sorted(name for name in names if hasattr(np.ndarray, name))
    return found


def tables() -> str:
    parts = [f"## {title}\n\n{listing(names)}" for title, (_, names) in sections().items() if names]
    return "\n\n".join(["", environment(), *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(BEGIN)[0] + BEGIN + tables())
