"""`scipy.linalg`, over `ir/matrix_routines.py`. An `overwrite_` option is only a licence, and is not used."""

from __future__ import annotations

import functools
import sys
from typing import Any

from numpy.linalg import LinAlgError

from ...ir import F32, F64, I64, size_of
from ...ir.matrix_routines import ASSUMPTIONS, FORMS, LAPACK, SCIPY
from ..arrays import layout, library_calls
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_equal
from ..arrays.conversion import as_array, convert, known, lift
from ..trace.active import current, require
from ..trace.refusals import unsupported
from .common import cast
from .linalg import matrices, require_finite
from .registry import evaluated, implements, np

_INFO = np.dtype(np.int32)
# Up to this many rows, going through Python for SciPy's own last bits takes longer than the work.
SMALL = 64


def _operands(check_finite: Any, a: Any, *others: Any) -> list[Array]:
    """A square matrix and any right-hand side, in the dtype that LAPACK is given."""
    arrays = [matrices(a, error=ValueError), *map(as_array, others)]
    for x in arrays * known(check_finite, "`check_finite`"):
        require_finite(x, ValueError)
    return [cast(x, np.result_type(F32, *(y.dtype for y in arrays))) for x in arrays]


def _call(name: str, arrays: list[Any], dtypes: list[Any], failure: str = "", offset: int = 0) -> Any:
    """The routine's one result beside LAPACK's `info`, which a `failure` may mention."""
    signature, overwrites = FORMS[name]
    made = library_calls.apply(name, [x.read() for x in arrays], dtypes, signature=signature, overwrites=overwrites)
    for info in (x for x in made if failure and x.dtype == _INFO):
        worst = size_of(convert(wrap(info).max(initial=0), I64))
        require([-worst], LinAlgError, failure, worst + offset)
    result = wrap(next(x for x in made if x.dtype != _INFO))
    if result.ndim > 1:
        result.storage.order_known = False  # it differs among SciPy's releases
    return result


def _substituted(name: str, a: Array, b: Array, failure: str = "") -> Array:
    rows = b[None] if b.ndim == 1 else b.mT
    require_equal(a.sizes[-1], rows.sizes[-1], "the matrix has {} rows and the right-hand side {}")
    made = _call(LAPACK + name, [a, rows], [_INFO], failure, -1)
    return made[..., 0, :] if b.ndim == 1 else made.mT


@implements("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: Any = False, unit_diagonal: Any = False, overwrite_b: Any = False,
    check_finite: Any = True,
) -> Array:  # fmt: skip
    a, b = _operands(check_finite, a, b)
    trans, lower, unit = known((trans, lower, unit_diagonal), "an option of solve_triangular")
    trans = {"N": 0, "T": 1, "C": 2}.get(trans, trans)
    if trans not in (0, 1, 2):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    by_rows = trans != 2 and not layout.is_row_major(a.mT)  # then LAPACK sees the transpose, and needs no copy
    name = f"trtrs_{'UL'[bool(lower) != by_rows]}{'NT'[bool(trans) != by_rows]}{'NU'[bool(unit)]}"
    a = a if by_rows else a.conj().mT if trans == 2 else a.mT
    return _substituted(name, a, b, "singular matrix: resolution failed at diagonal {}")


@functools.cache
def _works_by_rows() -> bool:
    """From 1.18 on, SciPy factorises the transpose, and `cho_factor` too clears the other triangle."""
    return not sys.modules["scipy.linalg"].cho_factor(np.eye(2) + 1)[0][1, 0]


def _factor(a: Any, lower: Any, check_finite: Any, clean: bool, turned: bool) -> Array:
    (a,) = _operands(check_finite, np.atleast_2d(as_array(a)))
    is_lower = bool(known(lower, "`lower`")) != turned
    failure = "{}-th leading minor of the array is not positive definite"
    made = _call(f"{LAPACK}potrf_{'LU'[is_lower]}", [a.mT if turned else a], [_INFO], failure)
    made = (np.tril if is_lower else np.triu)(made) if clean else made
    return made.mT if turned else made


