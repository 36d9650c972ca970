"""The derivatives of LAPACK's routines and of Fourier transforms.

A tangent rule takes the routine's name, its inexact operands, their tangents and its results. It gives the tangents of
the inexact results, by code that is linear in the given ones. That code may call a routine in `TRANSPOSES`.

Where LAPACK is free to choose, as with the phase of a complex vector or a basis beyond the rank, the tangent does not
turn it. That is right for any function that does not depend on the choice.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ...ir import Value, sizes
from ...ir.matrix_routines import FORMS, LAPACK, NUMPY, QR, SCIPY
from .matrices import Matrix, call

F = TypeVar("F", bound=Callable[..., Any])
FFT = "numpy.fft._pocketfft_umath:"

TANGENTS: dict[str, Callable[..., Sequence[Matrix]]] = {}
# For a routine whose first inexact result is linear in one operand: the number of that, and its cotangent, from the
# routine's name, the result's cotangent and the other operands. The cotangent is then cut or padded to fit.
TRANSPOSES: dict[str, tuple[int, Callable[..., Matrix]]] = {}

# A determinant that magnifies its elements' roundings by more than this has too few digits to be multiplied by.
_SINGULAR = 1e12
# A singular value that least squares drops must be this much smaller than those it keeps.
_NEGLIGIBLE = 1e-7


def tangent(*names: str) -> Callable[[F], F]:
    def register(rule: F) -> F:
        TANGENTS.update(dict.fromkeys(names, rule))
        return rule

    return register


def transpose(operand: int, *names: str) -> Callable[[F], F]:
    def register(rule: F) -> F:
        TRANSPOSES.update(dict.fromkeys(names, (operand, rule)))
        return rule

    return register


def _variants(name: str) -> list[str]:
    return [each for each in FORMS if each.startswith(LAPACK + name)]


def _solved(a: Matrix, b: Matrix) -> Matrix:
    return call(NUMPY + "solve", a, b)[0]


def _hermitian(a: Matrix) -> Matrix:
    """What a routine that reads the lower triangle takes a matrix for."""
    half = a.only("greater") + a.only("equal") * 0.5
    return half + half.H


def _skew(a: Matrix) -> Matrix:
    half = a.only("greater") + a.only("equal") * 0.5
    return half - half.H


# Equations


@tangent(NUMPY + "solve", SCIPY + "solve")
def _(name: str, a: Matrix, b: Matrix, da: Matrix, db: Matrix, x: Matrix, *_: Matrix) -> list[Matrix]:
    return [_solved(a, db - da @ x)]


@tangent(NUMPY + "solve1")
def _(name: str, a: Matrix, b: Matrix, da: Matrix, db: Matrix, x: Matrix) -> list[Matrix]:
    return call(name, a, db - x @ da.T)


transpose(1, NUMPY + "solve", NUMPY + "solve1", NUMPY + "lstsq")(
    lambda name, g, a, *rcond: call(name, a.T, g, *rcond, length=sizes.minimum(a.rows, a.columns))[0]
)
tangent(NUMPY + "inv", SCIPY + "inv")(lambda name, a, da, y, *_: [-(y @ da @ y)])


@tangent(NUMPY + "det", SCIPY + "det")
def _(name: str, a: Matrix, da: Matrix, det: Matrix) -> list[Matrix]:
    inverse = call(NUMPY + "inv", a)[0].T
    is_regular = (a * inverse).apply("absolute").reduce().apply("less", _SINGULAR)
    return [(is_regular.choose(det, math.nan) * inverse * da).reduce()]


@tangent(NUMPY + "slogdet")
def _(name: str, a: Matrix, da: Matrix, sign: Matrix, _: Matrix) -> list[Matrix]:
    change = (call(NUMPY + "inv", a)[0].T * da).reduce()
    return [sign * (change - change.real) if a.dtype.kind == "c" else sign * 0, change.real]


@tangent(NUMPY + "lstsq")
def _(name: str, a: Matrix, b: Matrix, rcond: Matrix, da: Matrix, db: Matrix, _: Matrix, *results: Matrix) -> Any:
    """Golub and Pereyra's formula, which holds while the rank stays as it is."""
    x, _, rank, s = results

    def fit(matrix: Matrix, right: Matrix) -> Matrix:
        return call(name, matrix, right, rcond, length=s.columns)[0]

    dropped = (s.table(s.j).cast(s.dtype) - rank).apply("greater_equal", 0)
    least = dropped.apply("invert").choose(s, math.inf).reduce("minimum")
    holds = dropped.choose(s, 0).apply("less_equal", least * _NEGLIGIBLE).reduce("bitwise_and")
    r, dr, z = b - a @ x, db - da @ x, da.H @ fit(a.H, x)
    dx = fit(a, dr + fit(a.H, da.H @ r) - a @ z) + z
    one = holds.choose(s.table(1).cast(s.dtype).at(0, 0, 1, 1), math.nan)
    return [dx / one, (r.conj * dr).real.reduce(rank=1) * 2, *_singular_values(name, a, da, s)]


