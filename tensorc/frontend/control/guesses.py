"""What a loop's variables are taken to hold in later iterations, before its body has been traced.

A variable that starts as a Python constant is first taken to go through other numbers of its type. After `total = 0`,
`total += v` shows that wrong, and the body is traced again. Kept as a constant, the 0 can join more types than any int.

The loops inside it then start from their own corrections, or a nest would take quadratic time. But a wrong guess can
confirm itself, since a constant takes the type that it meets. So a `Lesson` is kept only if it depends on nothing that
differs between the two tracings.
"""

from __future__ import annotations

import enum
from collections.abc import Collection, Hashable
from dataclasses import field
from typing import Any

from ...ir import I64, Type, Value
from ...ir.core import record
from ..arrays.scalars import Scalar, is_weak
from ..model.slots import Slot, Variable
from ..model.stand_ins import TaggedUnion, is_number, type_of
from .number_types import dtype_of, is_plain, is_python_constant
from .phi_forms import Joinable


@record
class Lesson:
    """What a loop's first tracing showed of its variables, by their positions, and the same for the loops inside."""

    key: Hashable
    corrections: dict[int, list[Any]] | None = None
    inner: list[Lesson] = field(default_factory=list)


class Lessons:
    """For the loops in one tracing of a body, in order. `carried` has the variables whose forms may yet change."""

    def __init__(self, earlier: list[Lesson], carried: Collection[Slot]) -> None:
        self._earlier, self._asked, self._kept = iter(earlier), 0, list[Lesson]()
        self._loads = {slot: slot.loads for slot in carried if isinstance(slot, Variable)}

    def recall(self, key: Hashable) -> Lesson:
        self._asked += 1
        if (found := next(self._earlier, None)) and found.key == key:
            return found
        self._earlier = iter(())
        return Lesson(key)

    def keep(self, lesson: Lesson) -> None:
        if len(self._kept) + 1 == self._asked and all(slot.loads == count for slot, count in self._loads.items()):
            self._kept.append(lesson)

    def learnt(self, changed: Collection[Slot]) -> list[Lesson]:
        """Nothing, if the body has changed something whose reads were not counted."""
        is_counted = all(slot in self._loads or (isinstance(slot, Variable) and slot.is_a_jump) for slot in changed)
        return self._kept if is_counted else []


class Guesses:
    def __init__(self, before: dict[Slot, Any], lesson: Lesson) -> None:
        self._before, self._lesson, known = before, lesson, lesson.corrections or {}
        self.values = {slot: _unknown_like(x) for slot, x in before.items()}
        self.values |= {slot: _any_of(known[k]) for k, slot in enumerate(before) if k in known}
        self._open = {k: slot for k, slot in enumerate(before) if is_python_constant(before[slot]) and k not in known}

    def correct(self, ends: list[dict[Slot, Any]]) -> bool:
        """Given what each tracing left, from which it drops what a wrong guess may have caused. True if one was."""
        last = ends[-1]
        found = {k: _other_numbers(last.get(slot), type(self._before[slot])) for k, slot in self._open.items()}
        corrections = {k: numbers for k, numbers in found.items() if numbers}
        if self._lesson.corrections is None:
            self._lesson.corrections = corrections
        for k, numbers in corrections.items():
            self.values[slot := self._open.pop(k)] = _any_of(numbers)
            for end in ends:
                end.pop(slot, None)
        for slot in [slot for slot, x in last.items() if corrections and (is_numeric(x) or isinstance(x, Joinable))]:
            del last[slot]
        return bool(corrections)


def is_numeric(x: Any) -> bool:
    return all(map(is_number, x.options.values())) if type(x) is TaggedUnion else is_number(x)


def _other_numbers(x: Any, guessed: type) -> list[Any]:
    options = x.options.values() if type(x) is TaggedUnion else [x]
    others = [y for y in options if is_number(y) and is_plain(y) and type_of(y) is not guessed]
    return [y for y in others if not is_weak(y)] or others


def _any_of(numbers: list[Any]) -> TaggedUnion:
    return TaggedUnion(Value(Type(I64)), dict(enumerate(map(_unknown_like, numbers))), None)


def _unknown_like(x: Any) -> Any:
    if type(x) is TaggedUnion:
        options = {tag: _unknown_like(y) if type(y) is Scalar else y for tag, y in x.options.items()}
        return TaggedUnion(Value(Type(I64)), options, None)
    if isinstance(x, enum.IntEnum):
        return TaggedUnion(Value(Type(I64)), dict(enumerate(type(x))), None)
    return Scalar(Value(Type(dtype_of(x))), is_weak(x)) if is_plain(x) else x
