"""Two habits of the interpreter that would slow a compilation: how it collects garbage, and how it keeps frames."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

# For the collector: as many new objects as stay in the processor's cache, and how many such lots make 300 MB.
_YOUNG_OBJECTS, _YOUNG_COLLECTIONS = 4000, 500


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Nearly all that a compilation makes lives to its end. So each object is looked at once, while it is in cache."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _YOUNG_OBJECTS), max(usual[1], _YOUNG_COLLECTIONS))
    try:
        yield
        # Or else the call would at once wait for a collection of all that was made. After an error it would only put
        # off the collection of the trace, which holds the arguments.
        if usual[0] and gc.isenabled():
            gc.collect(0)
    finally:
        gc.set_threshold(*usual)


def as_a_compilation(work: Callable[..., T], *args: Any) -> T:
    with _collecting_seldom():
        return work(*args)


# CPython keeps frames in chunks of 16 kB, and maps or unmaps one whenever a call or a return crosses an edge. This
# frame claims to be huge. Its chunk is rounded up to a power of two, which leaves as much again for those it calls.
as_a_compilation.__code__ = as_a_compilation.__code__.replace(co_stacksize=1 << 16)
