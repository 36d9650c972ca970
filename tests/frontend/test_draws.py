"""Native draws give NumPy's bits, leave its state, raise its errors and honour its locks."""

import copy
import os
import pickle
import threading
import time
import warnings

import numpy as np
import pytest

import tensorc
from tensorc.ir import draws
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tensorc.runtime import generators

BITS = (np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64, np.random.PCG64DXSM)
KINDS = (np.random.Generator, np.random.RandomState)
X = np.arange(1.0, 8.0)


def state(g):
    return pickle.dumps(g.get_state(legacy=False) if isinstance(g, np.random.RandomState) else g.bit_generator.state)


def assert_same_bits(got, want):
    for number, (a, b) in enumerate(zip(got, want, strict=True)):
        assert type(a) is type(b), number
        np.testing.assert_array_equal(a, b, strict=True, err_msg=f"result {number}")


def assert_same_stream(fn, kind, *args, host_calls=0, bits=BITS):
    compiled = fn if hasattr(fn, "lower") else tensorc.compile(fn)
    for seed, make in enumerate(bits):
        ours, theirs = kind(make(seed)), kind(make(seed))
        assert_same_bits(compiled(ours, *args), compiled.__wrapped__(theirs, *args))
        assert state(ours) == state(theirs)
    assert compiled.lower(ours, *args).explain().host_calls == host_calls


def everyday(g, x):
    n, integers = len(x), getattr(g, "integers" if isinstance(g, np.random.Generator) else "randint")
    g.shuffle(rows := x[:, None] * x[:2])
    return (
        *(g.random(), integers(n), g.standard_normal(), g.random(700), g.normal(x, x[0], (300, n)), g.uniform(-1, x)),
        *(g.exponential(x[1], 900), g.lognormal(), g.gamma(x / 3 - 1 / 3, 2, (40, n)), g.poisson(x**2), rows),
        *(integers(-5, 2**31 + 9, 50), integers(2**40, size=3), integers(0, x.astype(int), dtype=np.int32)),
        *(integers(-9, 99, 5, np.int8), integers(2, size=(), dtype=bool), g.binomial(20, x / 8), g.permutation(n)),
        *(g.choice(x), g.choice(n, 99, p=x / x.sum()), g.choice(x, (2, 2), replace=False)),
    )


@pytest.mark.parametrize("kind", KINDS)
def test_the_everyday_draws_match_with_any_bit_generator(kind):
    assert_same_stream(everyday, kind, X)


def test_many_draws_share_their_code():
    def fn(g):
        return [x for k in ("a" * n for n in range(12)) for x in (g.gamma(len(k)), g.normal(len(k), size=2))]

    assert_same_stream(fn, np.random.RandomState, bits=BITS[:2])
    assert tensorc.compile(fn).lower(np.random.RandomState()).llvm().count("define internal i64 @draw_") < 6


def test_the_options_of_a_generator():
    def fn(g, n):
        g.random(out=(columns := np.empty((3, n)).T))
        return (
            *(g.random(dtype="f4"), g.standard_normal(n, "f4"), g.integers(n, endpoint=True, dtype=int), columns),
            *(g.integers(2**64, size=2, dtype="u8"), g.permutation(columns, axis=1), g.choice(columns, 2, axis=1)),
            *(g.choice(20_000, 401, replace=False), g.choice(20_000, 1000, replace=False, shuffle=False)),
        )

    assert_same_stream(fn, np.random.Generator, 5)


PARAMETERS = {"triangular": (0.1, 0.2, 0.3), "hypergeometric": (30, 20, 15), "binomial": (50, 0.6), "zipf": (1.5,)}


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", [name for name in draws.DISTRIBUTIONS if hasattr(np.random, name)])
def test_each_distribution_matches_and_fails_as_in_numpy(kind, name):
    def fn(g, params):
        draw = getattr(g, name)
        return draw(*params), draw(*params, size=2000), draw(*[np.full(3, x) for x in params], size=(2, 3))

    good = PARAMETERS.get(name, (0.3, 0.7, 0.9)[: len(draws.DISTRIBUTIONS[name])])
    host_calls = 0 if kind is np.random.Generator else int(name == "binomial") if name in draws.LEGACY else 3
    assert_same_stream(compiled := tensorc.compile(fn), kind, good, host_calls=host_calls)
    for k, x in enumerate(good):
        for odd in (-1, 0, 1, 70, 10**9) if type(x) is int else (-1.0, -0.0, 0.0, 1e-4, 1.0, 2.0, 40.0, np.nan, 1e19):
            ours, theirs, params = kind(BITS[k](0)), kind(BITS[k](0)), (*good[:k], odd, *good[k + 1 :])
            if name in ("zipf", "vonmises") and odd == 1e19:  # NumPy may never return
                continue
            try:
                want = fn(theirs, params)
            except (ValueError, OverflowError) as error:
                with pytest.raises(type(error)) as raised:
                    compiled(ours, params)
                assert str(raised.value).startswith(str(error))
            else:
                assert_same_bits(compiled(ours, params), want)
            assert state(ours) == state(theirs)


