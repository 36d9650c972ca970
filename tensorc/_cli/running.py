"""`tensorc run`: call a function, and compare it with plain NumPy for results and for time."""

from __future__ import annotations

import copy
import time
import zipfile
from argparse import Namespace
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .._function import Builtin
from .arguments import find_function, parse_arguments, with_random_data
from .leaves import as_array, describe, difference, digest, leaves
from .output import Output
from .plain import without_compiling
from .usage import UsageError

TIMING_SECONDS = 0.3


class _Invocation(NamedTuple):
    fn: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]

    def copy(self) -> _Invocation:
        return _Invocation(self.fn, *copy.deepcopy((self.args, self.kwargs)))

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


def _save(file: BinaryIO, items: dict[str, Any]) -> None:
    with zipfile.ZipFile(file, "w") as archive:  # not `np.savez`, which may pickle
        for name, item in items.items():
            if item is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, as_array(item), allow_pickle=False)


def _check(got: dict[str, Any], want: dict[str, Any]) -> None:
    if got.keys() != want.keys():
        raise UsageError(f"check failed: the call gives {', '.join(got)} where NumPy gives {', '.join(want)}")
    for name in want:
        if found := difference(got[name], want[name]):
            raise UsageError(f"check failed for {name}: {found}")
    print("check: ok, the results and arguments match NumPy's")


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.3g} {unit}"


def run(options: Namespace) -> None:
    with Output(options.output) as output:
        function = find_function(options.function)
        if isinstance(function, Builtin) and (options.check or options.time):
            raise UsageError(f"{options.function} is always compiled, so it has no plain form to compare with")
        call = _Invocation(function, *with_random_data(*parse_arguments(function, options.args)))
        output.check()
        _run(call, output, options)


def _run(call: _Invocation, output: Output, options: Namespace) -> None:
    before = {name: digest(item) for name, item in call.outcome().items()}
    untouched = call.copy() if options.time else call
    plain = call._replace(fn=call.fn.__wrapped__)  # type: ignore[attr-defined]
    tasks: list[Callable[[], Any]] = [lambda: plain.outcome(plain.run()[0])] if options.check else []
    tasks += [untouched._replace(fn=plain.fn).best_time] if options.time else []
    with without_compiling(*tasks) as from_numpy:
        result, first_call = call.run()
        got = call.outcome(result)
        shown = {name: item for name, item in got.items() if name not in before or digest(item) != before[name]}
        for name, item in shown.items():
            print(f"{name}: {describe(item)}")
        if options.output:
            with output.open() as file:
                _save(file, shown)
        if options.check:
            _check(got, from_numpy())
        if options.time:
            ours, numpys = untouched.best_time(), from_numpy()
            times = f"tensorc {_duration(ours)}, NumPy {_duration(numpys)}, speed-up {numpys / ours:.2f}x"
            print(f"time: {times} (first call {_duration(first_call)})")
