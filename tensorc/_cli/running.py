"""`tensorc run`: call a function, and compare it with plain NumPy for results and for time."""

from __future__ import annotations

import secrets
import zipfile
from argparse import Namespace
from typing import Any, BinaryIO

import numpy as np

from .._profile.listing import duration
from .invocation import Request
from .leaves import as_array, describe, difference, digest
from .output import Output
from .plain import run_plain
from .usage import UsageError

UNREPEATABLE = (
    "plain NumPy does not give the same twice either, so the function depends on something that changes from run to "
    "run: a clock, random numbers that have no seed, or a file that it writes"
)


def _save(file: BinaryIO, items: dict[str, Any]) -> None:
    with zipfile.ZipFile(file, "w") as archive:  # not `np.savez`, which may pickle
        for name, item in items.items():
            if item is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, as_array(item), allow_pickle=False)


def _mismatch(got: dict[str, Any], want: dict[str, Any]) -> str | None:
    if got.keys() != want.keys():
        return f"check failed: the call gives {', '.join(got)} where NumPy gives {', '.join(want)}"
    differences = ((name, difference(got[name], want[name])) for name in want)
    return next((f"check failed for {name}: {found}" for name, found in differences if found), None)


def _check(got: dict[str, Any], want: dict[str, Any], request: Request) -> None:
    if found := _mismatch(got, want):
        again = run_plain(request._replace(time=False)).outcome
        raise UsageError(f"{found}\n  But {UNREPEATABLE}." if _mismatch(again, want) else found)
    print("check: ok, the results and arguments match NumPy's")


def run(options: Namespace) -> None:
    request = Request(options.function, options.args, options.check, options.time, secrets.randbits(64))
    plain = run_plain(request) if options.check or options.time else None
    with Output(options.output) as output:
        call = request.invocation()
        output.check()
        before = {name: digest(item) for name, item in call.outcome().items()}
        untouched = call.copy() if options.time else call
        given, first_call = call._replace(fn=getattr(call.fn, "profile" if options.profile else "__call__")).run()
        result = given.result if options.profile else given
        got = call.outcome(result)
        shown = {name: item for name, item in got.items() if name not in before or digest(item) != before[name]}
        for name, item in shown.items():
            print(f"{name}: {describe(item)}")
        if options.output:
            with output.open() as file:
                _save(file, shown)
    if options.profile:
        print(given)
    if plain and options.check:
        _check(got, plain.checked().outcome, request)
    if plain and options.time:
        numpys, ours = plain.checked().seconds, untouched.best_time()
        times = f"tensorc {duration(ours)}, NumPy {duration(numpys)}, speed-up {numpys / ours:.2f}x"
        print(f"time: {times} (first call {duration(first_call)})")
