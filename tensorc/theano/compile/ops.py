"""A Python function as an operation."""

from __future__ import annotations

import pickle
import pkgutil
from collections.abc import Callable
from typing import Any

from .._names import missing
from ..gof.graph import Op


class FromFunctionOp(Op):
    is_users = takes_any = True
    __props__ = ("fn",)

    def __init__(self, fn: Callable[..., Any], itypes: Any, otypes: Any, infer_shape: Any = None) -> None:
        self.fn = fn
        self.itypes, self.otypes = (list(t) if isinstance(t, list | tuple) else [t] for t in (itypes, otypes))

    def perform(self, node: Any, inputs: Any, storage: Any) -> None:
        results = self.fn(*inputs)
        for cell, result in zip(storage, results if isinstance(results, list | tuple) else [results], strict=True):
            cell[0] = result

    def __reduce__(self) -> tuple[Any, ...]:
        """As a decorator, `as_op` has taken the function's name."""
        name = f"{self.fn.__module__}:{self.fn.__qualname__}"
        try:
            is_decorated = pkgutil.resolve_name(name) is self
        except (ImportError, AttributeError, ValueError):
            raise pickle.PicklingError(f"{name} cannot be imported, so its as_op cannot be pickled") from None
        return (pkgutil.resolve_name, (name,)) if is_decorated else (type(self), (self.fn, self.itypes, self.otypes))

    def __deepcopy__(self, memo: Any) -> FromFunctionOp:
        return self

    def __str__(self) -> str:
        return f"FromFunctionOp{{{getattr(self.fn, '__name__', self.fn)}}}"


def as_op(itypes: Any, otypes: Any, infer_shape: Any = None) -> Callable[..., FromFunctionOp]:
    return lambda fn: FromFunctionOp(fn, itypes, otypes)


__getattr__ = missing(__name__)
