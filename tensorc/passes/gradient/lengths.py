"""Recognises roots of what cannot be negative, such as norms, standard deviations and clamped distances.

Where such a length is zero it is at its minimum. So a function that is flat in it has a slope of zero, or none.
"""

from __future__ import annotations

from ...ir import I64, Cast, Constant, Elementwise, Op, Reduce, Subtensor, Value, constant_of

MAX_DEPTH = 8


def is_length(op: Elementwise, fn: str) -> bool:
    is_root = fn in ("sqrt", "cbrt", "power") and op.result.dtype.kind == "f"
    return fn == "hypot" or (is_root and _is_never_negative(op.args[0], MAX_DEPTH))


def _is_never_negative(value: Value, depth: int) -> bool:
    """By its form, for operands of either sign. A square root, which has a slope on one side only, will not do."""

    def parts(*values: Value) -> list[bool]:
        return [_is_never_negative(each, depth - 1) for each in values]

    if (known := constant_of(value)) is not None:
        return value.dtype.kind != "c" and bool(known >= 0)
    match depth and value.op:
        case Elementwise("multiply", (a, b)) if a is b or _are_alike(a.op, b.op):
            return not (isinstance(a.op, Elementwise) and a.op.fn == "sqrt")
        case Elementwise("absolute") | Elementwise("copysign", (_, Value(op=Constant()))):
            return True
        case Elementwise("maximum" | "fmax", args):
            return any(parts(*args))
        case Elementwise("divide", (x, Value(op=Cast(count)))) if count.dtype == I64:  # a mean
            return all(parts(x))
        case Elementwise("add" | "multiply" | "divide" | "minimum", args):
            return all(parts(*args))
        case Elementwise("power", (x, _)) | Reduce("add", x) | Subtensor(x) | Cast(x, bits=False):
            return all(parts(x))
    return False


def _are_alike(a: Op | None, b: Op | None) -> bool:
    return isinstance(a, Subtensor | Elementwise) and type(a) is type(b) and b is not None and a.fields == b.fields
