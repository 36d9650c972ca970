"""Descriptions of arrays, such as `f32[n, 128]`, for where there is no example."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from ..ir import DTYPES
from ..ir.core import DTYPE_NAMES

_DTYPES = DTYPES | {dtype.name: dtype for dtype in DTYPES.values()}
_FORM = re.compile(r"\s*(\w+)\s*(?:\[(.*)\])?\s*", re.DOTALL)
MAX_RANK = 64  # NumPy's


@dataclass(frozen=True)
class Spec:
    """A dtype and a shape. Lengths with the same name are equal; with no lengths, it is a NumPy scalar."""

    dtype: np.dtype
    shape: tuple[int | str, ...] = ()

    def __str__(self) -> str:
        return f"{DTYPE_NAMES[self.dtype]}[{', '.join(map(str, self.shape))}]"

    def __repr__(self) -> str:
        return f"tensorc.spec({str(self)!r})"


def spec(text: str | Spec) -> Spec:
    """Describe an array by its dtype and shape: `"f32[n, 128]"`, `"float64[3, 4]"`, or `"i64[]"` for a scalar."""
    if isinstance(text, Spec):
        return text
    if not isinstance(text, str):
        raise TypeError(f"a spec is text such as 'f32[n, 128]', not {type(text).__name__}")
    parts = _FORM.fullmatch(text)
    if parts is None:
        raise ValueError(f"{text!r} is not a spec; write a dtype and a shape, such as 'f32[n, 128]'")
    if parts[1].lower() not in _DTYPES:
        raise ValueError(f"{parts[1]!r} in {text!r} is not a dtype; use one of {', '.join(DTYPES)}")
    lengths = (parts[2] or "").strip().removesuffix(",")
    shape = tuple(_length(item.strip(), text) for item in lengths.split(",")) if lengths else ()
    if len(shape) > MAX_RANK:
        raise ValueError(f"the spec has {len(shape)} axes; an array has at most {MAX_RANK}")
    return Spec(_DTYPES[parts[1].lower()], shape)


def _length(item: str, text: str) -> int | str:
    if re.fullmatch(r"[0-9]{1,15}", item):
        return int(item)
    if not item.isidentifier():
        raise ValueError(f"{item!r} in {text!r} is not a length; write a whole number or a name")
    return item
