"""Whatever an attribute is found through, the program sees its own changes and those made between calls."""

import abc
import enum
import functools
import sys
import types
import weakref

import numpy as np
import pytest

import tensorc
from tests import interpreted

SCENARIOS = []


def scenario(fn):
    """`fn()` gives a function of an array, and then changes to make between calls."""
    SCENARIOS.append(fn)
    return fn


def setting(owner, name, value):
    return lambda: setattr(owner, name, value)


def family():
    class Base:
        n = 1
        k = property(lambda self: 2)

        def method(self):
            return 3

        @classmethod
        def of_class(cls):
            return cls.n

    class Derived(Base):
        pass

    return Base, Derived, Derived()


@scenario
def replaced_code():
    def f(x, k=2):
        return x + k

    def g(x, j=0, k=0):
        return x * k + j

    return f, setting(f, "__defaults__", (4, 5)), setting(f, "__code__", g.__code__)


@scenario
def overridden_later():
    base, derived, item = family()
    return (
        lambda x: x * item.k + item.method() + item.of_class() + derived.n,
        setting(base, "k", property(lambda self: 4)),
        setting(derived, "k", 5),
        setting(item, "k", 6),
        setting(derived, "method", lambda self: 7),
        setting(item, "method", lambda: 8),
        setting(base, "n", 9),
        setting(derived, "n", 10),
        setting(base, "of_class", staticmethod(lambda: 11)),
    )


@scenario
def special_method_added_later():
    base, derived, item = family()
    return lambda x: x * (2 if item else 3) + getattr(item, "other", 0), *[
        setting(base, "__len__", lambda self: 0),
        setting(derived, "__bool__", lambda self: True),
        setting(base, "__getattr__", lambda self, name: 5),
    ]


@scenario
def class_attribute_through_its_heirs():
    base, derived, item = family()

    def f(x):
        before = item.n + derived.n
        base.n += 1
        for _ in range(int(x[1]) + 2):
            derived.m = derived.n + 1
        return x * before + derived.n + item.n * derived().n + item.of_class()

    return f, setting(item, "n", 20)


@scenario
def class_default_updated_in_a_loop():
    _, derived, item = family()

    def f(x):
        for v in x:
            if v > 0:
                item.n += 1
        return x * item.n + derived.n

    return (f,)


@scenario
def descriptors():
    class Scaled:
        factor = 2

        def __set_name__(self, owner, name):
            self.name = name

        def __get__(self, instance, owner):
            return self if instance is None else instance.__dict__[self.name] + 1

        def __set__(self, instance, value):
            instance.__dict__[self.name] = value * self.factor

    class Holder:
        v = Scaled()

    holder = Holder()
    holder.v = 1

    def f(x):
        holder.v += 3
        made = Holder()
        made.v = x
        return made.v * holder.v + Holder.v.factor

    return f, setting(Scaled, "factor", 3)


@scenario
def cached_property():
    class Model:
        def __init__(self):
            self.w = np.ones(3)

        @functools.cached_property
        def total(self):
            return self.w.sum()

    model = Model()

    def f(x):
        for _ in range(int(x[2])):
            model.w += x
            x = x + model.total
        model.w += 1
        return x * model.total

    return f, lambda: delattr(model, "total")


@scenario
def hooks():
    class Doubling:
        k = 1

        def __getattribute__(self, name):
            return 2 * super().__getattribute__(name) if name == "k" else object.__getattribute__(self, name)

    item = Doubling()

    def f(x):
        item.k += 1
        return x * item.k

    return (f,)


@scenario
def metaclass():
    class Meta(type):
        twice = property(lambda cls: 2 * cls.n)

    class Counted(metaclass=Meta):
        n = 1

    def f(x):
        Counted.n += 1
        return x * Counted.twice + len(Counted.__name__)

    return (f,)


