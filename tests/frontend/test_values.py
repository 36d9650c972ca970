"""Python's data model: exceptions, generators, keys and subclasses mean what they do in Python, or are refused."""

import bisect
import collections
import contextlib
import dataclasses
import enum
import fractions
import functools
import itertools
import math
import types
import typing

import numpy as np
import pytest

import tensorc
from tests import interpreted

MATCHES, REFUSED = [], []


def matches(fn):
    MATCHES.append(fn)
    return fn


def refused(fn):
    REFUSED.append(fn)
    return fn


def example():
    return np.array([3.0, -1.0, 4.0, 1.5])


# Exceptions


class Missing(KeyError):
    def __init__(self, message, code):
        super().__init__(message)
        self.code = code


class Swallows:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        return 1


@matches
def certain_errors_are_caught(x):
    found = []
    for fail in (
        lambda: {}["a"], lambda: [][0], lambda: [].pop(), lambda: 1 / 0, lambda: int("a"), lambda: len(5),
        lambda: next(iter(())), lambda: iter(5), lambda: x.missing, lambda: x + "a", lambda: x[9], lambda: example(1),
        lambda: np.zeros(3, "f7"), lambda: x.sum(3), lambda: x.astype("u1") + 300, lambda: {[]: 1}, lambda: None + 1,
        lambda: list(zip([1], [], strict=True)), lambda: np.array([[1], [1, 2]]), lambda: (1, 2).index(3),
        lambda: -"a", lambda: "a" < 1, lambda: range(0, 1, 0), lambda: float("a"), lambda: x.reshape(3),
    ):  # fmt: skip
        try:
            fail()
        except (LookupError, StopIteration, AttributeError) as error:
            found.append(type(error).__name__)
        except (TypeError, ArithmeticError) as error:
            found.append(isinstance(error, TypeError))
        except ValueError:
            found.append("value")
    return found


@matches
def an_exit_swallows_with_any_true_value(x):
    with Swallows():
        x[0] = {}["a"]
    return x


@matches
def an_interrupt_is_caught(x):
    try:
        raise KeyboardInterrupt
    except BaseException:
        return x + 1


@refused
def a_handler_does_not_see_the_compilers_error(x):
    try:
        return list(iter([0, 1].pop, 0))
    except TypeError:
        return x


@refused
def a_missing_method_of_a_stand_in_is_no_attribute_error(x):
    try:
        return range(int(x[2])).count(1)
    except AttributeError:
        return -1


@refused
def a_finally_that_writes_is_not_skipped(x):
    x[0] += 100
    try:
        return x[int(x[2])]
    finally:
        x[0] -= 100


@refused
def an_exit_that_swallows_is_not_skipped(x):
    with Swallows():
        return x[int(x[2])]


def test_a_finally_that_nobody_sees_leaves_the_error_as_it_is():
    def pick(x):
        try:
            return x[int(x[2])]
        finally:
            del x

    with pytest.raises(IndexError):
        interpreted.compile(pick)(example())


