"""What the step of a scan may return."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._names import missing
from ..compile.pfunc import clone, iter_over_pairs
from ..compile.sharedvalue import SharedVariable
from ..gof.graph import equal_computations
from ..tensor.var import as_tensor_variable

__all__ = ["clone", "equal_computations", "get_updates_and_outputs", "until"]


class until:
    """Makes the step on which `condition` holds the last."""

    def __init__(self, condition: Any) -> None:
        self.condition = as_tensor_variable(condition)
        if self.condition.ndim:
            raise TypeError("the condition of until must be a scalar")


def _is_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], SharedVariable)


def _is_updates(item: Any) -> bool:
    return isinstance(item, Mapping) or (isinstance(item, list | tuple) and bool(item) and all(map(_is_pair, item)))


def get_updates_and_outputs(returned: Any) -> tuple[Any, list[Any], dict[Any, Any]]:
    """The condition to stop on or None, the outputs and the updates."""
    outputs: list[Any] = []
    condition, updates = None, {}
    for part in returned if isinstance(returned, list | tuple) and not _is_updates(returned) else [returned]:
        if isinstance(part, until):
            condition = part.condition
        elif _is_updates(part):
            updates.update(iter_over_pairs(part))
        elif part is not None:
            outputs += map(as_tensor_variable, part if isinstance(part, list | tuple) else [part])
    return condition, outputs, updates


__getattr__ = missing(__name__)
