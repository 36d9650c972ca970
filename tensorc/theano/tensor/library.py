"""One operation for whatever NumPy or tensorc already defines: a function, its options, and the result's type."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ...ir import Value
from .. import _traced
from ..gof.graph import Op
from .type import TensorType
from .var import as_tensor_variable


@dataclass(frozen=True)
class Call(Op):
    fn: Callable[..., Any]  # importable, so that it pickles
    options: tuple[tuple[str, Any], ...]
    takes: tuple[TensorType, ...]
    gives: TensorType

    def infer(self, *inputs: Any) -> TensorType:
        if any((x.dtype, x.ndim) != (kind.dtype, kind.ndim) for x, kind in zip(inputs, self.takes)):
            raise TypeError(f"{self} cannot be rebuilt for inputs of another dtype or rank")
        return self.gives

    def emit(self, *values: Value) -> Value:
        return _traced.cast(_traced.call(self.fn, *values, **dict(self.options)), self.gives.dtype)

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.options)
        return self.fn.__name__.strip("_") + (f"{{{options}}}" if options else "")


def call(fn: Callable[..., Any], inputs: Sequence[Any], kind: Any, pattern: Iterable[bool], **options: Any) -> Any:
    """`fn(*inputs, **options)` on traced arrays, as a variable of dtype `kind`. The options must be hashable."""
    variables = [as_tensor_variable(x) for x in inputs]
    return Call(fn, tuple(options.items()), tuple(x.type for x in variables), TensorType(kind, pattern))(*variables)