class Model:
    def __init__(self):
        self.rng = np.random.RandomState(1)


def test_generators_from_anywhere_mix_with_host_calls():
    model, bits = Model(), np.random.PCG64(2)
    first, second, normal = np.random.Generator(bits), np.random.Generator(bits), np.random.normal

    def fn(seed):
        np.random.seed(seed)
        total = np.random.randn() + np.random.vonmises(0, 1) + normal() + np.random.ranf()
        for k in range(seed):
            own = np.random.default_rng(k)
            total += own.integers(9) + first.integers(9) + second.integers(9) + model.rng.randn()
            total += first.dirichlet([1, 2])[0] + model.rng.wald(1, 1) + np.random.default_rng(own).integers(9)
        return total, np.random.RandomState(seed).rand(2), np.random.randn()

    compiled = tensorc.compile(fn)
    for seed in (3, 4, 5):
        before = bits.state, copy.deepcopy(model.rng)
        got, after = compiled(seed), [state(g) for g in (first, model.rng, np.random.mtrand._rand)]
        bits.state, model.rng = before
        assert_same_bits(got, fn(seed))
        assert after == [state(g) for g in (first, model.rng, np.random.mtrand._rand)]


def test_the_global_generator_is_an_argument_like_any_other():
    draw = tensorc.compile(lambda g: g.rand())
    draw(np.random.mtrand._rand)
    assert draw(np.random.RandomState(0)) == np.random.RandomState(0).rand()


def test_calls_with_no_routine_keep_their_place_in_the_stream():
    def fn(g, x):
        np.random.seed(1)
        saved, child = np.random.get_state(), g.spawn(2)[1]
        first = np.random.rand()
        np.random.set_state(saved)
        drawn = g.integers(x[0] + 0.5, x[-1]), g.choice(x, 2, False, x / x.sum()), np.random.Generator.random(g)
        return first, np.random.rand(), child.random(), *drawn

    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    assert_same_bits(tensorc.compile(fn)(ours, X), fn(theirs, X))
    assert state(ours) == state(theirs)


def test_a_subclass_keeps_its_overrides():
    class Loaded(np.random.Generator):
        def integers(self, low, high=None, size=None, dtype=None):
            return np.zeros(size, int)

        def normal(self):
            return 2 * super().normal()

    assert_same_stream(lambda g: (g.choice(9, 20), g.normal()), Loaded, host_calls=2, bits=BITS[:1])


def is_free(g):
    found, lock = [], g.bit_generator.lock
    other = threading.Thread(target=lambda: found.append(lock.acquire(False) and lock.release() is None))
    other.start()
    other.join()
    return found == [True]


def test_an_error_midway_leaves_the_state_and_the_lock_as_numpy_does():
    def fn(g, scales, p):
        total = 0.0
        for scale in scales:
            total += g.normal(0, scale) + scales[g.integers(int(abs(scale)))] + g.choice(2, p=p)
        return total

    compiled = tensorc.compile(fn)
    for scales, p, error, message in [
        ([1, 2, -1], [0.5, 0.5], ValueError, r"scale < 0\n.*test_draws.py"),
        ([1, 2, 0], [0.5, 0.5], ValueError, "high <= 0"),
        ([1, 2, 9e9], [0.5, 0.5], IndexError, "out of bounds"),
        ([1, 2, 3], [0.5, 0.6], ValueError, "do not sum to 1"),
    ]:
        ours, theirs, args = np.random.default_rng(0), np.random.default_rng(0), (np.array(scales, float), np.array(p))
        with pytest.raises(error, match=message):
            compiled(ours, *args)
        with pytest.raises(error):
            fn(theirs, *args)
        assert state(ours) == state(theirs) and is_free(ours)


