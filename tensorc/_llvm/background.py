"""LLVM needs no GIL, so it can load and work while Python goes on."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import llvmlite.utils

from .. import _system

T = TypeVar("T")


def in_background(work: Callable[..., T], *args: Any) -> Callable[[], T]:
    """Starts `work` on a thread, and gives a function that waits for its result."""

    def attempt() -> None:
        try:
            outcome.append(work(*args))
        except Exception as error:
            outcome.append(error)

    def wait() -> T:
        thread.join() if thread.ident else attempt()
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    outcome: list[T | Exception] = []
    thread = threading.Thread(target=attempt, name="tensorc")
    with contextlib.suppress(RuntimeError):  # no thread to be had
        _system.HOST.start_elsewhere(thread)
    return wait


@contextlib.contextmanager
def loading_llvm() -> Iterator[None]:
    """Within the block, `llvmlite.binding` may find its library loaded. That is nearly half of its import."""
    path = os.path.join(llvmlite.__path__[0], "binding", llvmlite.utils.get_library_name())
    wait = None if "llvmlite.binding" in sys.modules else in_background(_system.HOST.preload, path)
    try:
        yield
    finally:
        if wait:
            wait()
