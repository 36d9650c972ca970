"""The entries that compiled code has put in a user's `functools.cache`, perhaps before Python would have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .flag_checks import member
from .introspection import is_constant
from .replay import is_same


class EarlyEntries:
    """Such an entry is wrong once a constant that the function reads has changed, unless the function changed it."""

    def __init__(self, fn: Any) -> None:
        self._fn = fn
        self.places: dict[tuple[int, str], Any] = {}  # what it may read: each owner, by its id and the name
        self._own: set[tuple[int, str]] = set()
        self._made: dict[int, tuple[Any, dict[tuple[int, str], Any]]] = {}  # by id: a result, and the constants then

    def ask(self, ask: Callable[..., Any], *args: Any) -> Any:
        before, known = self._fn.cache_info(), self._constants()
        result = ask(*args)
        if (after := self._fn.cache_info()).misses > before.misses:
            self._own.update(filter(lambda place: self._differs(place, known[place]), known))
            self._made = self._made if before.currsize else {}
            self._made[id(result)] = result, known
            for key in list(self._made)[: -max(after.currsize, 1)]:  # or it would keep what the cache has dropped
                del self._made[key]
        return result

    def changed_since(self, result: Any) -> str | None:
        """The name of a constant."""
        _, known = self._made.get(id(result), (None, {}))
        return next(
            (place[1] for place, x in known.items() if place not in self._own and self._differs(place, x)), None
        )

    def _read(self, place: tuple[int, str]) -> Any:
        owner = self.places[place]
        return owner.get(place[1]) if type(owner) is dict else member(owner, place[1])

    def _constants(self) -> dict[tuple[int, str], Any]:
        return {place: x for place in self.places if is_constant(x := self._read(place))}

    def _differs(self, place: tuple[int, str], old: Any) -> bool:
        return (now := self._read(place)) is not old and not is_same(now, old)
