"""np.random and its generators. A call is a host call, and for the usual forms one that generated code can make itself.

Calls that pick from an array draw only the positions, so that the gather fuses and has a gradient.

    rng.choice(x, 5)        x.take(draw "integers")
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import BOOL, DTYPES, F32, F64, I64, HostCall, Shape, constant_of, sizes
from ...ir.draws import LEGACY, ROUTINES, Draw
from ...ir.signature import Fixed
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import common_shape, require_fit, stretch
from ..arrays.conversion import as_axis, as_dtype, as_shape, convert, lift, truth
from ..arrays.operand import Operand
from ..arrays.scalars import LARGEST, as_size, at_least, integer, is_huge, is_integer, weak
from ..calltime.host_runner import GENERATORS, generator_method, keep, shuffled
from ..calltime.introspection import is_constant
from ..model import concrete
from ..model.containers import flatten
from ..model.python_trace import tracer
from ..model.stand_ins import HostObject, LocalGenerator, OutsideObject, Text, is_number, type_of
from ..trace.raised import natively
from ..trace.refusals import unsupported
from . import probed_calls
from .host_calls import ExpectedResult, emit

_LARGEST_MEAN = 9.2e18  # of a Poisson distribution
_LONGEST = 2**32 - 1  # of a permutation
# A little less than NumPy lets probabilities miss 1 by, as float64 and as float32, since our sum may round otherwise.
_TOLERANCE = 1.49e-8, 3.45e-4
_ALIASES = {"ranf": "random", "sample": "random", "random_sample": "random"}
_fixed = functools.lru_cache(maxsize=1)(Fixed)  # sources compare by identity


def _unsigned(x: Any) -> Any:
    return ~np.signbit(x)


# Each method's parameters, and for which values NumPy raises no error. A NaN may go either way.
_CONDITIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("random", "standard_normal", "standard_exponential", "standard_cauchy"), lambda: True),
    **dict.fromkeys(("normal", "laplace", "gumbel", "logistic"), lambda loc=0.0, scale=1.0: _unsigned(scale)),
    **dict.fromkeys(("exponential", "rayleigh"), lambda scale=1.0: _unsigned(scale)),
    **dict.fromkeys(("chisquare", "standard_t"), lambda df: df > 0),
    **dict.fromkeys(("pareto", "power"), lambda a: a > 0),
    "uniform": lambda low=0.0, high=1.0: np.isfinite(high - low) & _unsigned(high - low),
    "lognormal": lambda mean=0.0, sigma=1.0: _unsigned(sigma),
    "standard_gamma": lambda shape: _unsigned(shape) & (shape < np.inf),
    "gamma": lambda shape, scale=1.0: _unsigned(shape) & (shape < np.inf) & _unsigned(scale),
    "beta": lambda a, b: (a > 0) & (b > 0),
    "f": lambda dfnum, dfden: (dfnum > 0) & (dfden > 0),
    "noncentral_f": lambda dfnum, dfden, nonc: (dfnum > 0) & (dfden > 0) & _unsigned(nonc),
    "noncentral_chisquare": lambda df, nonc: (df > 0) & _unsigned(nonc),
    "weibull": lambda a: _unsigned(a),
    "vonmises": lambda mu, kappa: _unsigned(kappa),
    "wald": lambda mean, scale: (mean > 0) & (scale > 0),
    "triangular": lambda left, mode, right: (left <= mode) & (mode <= right) & (left < right),
    "poisson": lambda lam=1.0: (lam >= 0) & (lam <= _LARGEST_MEAN),
    "binomial": lambda n, p: (n >= 0) & (p >= 0) & (p <= 1),
    "negative_binomial": lambda n, p: (n > 0) & (p > 0) & (p <= 1) & (n + 10 * np.sqrt(n) < _LARGEST_MEAN * p),
    "geometric": lambda p: (p > 0) & (p <= 1),
    "logseries": lambda p: (p >= 0) & (p < 1),
    "zipf": lambda a: a > 1,
    "hypergeometric": lambda ngood, nbad, nsample: (
        ((ngood | nbad | nsample) >= 0) & (np.maximum(ngood, nbad) < 10**9) & (nsample <= ngood + nbad)
    ),
}
_LEGACY_CONDITIONS = _CONDITIONS | {"uniform": lambda low=0.0, high=1.0: np.isfinite(high - low)}
_DISCRETE = ("poisson", "binomial", "negative_binomial", "geometric", "logseries", "zipf", "hypergeometric")


class _Unusual(Exception):
    """This form of the call has no routine."""


def _usual(condition: object) -> None:
    if not condition:
        raise _Unusual


def _bind(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = inspect.signature(fn).bind(*args, **kwargs)
    except TypeError:
        raise _Unusual from None
    bound.apply_defaults()
    return bound.arguments


def _numbers(x: Any, dtype: np.dtype) -> Any:
    _usual((is_number(x) and not is_huge(x)) or isinstance(x, Operand | np.ndarray | list | tuple | range))
    _usual(np.can_cast((x := lift(x)).dtype, dtype))
    return wrap(convert(x, dtype))


def _is_few(trials: Any) -> bool:
    """Whether a `RandomState` draws a binomial variate by inversion, whatever the probability."""
    return not trials.ndim and tracer().speculate(60 - as_size(trials))


def _shape(size: Any, *params: Any) -> Shape:
    shapes = [x.sizes for x in params]
    if size is None:
        return common_shape(shapes, "shape mismatch: objects cannot be broadcast to a single shape:")
    shape = as_shape(size)
    for own in shapes:
        require_fit(own, shape, "shape mismatch: a parameter of shape %s cannot be broadcast to the size %s")
    return shape


class _Call:
    """A call of a generator's method."""

    def __init__(self, owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], inherited: Any) -> None:
        self.owner, self.name, self.args, self.kwargs, self.inherited = owner, name, args, kwargs, inherited
        self.kind = type_of(owner)
        self.legacy = issubclass(self.kind, np.random.RandomState)
        self.is_constant = all(map(is_constant, flatten((args, kwargs))[0]))
        is_global = getattr(owner, "example", owner) is np.random.mtrand._rand
        self.label = f"{'np.random' if is_global else self.kind.__name__}.{name}"

    def method(self, name: str) -> Any:
        if self.owner is np.random.mtrand._rand:
            return getattr(np.random, name)
        return self.inherited or Text(generator_method, (self.owner, name))

    def result(self) -> Any:
        if isinstance(out := self.kwargs.get("out"), Array) and self.name != "permuted":
            return self.into(out)
        if self.kind in (np.random.Generator, np.random.RandomState):
            with contextlib.suppress(_Unusual):
                return self.native(_ALIASES.get(self.name, self.name))
        if self.name == "shuffle":
            if not self.args or not isinstance(x := self.args[0], Array):
                raise unsupported("only an array can be shuffled in compiled code", "use np.random.permutation")
            kwargs, result = self.kwargs | dict(zip(["axis"], self.args[1:])), (x.dtype, x.sizes, np.ndarray)
            (x[...],) = emit(self.label, shuffled, (self.method("shuffle"), x), kwargs, [ExpectedResult(*result)])
            return None
        scratch = np.random.RandomState(0) if self.legacy else np.random.default_rng(0)
        if (trial := getattr(scratch, _ALIASES.get(self.name, self.name), None)) is None:
            raise unsupported(f"{self.label} cannot be compiled", "call it outside")
        if self.is_constant:
            natively(trial, *self.args, **self.kwargs)  # so that the program can catch its error
        return probed_calls.call(self.label, self.method(self.name), self.args, self.kwargs, trial)

    def into(self, out: Array) -> Array:
        """NumPy fills it in the order of its memory."""
        view = out.transpose(layout.memory_order([out], out.ndim))
        kwargs = {name: x for name, x in self.kwargs.items() if name != "out"} | {"size": view.shape}
        if (drawn := _Call(self.owner, self.name, self.args, kwargs, self.inherited).result()).dtype != out.dtype:
            raise TypeError(f"Supplied output array has the wrong type. Expected {drawn.dtype}, got {out.dtype}")
        view[...] = drawn
        return out

    def native(self, name: str) -> Any:
        if name in ("rand", "randn"):
            _usual(not self.kwargs and all(map(is_integer, self.args)))
            return self.distribution("random" if name == "rand" else "standard_normal", (), {"size": self.args or None})
        if name in _CONDITIONS:
            return self.distribution(name, self.args, self.kwargs)
        _usual(name in ("integers", "randint", "choice", "permutation", "shuffle"))
        rule = getattr(self, name)
        return rule(**_bind(rule, self.args, self.kwargs))

    def draw(self, routine: str, params: list[Any], valid: Any, expected: ExpectedResult, *instead: Any) -> Any:
        """To the host it is the call as it was written, or `instead` a method's name, arguments and keywords."""
        name, args, kwargs = instead or (self.name, self.args, self.kwargs)
        holds = truth(valid.all() if isinstance(valid, Array) else valid)
        _usual(not self.is_constant or constant_of(holds))
        kind: Any = HostCall
        if routine in (LEGACY if self.legacy else ROUTINES):
            shape: Any = expected.shape
            values = tuple(x.read() if routine == "weighted" else stretch(x.read(), shape) for x in params)
            kind = functools.partial(Draw, routine=routine, generator=_place(self.owner), legacy=self.legacy)
            kind = functools.partial(kind, params=values, valid=None if constant_of(holds) else holds)
        return emit(self.label, self.method(name), args, kwargs, [expected], kind)[0]

    def distribution(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        condition = (_LEGACY_CONDITIONS if self.legacy else _CONDITIONS)[name]
        count, own = condition.__code__.co_argcount, dict(kwargs)
        others: dict[str, Any] = {key: own.pop(key) for key in ("size", "dtype") if key in own}
        is_typed = not self.legacy and name in ("random", "standard_normal", "standard_exponential")
        options = _bind(_typed_options if is_typed else _options, args[count:], others)
        size, dtype = options["size"], I64 if name in _DISCRETE else np.dtype(options.get("dtype", F64))
        routine = ("standard_uniform" if name == "random" else name) + "_f" * (dtype == F32)
        _usual(dtype in (F32, F64) or not is_typed)
        params = list(map(_numbers, _bind(condition, args[:count], own).values(), ROUTINES[routine]))
        if self.legacy and name == "binomial" and not _is_few(params[0]):
            routine = ""
        shape, valid = _shape(size, *params), condition(*params)
        if shape or size is not None:
            return self.draw(routine, params, valid, ExpectedResult(dtype, shape, np.ndarray))
        drawn = self.draw(routine, params, valid, ExpectedResult(dtype, (), dtype.type))
        return weak(convert(drawn, I64 if dtype == I64 else F64))

    def integers(self, low: Any, high: Any = None, size: Any = None, dtype: Any = I64, endpoint: Any = False) -> Any:
        made, (low, high) = np.dtype(dtype), (0, low) if high is None else (low, high)
        _usual(made in DTYPES.values() and made.kind in "biu" and type(endpoint) is bool)
        least, most = (0, 1) if made == BOOL else (np.iinfo(made).min, np.iinfo(made).max)
        if type(low) is int and type(high) is int:  # which may be beyond an int64
            last = high - (not endpoint)
            valid = least <= low <= last <= most
            params = [lift(np.uint64(n % 2**64).astype(I64)) for n in (low, last - low)]
            shape = _shape(size)
        else:
            low, high = _numbers(low, I64), _numbers(high, I64)
            _usual(made.itemsize >= 4 or not (low.ndim or high.ndim))
            shape, last = _shape(size, low, high), high if endpoint else high - 1
            valid = (low <= high if endpoint else low < high) & (low >= least) & (last <= min(most, LARGEST))
            params = [low, last - low]
        kind = np.ndarray if shape or size is not None else dtype if dtype is int or dtype is bool else made.type
        return self.draw("integers", params, valid, ExpectedResult(as_dtype(made), shape, kind))

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self.integers(low, high, size, dtype)

    def choice(
        self, a: Any, size: Any = None, replace: Any = True, p: Any = None, axis: Any = 0, shuffle: Any = True
    ) -> Any:
        _usual(type(replace) is bool and type(shuffle) is bool and (replace or p is None))
        items = None if is_integer(a) else lift(a)
        _usual(items is None or items.ndim == 1 or (items.ndim and not self.legacy))
        _usual(not self.legacy or (len(self.args) <= 4 and not {"axis", "shuffle"} & self.kwargs.keys()))
        length, shape = _numbers(a if items is None else items.shape[as_axis(axis, items.ndim)], I64), _shape(size)
        _usual(shape or size is None)
        if p is not None:
            _usual((weights := _numbers(p, F64)).ndim == 1)
            is_whole = abs(weights.sum() - 1) < _TOLERANCE[lift(p).dtype.type is np.float32]
            routine, params, valid = "weighted", [weights], (weights >= 0).all() & is_whole & (length == weights.size)
        elif replace:
            routine, params, valid = "integers", [_numbers(0, I64), length - 1], length > 0
        else:
            fits = (length >= integer(sizes.product(shape))) & (length <= (_LONGEST if self.legacy else LARGEST))
            routine, params, valid = "sample", [length, lift(np.bool(shuffle))], fits & (length > 0)
        instead = "choice", (length, size, replace, p), {} if shuffle else {"shuffle": False}
        picked = self.draw(routine, params, valid, ExpectedResult(I64, shape, np.ndarray if shape else int), *instead)
        return picked if items is None else items.take(picked, axis)

    def permutation(self, x: Any, axis: Any = 0) -> Any:
        _usual(not self.legacy or len(self.args) + len(self.kwargs) == 1)
        if is_number(x):
            _usual(is_integer(x))
            length = _numbers(integer(count := at_least(as_size(x))), I64)
            expected = ExpectedResult(I64, as_shape(count), np.ndarray)
            return self.draw("permutation", [length], length <= _LONGEST, expected, "permutation", (length,), {})
        _usual((x := lift(x)).ndim)
        return x.take(self.permutation(x.shape[as_axis(axis, x.ndim)]), axis)

    def shuffle(self, x: Any, axis: Any = 0) -> None:
        # Nothing is drawn for an empty array, however many rows it has.
        _usual(isinstance(x, Array) and (x.ndim == 1 or tracer().speculate(sizes.product(x.sizes) - 1)))
        x.check_writeable()
        x[...] = self.permutation(x, axis)


def _options(size: Any = None) -> None: ...
def _typed_options(size: Any = None, dtype: Any = F64) -> None: ...


def _place(owner: Any) -> int:
    """Where a generator is among the program's hosts."""
    hosts = tracer().signature.hosts
    entry = None, (owner.source if isinstance(owner, OutsideObject | LocalGenerator | HostObject) else _fixed(owner),)
    if entry not in hosts:
        hosts.append(entry)
    return hosts.index(entry)


def is_random(fn: Any) -> bool:
    owner = getattr(fn, "__self__", None)
    return str(getattr(fn, "__module__", "")).startswith("numpy.random") or issubclass(type(owner), GENERATORS)


def call_function(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A function or class of np.random, or a method."""
    name, given = fn.__name__, [*args, *kwargs.values()]
    if name == "default_rng" and len(given) == 1 and issubclass(type_of(given[0]), np.random.Generator):
        return given[0]
    if name == "default_rng" or isinstance(fn, type):
        made = LocalGenerator(fn if isinstance(fn, type) else np.random.Generator)
        cell = OutsideObject(made.source, None, name, "")
        emit(f"np.random.{name}", keep, (cell, fn, args, kwargs), {}, ())
        return made
    if "." not in fn.__qualname__:
        return call_method(np.random.mtrand._rand, name, args, kwargs)
    if not isinstance(fn, types.MethodType):
        fn, args = types.MethodType(fn, *args[:1]), args[1:]
    is_overridden = getattr(type_of(fn.__self__), name, None) is not fn.__func__
    return call_method(fn.__self__, name, args, kwargs, fn if is_overridden else None)


def call_method(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], inherited: Any = None) -> Any:
    """`inherited` is the method, where a subclass gives the name to another."""
    concrete.require_no_objects((args, kwargs), f"np.random.{name}")
    return _Call(owner, name, concrete.plain(args), concrete.plain(kwargs), inherited).result()
