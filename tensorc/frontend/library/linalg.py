"""`np.linalg`, over the gufuncs that NumPy's own functions call. Products and norms are in `products.py`.

Those that only call these, such as `matrix_rank`, are followed as source. As in NumPy, LAPACK works in double
precision whatever the dtype, and its failures arrive as a flag.

    np.linalg.inv(a)        %y, %bad = library_call "numpy.linalg._umath_linalg:inv", ...;  check not %bad
"""

from __future__ import annotations

from typing import Any

from numpy.linalg import LinAlgError, _linalg, _umath_linalg

from ...ir import F64, Size, sizes
from ...ir.matrix_routines import FORMS, QR
from ..arrays import layout, library_calls
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_equal
from ..arrays.conversion import as_array, as_axes, convert, known, lift
from ..arrays.scalars import as_size, at_least, at_most, integer
from ..arrays.ufuncs import loop_dtypes
from ..trace.active import builder, current, require, same
from .common import cast, detached, section
from .reductions import ensure
from .registry import evaluated, implements, np

_DIVERGED = "Eigenvalues did not converge"
_GIVES_REAL_EIGENVALUES = np.linalg.eigvals([[1.0]]).dtype == F64  # newer releases do not


def matrices(a: Any, square: bool = True, error: type[Exception] = LinAlgError) -> Array:
    array = as_array(a)
    if array.ndim < 2:
        raise error(f"{array.ndim}-dimensional array given. Array must be at least two-dimensional")
    if square:
        require(same(*array.sizes[-2:]), error, "Last 2 dimensions of the array must be square")
    return array


def require_finite(array: Array, error: type[Exception]) -> None:
    ensure(np.isfinite(array), error, "array must not contain infs or NaNs")


def _common_dtype(*arrays: Array) -> np.dtype:
    if any(x.dtype == np.float16 for x in arrays):
        raise TypeError("array type float16 is unsupported in linalg")
    return np.result_type(*[x.dtype if x.dtype.kind in "fc" else F64 for x in arrays])


def _call(name: str, *arrays: Array, failure: str = "", rcond: Any = None) -> list[Any]:
    """The results of a gufunc, in the precision of its operands."""
    gufunc, dtype = getattr(_umath_linalg, name), _common_dtype(*arrays)
    args = [convert(x, np.result_type(dtype, F64)) for x in arrays] + ([] if rcond is None else [convert(rcond, F64)])
    dtypes = loop_dtypes(gufunc, [*(x.dtype for x in args), *[None] * gufunc.nout])[gufunc.nin :]
    made = library_calls.apply(gufunc, args, dtypes, {"p": at_most(*arrays[0].sizes[-2:])}, checked=bool(failure))
    if failure:
        ensure(~wrap(made[-1]), LinAlgError, failure)
    narrow = {"f": np.finfo(dtype).dtype, "c": np.result_type(dtype, 1j)}
    return [wrap(builder().cast(x, narrow.get(x.dtype.kind, x.dtype))) for x in made[: gufunc.nout]]


# Equations


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Array:
    a, b = matrices(a), as_array(b)
    return _call("solve1" if b.ndim == 1 else "solve", a, b, failure="Singular matrix")[0]


@implements(np.linalg.inv)
def inv(a: Any) -> Array:
    return _call("inv", matrices(a), failure="Singular matrix")[0]


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return _call("det", matrices(a))[0]


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    return _linalg.SlogdetResult(*_call("slogdet", matrices(a)))


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Array:
    a, b = as_array(a), as_array(b)
    last = as_axes(() if axes is None else axes, a.ndim)
    a = a.transposed([*(k for k in range(a.ndim) if k not in last), *last])
    n = sizes.product(shape := a.sizes[b.ndim - a.ndim :])
    require_equal(sizes.product(a.sizes), n * n, "the tensor does not make a square matrix", error=LinAlgError)
    return solve(layout.reshaped(a, (n, n)), layout.flat(b)).reshape(shape)


