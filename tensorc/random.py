"""Random numbers as pure functions of a key, with JAX's signatures.

    first, second = random.split(random.key(0))
    noise = random.normal(first, (3, 4))

The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3", 2011).
An element depends only on the key and its own position, and is computed from them with integer operations and
`+ - * / sqrt`. So the bits are the same on any target and with any number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._function import builtin
from .frontend.arrays import layout
from .frontend.arrays.array import Array, wrap
from .frontend.arrays.broadcasting import require_fit, require_same_shape
from .frontend.arrays.conversion import as_array, as_dtype, as_shape, convert, from_nested, lift
from .frontend.arrays.scalars import is_integer, type_name
from .frontend.trace.active import builder
from .ir import Index, Shape, Size, sizes

__all__ = ["bernoulli", "key", "normal", "split", "uniform"]

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_LOW = 0xFFFFFFFF
# The stream holds the first words of this many counters, then their second words, and so on: whole vectors of each.
_RUN = 32
# A counter's third word, which keeps the streams of one key apart.
_KEYS, _FRACTIONS, _RADII, _ANGLES = range(4)


@builtin()
def key(seed: int) -> Any:
    """The key for an integer: a uint32 array of its high and its low word."""
    if not is_integer(seed):
        raise TypeError(f"key: the seed must be an integer, not {type_name(seed)}")
    bits = wrap(builder().cast(lift(seed).read(), np.dtype(np.uint64)))
    return from_nested([(bits >> 32).astype(np.uint32), bits.astype(np.uint32)])


@builtin()
def split(key: Any, n: int | Sequence[int] = 2) -> Any:
    """`n` independent keys, one to a row."""
    return _words("split", key, _KEYS, (*as_shape(n), 2)).copy()


@builtin("dtype")
def uniform(key: Any, shape: Sequence[int] = (), dtype: Any = np.float32, minval: Any = 0.0, maxval: Any = 1.0) -> Any:
    """Floats from `minval` up to, but not including, `maxval`."""
    lengths, dtype = as_shape(shape), _float_dtype("uniform", dtype)
    low, high = (wrap(convert(bound, dtype)) for bound in (minval, maxval))
    for bound in (low, high):
        require_fit(bound.sizes, lengths, "uniform: a bound of shape %s does not fit shape %s")
    x = _fractions("uniform", key, _FRACTIONS, lengths, dtype) * (high - low) + low
    return np.where((x >= high) | (x < low), low, x)  # by rounding


@builtin("dtype")
def normal(key: Any, shape: Sequence[int] = (), dtype: Any = np.float32) -> Any:
    """Standard normal floats, by the Box-Muller transform."""
    lengths, dtype = as_shape(shape), _float_dtype("normal", dtype)
    wide = np.promote_types(dtype, np.float32)
    radius = np.sqrt(-2 * _log(1 - _fractions("normal", key, _RADII, lengths, wide)))
    angle = (_fractions("normal", key, _ANGLES, lengths, wide) - (0.5 - float(np.finfo(wide).eps) / 4)) * math.pi
    return (radius * _sin(angle)).astype(dtype, copy=False)


@builtin()
def bernoulli(key: Any, p: Any = 0.5, shape: Sequence[int] | None = None) -> Any:
    """Bools that are true with probability `p`. The shape is by default that of `p`."""
    chance = lift(p)
    lengths = chance.sizes if shape is None else as_shape(shape)
    require_fit(chance.sizes, lengths, "bernoulli: p of shape %s does not fit shape %s")
    return _fractions("bernoulli", key, _FRACTIONS, lengths, np.dtype(np.float32)) < chance


def _float_dtype(name: str, dtype: Any) -> np.dtype:
    found = as_dtype(np.float32 if dtype is None else dtype)
    if found.kind != "f":
        raise ValueError(f"{name}: dtype must be a float type, not {found}")
    return found


def _philox(counter: Sequence[Any], key: Sequence[Any]) -> list[Any]:
    """Four words for a counter of four. Words are the low halves of uint64s, which is how vectors multiply them."""
    (a, b, c, d), (first, second) = counter, key
    for _ in range(_ROUNDS):
        p, q = (a & _LOW) * _MULTIPLIERS[0], (c & _LOW) * _MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ b ^ first, q, (p >> 32) ^ d ^ second, p
        first, second = first + _KEY_STEPS[0], second + _KEY_STEPS[1]
    return [a, b, c, d]


def _stream(key: Array, purpose: int, count: Size) -> Array:
    """At least `count` uint32s."""
    b, wide = builder(), np.dtype(np.uint64)
    runs, (run, lane) = sizes.ceildiv(count, 4 * _RUN), sizes.axes(2)
    number = wrap(b.cast(b.iota(run * _RUN + lane, (runs, _RUN)), wide))
    counter = number, number >> 32, lift(wide.type(purpose)), lift(wide.type(0))
    stream = Array.of(b.empty(key.dtype, (runs * 4 * _RUN,)))
    for k, word in enumerate(_philox(counter, [key[1].astype(wide), key[0].astype(wide)])):
        stream.write(b.cast(word.read(), key.dtype), Index(((4 * run + k) * _RUN + lane,), word.sizes))
    return stream


def _words(name: str, key: Any, purpose: int, shape: Shape) -> Array:
    key = as_array(key)
    if key.dtype != np.uint32:
        raise TypeError(f"{name}: the key must come from `key` or `split`, but holds {key.dtype}")
    require_same_shape(key.sizes, (2,), f"{name}: the shapes of the key and of one key differ")
    count = sizes.product(shape)
    return layout.reshaped(_stream(key, purpose, count).view_at(Index.identity((count,))), shape)


def _fractions(name: str, key: Any, purpose: int, shape: Shape, dtype: np.dtype) -> Any:
    """Evenly spaced floats in [0, 1), with as many random bits as `dtype` holds."""
    digits = np.finfo(dtype).nmant + 1
    if digits <= 32:
        top = (_words(name, key, purpose, shape) >> (32 - digits)).astype(np.int32)
    else:
        pairs = _words(name, key, purpose, (*shape, 2))
        top = pairs[..., 0].astype(np.int64) << (digits - 32) | pairs[..., 1] >> (64 - digits)
    return top.astype(dtype) * 2.0**-digits


def _series(x: Any, coefficients: Sequence[float]) -> Any:
    """The odd polynomial with these coefficients."""
    square, total = x * x, coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * square + coefficient
    return total * x


def _sin(x: Any) -> Any:
    """Taylor's series, for `abs(x) <= pi / 2`."""
    return _series(x, [(-1) ** k / math.factorial(2 * k + 1) for k in range(3 + x.dtype.itemsize)])


def _log(x: Any) -> Any:
    """For positive, normal `x = m * 2**e` with `m` near 1, where `log(m) = 2 * atanh((m - 1) / (m + 1))`."""
    b, shift, signed = builder(), np.finfo(x.dtype).nmant, np.dtype(f"i{x.dtype.itemsize}")
    bits = wrap(b.cast(x.read(), signed, bits=True))
    exponent = (bits - int(x.dtype.type(math.sqrt(0.5)).view(signed))) >> shift
    m = wrap(b.cast((bits - (exponent << shift)).read(), x.dtype, bits=True))
    terms = [2 / (2 * k + 1) for k in range(5 if x.dtype.itemsize == 4 else 10)]
    return exponent.astype(x.dtype) * math.log(2) + _series((m - 1) / (m + 1), terms)
