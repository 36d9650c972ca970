"""The file that `-o` names. It may replace an earlier output, but nothing that the command itself uses."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from types import ModuleType
from typing import Any, BinaryIO, Self

from .._files import replacing
from .usage import UsageError

_watched: list[Output] = []


@functools.cache
def _watch_opens() -> None:
    """The user's module may read data too. Python cannot remove an audit hook, so there is one for all."""

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            for output in _watched:
                output.was_opened |= output.is_at(args[0])

    sys.addaudithook(hook)


class Output:
    """Enter it before the user's code is imported. Without a path it does nothing."""

    def __init__(self, path: str | None) -> None:
        self.path, self.was_opened = path, False

    def __enter__(self) -> Self:
        if self.path:
            _watch_opens()
            _watched.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        if self.path:
            _watched.remove(self)

    def is_at(self, other: Any) -> bool:
        if not self.path or not isinstance(other, str | bytes | os.PathLike):
            return False
        with contextlib.suppress(OSError, ValueError):
            return os.path.isfile(other) and os.path.samefile(self.path, other)
        return False

    def check(self) -> None:
        # A module that came from cached bytecode was never opened. `vars` would load a lazy one.
        modules = [
            object.__getattribute__(m, "__dict__") for m in list(sys.modules.values()) if isinstance(m, ModuleType)
        ]
        if self.was_opened or any(self.is_at(variables.get("__file__")) for variables in modules):
            raise UsageError(f"-o {self.path} would overwrite a file that this command uses; choose another name")

    def open(self) -> contextlib.AbstractContextManager[BinaryIO]:
        assert self.path
        self.check()
        return replacing(self.path)
