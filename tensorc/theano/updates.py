"""The dictionary of updates that `scan` returns."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from ._names import missing
from .compile.sharedvalue import SharedVariable


class OrderedUpdates(OrderedDict):
    """Shared variables and their next values. Merging two different updates of one variable is an error."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, SharedVariable):
            raise TypeError(f"only a shared variable can be updated, not {key!r}")
        super().__setitem__(key, value)

    def update(self, other: Any = ()) -> None:  # type: ignore[override]
        for key, value in dict(other or ()).items():
            if self.get(key, value) is not value:
                raise KeyError(f"{key} has two different updates")
            self[key] = value

    def __add__(self, other: Any) -> OrderedUpdates:
        merged = OrderedUpdates(self)
        merged.update(other)
        return merged

    def __radd__(self, other: Any) -> OrderedUpdates:
        return OrderedUpdates(other) + self


__getattr__ = missing(__name__)