def test_a_write_raises_only_on_the_path_that_had_a_read_only_view():
    @interpreted.compile
    def clear(x, matrix):
        y = matrix.diagonal() if x[0] > 0 else x
        y[0] = 0

    clear(x := -example(), np.eye(4))
    assert x[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        clear(example(), np.eye(4))


def test_an_exception_keeps_its_fields():
    def fail(x):
        if x[0] > 0:
            raise Missing("bad", 7)

    with pytest.raises(Missing) as info:
        interpreted.compile(fail)(example())
    assert info.value.code == 7


# Generators and iterators


def doubling(x):
    while True:
        x *= 2
        yield x


def guarded(x):
    try:
        yield x
    except KeyError:
        x[:] = 0


def twice(fn):
    return functools.wraps(fn)(lambda x: fn(x * 2))


@contextlib.contextmanager
@twice
def managed(x):
    try:
        yield x
    except KeyError:
        x[:] = 0


class Countdown:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        return self

    def __next__(self):
        if not self.n:
            raise StopIteration
        self.n -= 1
        return self.n


@matches
def zip_and_islice_take_only_what_they_need(x):
    sums = [state.sum() for state in itertools.islice(doubling(x), 2)]
    return sums, [k * state.sum() for k, state in zip(range(3), doubling(x))]


@matches
def a_generator_goes_on_where_it_stopped(x):
    items = (v + 1 for v in x)
    first, second = next(items), next(items)
    return first, second, list(items), list(items)


@matches
def one_iterator_gives_pairs(x):
    items = iter(x)
    return [a * b for a, b in zip(items, items)]


@matches
def a_test_for_membership_stops_at_the_item(x):
    items = iter([1, 2, 3])
    return 2 in items, list(items)


@matches
def a_generator_does_not_catch_its_consumers_error(x):
    try:
        for _ in guarded(x):
            raise KeyError("a")
    except KeyError:
        return 1


@matches
def a_context_manager_does(x):
    with managed(x) as y:
        total = y.sum()
        raise KeyError("a")
    return total, y


@matches
def only_a_generator_turns_a_stop_into_an_error(x):
    found = []
    for take in (lambda: [next(iter(())) for _ in "a"], lambda: list(next(iter(())) for _ in "a")):
        try:
            take()
        except (StopIteration, RuntimeError) as error:
            found.append(type(error))
    return found


@matches
def an_iterator_of_the_users(x):
    return [x[k] for k in Countdown(3)], next(Countdown(0), None)


@matches
def data_ends_a_loop_over_a_pure_generator(x):
    total = 0.0
    for k, v in zip(itertools.count(), (v * 2 for v in x)):
        if v < 0:
            break
        total += k + v
    return total


@refused
def data_ends_a_loop_over_a_generator_that_writes(x):
    for _, state in zip(range(3), doubling(x)):
        if state[0] > 0:
            break


# Keys


class Parameter:
    def __init__(self):
        self.w = np.ones(4)


@dataclasses.dataclass(frozen=True, order=True)
class Cell:
    row: int
    note: str = dataclasses.field(default="", compare=False)


A, B, ORIGIN = Parameter(), Parameter(), Cell(0)
RATES = {A: 2.0, example: 3.0, Cell(0): 5.0}


@matches
def objects_are_found_by_key(x):
    return RATES[A], RATES.get(B), RATES.get(example), RATES[ORIGIN], A in RATES, B in {A}, len({A, A, B})


@matches
def keys_come_out_as_the_objects(x):
    made = {A: 1, B: 2}
    return [p is A for p in made], [p.w * k for p, k in made.items()], next(iter(RATES)) is A


def test_state_keyed_by_parameter_lasts():
    def run(compile):
        parameters, momentum = [Parameter(), Parameter()], {}

        @compile
        def step(g):
            for p in parameters:
                momentum[p] = momentum.get(p, 0) * 0.9 + g
            for p, velocity in momentum.items():
                p.w -= velocity

        for _ in range(3):
            step(example())
        return [p.w for p in parameters], list(momentum) == parameters

    np.testing.assert_equal(run(interpreted.compile), run(lambda fn: fn))


def test_another_object_is_another_key():
    rate = interpreted.compile(lambda p: RATES.get(p, 0.0))
    assert (rate(A), rate(B)) == (2.0, 0.0)


# Subclasses, and objects with rules of their own


class Doubling(dict):
    def __getitem__(self, key):
        return super().__getitem__(key) * 2

    def __missing__(self, key):
        return len(key)


class Backwards(list):
    def __iter__(self):
        return (self[k] for k in reversed(range(super().__len__())))


class Level(enum.IntEnum):
    HIGH = 100


class Metres(float):
    def __rmul__(self, other):
        return other * 1000


class Column:
    def __array__(self, dtype=None, copy=None):
        return example()


class Scale:
    def __rmul__(self, other):
        return 1


class Named:
    def __str__(self):
        return "named"

    def __call__(self, x):
        x += 1


DOUBLING, BACKWARDS, LENGTH, COLUMN = Doubling(a=1), Backwards([1, 2]), Metres(2), Column()
OPTIONS, MODE = types.SimpleNamespace(k=1), typing.Literal["sum"]


@matches
def overrides_act_once(x):
    return DOUBLING["a"], DOUBLING["long"], DOUBLING.get("a"), list(BACKWARDS), 2.0 * LENGTH


@matches
def numpy_converts_an_object_by_its_method(x):
    return np.argmax(COLUMN), np.size([COLUMN]), np.fft.fft(COLUMN), np.all(Column())


@matches
def a_subclass_of_int_has_a_dtype(x):
    small = x.astype(np.int8)
    return small * Level.HIGH, np.add(small, Level.HIGH), int(x[0]) + Level.HIGH


@matches
def equality_follows_the_type(x):
    ordered = collections.OrderedDict
    return (
        types.SimpleNamespace(k=1) == OPTIONS, Cell(0, "a") == ORIGIN, Cell(-1) < ORIGIN,
        ordered(a=1, b=2) == ordered(b=2, a=1),
    )  # fmt: skip


@matches
def stand_ins_show_nothing_of_their_own(x):
    return hasattr(lambda: 0, "outline"), getattr(range(int(x[0])), "counted", None), hasattr(zip(x), "spent")


@matches
def special_methods_run_once(x):
    Named()(x)
    return f"{Named()} {Named()!s:>7}", str(Named())


@matches
def a_library_hands_back_the_same_objects(x):
    rows = [[1], [2]]
    for row in itertools.compress(rows, [1, 0]):
        list.append(row, 3)
    return rows


@matches
def sorting_is_stable(x):
    return [np.signbit(v) for v in sorted(x * 0, reverse=True)]


@functools.total_ordering
class Rank:
    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other.value

    def __lt__(self, other):
        return self.value < other.value

    def __index__(self):
        return self.value

    def __float__(self):
        return self.value / 2


class Span(collections.namedtuple("Span", "low high")):
    def __new__(cls, low, width):
        return super().__new__(cls, low, low + width)

    def __add__(self, other):
        return self.high + other


@matches
def conversions_go_through_their_source(x):
    return x[Rank(1)], x[: Rank(2)], list(range(Rank(2))), math.sqrt(Rank(8)), Rank(1) >= Rank(2)


@matches
def a_new_goes_through_its_source(x):
    return Span(x[0], 2) + 1, np.array(Span(x[0], 2)), Span._make(x[:2])


@matches
def a_wrapper_has_the_name_of_what_it_wraps(x):
    return functools.wraps(example)(lambda: 0).__name__, id(A) == id(A), id(A) == id(B)


REFUSED += [
    lambda x: x == OPTIONS,
    lambda x: int(x[0]) == fractions.Fraction(3),
    lambda x: str([x[0]])[:3],
    lambda x: repr(zip(x)),
    lambda x: type(zip(x)),
    lambda x: np.array(BACKWARDS),
    lambda x: x * Scale(),
    lambda x: bisect.bisect(COLUMN, 3),
    lambda x: typing.get_args(MODE),
    lambda x: sorted(np.log(x)),
    lambda x: setattr(x, "shape", (2, 2)),
]


@pytest.mark.parametrize("fn", MATCHES)
def test_matches_python(fn):
    ours, theirs = example(), example()
    got, want = interpreted.compile(fn)(ours), fn(theirs)
    assert repr(got) == repr(want)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("fn", REFUSED)
def test_is_refused_at_the_users_line(fn):
    with pytest.raises(tensorc.UnsupportedError, match=r"test_values\.py:\d+"), np.errstate(all="ignore"):
        interpreted.compile(fn)(example())
