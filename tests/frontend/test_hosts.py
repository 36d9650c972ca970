"""A host function's results arrive intact, and neither it nor compiled code sees stale state."""

import collections
import contextlib
import contextvars
import copy
import dataclasses
import functools
import gc
import io
import logging
import operator
import pickle
import queue
import sys
import types
import weakref

import numpy as np
import pytest

import tensorc
from tensorc import UnsupportedError
from tensorc.frontend.calltime.reachability import Reach
from tests.conformance.isolate import run_isolated
from tests.scripts import python, script

X = np.arange(4.0)


# Results


def test_a_result_that_is_used_needs_a_spec():
    converged = tensorc.host(lambda x: bool(x.sum() > 3))
    with pytest.raises(UnsupportedError, match=r"(?s)returned a bool .* no result spec.*converged\(x\)"):
        tensorc.compile(lambda x: x if converged(x) else -x)(X)


def test_a_result_that_is_dropped_or_none_needs_no_spec():
    out = io.StringIO()
    write, flush = tensorc.host(out.write), tensorc.host(out.flush)

    def fn(x):
        write(f"{x[1]}")
        return flush()

    exec("def without_source(x): write('!')", names := {"write": write})
    assert tensorc.compile(fn)(X) is tensorc.compile(names["without_source"])(X) is None
    assert out.getvalue() == "1.0!"


def test_a_result_is_dropped_by_any_way():
    out = io.StringIO()
    write = tensorc.host(out.write)

    class Log:
        def add(self, text):
            return write(text)

    def fn(x, log):
        _ = write("a")
        log.add("b")
        x[0] < 1 and write("c")
        [write(text) for text in "de"]
        unused = write("f") if x[0] < 1 else log.add("?")  # noqa: F841

    tensorc.compile(fn)(X, Log())
    assert out.getvalue() == "abcdef"
    for uses in (lambda log: log.add("a"), lambda log: ["a", "b"].sort(key=log.add), lambda log: write("a") or 1):
        with pytest.raises(UnsupportedError):
            tensorc.compile(uses)(Log())


@pytest.mark.parametrize(
    ("value", "spec", "error"),
    [
        (2**40, "i32[]", OverflowError),
        (np.array([3, -129]), "i8[2]", OverflowError),
        (-1, "u64[]", OverflowError),
        (np.uint64(2**63), "i64[]", OverflowError),
        (1e300, "f32[]", OverflowError),
        (70000, "f16[]", OverflowError),
        (complex(np.inf, 1e300), "complex64[]", OverflowError),
        (2**70, "i64[]", TypeError),
        (2.5, "i64[]", TypeError),
        (1j, "f64[]", TypeError),
        (2, "bool[]", TypeError),
        (None, "f64[]", TypeError),
    ],
)
def test_a_result_that_does_not_fit_is_an_error(value, spec, error):
    give = tensorc.host(lambda: value, result=spec)
    with pytest.raises(error, match="was expected"):
        tensorc.compile(lambda: give())()


@pytest.mark.parametrize(
    ("value", "dtype"), [(255, "uint8"), (-(2**31), "int32"), (0.1, "float32"), (np.inf, "float16")]
)
def test_a_result_that_fits_is_converted(value, dtype):
    give = tensorc.host(lambda: value, result=f"{dtype}[]")
    np.testing.assert_array_equal(tensorc.compile(lambda: give())(), np.array(value, dtype), strict=True)


def test_each_number_of_a_tuple_is_checked():
    give = tensorc.host(lambda x, *, scale: (x, x * scale), result=("f64[]", "f32[]"))
    compiled = tensorc.compile(lambda x: give(x, scale=np.float64(2) if x > 1 else np.float64(4)))
    assert compiled(0.5) == (0.5, 2)
    with pytest.raises(OverflowError, match="was expected"):
        compiled(1e300)


# Arguments


