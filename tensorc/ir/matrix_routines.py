"""Routines on matrices that are no ufuncs, and what they mean: SciPy's, and QR in one piece.

LAPACK's matrices are column-major, so `potrf`, `potrs` and `trtrs` work on the transposes of their operands, and
overwrite the last. Their names end in their options, as in `trtrs_LNU`. A result with no axes is LAPACK's `info`.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import routines

NUMPY, SCIPY, LAPACK = "numpy.linalg._umath_linalg:", "scipy.linalg:", "scipy.linalg.lapack:"
# It overwrites the matrix as `qr_r_raw` does, and gives that gufunc's result and then Q.
QR = "numpy.linalg:qr"
# What SciPy's `solve` and `inv` are told of the matrix. Their last operand is a place in this list.
ASSUMPTIONS: list[dict[str, Any]] = [{}] + [
    {"assume_a": kind, "lower": lower} for kind in ("gen", "sym", "her", "pos") for lower in (False, True)
]


class Form(NamedTuple):
    signature: str
    overwrites: tuple[int, ...] = ()


FORMS: dict[str, Form] = {}


def _define(name: str, form: Form, fn: Callable[..., None], takes_batches: bool = False) -> None:
    core_ranks = list(map(len, routines.cores(form.signature).all))

    def run(*arrays: Any) -> None:
        ranks = [x.ndim - rank for x, rank in zip(arrays, core_ranks)]
        batch = arrays[-1].shape[: ranks[-1]]
        if takes_batches and math.prod(batch) > 1:
            return fn(*arrays)
        for item in itertools.product(*map(range, batch)):
            fn(*[x[(*item[:rank], ...)] for x, rank in zip(arrays, ranks)])

    FORMS[name], routines.OWN[name] = form, run


@functools.cache
def _scipy(name: str) -> Any:
    return getattr(importlib.import_module("scipy.linalg"), name)


def _qr(a: np.ndarray, tau: np.ndarray, q: np.ndarray) -> None:
    q[...] = np.linalg.qr(a, "complete" if q.shape[-1] > tau.shape[-1] else "reduced").Q
    a.mT[...], tau[...] = np.linalg.qr(a, "raw")


def _lapack(name: str, letters: tuple[str, ...], *arrays: np.ndarray) -> None:
    *matrices, info = (x.T for x in arrays)
    options = {key: int(letter == true) for key, true, letter in zip(("lower", "trans", "unitdiag"), "LTU", letters)}
    if matrices[-1].size:
        fn = _scipy("get_lapack_funcs")(name, matrices)
        matrices[-1][...], info[...] = fn(*matrices, **options | ({"clean": 0} if name == "potrf" else {}))
    else:
        info[...] = 0


def _inverting(name: str, *arrays: np.ndarray) -> None:
    *operands, assumed, result, failed = arrays
    try:
        result[...], failed[...] = _scipy(name)(*operands, check_finite=False, **ASSUMPTIONS[assumed.flat[0]]), 0
    except np.linalg.LinAlgError:
        failed[...] = 1


def _plain(name: str, options: dict[str, Any], *arrays: np.ndarray) -> None:
    arrays[-1][...] = _scipy(name)(*arrays[:-1], **options)


_define(QR, Form("(m,n)->(p),(m,q)", (0,)), _qr, takes_batches=True)
for _name, _options in {"potrf": ["LU"], "potrs": ["LU"], "trtrs": ["LU", "NT", "NU"]}.items():
    _form = Form("(n,n)->()", (0,)) if _name == "potrf" else Form("(n,n),(k,n)->()", (1,))
    for _letters in itertools.product(*_options):
        _define(f"{LAPACK}{_name}_{''.join(_letters)}", _form, functools.partial(_lapack, _name, _letters))
_define(SCIPY + "solve", Form("(n,n),(n,k),()->(n,k),()"), functools.partial(_inverting, "solve"), True)
_define(SCIPY + "inv", Form("(n,n),()->(n,n),()"), functools.partial(_inverting, "inv"), True)
_define(SCIPY + "det", Form("(n,n)->()"), functools.partial(_plain, "det", {"check_finite": False}), True)
_define(SCIPY + "expm", Form("(n,n)->(n,n)"), functools.partial(_plain, "expm", {}), True)
_FRECHET = functools.partial(_plain, "expm_frechet", {"compute_expm": False, "check_finite": False})
_define(SCIPY + "expm_frechet", Form("(n,n),(n,n)->(n,n)"), _FRECHET)
