"""The Python side of a trace: when each object was made, where in the program it is, and the limits on its size.

A change that slots cannot describe, such as growing a list, moves the container to run time (`growing/`). Failing
that, it makes the regions around it unroll.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ...ir import I64, Block, Check, Constant, Location, Op, Type, UnsupportedError, Value, errors
from ...ir.core import record
from ...ir.signature import Signature
from ..arrays.scalars import OUTGROWN
from ..trace.active import LONGEST, Trace, TraceBuilder, current
from ..trace.raised import place
from ..trace.refusals import NeedsUnrolling, NeedsValue, too_large, unsupported
from ..trace.region import clock, opened_since
from ..trace.stand_in import StandIn

if TYPE_CHECKING:
    from ..capture.inputs import Inputs
    from ..capture.outside_objects import Outside

# Limits on one compilation. They are far above real use, and stop a runaway early.
MAX_UNROLLED = 10_000  # iterations of one loop
MAX_STATEMENTS = 200_000  # after unrolling and inlining
MAX_OPERATIONS = 200_000
MAX_NESTING = 48  # of regions, and of calls
# Loops with no more iterations than this, all told, are unrolled rather than made to keep a container at run time.
SHORT = 16
# What becomes of a container from outside at run time.
APPENDED, COPIED = "appended", "copied"

# When the objects that a program is given were made.
BEFORE_THE_CALL = -1
_FIRST_PARAM = -(1 << 40)


class Restart(BaseException):
    """Trace again from the top, knowing something new."""


class Fails(BaseException):
    """The program always raises here, and the operation that does so has been emitted."""


class CountingBuilder(TraceBuilder):
    count = 0
    # Finds the present line, where no evaluator keeps `location` up to date.
    locate: Callable[[], Location | None] | None = None

    def append(self, op: Op) -> None:
        self.count += 1
        if self.count > MAX_OPERATIONS:
            raise too_large("operations", MAX_OPERATIONS)
        if self.locate:
            self.location = self.locate()
        super().append(op)
        trace = tracer()
        trace.open_ints.note(op, trace.hints)
        if isinstance(op, Check) and (handler := trace.handler_of(op)):
            handler.note(op)


class Draft:
    """A tracing of a loop's body in which the loops inside may be left rough. If one is, it cannot be kept."""

    is_rough = False


@record
class Growth:
    """What earlier attempts have found must be left until run time. Containers go by the places that make them."""

    # Those that live at run time, each with the regions that change it.
    causes: dict[Hashable, Sequence[Hashable]] = field(default_factory=dict)
    pools: dict[Hashable, Hashable] = field(default_factory=dict)
    outside: dict[int, Any] = field(default_factory=dict)  # by id, the containers from outside among those
    jumps: set[Hashable] = field(default_factory=set)  # the recursions and `try` statements that depend on data
    # By name, the lists and `bytes` from outside that each call reads afresh, and whether each has become an array.
    afresh: dict[str, bool] = field(default_factory=dict)
    spelt: set[str] = field(default_factory=set)  # those that are compiled in after all

    def spell_out(self) -> bool:
        """Compile in some of those, as a refusal may be for want of their values. False if none is left."""
        names = [name for name, is_an_array in self.afresh.items() if not is_an_array] or list(self.afresh)
        for name in names[-1:] if len(self.spelt) < SHORT else names:  # the last to be read is the likeliest cause
            self.spelt.add(name)
            del self.afresh[name]
        return bool(names)

    def forget(self, resolved: dict[Hashable, NeedsValue]) -> bool:
        """Give up what may not be needed, now that these are resolved. True if there was any."""
        stale = [at for at, sites in self.causes.items() if not resolved.keys().isdisjoint((at, *sites))]
        for at in stale:
            del self.causes[at]
        return bool(stale)


