"""Branches and loops on traced values, as IR regions.

Both trace their bodies from the state before them, and then join whatever changed. A loop is traced again until
the forms of what it carries stay the same; that is usually at once, since numbers that it assigns start out unknown.
While a loop is still finding its forms, the nests inside it are traced only once, or the work would double with
each level.

Some programs need a value while they are traced, say to index a list. `blame` finds the regions that hid it, and
those are then resolved in Python: a loop unrolls, and a branch on sizes becomes a guard. If a loop that is still
open holds them all, only that is traced again.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from ...ir import (
    BOOL,
    Block,
    Cast,
    Check,
    Constant,
    Elementwise,
    If,
    Iota,
    Loop,
    Size,
    Type,
    Value,
    constant_of,
    sizes,
)
from ...ir.elementwise import FUNCTIONS
from ..arrays.conversion import lift
from ..arrays.scalars import at_least, weak
from ..model.pace import judge_peeling, unrolling
from ..model.python_trace import BEFORE_THE_CALL, MAX_NESTING, MAX_UNROLLED, Draft, Fails, check_unrolled, place, tracer
from ..model.slots import DEAD, Slot
from ..model.stand_ins import TaggedUnion, describe, narrowed
from ..trace.active import builder
from ..trace.conditions import all_of, negate, true
from ..trace.raised import caught
from ..trace.refusals import NeedsUnrolling, NeedsValue
from ..trace.region import Region, clock, opened_since
from ..trace.storage import Storage
from .deferred_mirrors import DeferredMirrors
from .guesses import Guesses, Lesson, Lessons, is_numeric
from .join import Join
from .phi_forms import Choice, NextPhi

# Whether a slot may be read later. It is asked at the end of each path.
Liveness: TypeAlias = Callable[[Slot], bool]

MAX_TRACINGS = 16
MAX_PEELED = 2
# Branches of up to this many cheap scalar operations are both computed, and `where` picks the results.
MAX_SPECULATED = 8


def always(slot: Slot) -> bool:
    return True


def nothing() -> None:
    return None


class Path(Region):
    """A region, and how tracing it ended."""

    result: Any = DEAD
    failed = False

    def run(self, body: Callable[[], Any]) -> Path:
        trace = tracer()
        if trace.depth >= MAX_NESTING:
            raise too_deep()
        with self.open():
            try:
                self.result = narrowed(body())
            except Fails:
                self.failed = True
            except Exception as error:  # it is the program's, but only if it gets here
                trace.fail(caught(error))
                self.failed = True
        return self

    def sample(self, slots: Iterable[Slot], is_live: Liveness) -> dict[Slot, Any]:
        with self.open():
            return {slot: narrowed(slot.get()) for slot in slots if not self.failed and is_live(slot)}

    @property
    def changed(self) -> list[Storage]:
        return [s for s, old in self.storages.items() if self.left[s] is not self.params.get(s, old)]


def too_deep() -> Exception:
    sites = [region.site for region in opened_since(BEFORE_THE_CALL)]
    return NeedsUnrolling(
        f"calls, branches and loops nest too deeply (the limit is {MAX_NESTING}), as recursion on data would",
        "write a recursion as a loop, and a long `elif` or `match` as a table",
        sites=sites,
    )


def new_phis(made: list[Value], site: Hashable) -> NextPhi:
    def next_phi(type: Type) -> Value:
        made.append(Value(type))
        tracer().origins[made[-1]] = site
        return made[-1]

    return next_phi


def _append_before(position: int, op: If | Loop) -> None:
    """A region's results are known only once values are built of them, which may have taken operations."""
    builder().append(op)
    ops = builder().block.ops
    ops.insert(position, ops.pop())


def assign_all(slots: Iterable[Slot], values: Iterable[Any]) -> None:
    for slot, value in zip(slots, values, strict=True):
        if value is not DEAD:
            slot.update(value)


# Branches


def branch(
    site: Hashable,
    condition: Value,
    then: Callable[[], Any],
    otherwise: Callable[[], Any] = nothing,
    is_live: Liveness = always,
) -> Any:
    """`then() if condition else otherwise()`."""
    tracer().open_ints.want(condition)
    known = decide(condition, site) if site in tracer().static else constant_of(condition)
    if known is not None:
        return then() if known else otherwise()

    def assuming(truth: bool) -> Any:
        tracer().assume(condition, truth)
        return then() if truth else otherwise()

    paths = []
    for truth in (True, False):
        paths.append(Path(site).run(lambda: assuming(truth)))
        if paths[-1].failed:
            _emit_failure(condition if truth else negate(condition), paths[-1].block)
            return assuming(not truth)
    return _join_branches(site, condition, paths, is_live)


