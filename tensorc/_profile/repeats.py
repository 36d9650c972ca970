"""New code starts with cold caches and sleeping threads. So a brief call is made again, where nobody could tell.

The repeats come in rounds. Within one, calls follow each other at once, and the timers sample them as they would the
steps of a loop. So neither the clock's own time nor the profile's bookkeeping counts, however brief the call.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from ..ir import ExternalCall, Function, If, Loop
from ..ir import signature as sig
from ..passes.analysis.effects import nested, written_by

SECONDS, ROUND_SECONDS = 0.1, 0.001
MOST, MOST_COPIED = 1000, 1 << 29
Round = tuple[list[Any], int]  # arguments, and how many calls they are good for


def arguments(given: list[Any], signature: sig.Signature, loops: Function) -> Iterator[Round]:
    """Those for the repeats, with copies of what is written. Call this before the real call changes that."""
    sources = [step.source for step in signature.steps if isinstance(step, sig.ArrayInput) and step.written]
    written = {source.position for source in sources if isinstance(source, sig.Argument)}
    is_seen = signature.hosts or signature.effects or len(written) < len(sources)
    if is_seen or sum(given[k].nbytes for k in written) > MOST_COPIED:
        return iter(())

    def copied(args: list[Any]) -> list[Any]:
        return [x.copy("K") if k in written else x for k, x in enumerate(args)]

    def for_a_while(start: list[Any], needs_new_copies: bool) -> Iterator[Round]:
        end = time.perf_counter() + SECONDS
        for count in range(MOST):
            if count < 3 or time.perf_counter() < end:
                yield (copied(start), 1) if needs_new_copies else (start, MOST)

    return for_a_while(copied(given), _steers_by_what_it_writes(loops))


def _steers_by_what_it_writes(loops: Function) -> bool:
    """Whether a call on its own output might take another time, as a solver that has converged does."""
    changed = set(loops.writes)
    for op in loops.body.ops:
        if not changed.isdisjoint(op.uses):
            if any(isinstance(x, If | ExternalCall) or (isinstance(x, Loop) and x.conditional) for x in nested(op)):
                return True
            changed |= {*op.results, *written_by(op)}
    return False