def in_threads(*jobs):
    threads = [threading.Thread(target=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()


def test_threads_share_two_generators_and_each_number_is_drawn_once():
    def fn(first, second, n):
        drawn = np.empty((2, n))
        for k in range(n):
            drawn[0, k], drawn[1, k] = first.random(), second.random() if k % 1000 else ask(second)
        return drawn

    ask = tensorc.host(lambda g: g.random(), result="f64[]")
    a, b, n, found = np.random.default_rng(0), np.random.default_rng(1), 50_000, []
    (compiled := tensorc.compile(fn))(np.random.default_rng(), np.random.default_rng(), n)
    in_threads(
        lambda: found.append(compiled(a, b, n)),
        lambda: found.append(compiled(b, a, n)[::-1]),
        lambda: found.append(np.array([(a.random(), b.random()) for _ in range(n)]).T),
    )
    for seed, drawn in enumerate(np.hstack(found)):
        np.testing.assert_array_equal(np.sort(drawn), np.sort(np.random.default_rng(seed).random(3 * n)))


def test_a_long_call_gives_other_threads_a_turn_and_a_child_the_generator():
    @tensorc.compile
    def until_one_is_missing(g, twin, started):
        while g.random() == twin.random():
            started[0] = 1

    def interrupt():
        while not started[0]:
            time.sleep(0.001)
        with warnings.catch_warnings(action="ignore"):  # about forking with threads
            child = os.fork()
        if not child:
            os._exit(0 if g.bit_generator.lock.acquire(False) else 1)
        statuses.append(os.waitpid(child, 0)[1])
        g.random()

    g, started, statuses = np.random.default_rng(0), np.zeros(1), []
    in_threads(lambda: until_one_is_missing(g, np.random.default_rng(0), started), interrupt)
    assert statuses == [0]


def test_a_gradient_uses_the_numbers_that_were_drawn():
    def walk(sigma, x, g):
        for _ in range(len(x) * 20):
            x = g.permutation(x) + sigma * g.normal() + sigma * g.standard_normal(len(x))
        return x.sum()

    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    slope = tensorc.compile(tensorc.grad(walk))(0.5, np.zeros(3), ours)
    assert slope == pytest.approx(walk(1.0, np.zeros(3), theirs)) and state(ours) == state(theirs)
    with pytest.raises(tensorc.UnsupportedError, match=r"mu \+ sigma"):
        tensorc.grad(lambda mu, g: g.normal(mu))(0.5, ours)


def noisy(g, x):
    return x + g.normal(0, x), g.choice(x), g.standard_gamma(2)


def test_on_the_gpu_draws_are_host_calls(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    assert_same_stream(tensorc.compile(noisy, target="cuda"), np.random.Generator, X, host_calls=3, bits=BITS[:1])


@pytest.mark.parametrize(
    ("name", "broken", "host_calls"),
    [
        ("_POSITIONS_CRC", 0, 1),
        ("_functions", lambda found=generators._functions: found() | {"random_standard_gamma": 0}, 1),
        ("_gaussian", lambda: b"".index(b"absent"), 3),
        ("_pcg", lambda: 0, 0),
    ],
)
def test_what_fails_its_check_is_not_used_even_from_the_cache(monkeypatch, name, broken, host_calls):
    tensorc.compile(noisy)(np.random.default_rng(), X)
    monkeypatch.setattr(generators, name, broken)
    for cached in ("table", "is_native"):
        monkeypatch.setattr(generators, cached, getattr(generators, cached).__wrapped__)
    assert_same_stream(noisy, np.random.Generator, X, host_calls=host_calls, bits=BITS[:2])


def test_this_numpy_passes_every_check():
    assert generators._twister() and generators._pcg()
    assert all(generators.is_native(name, False) for name in draws.ROUTINES)
    assert all(generators.is_native(name, True) for name in draws.LEGACY)
    for name in ("standard_normal", "standard_exponential"):
        assert np.count_nonzero(generators._ziggurat(name)[1::2]) == 255


def test_a_saved_program_draws_from_copies_and_from_np_random(tmp_path):
    old, new = np.random.RandomState(0), np.random.default_rng(0)
    old.randn()

    def fn(g, x):
        return old.randn(), new.normal(x), g.random(), np.random.rand(), np.random.default_rng(3).random()

    program = tensorc.compile(fn).lower(np.random.default_rng(), X)
    assert all(format_function(parse(program.ir(stage))) == program.ir(stage) for stage in ("traced", "schedule"))
    program.save(tmp_path / "program")
    loaded = tensorc.load(tmp_path / "program")
    for seed in range(2):
        np.random.seed(seed)
        got = loaded(np.random.default_rng(seed), X)
        np.random.seed(seed)
        assert_same_bits(got, fn(np.random.default_rng(seed), X))
        loaded = pickle.loads(pickle.dumps(loaded))