@tangent(*_variants("trtrs"))
def _(name: str, a: Matrix, b: Matrix, da: Matrix, db: Matrix, _: Matrix, x: Matrix) -> list[Matrix]:
    triangle, turned, diagonal = tuple(name[-3:])
    read = da.only(("less" if triangle == "L" else "greater") + "_equal" * (diagonal == "N"))
    return call(name, a, db - x @ (read.T if turned == "T" else read))


@tangent(*_variants("potrs"))
def _(name: str, a: Matrix, b: Matrix, da: Matrix, db: Matrix, _: Matrix, x: Matrix) -> list[Matrix]:
    low, dlow = ((each.H if name[-1] == "L" else each).only("greater_equal") for each in (a, da))
    return call(name, a, db - x @ dlow @ low.H - x @ low @ dlow.H)


transpose(1, *_variants("trtrs"))(lambda name, g, a: call(name[:-2] + "NT"[name[-2] == "N"] + name[-1], a, g)[0])
transpose(1, *_variants("potrs"))(lambda name, g, a: call(name, a, g.conj)[0].conj)


# Decompositions


@tangent(NUMPY + "cholesky_lo", NUMPY + "cholesky_up", *_variants("potrf"))
def _(name: str, a: Matrix, da: Matrix, *results: Matrix) -> list[Matrix]:
    """`potrf` leaves the other triangle as it was."""
    turned, in_place = name.endswith(("up", "L")), name.startswith(LAPACK)
    da, low = (each.T if turned else each for each in (da, results[-1]))
    low = low.only("greater_equal")

    def divided(x: Matrix) -> Matrix:
        return call(LAPACK + "trtrs_UTN", low, x.T)[0].T if in_place else _solved(low, x)

    p = divided(divided(_hermitian(da)).H)
    made = low @ (p.only("greater") + p.only("equal") * 0.5)
    made = made + da.only("less") if in_place else made
    return [made.T if turned else made]


def _over_gaps(p: Matrix, w: Matrix) -> Matrix:
    return (p / (w - w.T).only("not_equal", 1)).only("not_equal")


@tangent(*(f"{NUMPY}{name}_{triangle}" for name in ("eigh", "eigvalsh") for triangle in ("lo", "up")))
def _(name: str, a: Matrix, da: Matrix, w: Matrix, *vectors: Matrix) -> list[Matrix]:
    v = vectors[0] if vectors else call(name.replace("eigvalsh", "eigh"), a)[1]
    moved = _hermitian(da.H if name.endswith("up") else da) @ v
    return [(v.conj * moved).real.reduce(rank=1), v @ _over_gaps(v.H @ moved, w)][: 1 + len(vectors)]


def _completed(basis: Matrix, tangent: Matrix) -> Matrix:
    """The tangent of an orthonormal basis, from that of its first columns. The others only keep at right angles."""
    if basis.columns == tangent.columns:
        return tangent
    is_extra = basis.table(basis.j - tangent.columns).apply("greater_equal", 0)
    turned = basis.resized(basis.rows, tangent.columns) @ (tangent.H @ basis)
    return tangent.resized(basis.rows, basis.columns) - is_extra.choose(turned, 0)


@tangent(NUMPY + "svd")
def _singular_values(name: str, a: Matrix, da: Matrix, s: Matrix) -> list[Matrix]:
    u, _, vh = call(NUMPY + "svd_s", a, length=s.columns)
    return [(u.conj * (da @ vh.H)).real.reduce(rank=1)]


