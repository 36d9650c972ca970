"""The call that `tensorc run` makes. The compiled side and NumPy's each build it from the same request."""

from __future__ import annotations

import contextlib
import copy
import random
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._function import Builtin
from ..frontend.trace.active import running
from .arguments import find_function, parse_arguments, with_random_data
from .leaves import leaves
from .usage import UsageError

TIMING_SECONDS = 0.3


class Invocation(NamedTuple):
    fn: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]

    def copy(self) -> Invocation:
        return Invocation(self.fn, *copy.deepcopy((self.args, self.kwargs)))

    def run(self) -> tuple[Any, float]:
        with np.errstate(all="ignore"):
            start = time.perf_counter()
            return self.fn(*self.args, **self.kwargs), time.perf_counter() - start

    def outcome(self, result: Any = ()) -> dict[str, Any]:
        """The leaves of the result, and of the arguments as they are now."""
        return leaves(("result", result), ("arg", self.args), ("arg", self.kwargs))

    def best_time(self) -> float:
        times: list[float] = []
        deadline = time.perf_counter() + TIMING_SECONDS
        while len(times) < 3 or time.perf_counter() < deadline:
            times.append(self.copy().run()[1])
        return min(times)


class Request(NamedTuple):
    function: str
    args: list[str]
    check: bool
    time: bool
    seed: int

    def invocation(self) -> Invocation:
        with _seeded(self.seed) if self.check or self.time else contextlib.nullcontext():
            function = find_function(self.function)
        if isinstance(function, Builtin) and (self.check or self.time):
            raise UsageError(f"{self.function} is always compiled, so it has no plain form to compare with")
        return Invocation(function, *with_random_data(*parse_arguments(function, self.args)))


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators, and those that NumPy makes without a seed meanwhile."""
    source: Any = np.random.bit_generator
    entropy, original = random.Random(seed), source.randbits
    random.seed(entropy.getrandbits(64))
    np.random.seed(entropy.getrandbits(32))
    # Tracing makes generators of its own, and on one side only.
    source.randbits = lambda count: original(count) if running() else entropy.getrandbits(count)
    try:
        yield
    finally:
        source.randbits = original
