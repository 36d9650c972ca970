"""Joins the values that several paths give to the same variables."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ...ir import Size, Value, sizes
from ..arrays.array import Array
from ..arrays.composite import Composite
from ..arrays.scalars import Scalar
from ..calltime.introspection import is_constant, is_users
from ..model.containers import GROWABLE, MUTABLE, is_instance, take_apart
from ..model.python_trace import tracer
from ..model.slots import DEAD
from ..model.stand_ins import OutsideObject, TaggedUnion, is_number, type_of
from ..trace.refusals import NeedsUnrolling
from .aliases import Aliases
from .identities import number_of
from .number_types import carrying, joined_type
from .phi_forms import Choice, Compound, Form, Fresh, Joinable, Kept, NextPhi, Number, View, live

_NUMERIC = ("number", "special number")


class Join:
    """`paths` are contexts in which the state is that at the end of each path; `samples` has a row for each variable.

    Whatever was made after the time `start` belongs to one path, and is out of scope on the others.
    """

    def __init__(
        self,
        site: Hashable,
        start: int,
        paths: Sequence[Callable[[], AbstractContextManager[Any]]],
        samples: Sequence[Sequence[Any]],
        overlap: bool = False,
    ) -> None:
        self.site, self.start, self.paths = site, start, paths
        self._overlap = overlap  # whether paths begin alike, so that what they share may be out of scope too
        self._arrays: list[Fresh] = []
        self._seen: collections.Counter[int] = collections.Counter()
        self._sighted: set[tuple[int, int]] = set()
        self.forms: list[Form] = []
        # For each variable, the choices in its form.
        self.choices: list[list[Choice]] = []
        for row in samples:
            self.choices.append([])
            self.forms.append(self.form(row))
        self.aliases = Aliases(self, self._arrays)

    @property
    def key(self) -> Any:
        return [form.key for form in self.forms], self.aliases.key

    def leaves(self, path: int) -> Iterator[Value]:
        for form in self.forms:
            yield from form.leaves(path)
        yield from self.aliases.leaves(path)

    def build(self, next_phi: NextPhi, only_path: int | None = None) -> list[Any]:
        values = [form.build(next_phi) for form in self.forms]
        self.aliases.connect(next_phi, only_path)
        return values

    def is_outer(self, *all_sizes: Size) -> bool:
        return all(isinstance(s, sizes.Axis) or s.order[0] < self.start for s in sizes.symbols(*all_sizes))

    def is_shared(self, container: Any) -> bool:
        """Whether something else may refer to a sample."""
        return tracer().born(container) < self.start or self._seen[id(container)] > 1

    def is_first_sight(self, x: Any, path: int) -> bool:
        """Whether no other variable has had `x` on this path."""
        is_new = (id(x), path) not in self._sighted
        self._sighted.add((id(x), path))
        return is_new

    def form(self, samples: Sequence[Any]) -> Form:
        found = live(samples)
        if not found:
            return Kept(DEAD)
        if all(_same(x, found[0]) for x in found[1:]) and self._is_in_scope(found):
            return Kept(found[0])
        options = [{} if x is DEAD else x.options if type(x) is TaggedUnion else {0: x} for x in samples]
        kinds = self._kinds(options)
        order = list(dict.fromkeys(kinds.values()))

        def row(*wanted: Any) -> list[Any]:
            """What each path has of these kinds."""
            found = []
            for path, x in enumerate(samples):
                tags = [tag for tag in options[path] if kinds[path, tag] in wanted]
                if len(tags) > 1 and wanted[0][0] not in _NUMERIC:
                    raise x.refusal()
                found.append(DEAD if not tags else x.among(tags) if type(x) is TaggedUnion else x)
            return found

        forms = [self._form_of_kind(kind, row(kind)) for kind in order]
        if len(forms) == 1:
            return forms[0]
        numeric = [kind for kind in order if kind[0] in _NUMERIC]
        numbers = [options[path][tag] for (path, tag), kind in kinds.items() if kind in numeric]
        dtype = carrying(numbers) if len(numeric) > 1 else None
        carrier = None if dtype is None else Number(row(*numeric), dtype, False)
        tags = [{tag: order.index(kinds[path, tag]) for tag in option} for path, option in enumerate(options)]
        self.choices[-1].append(Choice(samples, tags, forms, carrier))
        return self.choices[-1][-1]

    def _is_in_scope(self, same: Sequence[Any]) -> bool:
        return (len(same) > 1 and not self._overlap) or self._outlives(same[0])

    def _outlives(self, x: Any) -> bool:
        """Whether `x` is plainly in scope after the join."""
        if isinstance(x, Array):
            return x.storage.born < self.start and self.is_outer(*x.index.coordinates, *x.sizes)
        if isinstance(x, Composite):
            return all(map(self._outlives, x.parts))
        if isinstance(x, Joinable):
            return 0 <= tracer().born(x) < self.start
        return is_constant(x) or (
            not isinstance(x, Scalar | TaggedUnion | tuple | slice) and tracer().born(x) < self.start
        )

    def _kinds(self, options: Sequence[dict[int, Any]]) -> dict[tuple[int, int], Any]:
        """Values can share a form if they are of one kind."""
        values = {(path, tag): x for path, option in enumerate(options) for tag, x in option.items()}
        numbers = [x for x in values.values() if is_number(x)]
        if numbers:  # a new 0-d array, such as np.where gives, is as good as a scalar
            numbers += [x for x in values.values() if self._is_new_cell(x)]
        kinds: dict[tuple[int, int], Any] = {}
        for (path, tag), x in values.items():
            if any(x is number for number in numbers):
                joined = joined_type(x, numbers)
                kinds[path, tag] = ("number", *joined) if joined else ("special number", type(x), x)
            elif isinstance(x, Array):
                kinds[path, tag] = ("array", x.declared_dtype, x.ndim)
            elif isinstance(x, Joinable):
                kinds[path, tag] = ("own", x.kind)
            else:
                with self.paths[path]():
                    parts = take_apart(x) if _is_container(x) else None
                named = ("constant", type(x), x) if isinstance(x, str | bytes) else ("object", id(x))
                kinds[path, tag] = ("container", parts[0]) if parts else named
        for key, x in values.items():
            if type(x) in GROWABLE:
                self._grow_if_unlike(x, [y for at, y in values.items() if kinds[at] != kinds[key]])
        return kinds

    def _grow_if_unlike(self, x: Any, others: list[Any]) -> None:
        """Lists of different lengths, say, have one form at run time. A branch may as well keep those of arrays."""
        rivals, is_loop = [y for y in others if type_of(y) is type(x)], len(self.paths) > 2
        may_grow = not isinstance(x, dict) and (is_loop or not any(isinstance(item, Array) for item in x))
        if (rivals and may_grow) or any(isinstance(y, Joinable) for y in rivals):
            tracer().grow(x, [self.site])

    def _is_new_cell(self, x: Any) -> bool:
        return isinstance(x, Array) and not x.ndim and x.storage.born > self.start

    def _form_of_kind(self, kind: Any, samples: Sequence[Any]) -> Form:
        first, *others = live(samples)
        if kind[0] == "special number":
            return Kept(kind[2])
        if all(_same(x, first) for x in others) and self._is_in_scope([first, *others]):
            return Kept(first)
        if kind[0] == "number":
            return Number(samples, *kind[1:])
        if kind[0] == "array":
            return self._array_form(samples)
        if kind[0] == "own":
            return first.form(self, samples)
        if kind[0] == "container":
            items, numbers = [], []
            for path, x in zip(self.paths, samples):
                with path():
                    parts = None if x is DEAD else take_apart(x)
                    numbers.append(x if x is DEAD else number_of(x))
                self._seen[id(x)] += 1
                items.append(parts[1] if parts else None)
            count = len(next(row for row in items if row is not None))
            forms = [self.form([DEAD if row is None else row[k] for row in items]) for k in range(count)]
            return Compound(self, kind[1], [*forms, self.form(numbers)], samples)
        tracer().grow(first, [self.site])
        raise NeedsUnrolling(
            f"a {type_of(first).__name__} is made inside a branch or a loop that depends on data, and used after it",
            "make it beforehand, or use it inside",
            sites=[self.site],
        )

    def _array_form(self, samples: Sequence[Any]) -> Form:
        first, *others = live(samples)
        alike = all((x.storage, x.part, x.writeable) == (first.storage, first.part, first.writeable) for x in others)
        if alike and first.storage.born < self.start and (view := View(self, samples)).coordinates.is_possible:
            return view
        self._arrays.append(Fresh(self, samples))
        return self._arrays[-1]


def _is_container(x: Any) -> bool:
    inner = x.example if isinstance(x, OutsideObject) else x
    if isinstance(inner, MUTABLE):  # a subclass would lose its own methods and attributes
        return not isinstance(inner, set) and not is_users(type(inner))
    if isinstance(inner, tuple):
        return not getattr(inner, "__dict__", None)
    return isinstance(inner, slice | Composite) or is_instance(x)


def _same(a: Any, b: Any) -> bool:
    """Whether the program could not tell two values apart."""
    if a is b:
        return True
    if type(a) is type(b) is Scalar:
        return a.is_same(b)
    return type(a) is type(b) and isinstance(a, int | float | str | np.generic) and repr(a) == repr(b)
