"""`tensorc run`: call a function, and compare it with plain NumPy for results and for time."""

from __future__ import annotations

import copy
import dataclasses
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import UsageError
from .arguments import find_function, parse_arguments, with_random_data

# Relative to an array's largest finite element, by bytes in a real number: sums may be reordered.
TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-10}
TIMING_SECONDS = 0.3


def _leaves(name: str, item: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(item):
        item = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    if not isinstance(item, tuple | list | dict):
        return {name: item}
    parts = item.items() if isinstance(item, dict) else enumerate(item)
    return {path: leaf for key, part in parts for path, leaf in _leaves(f"{name}_{key}", part).items()}


class Inputs(NamedTuple):
    args: list[Any]
    kwargs: dict[str, Any]

    def leaves(self) -> dict[str, Any]:
        return _leaves("arg", self.args) | _leaves("arg", self.kwargs)

    def outcome(self, fn: Callable[..., Any]) -> dict[str, Any]:
        """The results of a call on a copy of the inputs, and then that copy."""
        own = copy.deepcopy(self)
        with np.errstate(all="ignore"):
            return _leaves("result", fn(*own.args, **own.kwargs)) | own.leaves()

    def best_time(self, fn: Callable[..., Any]) -> float:
        times: list[float] = []
        deadline = time.perf_counter() + TIMING_SECONDS
        with np.errstate(all="ignore"):
            while len(times) < 3 or time.perf_counter() < deadline:
                args, kwargs = copy.deepcopy(self)
                start = time.perf_counter()
                fn(*args, **kwargs)
                times.append(time.perf_counter() - start)
        return min(times)


def _describe(item: Any) -> str:
    if not isinstance(item, np.ndarray):
        return repr(item)
    return f"{item.dtype}{list(item.shape)}\n{np.array2string(item, threshold=60)}"


def _difference(got: Any, want: Any) -> str | None:
    got, want = np.asarray(got), np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"it is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if want.dtype.kind in "fc":
        tolerance = TOLERANCES[want.real.itemsize] * np.abs(want[np.isfinite(want)]).max(initial=0)
        wrong = ~np.isclose(got, want, rtol=0, atol=tolerance, equal_nan=True)
    else:
        wrong = np.asarray(got != want)
    if not wrong.any():
        return None
    at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
    return f"{wrong.sum()} of {wrong.size} elements differ; at {at} it is {got[at]}, not {want[at]}"


def _check(got: dict[str, Any], want: dict[str, Any]) -> None:
    if got.keys() != want.keys():
        raise UsageError(f"check failed: the call gives {', '.join(got)} where NumPy gives {', '.join(want)}")
    for name in want:
        if difference := _difference(got[name], want[name]):
            raise UsageError(f"check failed for {name}: {difference}")
    print("check: ok, the results and arguments match NumPy's")


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.3g} {unit}"


def run(options: Namespace) -> None:
    function = find_function(options.function)
    inputs = Inputs(*with_random_data(*parse_arguments(function, options.args)))
    start = time.perf_counter()
    got = inputs.outcome(function)
    first_call = time.perf_counter() - start
    unchanged = {
        k for k, x in inputs.leaves().items() if k in got and np.array(x).tobytes() == np.array(got[k]).tobytes()
    }
    shown = {name: item for name, item in got.items() if name not in unchanged}
    for name, item in shown.items():
        print(f"{name}: {_describe(item)}")
    if options.output:
        with open(options.output, "wb") as file:
            np.savez(file, **{name: item for name, item in shown.items() if item is not None})
    if options.check:
        _check(got, inputs.outcome(function.__wrapped__))
    if options.time:
        ours, plain = inputs.best_time(function), inputs.best_time(function.__wrapped__)
        times = f"tensorc {_duration(ours)}, NumPy {_duration(plain)}, speed-up {plain / ours:.2f}x"
        print(f"time: {times} (first call {_duration(first_call)})")
