"""How Theano's names reach this package, and what is said of those that do not."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

PACKAGE = "tensorc.theano"


def missing(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def lookup(name: str) -> Any:
        wanted = f"{module.removeprefix('tensorc.')}.{name}"
        raise AttributeError(f"{wanted} is not part of {PACKAGE}", name=name, obj=sys.modules[module])

    return lookup


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers for `theano.x` with the very module `tensorc.theano.x`, so that no class exists twice."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "theano":
            return None
        try:
            importlib.import_module(f"tensorc.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"tensorc.{name}":
                raise
            raise ModuleNotFoundError(f"{name} is not part of {PACKAGE}", name=name) from None
        return importlib.machinery.ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = sys.modules[f"tensorc.{module.__name__}"]


def install() -> None:
    """Make `import theano` give this package, in this process only."""
    present = sys.modules.get("theano")
    if present is not None and present is not sys.modules[PACKAGE]:
        raise RuntimeError("another theano has been imported already; call tensorc.theano.install() before that")
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())
    # The import system would bind a module that it had not seen over a function of the same name.
    for name, module in list(sys.modules.items()):
        if name == PACKAGE or name.startswith(PACKAGE + "."):
            sys.modules.setdefault(name.removeprefix("tensorc."), module)
