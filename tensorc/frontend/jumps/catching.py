"""A `try` whose body has checks that its handlers catch. Each such check becomes a jump to the end of the body."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from ...ir import Check, Op, Value
from ..control.flow import Liveness, Path, assign_all
from ..control.join import Join
from ..control.phi_forms import live
from ..model.python_trace import Fails, tracer
from ..model.slots import DEAD
from ..trace.active import builder
from ..trace.refusals import NeedsUnrolling
from .exits import Exit
from .unwinding import Unwinder

MAX_CAUGHT = 40  # checks in one body. What follows each is nested in a branch.


class Catcher:
    """`is_needed` tells which variables a handler may read."""

    def __init__(self, site: Hashable, is_needed: Liveness) -> None:
        self.path, self.is_needed = Path(site), is_needed
        self.exits: dict[Op, tuple[Exit, Any]] = {}

    def note(self, check: Check, outcome: int) -> None:
        exit = Exit(self.path)
        changed = [slot for slot in exit.slots if slot.born < self.path.born]
        exit.keep_all([slot.get() for slot in changed if self.is_needed(slot)])
        self.exits[check] = exit, outcome

    def finish(self, is_live: Liveness) -> tuple[Any, list[int]]:
        """Emit `path`, which has run. Give its result or the outcome of the check that failed, and all it may be."""
        path, present = self.path, set(self.path.block.walk())
        exits = {check: found for check, found in self.exits.items() if check in present}
        if len(exits) > MAX_CAUGHT:
            raise NeedsUnrolling("too much may fail in this `try`", "put less in it", sites=[path.site])
        regions = [path, *(region for exit, _ in exits.values() for region in exit.regions)]
        slots = list({slot: None for region in regions for slot in region.slots if slot.born < path.born})
        storages = list({s: None for region in regions for s in region.storages if s.born < path.born})
        ends = [path.sample(slots, is_live)]
        for exit, _ in exits.values():
            with exit.open():
                ends.append({slot: slot.get() for slot in slots if self.is_needed(slot)})
        outcomes = [path.result, *(outcome for _, outcome in exits.values())]
        paths: list[Any] = [path, *(exit for exit, _ in exits.values())]
        rows = [outcomes, *([end.get(slot, DEAD) for end in ends] for slot in slots)]
        join = Join(path.site, path.born, [each.open for each in paths], rows, overlap=True)
        versions = []
        for each in paths:
            with each.open():
                versions.append([storage.carry() for storage in storages])
        changed = [k for k, storage in enumerate(storages) if any(row[k] is not storage.get() for row in versions)]
        for number, (each, row) in enumerate(zip(paths, versions)):
            with each.open():
                each.block.results = (*[row[k] for k in changed], *join.leaves(number))

        unwinder = Unwinder(path.block, {check: [*exit.block.captures()] for check, (exit, _) in exits.items()})
        handed: list[Value] = [
            *unwinder.run(
                path.block.ops,
                lambda check: unwinder.copy(exits[check][0].block),
                lambda: list(map(unwinder.value, path.block.results)),
            )
        ]
        for k in changed:
            storages[k].put(handed.pop(0))
        tracer().origins.update(dict.fromkeys(set(handed).difference(tracer().origins), path.site))
        outcome, *values = join.build(lambda _: handed.pop(0))
        assign_all(slots, values)
        if outcome is DEAD:
            builder().add(Check((-1,), "RuntimeError"))  # never reached
            raise Fails
        return outcome, sorted(set(live(outcomes)))