def _least_squares(a: Array, b: Array, rcond: Any) -> list[Any]:
    return _call("lstsq", a, b, rcond=rcond, failure="SVD did not converge in Linear Least Squares")


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a, given = as_array(a), as_array(b)
    b = given[:, None] if given.ndim == 1 else given
    if (a.ndim, b.ndim) != (2, 2):
        raise LinAlgError(f"{b.ndim if a.ndim == 2 else a.ndim}-dimensional array given. Array must be two-dimensional")
    (m, n), (rows, count) = a.sizes, b.sizes
    require_equal(m, rows, "Incompatible dimensions ({} and {} rows)", error=LinAlgError)
    if not current().proves(count - 1):  # LAPACK needs a right-hand side
        b = np.concatenate([b, np.zeros_like(b, shape=(m, sizes.negative(count - 1)))], 1)
    x, residuals, rank, s = _least_squares(a, b, integer(at_least(m, n)) * 2.0**-52 if rcond is None else rcond)
    x = np.where(integer(m) > 0, section(x, 1, 0, count), 0)
    kept = as_size(((rank == integer(n)) & (integer(m - n) > 0)).astype(int)) * count
    return detached(x[:, 0]) if given.ndim == 1 else x, detached(residuals[: integer(kept)]), rank, s


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = ...) -> Array:
    a = matrices(a, square=False)
    if rcond is not None and rtol is not ...:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rcond is None:
        rounding = integer(at_least(*a.sizes[-2:])) * np.finfo(_common_dtype(a)).eps
        rcond = 1e-15 if rtol is ... else rounding if rtol is None else rtol
    if current().gradient_order and not known(hermitian, "`hermitian`"):
        # Singular vectors have no derivative where their values meet. LAPACK would take a cutoff of 0 for its own.
        tall = (current().hint(a.sizes[-2] - a.sizes[-1]) or 0) > 0
        wide = a.mT if tall else a
        made = _least_squares(wide, lift(np.eye(wide.shape[-2], dtype=a.dtype)), np.maximum(rcond, np.float64(1e-300)))
        return detached(made[0].mT) if tall else made[0]
    u, s, vh = svd(a.conj(), full_matrices=False, hermitian=hermitian)
    large = s > as_array(rcond)[..., None] * s.max(-1, keepdims=True, initial=0)
    return vh.mT @ (np.where(large, 1 / s, 0)[..., None] * u.mT)


# Decompositions


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Array:
    name = "cholesky_up" if known(upper, "`upper`") else "cholesky_lo"
    return _call(name, matrices(a), failure="Matrix is not positive definite")[0]


@implements(np.linalg.qr)
def qr(a: Any, mode: Any = "reduced") -> Any:
    mode = {"f": "reduced", "full": "reduced", "e": "economic"}.get(mode, mode)
    if mode not in ("reduced", "complete", "r", "raw", "economic"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    a = matrices(a, square=False)
    (m, n), dtype = a.sizes[-2:], _common_dtype(a)
    given = convert(a, np.result_type(dtype, F64))
    lengths: dict[str, Size] = {"p": at_most(m, n), "q": m if mode == "complete" else at_most(m, n)}
    needs_q = mode in ("reduced", "complete") or (mode == "r" and current().gradient_order > 0)
    routine, dtypes = QR if needs_q else _umath_linalg.qr_r_raw, [given.dtype] * (1 + needs_q)
    made = library_calls.apply(routine, [given], dtypes, lengths, signature=FORMS[QR].signature, overwrites=(0,))
    *others, packed = (wrap(builder().cast(x, dtype)) for x in made)
    if mode in ("raw", "economic"):
        return (packed.mT, others[0]) if mode == "raw" else packed
    r = np.triu(section(packed, a.ndim - 2, 0, lengths["q"]))
    return r if mode == "r" else _linalg.QRResult(others[1], r)


@evaluated
def _eigen(name: str, a: Any) -> tuple[Any, ...]:
    require_finite(a := matrices(a), LinAlgError)
    results = _call(name, a, failure=_DIVERGED)
    if _GIVES_REAL_EIGENVALUES and a.dtype.kind != "c" and not results[0].imag.any():
        return tuple(x.real.copy() for x in results)
    return tuple(results)


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    return _linalg.EigResult(*current().call(_eigen, "eig", a))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return current().call(_eigen, "eigvals", a)[0]


def _triangle(name: Any) -> str:
    if name.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return "lo" if name.upper() == "L" else "up"


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    return _linalg.EighResult(*_call(f"eigh_{_triangle(UPLO)}", matrices(a), failure=_DIVERGED))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Array:
    return _call(f"eigvalsh_{_triangle(UPLO)}", matrices(a), failure=_DIVERGED)[0]


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    full_matrices, compute_uv, hermitian = known((full_matrices, compute_uv, hermitian), "an option of svd")
    if not hermitian:
        name = "svd" if not compute_uv else "svd_f" if full_matrices else "svd_s"
        made = _call(name, matrices(a, square=False), failure="SVD did not converge")
        return _linalg.SVDResult(*made) if compute_uv else made[0]
    if not compute_uv:
        return np.sort(abs(eigvalsh(a)))[..., ::-1]
    w, u = eigh(a)
    order = np.argsort(abs(w))[..., ::-1]
    w, u = np.take_along_axis(w, order, -1), np.take_along_axis(u, order[..., None, :], -1)
    return _linalg.SVDResult(u, abs(w), (u * np.copysign(1, w)[..., None, :]).mT.conj())


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    x, p = matrices(x, square=False), known(p, "the order of a norm")
    require([n - 1 for n in x.sizes[-2:]], LinAlgError, "cond is not defined on empty arrays")
    if p in (None, 2, -2):
        s = svd(x, compute_uv=False)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        dtype = _common_dtype(x)
        (inverse,) = _call("inv", cast(matrices(x), np.result_type(dtype, F64)))
        ratio = cast(np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1)), np.finfo(dtype).dtype)
    return wrap(np.where(np.isnan(ratio) & ~np.isnan(x).any((-2, -1)), np.inf, ratio).read())
