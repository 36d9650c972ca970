"""Asks the real function whether a call is an error, when our version of it fails in a way that it may not mean.

np.zeros(3, "f7")       ours meets a TypeError, and so does NumPy        the program's TypeError
np.round(x, Two())      ours meets a TypeError, and NumPy does not       UnsupportedError
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import UnsupportedError
from ..arrays.operand import Operand
from ..arrays.scalars import as_size
from ..calltime.introspection import is_constant
from ..model.python_trace import tracer
from ..trace.raised import Raised, is_the_programs
from ..trace.refusals import unsupported

LARGEST_EXAMPLE = 1 << 20  # elements


class _NoExample(Exception):
    pass


def like(original: Callable[..., Any], ours: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`ours(*args, **kwargs)`. The `original` must touch nothing but its arguments."""
    try:
        return ours(*args, **kwargs)
    except (UnsupportedError, Raised, RecursionError):
        raise
    except Exception as error:
        # A TypeError of ours says that we know no such use, which does not show that there is none.
        if is_the_programs(error) and not isinstance(error, TypeError):
            raise
        try:
            theirs = _error_of(original, _example(args), _example(kwargs))
        except _NoExample:
            raise error from None
        if theirs is None:
            reason = f"this use of `{getattr(original, '__name__', original)}` cannot be compiled ({error})"
            raise unsupported(reason, "give it plain arrays and numbers, or wrap it with tensorc.host") from None
        if not is_the_programs(error) and type(error) is not type(theirs) and not isinstance(theirs, TypeError):
            raise  # the example's numbers may be to blame for theirs
        raise Raised(error if is_the_programs(error) or isinstance(theirs, type(error)) else theirs) from None


def _error_of(fn: Callable[..., Any], args: Any, kwargs: Any) -> Exception | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            fn(*args, **kwargs)
    except Exception as error:
        return error
    return None


def _example(x: Any) -> Any:
    """A real object like `x`, but for its numbers."""
    if isinstance(x, Operand) and x.python_type is np.ndarray:
        shape = [1 if n is None else n for n in map(tracer().hint, x.sizes)]
        if math.prod(shape) > LARGEST_EXAMPLE:
            raise _NoExample
        return np.ones(shape, x.declared_dtype)
    if isinstance(x, Operand):
        hint = tracer().hint(as_size(x)) if x.dtype == np.int64 else None
        return x.python_type(1 if hint is None else hint)
    if type(x) in (tuple, list):
        return type(x)(map(_example, x))
    if type(x) is dict:
        return {key: _example(item) for key, item in x.items()}
    if type(x) is slice:
        return slice(*_example((x.start, x.stop, x.step)))
    if is_constant(x) or type(x).__module__ in ("fractions", "decimal"):
        return x
    raise _NoExample
