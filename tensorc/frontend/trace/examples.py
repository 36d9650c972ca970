"""Works out a value while tracing, by interpreting the operations that it comes from.

That is how a shape that went through an array becomes known again, and how a host call gets arguments to be tried on.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import IRError, Value, sizes
from ...ir.interpreter import Frame

LARGEST = 1 << 20  # elements of any array on the way


def evaluate(value: Value, given: Callable[[Value], Any]) -> np.ndarray | None:
    """None if that takes a region, an effect or too much memory, or a parameter for which `given` gives None."""
    frame, pending = Frame(), [value]
    while pending:
        top, op = pending[-1], pending[-1].op
        if top in frame.values:
            pending.pop()
        elif (data := given(top)) is not None:
            frame.values[top] = np.asarray(data, top.dtype)
        elif op is None or op.blocks or op.has_effect:
            return None
        elif missing := [v for v in (*op.operands, *sizes.symbols(*top.shape)) if _is_missing(v, frame)]:
            pending += missing
        elif math.prod(frame.shape(top.shape)) > LARGEST:
            return None
        else:
            try:
                data = op.evaluate(frame)
            except (IRError, ArithmeticError, LookupError, ValueError):  # a check before it would have failed
                return None
            for result, item in zip(op.results, data if isinstance(data, tuple) else (data,)):
                frame.values[result] = np.asarray(item, result.dtype)
    return frame.values[value]


def _is_missing(symbol: Any, frame: Frame) -> bool:
    return isinstance(symbol, Value) and symbol not in frame.values
