"""NumPy's side of a comparison: a fork of this process, in which nothing is compiled.

It is forked before the compiled call, so both sides start from the same globals, closures and random generators, and
neither sees what the other changes.
"""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import random
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from .._function import CompiledFunction
from .usage import UsageError


@contextlib.contextmanager
def without_compiling(*tasks: Callable[[], Any]) -> Iterator[Callable[[], Any]]:
    """Gives a function that runs the next of the `tasks` in the fork, and returns its result."""
    if not tasks:
        yield lambda: None
        return
    (requests, to_child), (from_child, replies) = _pipe(), _pipe()
    state = random.getstate()
    sys.stdout.flush()
    sys.stderr.flush()
    if not (child := os.fork()):
        try:
            to_child.close()
            from_child.close()
            random.setstate(state)  # Python reseeds a fork
            _serve(tasks, requests, replies)
        finally:
            os._exit(0)
    requests.close()
    replies.close()

    def next_result() -> Any:
        try:
            os.write(to_child.fileno(), b".")
            result, failure = pickle.load(from_child)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise UsageError("the process that runs plain NumPy ended without a result") from None
        if failure:
            raise UsageError(f"the compiled call succeeds, but plain NumPy raises {failure}")
        return result

    try:
        with to_child, from_child:
            yield next_result
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return open(reading, "rb"), open(writing, "wb")


def _serve(tasks: tuple[Callable[[], Any], ...], requests: BinaryIO, replies: BinaryIO) -> None:
    os.environ["TENSORC_DISABLE"] = "1"
    for item in gc.get_objects():
        if issubclass(type(item), CompiledFunction):  # those that ran on import have machine code already
            item.__call__ = item._first_call
    with open(os.devnull, "w") as sys.stdout:  # the compiled side has printed the same
        for task in tasks:
            if not requests.read(1):
                return
            try:
                reply: tuple[Any, str | None] = task(), None
            except Exception as error:
                reply = None, f"{type(error).__name__}: {error}"
            pickle.dump(reply, replies, protocol=5)
            replies.flush()
