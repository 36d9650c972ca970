"""The error function and its complement."""

from __future__ import annotations

from . import coefficients
from .exponential import bounded_exp2, exp_of_sum
from .floats import at_most, copysign, exact_product, exact_sum, fma, polynomial
from .lanes import Lanes, outlined, where

# Beyond these, by width, `erf` is 1 and `erfc` is 0. The polynomials are fitted up to them.
ERF_LIMIT = {32: 4.0, 64: 6.0}
ERFC_LIMIT = {32: 10.25, 64: 27.5}
ERFC_CENTRE = {32: 2.0, 64: 4.0}


def _small_erf(x: Lanes) -> Lanes:
    return fma(x, polynomial(x * x, coefficients.ERF), x)


def erf(x: Lanes) -> Lanes:
    size = at_most(abs(x), ERF_LIMIT[x.width])
    far = 1 - bounded_exp2(polynomial(size - 1, coefficients.LOG2_ERFC))
    return copysign(where(size < 1, _small_erf(size), far), x)


@outlined
def erfc(x: Lanes) -> Lanes:
    """`erfc(a) * exp(a*a) * (1 + 2*a)` stays near 1, and is smooth in `(a - c) / (a + c)`."""
    size, centre = at_most(abs(x), ERFC_LIMIT[x.width]), ERFC_CENTRE[x.width]
    excess = polynomial((size - centre) / (size + centre), coefficients.ERFC)
    inverse = 1 / fma(size, 2, 1)
    ratio = fma(excess, inverse, inverse)
    # Correct the ratio by its residual: the product below has no rounding error to spare.
    product, product_error = exact_product(ratio, size + size)
    rest, rest_error = exact_sum(x.like(1), -ratio)
    ratio = fma(((rest - product) + excess) + (rest_error - product_error), inverse, ratio)
    square, square_error = exact_product(size, size)
    tail = exp_of_sum(-square, -square_error) * ratio
    return where(size < 0.5, 1 - _small_erf(x), where(x < 0, 2 - tail, tail))