@tangent(NUMPY + "svd_s", NUMPY + "svd_f")
def _(name: str, a: Matrix, da: Matrix, left: Matrix, s: Matrix, right: Matrix) -> list[Matrix]:
    u, v = left.resized(a.rows, s.columns), right.H.resized(a.columns, s.columns)
    p = u.H @ (da @ v)

    def turned(u: Matrix, moved: Matrix, p: Matrix) -> Matrix:
        within = _over_gaps(p * s + (p * s).H, s * s)
        if a.dtype.kind == "c":  # each side takes half of the change of phase
            within = within + (p - p.H).only("equal") / (s * 4)
        is_tall = u.table(u.rows - u.columns).apply("greater", 0)
        return u @ within + is_tall.choose((moved - u @ p) / s, 0) if u.rows != u.columns else u @ within

    return [_completed(left, turned(u, da @ v, p)), p.diagonal.real, _completed(right.H, turned(v, da.H @ u, p.H)).H]


@tangent(QR)
def _(name: str, a: Matrix, da: Matrix, tau: Matrix, basis: Matrix, packed: Matrix) -> list[Matrix]:
    """Of `tau` and `packed`, nothing but R is read."""
    k = tau.columns
    q, r = basis.resized(a.rows, k), packed.resized(k, a.columns).only("less_equal")
    moved = _solved(r.resized(k, k).T, da.resized(a.rows, k).T).T
    p = q.H @ moved
    dq, dr = q @ (_skew(p) - p) + moved, q.H @ da - _skew(p) @ r
    return [tau * 0, _completed(basis, dq), dr.resized(a.rows, a.columns)]


# The matrix exponential

_FRECHET = SCIPY + "expm_frechet"
tangent(SCIPY + "expm")(lambda name, a, da, y: call(_FRECHET, a, da))
transpose(1, _FRECHET)(lambda name, g, a: call(name, a.T, g)[0])


@tangent(_FRECHET)
def _(name: str, a: Matrix, e: Matrix, da: Matrix, de: Matrix, y: Matrix) -> list[Matrix]:
    """The routine gives the upper right block of `expm([[a, e], [0, a]])`."""
    n = a.rows

    def blocks(a: Matrix, e: Matrix) -> Matrix:
        return a.resized(2 * n, 2 * n) + e.resized(2 * n, 2 * n, 0, n) + a.resized(2 * n, 2 * n, n, n)

    return [call(name, blocks(a, e), blocks(da, de))[0].at(a.i, a.j + n, n, n)]


# Fourier transforms


@tangent(*(FFT + name for name in ("fft", "ifft", "irfft", "rfft_n_even", "rfft_n_odd")))
def _(name: str, a: Matrix, factor: Matrix, da: Matrix, _: Matrix, y: Matrix) -> list[Matrix]:
    return call(name, da, factor, length=y.columns)


transpose(0, FFT + "fft", FFT + "ifft")(lambda name, g, factor: call(name, g, factor, length=g.columns)[0])


def _multiplicities(half: Matrix, n: sizes.Size) -> Matrix:
    """How often each frequency of half a spectrum occurs in the whole."""
    return half.table(sizes.minimum(half.j, 1) + sizes.minimum(n - 2 * half.j, 1))


@transpose(0, FFT + "rfft_n_even", FFT + "rfft_n_odd")
def _(name: str, g: Matrix, factor: Matrix) -> Matrix:
    n = 2 * (g.columns - 1) + name.endswith("odd")
    return call(FFT + "irfft", g.conj / _multiplicities(g, n), factor, length=n)[0]


@transpose(0, FFT + "irfft")
def _(name: str, g: Matrix, factor: Matrix) -> Matrix:
    def half(parity: str) -> Callable[[], list[Value]]:
        return lambda: [call(f"{FFT}rfft_n_{parity}", g, factor, length=g.columns // 2 + 1)[0].value]

    made = Matrix(g.b, g.b.branch(g.b.compare("equal", sizes.mod(g.columns, 2), 0), half("even"), half("odd"))[0])
    return made.conj * _multiplicities(made, g.columns)