@scenario
def enum_contents():
    class Preset(enum.Enum):
        A = [1]  # noqa: RUF012

        def __init__(self, _):
            self.scale = 2

    return (
        lambda x: x * Preset.A.value[0] + Preset.A.scale,
        lambda: Preset.A.value.__setitem__(0, 5),
        setting(Preset.A, "scale", 3),
    )


@scenario
def module_hook():
    module, settings = types.ModuleType("settings"), {"k": 2}

    def hook(name):
        if name not in settings:
            raise AttributeError(name)
        return settings[name]

    def f(x):
        settings["k"] += 1
        return x * getattr(module, "k", 0) + getattr(module, "j", 1)

    return f, setting(module, "__getattr__", hook), lambda: settings.update(j=4), setting(module, "k", 9)


@scenario
def lazy_module():
    class Lazy(types.ModuleType):
        k = property(lambda self: self.base * 2)

    def load(name):
        import math

        return vars(math).get(name) or getattr(math, name)

    lazy, loader = Lazy("lazy"), types.ModuleType("loader")
    lazy.base, loader.__getattr__ = 1, load
    return lambda x: x * lazy.k + loader.pi, setting(lazy, "base", 4)


@scenario
def replaced_module():
    def install(k):
        sys.modules["tensorc_test_settings"] = module = types.ModuleType("tensorc_test_settings")
        module.k = k

    def f(x):
        import tensorc_test_settings
        from tensorc_test_settings import k

        return x * tensorc_test_settings.k + k

    install(1)
    return f, lambda: install(5)


@scenario
def attribute_dict():
    class Config(dict):
        def __init__(self, **items):
            super().__init__(**items)
            self.__dict__ = self

    config = Config(k=1)

    def f(x):
        config["k"] += 1
        return x * config.k

    return (f,)


@scenario
def equal_but_different():
    held = types.SimpleNamespace(steps=range(0, 5, 2), kinds={1})
    return (
        lambda x: x * held.steps.stop + sum(isinstance(k, float) for k in held.kinds),
        setting(held, "steps", range(0, 6, 2)),
        setting(held, "kinds", {1.0}),
    )


@scenario
def cached_by_size_and_by_object():
    settings, held = {"scale": 2}, types.SimpleNamespace(n=0)

    @functools.cache
    def workspace(n):
        return np.ones(n) * settings["scale"]

    @functools.cache
    def power(n):
        return settings["scale"] ** n

    class Model:
        @functools.cache  # noqa: B019
        def scale(self):
            return settings["scale"]

    def f(x):
        scratch = workspace(held.n)
        scratch += 1
        return x * scratch.sum() + power(held.n + 1) + model.scale()

    model = Model()
    return f, setting(held, "n", 1), setting(held, "n", 2), lambda: settings.update(scale=3), power.cache_clear


@scenario
def class_changed_later():
    base, derived, item = family()
    marker, other = abc.ABCMeta("Marker", (), {"__module__": __name__}), type("Other", (), {"n": 7})

    def f(x):
        item.stored = 1
        return x * item.n + item.stored + 10 * isinstance(item, marker) + 100 * callable(item)

    return (
        f,
        lambda: marker.register(derived),
        setting(base, "__call__", lambda self: None),
        setting(base, "stored", property(lambda self: 3, lambda self, value: None)),
        setting(derived, "__bases__", (other,)),
    )


@scenario
def other_routes_to_an_attribute():
    *_, item = family()
    weak, pair, helper = weakref.proxy(item), type("Pair", (tuple,), {})((1, 2)), tensorc.compile(lambda x: x)
    pair.k = helper.k = 1
    state = types.SimpleNamespace(k=1)

    def f(x):
        item.n += 1
        state.__dict__.update(k=state.k + 1)
        return x * weak.n + pair.k * helper.k + state.k

    return f, setting(pair, "k", 2), setting(helper, "k", 3)


@scenario
def constructor_replaced():
    base, derived, _ = family()
    return lambda x: x * derived().n, setting(base, "__new__", lambda cls: types.SimpleNamespace(n=8))


