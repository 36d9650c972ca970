"""The routines that a program may call, by the names that the IR holds. A name stays valid in another process.

    numpy.linalg._umath_linalg:solve1       a ufunc, by its module and attribute
    sort                                    one of `OWN`, which are called as ufuncs are

A signature is a gufunc's. `(m,m),(m)->(m)` names the core axes of each operand and result. The others are a batch.
"""

from __future__ import annotations

import functools
import importlib
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .core import UnsupportedError

# What NumPy and SciPy have only as functions. Each takes a batch of its operands and then of its results.
OWN: dict[str, Callable[..., object]] = {
    # In place, and perhaps only about the ranks, as `Sort` says. The second defines only the low `bits` of each entry.
    "sort": lambda rows, ranks: rows.sort(),
    "argsort": lambda entries, ranks, keys, bits, width: np.copyto(entries, keys.argsort(kind="stable")),
}
# A stored program may have these imported. Any other package it can use only if the process already has.
_TRUSTED = ("numpy", "scipy")
_ufuncs: dict[str, np.ufunc] = {}


class Cores(NamedTuple):
    """The names of the core axes."""

    operands: tuple[tuple[str, ...], ...]
    results: tuple[tuple[str, ...], ...]

    @property
    def all(self) -> tuple[tuple[str, ...], ...]:
        return self.operands + self.results

    @property
    def names(self) -> list[str]:
        """In the order in which a loop is given their lengths."""
        return list(dict.fromkeys(name for core in self.all for name in core))

    @property
    def new(self) -> list[str]:
        """Those that only results have."""
        return [name for name in self.names if not any(name in core for core in self.operands)]


@functools.cache
def cores(signature: str) -> Cores:
    sides = (re.findall(r"\(([^)]*)\)", side) for side in signature.partition("->")[::2])
    return Cores(*(tuple(tuple(re.findall(r"\w+", core)) for core in side) for side in sides))


def signature_of(ufunc: np.ufunc) -> str:
    return "".join((ufunc.signature or f"{','.join(['()'] * ufunc.nin)}->{','.join(['()'] * ufunc.nout)}").split())


@functools.cache
def name_of(ufunc: np.ufunc) -> str:
    name = f"{_home(ufunc)}:{ufunc.__name__}"
    while _ufuncs.setdefault(name, ufunc) is not ufunc:
        name += "'"
    return name


def is_nameless(name: str) -> bool:
    """Whether only this process can find it."""
    return name.startswith(":") or name.endswith("'")


def _home(ufunc: np.ufunc) -> str:
    """A public module if there is one, since that outlasts a release. Asking a lazy module would load it."""
    found = [name for name, module in list(sys.modules.items()) if _holds(module, ufunc)]
    return min(found, key=lambda name: (name.partition(".")[0] not in _TRUSTED, "._" in name, len(name)), default="")


def _holds(module: object, ufunc: np.ufunc) -> bool:
    return isinstance(module, type(sys)) and object.__getattribute__(module, "__dict__").get(ufunc.__name__) is ufunc


def find(name: str) -> Any:
    if name in OWN or name in _ufuncs:
        return OWN.get(name) or _ufuncs[name]
    module, _, attribute = name.partition(":")
    try:
        home = importlib.import_module(module) if module.partition(".")[0] in _TRUSTED else sys.modules[module]
        found = vars(home)[attribute]
    except (ImportError, KeyError, ValueError):
        found = None
    if not isinstance(found, np.ufunc):
        raise UnsupportedError(f"the program calls the ufunc {name}, which is missing; install and import its package")
    return _ufuncs.setdefault(name, found)


def label(name: str) -> str:
    """As a user knows it."""
    module, _, attribute = name.rstrip("'").rpartition(":")
    return ".".join([*filter(None, [module.partition("._")[0]]), attribute])


def loop_types(ufunc: np.ufunc, dtypes: Sequence[np.dtype]) -> tuple[np.dtype, ...]:
    """As the ufunc spells them: its loop for int64 may be for C's `long long`, which is equal to `long` but not it."""
    loops = (tuple(map(np.dtype, letters.replace("->", ""))) for letters in ufunc.types)
    return next((loop for loop in loops if loop == tuple(dtypes)), tuple(dtypes))


def run(name: str, arrays: Sequence[np.ndarray]) -> bool:
    """Call a routine from Python, on its operands and results. Tells whether it raised the flag `invalid`."""
    routine, flags = find(name), []
    options = {"signature": loop_types(routine, [x.dtype for x in arrays])} if isinstance(routine, np.ufunc) else {}
    with np.errstate(all="ignore", invalid="call", call=lambda kind, flag: flags.append(kind)):
        routine(*arrays, **options)
    return bool(flags)