@dataclasses.dataclass
class State:
    w: np.ndarray
    steps: int = 0

    def __call__(self):
        self.steps += 1

    def whole(self):
        return dataclasses.asdict(self)

    def count(self):
        return self.steps


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda x: {"a": 1}, lambda d: d.update(a=2)),
        (lambda x: {"a": ([x],)}, lambda d: d["a"][0].clear()),
        (lambda x: [1, 2], lambda items: items.reverse()),
        (lambda x: {1}, lambda items: items.add(2)),
        (lambda x: collections.deque(), lambda items: items.append(2)),
        (lambda x: State(x), lambda state: state()),
        (lambda x: State(x).__call__, lambda method: method()),
        (lambda x: types.SimpleNamespace(), lambda state: setattr(state, "a", 1)),
    ],
)
def test_a_change_to_what_compiled_code_made_is_refused(make, change):
    call = tensorc.host(change)
    with pytest.raises(UnsupportedError, match="of which it has only a copy"):
        tensorc.compile(lambda x: call(make(x)))(X)


STAMPED = []


@tensorc.host
def stamp(record):
    record["time"] = len(STAMPED)
    record.get("more", []).append(0)
    STAMPED.append(record)


def test_a_container_that_nothing_reads_again_may_be_changed():
    def fn(x):
        stamp({"loss": x[1], "more": [1]})
        for k in range(2):
            record = {"loss": x[2]}
            record["k"] = k
            stamp(record=record)

    STAMPED.clear()
    tensorc.compile(fn)(X)
    assert [{"loss": 1, "more": [1, 0], "time": 0}, *({"loss": 2, "k": k, "time": k + 1} for k in (0, 1))] == STAMPED


def read_afterwards():
    record = {}
    stamp(record)
    return record


def given_again():
    record = {}
    for _ in range(2):
        stamp(record)


def held_in_a_literal():
    more = []
    stamp({"more": more})
    return more


@pytest.mark.parametrize("fn", [read_afterwards, given_again, held_in_a_literal])
def test_one_that_is_read_again_may_not(fn):
    with pytest.raises(UnsupportedError, match="of which it has only a copy"):
        tensorc.compile(fn)()


@pytest.mark.parametrize("x", [X, np.array(1.0)], ids=["vector", "0-d"])
def test_arrays_are_read_only(x):
    clear = tensorc.host(lambda x: x.fill(0))
    with pytest.raises(ValueError, match="read-only"):
        tensorc.compile(lambda x: clear(x))(x)


def test_an_outside_object_is_given_as_it_is():
    counter, totals = State(X), {}
    tick, note = tensorc.host(counter), tensorc.host(lambda given, x: given["in"].update(total=x.sum()))

    @tensorc.compile
    def fn(x, totals):
        tick()
        note({"in": totals}, x)

    fn(X, totals), fn(X + 1, totals)
    assert (counter.steps, totals) == (2, {"total": 10})


# What it can reach

CURRENT = State(np.zeros(2))


def through(make, use):
    return lambda state: (lambda holder: lambda: use(holder))(make(state))


def in_a_queue(state):
    (made := queue.Queue()).put(state)
    return made


def in_a_context(state):
    (made := contextvars.ContextVar("state")).set(state)
    return made


def imports():
    from tests.frontend import test_hosts

    return test_hosts.CURRENT.whole()


@contextlib.contextmanager
def decorated():
    yield vars(CURRENT)


def first(a, b):
    return a


def second(a, b):
    return b


def swapped(a, b, again=True):
    return swapped(b, a, False) if again else second(a, b)


READERS = {
    "vars": lambda state: lambda: np.savez(io.BytesIO(), **vars(state)),
    "getattr": lambda state: lambda: [getattr(state, name) for name in ("w", "steps")],
    "constant getattr": lambda state: lambda: (getattr(state, "w", 0), getattr(state, "steps", 0)),
    "special getattr": lambda state: lambda: getattr(state, "__dict__", 0),
    "given to a helper": lambda state: lambda: second(1, state),
    "given by keyword": lambda state: lambda: second(b=state, a=1),
    "given to either": lambda state: lambda: (second if X[1] else first)(1, state),
    "given to a variable": lambda state: lambda: [first(1, state) for first in [second]],
    "either given": lambda state: lambda: second(1, state or 2),
    "given on": lambda state: lambda: swapped(state, 1),
    "its dict": through(vars, lambda held: (held["w"], held["steps"])),
    "item": through(lambda state: {"a": [1, state]}, lambda held: held["a"][-1]),
    "dict": lambda state: lambda: state.__dict__,
    "pickle": lambda state: lambda: pickle.dumps(state),
    "text": lambda state: lambda: f"{state}",
    "method": lambda state: state.whole,
    "own method": lambda state: lambda: state.whole(),
    "partial": lambda state: functools.partial(copy.deepcopy, state),
    "default": lambda state: lambda state=state: repr(state),
    "helper": through(lambda state: [{"state": state}], operator.itemgetter(0)),
    "weak": through(weakref.ref, lambda reference: vars(reference())),
    "proxy": through(weakref.proxy, repr),
    "queue": through(in_a_queue, lambda held: held.get()),
    "context": through(in_a_context, lambda held: held.get()),
    "generator": through(lambda state: (vars(x) for x in [state]), next),
    "globals": lambda state: lambda: globals()["CURRENT"],
    "modules": lambda state: lambda: sys.modules[__name__],
    "eval": lambda state: lambda: eval("CURRENT"),
    "import": lambda state: imports,
    "decorated": lambda state: lambda: decorated().__enter__(),
}