def outcomes(make, compile):
    fn, *changes = make()
    fn, found = compile(fn), []
    for change in [lambda: None, *changes]:
        change()
        found += [fn(np.arange(3.0)).tolist() for _ in range(2)]
    return found


@pytest.mark.parametrize("make", SCENARIOS)
def test_it_goes_as_in_python(make):
    compile = tensorc.compile if make is equal_but_different else interpreted.compile
    assert outcomes(make, compile) == outcomes(make, lambda fn: fn)


def test_a_cache_by_size_costs_no_compilations():
    projection = functools.cache(lambda n: np.random.rand(n))
    f = interpreted.compile(lambda x: x @ projection(len(x)))
    assert [f(np.ones(n)) for n in range(2, 7)] == pytest.approx([projection(n).sum() for n in range(2, 7)])
    assert f.compilations <= 3


def test_a_cached_function_that_would_miss_a_change_is_refused():
    state = types.SimpleNamespace(k=1)
    scaled = functools.cache(lambda n: n * state.k)

    def f(x):
        state.k += 1
        return x * scaled(2)

    with pytest.raises(tensorc.UnsupportedError, match=r"is cached, and may read `state.k`"):
        interpreted.compile(f)(np.ones(2))


def test_a_function_that_is_cached_by_data_is_refused_once_its_constants_change():
    k = 2
    scaled = functools.cache(lambda v: v * k)
    f = interpreted.compile(lambda x: scaled(x[0]))
    assert f(np.ones(1)) == 2
    k = 3
    with pytest.raises(tensorc.UnsupportedError, match="has since changed"):
        f(np.ones(1))


@pytest.mark.parametrize("place", ["cell", "attribute", "key"])
def test_a_cache_that_was_asked_for_a_branch_not_taken_is_refused_once_its_constants_change(place):
    k, settings, table = 2, types.SimpleNamespace(k=2), {"k": 2}
    readers = {"cell": lambda n: n * k, "attribute": lambda n: n * settings.k, "key": lambda n: n * table["k"]}
    scaled = functools.cache(readers[place])
    f = interpreted.compile(lambda x: scaled(5) * x[0] if x[0] > 0 else x[0])
    assert f(-np.ones(1)) == -1
    k = settings.k = table["k"] = 3
    with pytest.raises(tensorc.UnsupportedError, match="has since changed"):
        f(np.ones(1))
    scaled.cache_clear()
    assert f(np.ones(1)) == 15
    k = settings.k = table["k"] = 4
    scaled.cache_clear()
    assert scaled(5) == f(np.ones(1)) == 20


def test_a_cached_function_in_a_loop_may_count_its_calls():
    state = types.SimpleNamespace(misses=0)

    @functools.cache
    def double(n):
        state.misses += 1
        return 2 * n

    f = interpreted.compile(lambda x: sum(v * double(3) + double(4) for v in x))
    assert [f(np.ones(9)), double(5), f(np.ones(9)), state.misses] == [126, 10, 126, 3]


def test_two_objects_that_share_their_attributes_are_refused():
    *_, a = family()
    *_, b = family()
    a.__dict__ = b.__dict__ = {"n": 1}
    with pytest.raises(tensorc.UnsupportedError, match=r"`a.n` is changed, and is also used as `b.n`"):
        interpreted.compile(lambda: (setattr(a, "n", 2), b.n))()


def test_an_attribute_that_is_also_used_as_an_item_is_refused():
    @interpreted.compile
    def f(state, variables):
        state.k += 1
        return variables["k"]

    state = types.SimpleNamespace(k=1)
    assert f(state, {"k": 7}) == 7
    with pytest.raises(tensorc.UnsupportedError, match=r"`state.k` is changed, and is also used as an item"):
        f(state, vars(state))


def test_vars_sees_past_a_property_that_the_class_gains():
    class Config:
        pass

    config = Config()
    config.rate = 4
    compiled = tensorc.compile(lambda k: k * vars(config)["rate"])
    assert compiled(2) == 8
    Config.rate = property(lambda self: 8)
    assert compiled(2) == 8
