"""NumPy 2's promotion rules, and integers that wrap, divide and shift as NumPy's do."""

import numpy as np

from tests.conformance.case import case, each
from tests.conformance.inputs import any_ints, cycle, f32, ints, pairs


@case(lambda: (f32(9),), lambda: (ints(0, 99, 9, dtype=np.uint8),), lambda: (ints(-9, 9, 9, dtype=np.int32),))
def python_scalars_are_weak(x):
    return x + 1, x * 2.5, x**3, np.where(x > 1, x, 0)


@case(*each(lambda s: (f32(9), s), 0.1, np.float64(0.1), np.float32(0.1), np.int64(3)), lambda: (f32(9), np.array(0.1)))
def numpy_scalars_are_strong(x, s):
    return x * s


@case(
    *each(
        lambda t: (ints(0, 100, 9).astype(t[0]), ints(0, 100, 9).astype(t[1])),
        ("i1", "u1"),
        ("i4", "f4"),
        ("i2", "f4"),
        ("u4", "i4"),
        ("u8", "i8"),
        ("?", "i1"),
    )
)
def array_promotion(a, b):
    return a + b


@case(*each(lambda t: (any_ints(t, 67), any_ints(t, 67)), np.uint8, np.int8, np.int16))
def narrow_ints_wrap_at_every_step(a, b):
    return (a + b) // 2, a - b > 0, (a * b).astype(np.int64)


@case(*each(lambda t: pairs([17, -17, 16, -16, 0], [5, -5, 4, -4, 1], t), np.int64, np.int8))
def int_division_rounds_down(a, b):
    return a // b, a % b, a // 4, a % 8, a % -3


@case(*each(lambda t: pairs([np.iinfo(t).min, -9, 0, 9], [0, -1, 2], t), np.int32, np.int64))
def int_division_never_traps(a, b):
    return a // b, a % b


@case(*each(lambda t: pairs([1, -77, 100], [0, 3, 7, 8, 31, 32, 63, 64, 70], t), np.int64, np.int32, np.int8))
def shifts_past_the_width(a, n):
    return a << n, a >> n


@case(*each(lambda t: (cycle([np.iinfo(t).max, np.iinfo(t).min, 41, -3], t),), np.int32, np.int64))
def signed_overflow_wraps(x):
    return x + 1 > x, np.abs(x), x * 2 // 2, x**13


@case(lambda: pairs([False, True], [False, True], bool))
def bool_arithmetic(a, b):
    return a + b, a * b, ~a, a ^ b, a + 1, (a + b) * 2.0


@case(lambda: (cycle([0.0, 0.4, -0.9, 2.5, -3.5, 126.99]), cycle([256, -1, 300, 2**53 + 1, 0], np.int64)), tol="exact")
def astype_truncates_and_wraps(x, k):
    return x.astype(np.int32), x.astype(np.bool_), k.astype(np.uint8), k.astype(np.bool_), k.astype(np.float64)
