"""A recursion, traced once however deep it goes.

The body is traced with a mark for each call to itself, until the forms of what goes in and of what comes out stay the
same. `machine.py` then makes a loop of it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from ...ir import HostCall, Index, Op, Value
from ..arrays.array import Array
from ..control.flow import MAX_TRACINGS, Path, assign_all, new_phis
from ..control.join import Join
from ..control.phi_forms import Choice, Compound, Form, Fresh, NextPhi
from ..control.unions import options_of
from ..model.python_trace import Fails, tracer
from ..model.slots import Slot
from ..trace.active import builder
from ..trace.refusals import NeedsUnrolling, unsupported
from ..trace.region import clock
from ..trace.storage import Storage, with_shape
from .exits import Exit
from .machine import Machine


class Recursion:
    """What goes in is the arguments, and what comes out the result. Both include all that the body changes outside."""

    def __init__(self, site: Hashable, body: Callable[[Sequence[Any]], Any]) -> None:
        self.site, self.body, self.start = site, body, next(clock)
        self.slots: list[Slot] = []
        self.storages: list[Storage] = []
        self.entries: list[tuple[Any, Sequence[Any]]] = []  # a context and the arguments, for each call so far
        self.ends: list[tuple[Any, Sequence[Any]]] = []
        self.written: list[bool] = []  # for each array that is passed by value
        self.out: Join | None = None

    def _joined(self, paths: list[tuple[Any, Sequence[Any]]]) -> Join:
        columns = []
        for context, values in paths:
            with context():
                columns.append([*(slot.get() for slot in self.slots), *values])
        return Join(self.site, self.start, [context for context, _ in paths], list(zip(*columns)))

    def run(self, args: Sequence[Any]) -> Any:
        self.entries.append((contextlib.nullcontext, args))
        self.into, key = self._joined(self.entries), None
        for _ in range(MAX_TRACINGS):
            self.calls: dict[Op, tuple[Exit, int]] = {}
            self.path: Path = Path(self.site)
            self.path.run(self._trace)
            self.slots += [slot for slot in self.path.slots if slot not in self.slots]
            self.storages += [storage for storage in self.path.changed if storage not in self.storages]
            assumed, self.into = self.into.key, self._joined(self.entries)
            if self.path.failed and self.into.key == assumed:
                raise NeedsUnrolling("this recursion never returns", "give it a case that does", sites=[self.site])
            self.written = [x.storage.written for x in self.given]
            self.ends += [(self.path.open, [self.path.result, *self.given])] * (not self.path.failed)
            self.out = self._joined(self.ends) if self.ends else None
            if self.out and key == (key := (self.into.key, self.out.key, len(self.storages), self.written)):
                return self._emit(args)
            if self.into.key != assumed:
                self.ends = []
        raise NeedsUnrolling("what this recursion passes keeps changing form", "give it one form", sites=[self.site])

    def _receive(self, join: Join, next_phi: NextPhi, update: Callable[[Storage, Value], None]) -> list[Any]:
        for storage in self.storages:
            update(storage, next_phi(storage.carry().type))
        values = join.build(next_phi)
        assign_all(self.slots, values[: len(self.slots)])
        return values[len(self.slots) :]

    def _handed(self, join: Join, path: int) -> tuple[Value, ...]:
        with join.paths[path]():
            return (*[storage.carry() for storage in self.storages], *join.leaves(path))

    def _trace(self) -> Any:
        self.params: list[Value] = []
        args = self._receive(self.into, new_phis(self.params, self.site), Storage.put)
        self.given = [Array(array.storage) for array in self.into.aliases.arrays]
        return self.body(args)

    def call(self, args: Sequence[Any]) -> Any:
        """From inside the body. Until the cut, the mark is a host call, since nothing is assumed of those."""
        exit, mark, results = Exit(self.path), HostCall(-1, "recursion", ()), list[Value]()
        exit.keep_all([*args, *(slot.get() for slot in self.slots)])
        self.calls[mark] = exit, len(self.entries)
        self.entries.append((exit.open, args))
        builder().append(mark)
        if self.out is None:
            raise Fails  # the paths that do not call will show what comes out
        result = self._return(self.out, args, new_phis(results, self.site))
        mark.defining(results)
        return result

    def _return(self, out: Join, args: Sequence[Any], next_phi: NextPhi) -> Any:
        """The result. The callee had copies of some arrays, and the caller's now catch up with them."""
        rows = zip(self.into.forms, [*(slot.get() for slot in self.slots), *args])
        passed = dict(pair for form, x in rows for pair in _by_value(form, x))
        result, *finals = self._receive(out, next_phi, _replace)
        for form, final, is_written in zip(self.into.aliases.arrays, finals, self.written):
            for x in options_of(passed.get(form)):
                if not isinstance(x, Array) or (x.dtype, max(x.ndim, 1)) != (final.dtype, final.ndim):
                    continue
                if is_written and (x is not passed[form] or not x.ndim):
                    raise unsupported("a recursion on data writes to an array that may be missing", "always pass one")
                if is_written and x.writeable:
                    x.write(with_shape(final.read(), x.sizes))
                for other in {*final.storage.same, *final.storage.parts} - {y.storage for y in finals}:
                    if other.born > x.storage.born > self.start:  # the result may be the argument
                        other.may_overlap(x.storage)
        return result

    def _emit(self, args: Sequence[Any]) -> Any:
        assert self.out
        body, present = self.path.block, set(self.path.block.walk())
        body.results = self._handed(self.out, -1)
        exits = {mark: exit.block for mark, (exit, _) in self.calls.items() if mark in present}
        for mark, block in exits.items():
            block.results = self._handed(self.into, self.calls[mark][1])
        results = Machine(self.site, self.params, body, exits).run(self._handed(self.into, 0))
        tracer().origins.update(dict.fromkeys(set(results).difference(tracer().origins), self.site))
        return self._return(self.out, args, lambda _: results.pop(0))


def _replace(storage: Storage, value: Value) -> None:
    storage.advance(value, Index.identity(storage.shape), unique=True)


def _by_value(form: Form, x: Any) -> Iterator[tuple[Form, Any]]:
    if isinstance(form, Fresh):
        yield form, x
    for option in form.options if isinstance(form, Choice) else ():
        yield from _by_value(option, x)
    for inner, item in zip(form.items, x) if isinstance(form, Compound) and isinstance(x, tuple) else ():
        yield from _by_value(inner, item)
