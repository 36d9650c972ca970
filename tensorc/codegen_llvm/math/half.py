"""float16, held as its 16 bits. Without conversion instructions LLVM would call a library that is not there."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._llvm.writer import const, vector
from .floats import isnan, step_bits
from .lanes import Lanes, where

_EXTRA_BITS = 23 - 10  # of float32's mantissa
_REBIAS = (127 - 15) << 23
_INFINITY, _NAN, _SIGN = 0x7C00, 0x7E00, 0x8000


def widen(bits: Lanes) -> Lanes:
    """The float32 of the same value."""
    if bits.known is not None:
        number = np.uint16(int(bits.known) & 0xFFFF).view(np.float16)
        return bits.holding(const(vector("float", bits.val.lanes), float(number)))
    if bits.target.converts_halves:
        return bits.as_float().to_float(32)
    wide = bits.as_unsigned().to_integer(32)
    magnitude = wide & (_SIGN - 1)
    normal = (magnitude << _EXTRA_BITS) + where(magnitude >= _INFINITY, wide.like(2 * _REBIAS), _REBIAS)
    subnormal = (magnitude.to_float(32) * 2.0**-24).bits()
    return (where(magnitude < 1 << 10, subnormal, normal) | (wide & _SIGN) << 16).as_float()


def narrow(x: Lanes) -> Lanes:
    """The bits of the nearest float16 to a float32 or float64."""
    if x.width == 64:
        x = _round_to_odd(x)
    if x.target.converts_halves:
        return x.to_float(16).bits()
    size = abs(x)
    ties_to_even = (1 << (_EXTRA_BITS - 1)) - 1 + ((size.bits() >> _EXTRA_BITS) & 1)
    normal = (size.bits() - _REBIAS + ties_to_even) >> _EXTRA_BITS
    subnormal = (size + 0.5).bits() & 0x7FF  # the last place of 0.5 is the smallest float16
    special = where(isnan(x), normal.like(_NAN), _INFINITY)
    magnitude = where(size < 2.0**-14, subnormal, where(size < 2.0**16, normal, special))
    return (magnitude | (x.bits() >> 16) & _SIGN).to_integer(16)


def _round_to_odd(x: Lanes) -> Lanes:
    """A float32 that rounds to the same float16 as the float64 `x`: its last bit says if any were dropped."""
    dropped = (1 << (52 - 23)) - 1
    bits = x.bits()
    return ((bits | (bits & dropped) + dropped) & ~dropped).as_float().to_float(32)


def nextafter(bits: Lanes, towards: Lanes) -> Lanes:
    x, y = widen(bits), widen(towards)
    # Between two zeros NumPy gives the second since 2.5, and the first before.
    equal = towards if np.signbit(np.nextafter(np.float16(0.0), np.float16(-0.0))) else bits
    return where((x < y) | (x > y), step_bits(bits, x < y), where(x == y, equal, _NAN))


def _copysign(bits: Lanes, sign: Lanes) -> Lanes:
    return bits & (_SIGN - 1) | sign & _SIGN


# A GPU's conversions give one NaN for all, so whatever looks at the sign or changes it must not widen.
ON_BITS: dict[str, Callable[..., Lanes]] = {
    "nextafter": nextafter,
    "copysign": _copysign,
    "signbit": lambda bits: bits & _SIGN != 0,
    "negative": lambda bits: bits ^ _SIGN,
    "absolute": lambda bits: bits & (_SIGN - 1),
}