@implements("scipy.linalg.cholesky")
def cholesky(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Array:
    return _factor(a, lower, check_finite, clean=True, turned=not _works_by_rows())


@implements("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> tuple[Array, Any]:
    return _factor(a, lower, check_finite, clean=_works_by_rows(), turned=not _works_by_rows()), lower


@implements("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Array:
    factor, b = _operands(check_finite, c_and_lower[0], b)
    return current().call(_by_triangle, factor, b, c_and_lower[1])


@evaluated
def _by_triangle(factor: Array, b: Array, lower: Any) -> Array:
    """SciPy's own `cho_factor` may give `lower` as an array."""
    return _substituted("potrs_L", factor.mT, b) if np.any(lower) else _substituted("potrs_U", factor.mT, b)


@evaluated
def _by_size(name: str, arrays: list[Any], assumed: int, dtype: np.dtype) -> Any:
    """`solve`, `inv` or `det`. NumPy's would not notice that a matrix is not positive definite."""
    if arrays[0].shape[-1] <= SMALL and ASSUMPTIONS[assumed].get("assume_a") != "pos":
        return getattr(np.linalg, name)(*[cast(x, dtype) for x in arrays])
    if name == "det":
        return _call(SCIPY + name, arrays, [dtype])
    return _call(SCIPY + name, [*arrays, lift(assumed)], [dtype, _INFO], "singular matrix")


def _as_assumed(a: Array, assume_a: Any, lower: Any) -> tuple[Array, int]:
    """The matrix that SciPy takes `a` for, so that derivatives need no options; and its place in `ASSUMPTIONS`."""
    bands = {"diagonal": (0, 0), "tridiagonal": (-1, 1), "upper triangular": (0, None), "lower triangular": (None, 0)}
    if assume_a in (None, "banded", *bands):
        low, high = bands.get(assume_a, (None, None))
        a = a if low is None else np.triu(a, low)
        return a if high is None else np.tril(a, high), 0
    if assume_a not in ("gen", "general", "sym", "symmetric", "her", "hermitian", "pos", "positive definite"):
        raise ValueError(f"{assume_a} is not a recognized matrix structure")
    kind, lower = assume_a[:3], bool(known(lower, "`lower`"))
    if kind != "gen":
        mirror = a.mT if kind == "sym" else a.mT.conj()
        below = np.tri(a.shape[-1], k=-1, dtype=bool)
        diagonal = a if kind == "sym" else a.real
        a = np.where(below, a if lower else mirror, np.where(below.T, mirror if lower else a, diagonal))
    return a, ASSUMPTIONS.index({"assume_a": kind, "lower": lower})


@implements("scipy.linalg.solve")
def solve(
    a: Any, b: Any, lower: Any = False, overwrite_a: Any = False, overwrite_b: Any = False, check_finite: Any = True,
    assume_a: Any = None, transposed: Any = False,
) -> Array:  # fmt: skip
    a, b = np.atleast_2d(as_array(a)), np.atleast_1d(as_array(b))
    a, b = _operands(check_finite, cast(a, F64) if np.result_type(a.dtype, b.dtype).kind in "biu" else a, b)
    if assume_a in ("pos", "positive definite") and not transposed:
        return cho_solve((_factor(a, lower, False, clean=False, turned=True), lower), b, check_finite=False)
    a, assumed = _as_assumed(a, assume_a, lower)
    if known(transposed, "`transposed`"):
        if a.dtype.kind == "c":
            raise unsupported("SciPy cannot solve a transposed complex system", "transpose the matrix")
        a = a.mT
    made = current().call(_by_size, "solve", [a, b[:, None] if b.ndim == 1 else b], assumed, a.dtype)
    return made[..., 0] if b.ndim == 1 else made


@implements("scipy.linalg.inv")
def inv(a: Any, overwrite_a: Any = False, check_finite: Any = True, *, assume_a: Any = None, lower: Any = False) -> Any:
    a, assumed = _as_assumed(_operands(check_finite, a)[0], assume_a, lower)
    return current().call(_by_size, "inv", [a], assumed, a.dtype)


@implements("scipy.linalg.det")
def det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    (a,) = _operands(check_finite, a)
    return current().call(_by_size, "det", [a], 0, np.result_type(a.dtype, F64))


@implements("scipy.linalg.expm")
def expm(A: Any) -> Array:
    a = matrices(np.atleast_2d(as_array(A)))
    (a,) = _operands(False, a if a.dtype.kind in "fc" else cast(a, F64))
    return _call(SCIPY + "expm", [a], [a.dtype])
