"""A graph that is used like an operation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._names import missing
from .pfunc import clone


class OpFromGraph:
    """Each use is a copy of the graph. The compiler would inline it anyway."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], inline: bool = False, name: Any = None) -> None:
        self.inputs, self.outputs, self.name = list(inputs), list(outputs), name

    def __call__(self, *inputs: Any) -> Any:
        if len(inputs) != len(self.inputs):
            raise ValueError(f"expected {len(self.inputs)} inputs, but got {len(inputs)}")
        outputs = clone(self.outputs, [(old, old.type.filter_variable(new)) for old, new in zip(self.inputs, inputs)])
        return outputs[0] if len(outputs) == 1 else outputs


__getattr__ = missing(__name__)
