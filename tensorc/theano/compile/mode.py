"""Modes. Each compiles to the same native code, and differs only in the rewrites that change Theano's results."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._names import missing
from ..configparser import config


@dataclass(frozen=True)
class Mode:
    linker: Any = None
    optimizer: Any = "default"
    excluded: frozenset[str] = frozenset()

    def including(self, *tags: str) -> Mode:
        return Mode(self.linker, "fast_run" if "fast_run" in tags else self.optimizer, self.excluded.difference(tags))

    requiring = including

    def excluding(self, *tags: str) -> Mode:
        return Mode(self.linker, self.optimizer, self.excluded.union(tags))

    @property
    def accumulates_repeats(self) -> bool:
        """Whether `set_subtensor(x[i], x[i] + y)` becomes `inc_subtensor(x[i], y)`."""
        optimizer = config.optimizer if self.optimizer == "default" else self.optimizer
        is_quick = optimizer in (None, "None", "fast_compile", "merge", "o1")
        return not is_quick and "local_set_to_inc_subtensor" not in self.excluded


FAST_RUN, FAST_COMPILE = Mode("cvm", "fast_run"), Mode("py", "fast_compile")
_NAMED = {"Mode": Mode(), "FAST_RUN": FAST_RUN, "FAST_COMPILE": FAST_COMPILE}


def get_mode(mode: Any) -> Mode:
    mode = config.mode if mode is None else mode
    if not isinstance(mode, Mode) and mode not in _NAMED:
        raise ValueError(f"the mode {mode!r} is not part of tensorc.theano; use FAST_RUN or FAST_COMPILE")
    return _NAMED.get(mode, mode)


def get_default_mode() -> Mode:
    return get_mode(None)


__getattr__ = missing(__name__)