class Tracer(Trace):
    """A trace of Python code."""

    inputs: Inputs
    outside: Outside

    def __init__(self, static: dict[Hashable, NeedsValue], growth: Growth) -> None:
        super().__init__()
        self.builder: CountingBuilder = CountingBuilder()
        self._top, self._top_facts = self.builder.block, self.builder.facts
        # The loops and branches to resolve while tracing, each with the reason.
        self.static = static
        self.growth = growth
        self.birthplaces: dict[int, tuple[Hashable, ...]] = {}  # by the id of a container
        self.counts: dict[Hashable, int] = {}  # of the loops for which that is known
        # For `growing/`: its pools, their vectors, and a number for each kind of item.
        self.pools: dict[Hashable, Any] = {}
        self.vectors: list[Any] = []
        self.views: dict[int, Any] = {}  # by rank, a table of the views that containers hold
        self.viewed: dict[Any, None] = {}  # the storages that they are views of
        self.packed: dict[Any, Any] = {}  # for a column of a container from outside, how to get what it was made of
        self.stored_floats: set[Any] = set()  # those read from containers, which do not keep their identity
        self.shared_arrays: Any = None  # once results are being made: how to find an array by its serial number
        self.tags: dict[Hashable, int] = {}
        # The loop or branch that made each parameter and result of a region.
        self.origins: dict[Value, Hashable] = {}
        # For each loop whose first iteration had to be traced apart, what its variables were like on entry.
        self.peeled: set[Hashable] = set()
        # The conditions that each block is traced under, and whether each is true there.
        self._assumed: dict[Block, list[tuple[Value, bool]]] = {}
        self.draft: Draft | None = None
        self.peels = 0  # how many of the open loops have their first iteration apart
        self.lessons: Any = None  # of the innermost loop; see `control/guesses.py`
        self.unrollings: list[Any] = []  # the loops that are being unrolled; see `pace.py`
        self.loops = 0  # how many bodies of loops have been traced
        # The place in the program: a node, and the site of the call that it is in.
        self.site: Hashable = None
        self.calls = self.statements = self.stores = 0
        self.raises = 0  # how many `assert`s, and `if`s that may end in `raise`, have been traced
        self.may_leave_generator = False  # whether the loop over the running generator has a `break` or a `return`
        self.signature = Signature(0, ())
        # What code without source sees of each object, by id.
        self.proxies: dict[int, Any] = {}
        self.sourceless: Any = None  # the globals of such code, while it runs
        self.is_ahead = False  # whether an item is being taken for a loop that data may have ended
        self.is_raising = False  # whether the operand of a `raise` is being evaluated
        self.advanced: list[Any] = []  # the iterators that have been, in order
        self.handling: BaseException | None = None  # the exception whose handler is running
        self.activations: list[Any] = []  # the calls that are under way; see `evaluator/recursions.py`
        # For each open `try` or the like, the errors that it takes, and its handler unless it cannot take a check's.
        self.handlers: list[tuple[Any, tuple[type[BaseException], ...]]] = []
        self.cached: set[int] = set()  # the ids of functions that are traced without their caches
        # By id: an exception that the program made, and how to make it again at call time.
        self.exceptions: dict[int, tuple[BaseException, Any]] = {}
        # By id: the outside objects that are keys of dicts or items of sets.
        self.keys: dict[int, Any] = {}
        # For `evaluator/followed_calls.py`: the function being compiled, and whether an open call may go to the host.
        self.root: Any = None
        self.following_until: int | None = None  # if so, the count of `statements` at which it does
        self.constructors: dict[int, Hashable] = {}  # by id: the call that made each object of a library's class
        self.probed: dict[Any, Any] = {}  # what each result of a host call was when that was tried
        # For `control/identities.py`: the containers that joins made, by id, and the outside ones that they may be.
        self.joined: dict[int, Any] = {}
        self.numbered: dict[Any, int] = {}
        self.serials: dict[int, int] = {}  # by id, for those that the program made
        self._package: str | None = None
        # Holding each object keeps its id its own.
        self._births: dict[int, tuple[Any, int]] = {}
        self._frozen: dict[int, tuple[Any, Hashable]] = {}

    def file_of(self, fn: Any) -> str | None:
        """The file to report for a function's lines. Inside a library, the caller's line is of more use."""
        file, package = fn.__code__.co_filename, str(fn.__globals__.get("__name__")).partition(".")[0]
        self._package = self._package or package
        return None if package != self._package and "site-packages" in file else file

    def param(self, type: Type, name: str) -> Value:
        """A new parameter of the function, even from inside a region."""
        value = Value(type, name)
        value.order = (_FIRST_PARAM + len(self._top.params), 0)  # before all that could be defined from it
        self._top.params += (value,)
        return value

    def position(self, param: Value) -> int:
        return param.order[0] - _FIRST_PARAM

    def constant(self, data: np.ndarray) -> Value:
        """A constant that is in scope everywhere."""
        op = Constant(data).defining([Value(Type(data.dtype, data.shape))])
        self._top.ops.insert(self.guards, op)
        return op.result

    def size_param(self, name: str) -> Value:
        value = self.param(Type(I64), name)
        self._top_facts.assume(value.size)
        self.limits[value] = LONGEST
        return value

    def assume(self, condition: Value, truth: bool) -> None:
        self.builder.assume(condition, truth)
        self._assumed.setdefault(self.builder.block, []).append((condition, truth))

    def assumptions(self) -> list[tuple[Value, bool]]:
        blocks = {self.builder.block, self._top, *(region.block for region in opened_since(BEFORE_THE_CALL))}
        return [assumed for block in blocks for assumed in self._assumed.get(block, ())]

    @contextlib.contextmanager
    def handled_by(self, handler: Any, kinds: tuple[type[BaseException], ...]) -> Iterator[None]:
        self.handlers.append((handler, kinds))
        try:
            yield
        finally:
            self.handlers.pop()

    def handler_of(self, error: Check | type[BaseException]) -> Any:
        """The handler that takes an error at run time, if any. None takes one that Python would not raise."""
        if isinstance(error, Check):
            if not self.handlers or error.error in ("Guard", "UnsupportedError") or error.message == OUTGROWN:
                return None
            error = errors.ERRORS[error.error]
        return next((handler for handler, kinds in self.handlers[::-1] if issubclass(error, kinds)), None)

    @contextlib.contextmanager
    def giving_up(self, site: Hashable, blame: Callable[[NeedsValue], Any]) -> Iterator[None]:
        """After a refusal that nothing else is to blame for, start again and do without the region at `site`."""
        try:
            yield
        except UnsupportedError as error:
            if isinstance(error, NeedsValue) and any(other not in self.static for other in blame(error)):
                raise
            self.static[site] = cause = NeedsUnrolling(getattr(error, "why", str(error)), "")
            cause.args, vars(cause)["_tensorc_location"] = error.args, place(error)
            raise Restart from None

    def made(self, thing: Any) -> Any:
        """Note that a mutable object exists from now on."""
        if id(thing) not in self._births:
            self._births[id(thing)] = thing, next(clock)
        return thing

    def born(self, thing: Any) -> int:
        return self._births.get(id(thing), (None, BEFORE_THE_CALL))[1]

    def freeze(self, container: Any, site: Hashable) -> None:
        """Refuse changes to a container that may or may not be the same object as another."""
        self._frozen[id(container)] = container, site

    def frozen_at(self, container: Any) -> list[Hashable]:
        return [*self._frozen.get(id(container), ())[1:]]

    def are_short(self, sites: Sequence[Hashable]) -> bool:
        return bool(sites) and math.prod(self.counts.get(site, math.inf) for site in set(sites)) <= SHORT

    def grow(self, container: Any, sites: Sequence[Hashable], error: NeedsValue | None = None) -> None:
        """Start again with `container` at run time, unless that has failed or the `sites` had better unroll."""
        places = self.birthplaces.get(id(container), ())
        if causes := [self.static[at] for at in places if at in self.static]:
            if error is not None:
                error.args, error.why = causes[0].args, causes[0].why
                vars(error)["_tensorc_location"] = place(causes[0])
        elif set(places) - set(self.growth.causes) and not (self.are_short(sites) or None in self.frozen_at(container)):
            self.growth.causes |= dict.fromkeys(places, tuple(site for site in sites if site not in self.static))
            raise Restart

    def grow_outside(
        self, x: Any, sites: Sequence[Hashable], error: NeedsValue | None = None, mode: str = COPIED
    ) -> None:
        """`grow`, for the stand-in of a container from outside. See `evaluator/outside_containers.py`."""
        self.growth.outside.setdefault(id(x.example), x)
        self.birthplaces[id(x)] = ((mode, id(x.example)),)
        self.grow(x, sites, error)

    def check_not_frozen(self, container: Any) -> None:
        if self.frozen_at(container):
            kind = container.python_type if isinstance(container, StandIn) else type(container)
            raise NeedsUnrolling(
                f"this {kind.__name__} is changed, but which object it is depends on a branch or a loop",
                "build a new one instead of changing it",
                sites=[self._frozen[id(container)][1]],
            )

    def restructure(self, thing: Any, what: str) -> None:
        """Allow a change to `thing` that cannot be undone. `what` says which."""
        self.check_not_frozen(thing)
        if sites := [region.site for region in opened_since(self.born(thing))]:
            raise NeedsUnrolling(
                f"{what} inside a branch or a loop that depends on data",
                "make an array beforehand and assign to its elements",
                sites=sites,
            )


def tracer() -> Tracer:
    return cast(Tracer, current())


def check_unrolled(count: int, site: Hashable = None) -> None:
    if count > MAX_UNROLLED:
        cause = tracer().static.get(site)
        raise unsupported(
            f"this loop has to be unrolled, and has more than {MAX_UNROLLED} iterations"
            + (f" (on line {line.line}, {cause.why})" if cause and (line := place(cause)) else ""),
            "loop over a range or an array, and keep the results in an array rather than a list",
        )