def _emit_failure(condition: Value, block: Block) -> None:
    """Nothing joins after a branch that raises, so the other one needs no region."""
    b = builder()
    *others, last = block.ops
    if (
        isinstance(last, Check)
        and all(isinstance(op, Constant | Iota) for op in others)
        and not tracer().handler_of(last)
    ):
        location, b.location = b.location, last.location
        b.check_true(negate(condition), last.error, last.message, last.details)
        b.location = location
    else:
        b.append(If(condition, block, Block()))


def _join_branches(site: Hashable, condition: Value, paths: Sequence[Path], is_live: Liveness) -> Any:
    slots = list({**paths[0].slots, **paths[1].slots})
    ends = [path.sample(slots, is_live) for path in paths]
    samples = [[path.result for path in paths], *([end.get(slot, DEAD) for end in ends] for slot in slots)]
    join = Join(site, paths[0].born, [path.open for path in paths], samples)
    storages = list(dict.fromkeys(paths[0].changed + paths[1].changed))
    for number, path in enumerate(paths):
        with path.open():
            path.block.results = (*[storage.carry() for storage in storages], *join.leaves(number))
    then, otherwise = (path.block for path in paths)
    if _is_cheap(then) and _is_cheap(otherwise):
        builder().block.ops += then.ops + otherwise.ops
        picked = [_select(site, condition, a, b) for a, b in zip(then.results, otherwise.results)]
        result, *values = join.build(lambda _: picked.pop(0))
    else:
        results = [Value(storage.carry().type) for storage in storages]
        for storage, value in zip(storages, results):
            storage.put(value)
        position = len(builder().block.ops)
        result, *values = join.build(new_phis(results, site))
        _append_before(position, If(condition, then, otherwise).defining(results))
    assign_all(slots, values)
    return result


def _is_cheap(block: Block) -> bool:
    work = [op for op in block.ops if not isinstance(op, Constant)]
    return (
        len(work) <= MAX_SPECULATED
        and all(isinstance(op, Iota | Cast) or (type(op) is Elementwise and FUNCTIONS[op.fn].cost <= 2) for op in work)
        and not any(value.rank for value in (*block.results, *(op.result for op in block.ops)))
    )


def _select(site: Hashable, condition: Value, a: Value, b: Value) -> Value:
    """`where`, but a conjunction or disjunction stays one, since facts are learnt from those."""
    emit = builder().elementwise
    if a is b:
        return a
    if b is condition:
        return emit("bitwise_and", condition, a)
    if a.dtype == BOOL and constant_of(b) is not None:
        return emit("bitwise_or", negate(condition), a) if constant_of(b) else emit("bitwise_and", condition, a)
    if a.dtype == BOOL and constant_of(a) is not None:
        return emit("bitwise_or", condition, b) if constant_of(a) else emit("bitwise_and", negate(condition), b)
    picked = emit("where", condition, a, b)
    tracer().origins.setdefault(picked, site)
    return picked


