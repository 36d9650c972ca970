"""What a loop's variables are taken to hold in later iterations, before its body has been traced.

A variable that starts as a Python constant is first taken to go through other numbers of its type. After `total = 0`,
`total += v` shows that wrong. Kept as a constant, the 0 can join more types than any int can.
"""

from __future__ import annotations

import enum
from typing import Any

from ...ir import I64, Type, Value
from ..arrays.scalars import Scalar, is_weak
from ..model.slots import Slot
from ..model.stand_ins import TaggedUnion, is_number, type_of
from .number_types import dtype_of, is_plain, is_python_constant
from .phi_forms import Joinable


class Guesses:
    """`lessons` has the corrections from an earlier tracing of the same loop, by the variable's place in `before`.

    Without them, each level of a nest would trace all those inside it again.
    """

    def __init__(self, before: dict[Slot, Any], lessons: dict[int, list[Any]]) -> None:
        self.values = {slot: _unknown_like(x) for slot, x in before.items()}
        self._before, self._lessons = before, lessons
        self._open = {slot: k for k, (slot, x) in enumerate(before.items()) if is_python_constant(x)}
        self.values.update({slot: _any_of(lessons[k]) for slot, k in self._open.items() if k in lessons})

    def correct(self, ends: list[dict[Slot, Any]]) -> bool:
        """Given what each tracing left, from which it drops what a wrong guess may have caused. True if one was."""
        last, wrong = ends[-1], []
        for slot, k in list(self._open.items()):
            likely = _other_numbers(last.get(slot), type(self._before[slot]))
            if k in self._lessons:
                if set(map(type_of, likely)) == set(map(type_of, self._lessons[k])):
                    del self._open[slot]
                    continue
                del self._lessons[k]
                self.values[slot] = _unknown_like(self._before[slot])
            elif likely:
                del self._open[slot]
                self.values[slot], self._lessons[k] = _any_of(likely), likely
            else:
                continue
            wrong.append(slot)
        for slot in wrong:
            for end in ends:
                end.pop(slot, None)
        for slot in [slot for slot, x in last.items() if wrong and (is_numeric(x) or isinstance(x, Joinable))]:
            del last[slot]
        return bool(wrong)


def is_numeric(x: Any) -> bool:
    return all(map(is_number, x.options.values())) if type(x) is TaggedUnion else is_number(x)


def _other_numbers(x: Any, kind: type) -> list[Any]:
    options = x.options.values() if type(x) is TaggedUnion else [x]
    others = [y for y in options if is_number(y) and is_plain(y) and type_of(y) is not kind]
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