def assigns(state, call):
    state.steps += 1
    call()


def writes(state, call):
    state.w -= 1
    call()


def assert_clash(way, step):
    with pytest.raises(UnsupportedError, match=r"both use `state\.(steps|w)`"):
        tensorc.compile(step).lower(CURRENT, tensorc.host(READERS[way](CURRENT)))


@pytest.mark.parametrize("step", [assigns, writes])
@pytest.mark.parametrize("way", READERS)
def test_what_compiled_code_changes_is_out_of_reach_by_any_way(way, step):
    run_isolated(assert_clash, way, step)  # some ways lead to every module, and this process has all the tests


@pytest.mark.parametrize(
    "change",
    [
        lambda state: setattr(state, "steps", 5),
        lambda state: vars(state).update(steps=5),
        lambda state: operator.attrgetter("w")(state).fill(5),
        lambda state: vars(state)["options"].update(skip=True),
    ],
)
def test_a_change_to_what_compiled_code_reads_is_noticed_by_any_way(change):
    state = types.SimpleNamespace(w=np.zeros(2), steps=0, options={})
    call = tensorc.host(lambda: change(state))

    def fn():
        call()
        return state.w + state.steps + ("skip" in state.options)

    with pytest.raises(UnsupportedError, match=r"both use `state\."):
        tensorc.compile(fn)()


def test_an_argument_is_out_of_reach_only_in_the_parts_that_are_used():
    count, dump = tensorc.host(lambda s: s.count(), result="i64[]"), tensorc.host(pickle.dumps)

    def step(state, call):
        state.w -= 1
        return call(state)

    assert tensorc.compile(step)(State(np.zeros(2), 3), count) == 3
    with pytest.raises(UnsupportedError, match=r"both use `state\.w`"):
        tensorc.compile(step)(State(np.zeros(2)), dump)


class Notes:
    def take(self, state, text):
        note(text, state=state)


def note(text, state):
    state.notes.append(text)


@pytest.mark.parametrize(
    "report",
    [
        lambda state: getattr(state, "verbose", True) and state.notes.append("a"),
        lambda state: hasattr(state, "verbose") or state.notes.append("a"),
        lambda state: note("A".lower(), state),
        lambda state: state.taker.take(state, "a"),
        lambda state: state is not None and isinstance(state, object) and note(type(state).__name__[7], state),
        lambda state: state.options["on"] and len(state.w) and note("a", state),
    ],
)
def test_only_the_parts_that_helpers_and_builtins_take_are_reached(report):
    state = types.SimpleNamespace(w=np.zeros(2), steps=0, notes=[], taker=Notes(), options={"on": True, "steps": 0})
    call = tensorc.host(lambda: report(state))

    @tensorc.compile
    def step():
        state.w += 1
        state.steps += 1
        state.options["steps"] += 1
        call()

    step(), step()
    assert (state.notes, state.steps, state.options["steps"], state.w[0]) == (["a", "a"], 2, 2, 2)


def among_many(make):
    held = make([State(np.zeros(2)) for _ in range(100)])
    return lambda: pickle.dumps(held), functools.partial(held.__setitem__, 50)


def in_a_library_object():
    held = queue.SimpleQueue()
    return lambda: held.empty(), held.put


def in_a_list_of_numbers():
    held = [1.0]
    return functools.partial(pickle.dumps, held), held.append


def by_a_new_helper():
    holder = types.SimpleNamespace(pick=first)
    return lambda: holder.pick(1, CURRENT), lambda state: setattr(holder, "pick", second)