def split(site: Hashable, x: Any, use: Callable[[Any], Any]) -> Any:
    """`use(x)`, by a branch for each option if `x` has several."""
    if type(x := narrowed(x)) is not TaggedUnion:
        return use(x)
    tags = sorted(x.options)
    low, high = tags[: len(tags) // 2], tags[len(tags) // 2 :]
    is_low = x.has(low[0]) if len(low) == 1 else builder().compare("less", x.tag.size, high[0])
    return branch(site, is_low, lambda: split(site, x.among(low), use), lambda: split(site, x.among(high), use))


# Loops


@dataclass
class Repeat:
    """A loop's body. `step(i)` traces iteration `i`, and gives the condition for there to be another."""

    site: Hashable
    step: Callable[[Any], Value]
    is_live: Liveness
    assigned: Sequence[Slot] = ()
    # Gets the finished body of a loop with no count, and may add checks to it.
    inspect: Callable[[Block], None] | None = None

    def run(self, count: Size | None, go: Value, peeled: int = 0) -> None:
        trace = tracer()
        trace.open_ints.want(go, *sizes.symbols(count or 0))
        if _is_false(go) or (count is not None and trace.proves(-count)):
            return
        if self.site in trace.static:
            return self._unroll_counted(count, go)
        if isinstance(count, int):
            trace.counts[self.site] = max(count, trace.counts.get(self.site, 0))
        entry = self.site, peeled, tuple(describe(slot.get()) for slot in self.assigned if self.is_live(slot))
        try:
            if entry not in trace.peeled and self._emit(count, go, entry if peeled < MAX_PEELED else None):
                return None
        except NeedsValue as error:
            _resolve_here(self.site, error)
            return self._unroll_counted(count, go)
        return self._peel(count, go, peeled)

    def unroll(self, items: Iterable[Any], go: Value, remaining: Callable[[], int]) -> None:
        with unrolling(remaining) as loop:
            for number, item in enumerate(items):
                check_unrolled(number + 1, self.site)
                loop.begin_iteration()
                go = branch((self.site, "go"), go, lambda: weak(self.step(item)), lambda: False, self.is_live)
                if _is_false(go := lift(go).read()):
                    return

    def _unroll_counted(self, count: Size | None, go: Value) -> None:
        if count is not None:
            with _because_of(self.site):
                count = tracer().pin(count, "the length of a loop that is unrolled")
            check_unrolled(count, self.site)
            return self.unroll(numbers := iter(range(count)), go, lambda: operator.length_hint(numbers))
        with unrolling(lambda: MAX_UNROLLED - loop.begun) as loop:
            while decide(go, self.site):
                check_unrolled((number := loop.begun) + 1, self.site)
                loop.begin_iteration()
                go = self.step(number)

    def _peel(self, count: Size | None, go: Value, peeled: int) -> None:
        """Trace the first iteration apart, since it changes a type: `total = 0` and then `total += row`."""
        trace = tracer()
        rest = replace(self, step=lambda i: self.step(i + 1))
        if count is not None and not trace.speculate(count - 1):
            if trace.speculate(-count):
                return
            go = all_of([go, builder().compare("greater", count, 0)])

        def first_then_rest() -> None:
            rest.run(None if count is None else at_least(count - 1), self.step(0), peeled + 1)

        doubles = not peeled and count != 1
        judge_peeling(trace.peels + doubles)
        trace.peels += doubles
        try:
            branch((self.site, peeled), go, first_then_rest, is_live=self.is_live)
        finally:
            trace.peels -= doubles

    def _emit(self, count: Size | None, go: Value, entry: Hashable) -> bool:
        """Emit the loop, unless it had better be peeled. Only a loop that may be has an `entry` to remember that by."""
        trace = tracer()
        around: Lessons = trace.lessons or Lessons([], ())
        lesson = around.recall((self.site, entry, len(trace.static), trace.guards))
        is_exact = not (trace.draft and trace.draft.is_rough)
        is_emitted = self._settle(count, go, entry, lesson)
        if is_exact:
            around.keep(lesson)
        return is_emitted

    def _settle(self, count: Size | None, go: Value, entry: Hashable, lesson: Lesson) -> bool:
        """Trace the body until what it carries keeps its form."""
        trace, start, outer = tracer(), next(clock), tracer().draft
        carried = [slot for slot in self.assigned if self.is_live(slot)]
        before = {slot: slot.get() for slot in carried if is_numeric(slot.get())}
        paths: list[Any] = [contextlib.nullcontext, contextlib.nullcontext]
        guesses = Guesses(before, lesson)
        ends = [before, guesses.values]

        def joined() -> Join:
            return Join(self.site, start, [*paths], [[end.get(slot, DEAD) for end in ends] for slot in before])

        loop, join, fits = self, joined(), False
        for _ in range(MAX_TRACINGS):
            draft, loops = outer or (None if fits else Draft()), trace.loops
            body = _Body(loop, count, join, list(before), draft, inner := Lessons(lesson.inner, carried))
            before.update({slot: slot.get() for slot in body.path.slots if self.is_live(slot)})
            lesson.inner = inner.learnt(before) if loop is self else lesson.inner
            paths.append(body.path.open)
            ends.append(body.path.sample(before, self.is_live))
            is_misled = guesses.correct(ends[2:])
            join = joined()
            if entry and (causes := _causes_of_peeling(join, list(before), outer)):
                if any(slot in self.assigned for slot in causes):
                    trace.peeled.add(entry)
                return False
            fits = not is_misled and body.fits(join, list(before))
            if fits and (outer or not (draft and draft.is_rough)):
                body.emit(join, list(before), go)
                return True
            if outer and trace.loops > loops + 1:
                # The loop around will be traced again, and until then a body that does nothing has these forms too.
                outer.is_rough, loop = True, replace(self, step=lambda _: go, inspect=None)
        raise NeedsUnrolling("what this loop carries keeps changing form", "give it one form", sites=[self.site])


def _causes_of_peeling(join: Join, slots: list[Slot], outer: Draft | None) -> list[Slot]:
    causes = []
    for slot, choices in zip(slots, join.choices):
        is_settled = any(choice.is_settled_by_peeling for choice in choices)
        if any(choice.has_array_conflict for choice in choices) or (is_settled and not outer):
            causes.append(slot)
        elif is_settled and outer:  # its type on entry may be only a guess, and a tag will do for now
            outer.is_rough = True
    return causes


def _is_false(condition: Value) -> bool:
    return constant_of(condition) is not None and not constant_of(condition)


class _Body:
    """One tracing of a loop's body, with `slots` carried in the forms that `join` has."""

    def __init__(
        self, loop: Repeat, count: Size | None, join: Join, slots: list[Slot], draft: Draft | None, lessons: Lessons
    ) -> None:
        self.site, self.count, self.slots, self.key = loop.site, count, slots, join.key
        self.inspect = loop.inspect
        self.params: list[Value] = []
        trace = tracer()

        def iteration() -> Value:
            index = trace.loop_index(count)
            trace.origins[trace.builder.block.params[0]] = self.site
            self.tops = dict(zip(slots, join.build(new_phis(self.params, self.site))))
            assign_all(slots, self.tops.values())
            self.arrays = {k: array.storage for k, array in enumerate(join.aliases.arrays)}
            return loop.step(index)

        trace.loops += 1
        outer, trace.draft, trace.lessons = (trace.draft, trace.lessons), draft, lessons
        try:
            self.path = Path(self.site, is_loop=True).run(iteration)
        finally:
            trace.draft, trace.lessons = outer

    def fits(self, join: Join, slots: list[Slot]) -> bool:
        """Whether `join` has the forms that were assumed. A further slot must keep its value."""
        (forms, links), (assumed, assumed_links) = join.key, self.key
        return forms == assumed + ["kept"] * (len(slots) - len(self.slots)) and links == assumed_links

    def emit(self, join: Join, slots: list[Slot], go: Value) -> None:
        trace, path, last = tracer(), self.path, len(join.paths) - 1
        init = list(join.leaves(0))
        with path.open():
            handed = list(join.leaves(last))
            again = true() if path.failed else path.result
            finals = [storage.carry() for storage in path.params]
        deferred = DeferredMirrors(path, path.changed, join, self.arrays)
        conditional = self.count is None or not (constant_of(go) and constant_of(again))
        flag = [Value(Type(BOOL))] * conditional
        path.block.params += (*flag, *path.params.values(), *self.params)
        path.block.results = (*[again] * conditional, *finals, *handed)
        if self.inspect and not path.failed:
            with path.open():
                self.inspect(path.block)
        init = [*[go] * conditional, *(path.storages[storage] for storage in path.params), *init]

        results = [Value(param.type) for param in (*flag, *path.params.values())]
        ends = dict(zip(path.params, results[conditional:]))
        runs = constant_of(go) and (self.count is None or trace.proves(self.count - 1))
        more_init, more_results = deferred.carry()
        position = len(trace.builder.block.ops)
        values = join.build(new_phis(results, self.site), only_path=last if runs else None)
        loop = Loop(self.count, (*init, *more_init), path.block, conditional)
        _append_before(position, loop.defining(results + more_results))

        def ran() -> Value:
            if self.count is None or trace.proves(self.count - 1):
                return go
            return all_of([go, trace.builder.compare("greater", self.count, 0)])

        if self.count is not None and not conditional:
            rows = zip(join.forms, values, map(self.tops.get, slots))
            values = [form.after_counted_loop(x, top, self.count) for form, x, top in rows]
        forms = zip(join.forms, values)
        assign_all(slots, [form.after_loop(x, ran) if isinstance(form, Choice) else x for form, x in forms])
        for storage in path.changed:
            if storage in deferred.holders:
                deferred.copy_to(storage)
            else:
                storage.put(ends[storage])


# Doing without a region


@contextlib.contextmanager
def _because_of(site: Hashable) -> Any:
    """If a region cannot be done without either, the error to report is the one that asked for that."""
    try:
        yield
    except NeedsValue as error:
        cause = tracer().static[site]
        error.args, error.why = cause.args, cause.why
        vars(error)["_tensorc_location"] = place(cause)
        raise


def _resolve_here(site: Hashable, error: NeedsValue) -> None:
    """Mark the regions that `error` blames, if the loop at `site` is the outermost. Otherwise pass it on."""
    sites = blame(error)
    if site not in sites or any(region.site in sites for region in opened_since(BEFORE_THE_CALL)):
        raise error
    for blamed in sites:
        tracer().static.setdefault(blamed, error)


def decide(condition: Value, site: Hashable) -> bool:
    with _because_of(site):
        return tracer().truth(condition, "a condition")


def blame(error: NeedsValue) -> list[Hashable]:
    """The regions without which `error` might not arise. There are none if the value comes from data."""
    trace = tracer()
    sites = list(getattr(error, "sites", ()))
    pending, seen = list(error.symbols), set()
    while pending:
        value = pending.pop()
        if value in seen or value in trace.hints:
            continue
        seen.add(value)
        if value in trace.origins:
            sites.append(trace.origins[value])
        elif isinstance(value.op, Constant | Iota | Elementwise | Cast):
            pending += value.op.operands
        else:
            return []
    return sites
