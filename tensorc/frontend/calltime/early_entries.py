"""The entries that compiled code has put in a user's `functools.cache`, perhaps before Python would have."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from .flag_checks import member
from .introspection import is_constant
from .replay import is_same


class EarlyEntries:
    """Such an entry is wrong once a constant that the function reads has changed, unless the function changed it."""

    def __init__(self, fn: Any) -> None:
        self._fn = fn
        self._readers: dict[tuple[int, str], Callable[[], Any]] = {}  # by the id of the owner, and the name
        self._own: set[tuple[int, str]] = set()
        self._made: dict[int, tuple[Any, list[Any]]] = {}  # by id: a result, and what the readers gave before it
        self.changed: str | None = None  # the name of a constant, if the last answer was wrong

    def watch(self, owner: Any, name: str) -> None:
        read = functools.partial(dict.get if type(owner) is dict else member, owner, name)
        if is_constant(read()):
            self._readers.setdefault((id(owner), name), read)

    def ask(self, ask: Callable[..., Any], *args: Any) -> Any:
        before, now = self._fn.cache_info(), [*map(operator.call, self._readers.values())]
        result, self.changed = ask(*args), None
        if (made := self._made.get(id(result))) and all(map(operator.is_, now, made[1])):
            return result
        if (after := self._fn.cache_info()).misses > before.misses:
            self._own.update(self._differing(now))
            self._made[id(result)] = result, now
            for key in list(self._made)[: -max(after.currsize, 1)]:  # or it would keep what the cache has dropped
                del self._made[key]
        elif made:
            self.changed = next((name for _, name in self._differing(made[1])), None)
        return result

    def _differing(self, old: list[Any]) -> list[tuple[int, str]]:
        pairs = zip(self._readers.items(), old)
        return [place for (place, read), x in pairs if place not in self._own and not is_same(read(), x)]