def under_a_key():
    held = {}
    return lambda: held["a"] if X[0] else None, functools.partial(held.__setitem__, "a")


LATER = {
    "list": lambda: among_many(list),
    "deque": lambda: among_many(collections.deque),
    "dict": lambda: among_many(lambda items: dict(enumerate(items))),
    "library": in_a_library_object,
    "numbers": in_a_list_of_numbers,
    "helper": by_a_new_helper,
    "key": under_a_key,
}


@pytest.mark.parametrize("step", [assigns, writes])
@pytest.mark.parametrize("way", LATER)
def test_state_that_is_put_anywhere_within_reach_is_noticed(way, step):
    read, put = LATER[way]()
    call, compiled = tensorc.host(read), tensorc.compile(step)
    for _ in range(4):
        compiled(CURRENT, call)
    put(CURRENT)
    with pytest.raises(UnsupportedError, match="both use"):
        compiled(CURRENT, call)


def test_a_call_looks_only_at_what_is_new_and_holds_nothing_for_long(monkeypatch):
    held, state, visits = [State(np.zeros(2)) for _ in range(200)], State(np.zeros(2)), []
    call, compiled = tensorc.host(lambda: held[len(held) // 2]), tensorc.compile(writes)
    compiled(state, call), gc.collect(), compiled(state, call), compiled(state, call)
    visit = Reach._visit
    monkeypatch.setattr(Reach, "_visit", lambda reach, x, uses: visits.append(type(x)) or visit(reach, x, uses))
    gone, held[100] = weakref.ref(held[100]), np.ones(2)
    compiled(state, call), compiled(state, call)
    assert visits == [np.ndarray]
    gc.collect()
    assert gone() is None


@pytest.mark.parametrize("step", [assigns, writes])
def test_state_that_comes_within_reach_later_is_noticed(step):
    state, watched = State(np.zeros(2)), [State(np.zeros(2)) for _ in range(100)]
    call, compiled = tensorc.host(lambda: pickle.dumps(watched)), tensorc.compile(step)
    compiled(state, call), compiled(state, call)
    assert compiled.compilations <= 2
    for given in (watched[50], state):
        with pytest.raises(UnsupportedError, match="both use"):
            compiled(given, call)
        watched.append(state)


def test_a_handler_that_a_library_holds_is_followed(monkeypatch):
    class Handler(logging.Handler):
        def emit(self, record):
            print(CURRENT.steps)

    monkeypatch.setattr(logging.getLogger("stepper"), "handlers", [Handler()])
    with pytest.raises(UnsupportedError, match=r"both use `state\.steps`"):
        tensorc.compile(assigns).lower(CURRENT, tensorc.host(lambda: logging.getLogger("stepper").error("step")))


def test_a_buffer_under_an_array_counts_as_the_array():
    memory = bytearray(16)
    with pytest.raises(UnsupportedError, match=r"both use `state\.w`"):
        tensorc.compile(writes)(State(np.frombuffer(memory)), tensorc.host(lambda: bytes(memory)))


class Trainer:
    def __init__(self):
        self.w, self.steps, self.history, self.logger = np.zeros(2), 0, [], logging.getLogger("trainer")
        self.report = tensorc.host(self.record)

    def record(self, w):
        self.history.append((w, self.w.shape))
        self.logger.warning("%s", w)
        logging.debug("%d entries", len(self.history))
        print(w, file=sys.stderr)

    @tensorc.compile
    def step(self):
        self.w += 1
        self.steps += 1
        self.report(self.w)


def test_a_host_function_may_keep_a_log_beside_the_state():
    trainer = Trainer()
    for _ in range(50):
        trainer.step()
    assert [w[0] for w, _ in trainer.history] == list(range(1, 51))
    assert Trainer.step.compilations == 1


def test_a_progress_bar_does_not_reach_what_a_notebook_has_shown(tmp_path):
    text = """
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()
        for cell in (
            "import numpy as np, tensorc, tqdm; w = np.zeros(1); w",
            "advance = tensorc.host(tqdm.tqdm().update)",
            "@tensorc.compile\\ndef step(w): w += 1; advance()",
            "step(w); print(w)",
        ):
            shell.run_cell(cell, store_history=True).raise_error()
    """
    assert python(script(tmp_path, text), IPYTHONDIR=tmp_path).endswith("[1.]\n")
