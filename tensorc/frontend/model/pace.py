"""Foresees that unrolling or inlining will pass the limits on a program. Tracing all the way takes some 20 s."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from ..trace.refusals import unsupported
from .python_trace import MAX_OPERATIONS, MAX_STATEMENTS, tracer

# Statements and operations together, some 3 s of them. A loop that has made fewer is not judged.
JUDGED_FROM = 30_000
DEEP = 10  # levels of a recursion; a tree of modules has fewer
DEEP_PEELS = 7
_COUNTED = "statements", "operations"


class Unrolling:
    """A loop that is being unrolled. `remaining()` is how many iterations follow the present one, or 0 if unknown."""

    def __init__(self, remaining: Callable[[], int]) -> None:
        self.remaining, self.begun, self.start = remaining, 0, work()

    def begin_iteration(self) -> None:
        if sum(now := work()) >= JUDGED_FROM:
            for loop in tracer().unrollings:
                loop._judge(now)
        self.begun += 1

    def _judge(self, now: tuple[int, int]) -> None:
        if sum(now) - sum(self.start) < JUDGED_FROM:
            return
        for what, limit, start, done in zip(_COUNTED, (MAX_STATEMENTS, MAX_OPERATIONS), self.start, now):
            if done + (done - start) * self.remaining() // self.begun > limit:
                raise unsupported(
                    f"at the pace of this loop, the program would have more than {limit} {what} after unrolling",
                    "loop over ranges or arrays, which do not unroll, or compile it in parts",
                )


def judge_recursion(depth: int, start: tuple[int, int]) -> None:
    """Nothing tells how wide a recursion will be, but one this large and deep doubles at each level, or nearly."""
    if depth > DEEP and sum(work()) - sum(start) >= JUDGED_FROM:
        reason = f"this recursion has to be inlined, and has more than {JUDGED_FROM} statements and operations"
        raise unsupported(reason, "write it as a loop over ranges or arrays")


def judge_peeling(depth: int) -> None:
    """Each loop that has its first iteration apart doubles the code inside it."""
    if depth > DEEP_PEELS and sum(work()) >= JUDGED_FROM:
        reason = f"more than {DEEP_PEELS} nested loops change a variable's rank or type in their first round"
        raise unsupported(reason, "start each total as what it becomes, as with np.zeros_like")


def work() -> tuple[int, int]:
    trace = tracer()
    return trace.statements, trace.builder.count


@contextlib.contextmanager
def unrolling(remaining: Callable[[], int]) -> Iterator[Unrolling]:
    loops = tracer().unrollings
    loops.append(Unrolling(remaining))
    try:
        yield loops[-1]
    finally:
        loops.pop()
