"""State outside the function is never stale, even when a host function or a cache has a hand in it."""

import functools
import types

import numpy as np
import pytest

import tensorc

X = np.arange(4.0)


class Model:
    def __init__(self):
        self.weights, self.rate, self.history = np.ones(4), 0.5, []

    def decay(self):
        self.rate /= 2

    def refill(self):
        self.weights[:] = 7

    def draw(self):
        np.random.default_rng(0).random(out=self.weights)

    def record(self):
        self.history.append(self.total())

    def total(self):
        return self.weights.sum() * self.rate


def reads(model, call):
    call()
    return model.weights * model.rate


def writes_an_array(model, call):
    model.weights += 1
    call()


def writes_an_attribute(model, call):
    model.rate = 3.0
    call()


def appends(model, call):
    model.history.append(0)
    call()


def with_host(fn, model, method):
    call = tensorc.host(getattr(model, method))
    return tensorc.compile(lambda: fn(model, call))


@pytest.mark.parametrize(
    ("fn", "method", "name"),
    [
        (reads, "decay", "rate"),
        (reads, "refill", "weights"),
        (reads, "draw", "weights"),
        (writes_an_array, "record", "weights"),
        (writes_an_attribute, "record", "rate"),
        (appends, "record", "history"),
    ],
)
def test_state_that_changes_is_not_shared_with_a_host_function(fn, method, name):
    with pytest.raises(tensorc.UnsupportedError, match=rf"(?s)both use `model.{name}`.*call\(\)"):
        with_host(fn, Model(), method)()


def test_state_that_both_sides_only_read_is_shared():
    model = Model()
    compiled = with_host(reads, model, "record")
    compiled()
    model.weights += 1
    np.testing.assert_array_equal(compiled(), np.ones(4))
    assert model.history == [2, 4]


def test_a_host_function_keeps_its_own_counter():
    count, scale = 0, 2.0

    @tensorc.host(result="f64[]")
    def tick():
        nonlocal count
        count += 1
        return count * scale

    assert tensorc.compile(lambda: tick() + tick() * scale)() == 2 + 4 * 2
    with pytest.raises(tensorc.UnsupportedError, match="both use `count`"):
        tensorc.compile(lambda: tick() + count)()


def test_a_polynomial_is_read_on_every_call():
    p = np.poly1d([1.0, 2.0])
    compiled = tensorc.compile(lambda x: x * p.coeffs[0])
    compiled(X)
    p[1] = 5
    np.testing.assert_array_equal(compiled(X), X * 5)


@pytest.mark.parametrize("size", [0, 1, None])
def test_a_cached_result_lasts_as_long_as_its_cache_keeps_it(size):
    settings = types.SimpleNamespace(scale=1.0)
    table = functools.lru_cache(size)(lambda k: X * settings.scale + k)

    def fn(x):
        return x + table(1) * table(2) + table(1)

    compiled = tensorc.compile(fn)
    for settings.scale in (1.0, 3.0, 4.0):
        table.cache_clear()
        np.testing.assert_array_equal(compiled(X), fn(X))
    assert compiled.compilations == 1


def test_a_later_call_cannot_pass_what_a_host_function_reads():
    weights = np.ones(4)
    total = tensorc.host(lambda: weights.sum(), result="f64[]")

    @tensorc.compile
    def bump(x):
        x += 1
        return total()

    assert bump(np.ones(4)) == 4
    with pytest.raises(tensorc.UnsupportedError, match="both use `x`"):
        bump(weights)


def test_a_method_can_be_given_to_a_host_function():
    model, call = Model(), tensorc.host(lambda method: method(), result="f64[]")
    assert tensorc.compile(lambda: call(model.total) + 1)() == 3
