"""Where paths join, values and their arithmetic are those of the path taken; and loops find their forms cheaply."""

import enum
import runpy

import numpy as np
import pytest

import tensorc
from tensorc.frontend import tracing
from tests import interpreted

PROGRAMS = []
State = enum.IntEnum("State", [f"S{k}" for k in range(20)])


def over(*dtypes):
    def register(fn):
        PROGRAMS.extend(pytest.param(fn, dtype, id=f"{fn.__name__}-{dtype}") for dtype in dtypes)
        return fn

    return register


def exactly(*values):
    """Each with its type, since a result alone may be a NumPy scalar for Python's number."""
    return [(x, isinstance(x, np.generic)) for x in values]


@over("u1", "i4", "i8")
def capped_and_summed(x):
    return sum(min(v, 100) for v in x), sum(3 * (v if v > 200 else 100) for v in x), max(x[0], 0.5, x[1])


@over("u1", "i8", "u8")
def largest_from_minus_infinity(x):
    best = -np.inf
    for v in x:
        if v > 50 and v > best:
            best = v
    return exactly(best, best // 2 if best > 0 else None), len(range(best)) if best > 0 else None


@over("u1", "u8", "?")
def minus_one_until_found(x):
    found = -1
    for v in x:
        found = max(found, v) if v > 100 else found
    return exactly(found, found + 100, found * 2, int(found))


@over("u1", "i8")
def none_until_found(x):
    least = None
    for v in x:
        if v > 100 and (least is None or v < least):
            least = v
    if least is None:
        least = 0.5
    return np.array([least, least]), max((v for v in x if v > 100), default=-1) * 2


@over("f4", "f2")
def floats_too_wide_for_the_data(x):
    cash, least = 100_000_001.0, 1e300
    for v in x:
        if v > 100:
            cash, least = 0.1, v
    return float(cash), float(least), float(cash * 3), float(min(x[0], 2.1))


@over("f4")
def precision_by_path(x):
    scale = np.float32(0.1) if x[0] > 2 else np.float64(0.1)
    y = x if x[1] > 2 else x.astype(np.float64)
    y[0] += 1
    return scale * 3, x * scale, y / 3, y.sum(), np.zeros(len(y), y.dtype), max(v / 7 for v in y)


@over("i8")
def an_int_stays_an_int(x):
    n = 2**53 + 1 if x[0] > 2 else 0.5
    total = 0
    for v in x[x > 100]:
        total += 0.5 * int(v)
    return n, n + 2, max(n, 0.25), total


@over("i8")
def only_numpy_integers_wrap(x):
    n = x[0] if x[0] > 2 else 1
    return exactly(n * 2**62, n > 0, (n > 0) + (n > 0), 7 // n), np.float32([1]) * n, x[n % 3]


@over("u1", "u4", "i8")
def hashed(x):
    h = 0
    for v in x[x > 2]:
        h = h * 31 + v
    return exactly(h, h - 1)


@over("i1", "?")
def operands_of_and_and_or(x):
    return exactly(x[0] and 1000, x[0] or True, ~(x[0] > 2 and True), 2 < x[0] < 101)


@over("u1")
def early_return(x):
    def first_large():
        for v in x:
            if v > 100:
                return v
        return 200

    return first_large() + 200


@over("i8")
def states(x):
    state = State.S0
    for v in x:
        if state == State.S0 and v > 2:
            state = State.S19
        elif state is State.S19:
            state = State.S3
    return state, state.name, state * np.uint8(100), {State.S0: 1, State.S3: 2, State.S19: 3}[state]


@over("u1", "i8")
def tabulated(x):
    return np.array([v if v > 2 else -1 for v in x]), np.array([v if v > 2 else 0.5 for v in x], np.float32)


@over("i4", "i8")
def in_containers(x):
    k, m = x[0] if x[1] > 2 else 1, x[2] if x[0] > 2 else 2
    many = np.array([k, m, k + 1, m + 1, k + 2, m + 2, k * 2, m * 2])
    pairs = np.array([(v, x[0]) if v > 2 else (1, v) for v in np.tile(x, 3)])
    return exactly(*sorted([k, m, 3])), many, pairs, x + [k, m, x[0]], sum(1 for _ in np.ndindex(k % 4, m % 4))


@over(">f8", ">i4")
def byte_order_by_path(x):
    if x[0] > 2:
        x = -x
    total = 0.0
    for i, v in enumerate(x):
        total += i * v
    return x, x * 2, total, x.dtype.isnative


def assert_same(found, expected):
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected):
            assert_same(*pair)
        return
    if type(expected) in (bool, int, float) and isinstance(found, np.generic):
        found = found.item()
    assert type(found) is type(expected)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("compile", [interpreted.compile, tensorc.compile], ids=["interpreted", "compiled"])
@pytest.mark.parametrize(("fn", "dtype"), PROGRAMS)
def test_each_path_keeps_its_values(fn, dtype, compile):
    compiled = compile(fn)
    for items in ([0, 1, 2], [3, 0, 120], [120, 110, 127], [1, 127, 3]):
        with np.errstate(all="ignore"):
            assert_same(compiled(np.array(items).astype(dtype)), fn(np.array(items).astype(dtype)))


def test_a_python_int_that_shares_a_variable_with_an_int64_does_not_wrap():
    def scaled(x, n):
        return (x[0] if x[0] else n) * 2**62

    with pytest.raises(OverflowError):
        interpreted.compile(scaled)(np.array([0]), 4)


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
def test_a_start_of_zero_costs_a_loop_nothing(dtype):
    def from_python(x):
        total = best = 0
        for v in x:
            total, best = total + v, max(best, v)
        return total, best

    def from_numpy(x):
        total = best = x.dtype.type(0)
        for v in x:
            total, best = total + v, max(best, v)
        return total, best

    texts = [tensorc.compile(fn).lower(np.ones(9, dtype)).ir("loops") for fn in (from_python, from_numpy)]
    assert len(texts[0].splitlines()) == len(texts[1].splitlines())


def test_a_gradient_follows_the_path_of_a_mixed_number():
    def loss(x):
        total = 0.1
        for v in x:
            if v > 0:
                total = total + min(v * v, 4.1)
        return total

    gradient = tensorc.grad(loss)
    assert gradient(np.float32([1, -1, 3])).tolist() == [2, 0, 0]
    assert gradient(np.float32([-1, -1, 3])).tolist() == [0, 0, 0]


# The work of tracing


def written(tmp_path, source):
    (tmp_path / "program.py").write_text(source)
    return runpy.run_path(str(tmp_path / "program.py"))["f"]


@pytest.fixture
def tracers(monkeypatch):
    """The tracer of each attempt."""
    made, attempt = [], tracing._attempt
    monkeypatch.setattr(tracing, "_attempt", lambda tracer, *args: attempt(made.append(tracer) or tracer, *args))
    return made


@pytest.mark.parametrize(
    ("start", "step"),
    [("x.copy()", "s + 1"), ("0", "s + x"), ("0", "s + x[0]"), ("0.1", "s + x[0]"), ("None", "x if s is None else -s")],
)
def test_nested_loops_are_not_traced_twice_for_each_level(tmp_path, tracers, start, step):
    depth = 12
    loops = "".join(f"{' ' * k} for i{k} in range({'n' if k % 4 else 'm'}):\n" for k in range(depth))
    f = written(tmp_path, f"def f(x, n, m):\n s = {start}\n{loops}{' ' * depth} s = {step}\n return s\n")
    x = np.float32([1, 2, 3])
    np.testing.assert_array_equal(interpreted.compile(f)(x, 1, 2), f(x, 1, 2), strict=True)
    assert sum(tracer.statements for tracer in tracers) < 2**depth / 2


def test_loops_that_unroll_do_not_restart_the_trace(tmp_path, tracers):
    loop = " for i in range(2):\n  found.append(x[i] + len(found))\n"
    f = written(tmp_path, f"def f(x):\n found = []\n{loop * 20} return found\n")
    assert interpreted.compile(f)(np.arange(2.0)) == f(np.arange(2.0))
    assert len(tracers) == 1


def totals_of_each(a, b):
    out = np.zeros((len(a), 2))
    for k in range(len(a)):
        for j, v in enumerate((a, b)):
            total = 0
            for i in range(len(v)):
                total += v[i]
            out[k, j] = total
    return out


def totals_by_the_last_weight(a, b):
    out, weight = np.zeros(len(a)), 0.0
    for k in range(len(a)):
        total = 0
        for i in range(len(b)):
            total += weight * b[i]
        out[k], weight = total, a[k]
    return out[1:]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(("fn", "first"), [(totals_of_each, np.float64), (totals_by_the_last_weight, np.float32)])
def test_a_total_has_the_type_of_this_tracing_of_its_loop_and_not_of_an_earlier_one(fn, first):
    a, b = np.full(30, 0.1, first), np.full(30, 100, np.uint8)
    np.testing.assert_array_equal(interpreted.compile(fn)(a, b), fn(a, b))
