"""Elementwise operations, with Theano's dtypes. An axis stretches only if its type says so."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...ir import BOOL, I64, Index, Shape, Size, Value, size_of, sizes
from .. import _traced
from .._names import missing
from .._traced import LARGEST, builder, compute, count_atoms, magnitude, require_equal, shape_text, spread
from ..configparser import config
from ..gof.graph import Apply, Op
from .type import TensorType, dtype_name, is_discrete, upcast
from .var import as_tensor_variable

Pattern = tuple[bool, ...]


class Row(NamedTuple):
    """`rule` gives the dtypes: "same" as the promoted operands, "float", "bool", "bits" (integers only) or "real"."""

    arity: int
    rule: str
    compute: Callable[..., Value]


def _ufunc(name: str) -> Callable[..., Value]:
    return lambda *values: compute(name, *values)[0]


def _through(fn: Callable[..., Any]) -> Callable[..., Value]:
    return functools.partial(_traced.call, fn)


def _sigmoid(x: Any) -> Any:
    from ... import nn

    return nn.sigmoid(x)


# On a tie the first operand gets the whole gradient.
def _maximum(x: Any, y: Any) -> Any:
    return np.where((x < y) | (y != y), y, x) if x.dtype.kind == "f" else np.maximum(x, y)


def _minimum(x: Any, y: Any) -> Any:
    return np.where((x > y) | (y != y), y, x) if x.dtype.kind == "f" else np.minimum(x, y)


def _round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _special(name: str, *operands: Any) -> Any:
    """SciPy is needed only by the programs that use these."""
    return _traced.wrap(_traced.call(getattr(importlib.import_module("scipy.special"), name), *operands))


def _log_erfc(x: Any) -> Any:
    """Where `erfc` is about to underflow, its asymptotic series (Abramowitz and Stegun, 7.1.23) takes over."""
    limit = {2: 2.5, 4: 8}.get(x.dtype.itemsize, 26)
    near, far = np.where(x < limit, x, 0), np.where(x < limit, limit, x)
    t = 0.5 / (far * far)
    tail = np.log1p(t * (-1 + t * (3 + t * (-15 + 105 * t)))) - far * far - np.log(far) - math.log(math.pi) / 2
    return np.where(x < limit, np.log(_traced.wrap(compute("erfc", _traced.read(near))[0])), tail)


ROWS: dict[str, Row] = {
    "maximum": Row(2, "same", _through(_maximum)),
    "minimum": Row(2, "same", _through(_minimum)),
    "clip": Row(3, "same", _through(lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)))),
    "switch": Row(3, "same", _ufunc("where")),
    "second": Row(2, "same", lambda model, value: value),
    "identity": Row(1, "same", lambda x: x),
    "sqr": Row(1, "same", lambda x: builder().elementwise("multiply", x, x)),
    "inv": Row(1, "float", _through(lambda x: 1 / x)),
    "sigmoid": Row(1, "float", _through(_sigmoid)),
    "softplus": Row(1, "float", _through(lambda x: np.logaddexp(x, 0))),
    "round_half_away_from_zero": Row(1, "float", _through(_round_away)),
    "log_erfc": Row(1, "float", _through(_log_erfc)),
    "xlogy0": Row(2, "float", _through(lambda x, y: x * np.log(np.where((x == 0) & ~np.isfinite(np.log(y)), 1, y)))),
    "tri_gamma": Row(1, "float", _through(lambda x: _special("polygamma", 1, x))),
    "chi2sf": Row(2, "float", _through(lambda x, k: _special("gammaincc", k / 2, np.maximum(x, 0) / 2))),
    "gammau": Row(2, "float", _through(lambda k, x: _special("gammaincc", k, x) * _special("gamma", k))),
    "gammal": Row(2, "float", _through(lambda k, x: _special("gammainc", k, x) * _special("gamma", k))),
    "real": Row(1, "real", _through(np.real)),
    "imag": Row(1, "real", _through(np.imag)),
    "angle": Row(1, "real", _through(np.angle)),
}
# Those that NumPy has: arity, rule, and Theano's name with NumPy's after a colon.
for _arity, _rule, _names in [
    (2, "same", "add sub:subtract mul:multiply true_div:divide int_div:floor_divide mod:remainder pow:power"),
    (1, "same", "neg:negative sgn:sign conj:conjugate"),
    (1, "real", "abs_:absolute"),
    (2, "bits", "and_:bitwise_and or_:bitwise_or xor:bitwise_xor"),
    (1, "bits", "invert"),
    (2, "bool", "lt:less le:less_equal gt:greater ge:greater_equal eq:equal neq:not_equal"),
    (1, "bool", "isnan isinf"),
    (1, "float", "exp exp2 expm1 log log2 log10 log1p sqrt erf erfc ceil floor trunc round_half_to_even:rint"),
    (1, "float", "sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh deg2rad rad2deg"),
    (2, "float", "arctan2 logaddexp"),
]:
    for _pair in _names.split():
        ROWS[_pair.split(":")[0]] = Row(_arity, _rule, _ufunc(_pair.split(":")[-1]))
for _arity, _names in [(1, "gamma gammaln psi erfcx erfinv erfcinv j0 j1 i0 i1"), (2, "gammainc gammaincc jv iv")]:
    ROWS |= {name: Row(_arity, "float", _through(functools.partial(_special, name))) for name in _names.split()}

# Arithmetic on lengths stays symbolic, so that the checks on shapes computed from them can be proven.
_ON_SIZES: dict[str, Callable[..., Size]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "neg": lambda a: -a,
    "int_div": sizes.floordiv,
    "mod": sizes.mod,
    "maximum": sizes.maximum,
    "minimum": sizes.minimum,
}
_LONGEST_FORMULA = 8  # symbols and terms


def common_pattern(patterns: Sequence[Pattern]) -> Pattern:
    rank = max(map(len, patterns), default=0)
    return tuple(all(p[k] for p in patterns if len(p) >= -k) for k in range(-rank, 0))


@dataclass(frozen=True)
class Elemwise(Op):
    name: str
    patterns: tuple[Pattern, ...] = ()  # those of the inputs, which decide what stretches

    def make_node(self, *inputs: Any) -> Apply:
        variables = [as_tensor_variable(x) for x in inputs]
        if len(variables) != ROWS[self.name].arity:
            raise TypeError(f"{self.name} takes {ROWS[self.name].arity} operands, but got {len(variables)}")
        return Op.make_node(Elemwise(self.name, tuple(x.broadcastable for x in variables)), *variables)

    def infer(self, *inputs: Any) -> TensorType:
        return TensorType(_dtypes(self.name, *[x.dtype for x in inputs])[1], common_pattern(self.patterns))

    def reads(self, position: int) -> bool:
        return position > 0 or self.name != "second"

    def is_linear(self, positions: Sequence[int]) -> bool:
        if self.name in ("mul", "true_div"):
            return len(positions) == 1 and (self.name == "mul" or positions[0] == 0)
        return self.name in ("add", "sub", "neg", "switch", "second", "identity", "maximum", "minimum", "clip")

    def widens(self, position: int) -> bool:
        return position > 0 or self.name not in ("second", "switch")

    def emit(self, *values: Value) -> Value:
        working, result = _dtypes(self.name, *[v.dtype for v in values])
        shape = self._shape(values)
        operands = [_traced.cast(v, working) if self.widens(k) else v for k, v in enumerate(values)]
        if self.name == "switch":
            operands[0] = _traced.cast(operands[0], BOOL)
        if not shape and working == I64 and (size := self._as_size(operands)) is not None:
            return builder().scalar(size)
        operands = [_stretch(v, pattern, shape) for v, pattern in zip(operands, self.patterns)]
        return spread(_traced.cast(ROWS[self.name].compute(*operands), result), shape)

    def _shape(self, values: Sequence[Value]) -> Shape:
        shape: list[Size] = []
        rank = max(v.rank for v in values)
        for k in range(-rank, 0):
            lengths = [v.shape[k] for v, p in zip(values, self.patterns) if v.rank >= -k and not p[k]] or [1]
            if len(set(lengths)) > 1:
                shapes = " and ".join(shape_text(v.shape) for v in values if v.rank)
                message = (
                    f"Input dimension mis-match: {self.name} of shapes {shapes}, on axis {rank + k}. "
                    "A length of 1 stretches only if the variable's type marks it broadcastable"
                )
                for other in lengths[1:]:
                    require_equal(lengths[0], other, message, *[n for v in values for n in v.shape])
            shape.append(min(lengths, key=lambda n: [symbol.order for symbol in sizes.symbols(n)]))
        return tuple(shape)

    def _as_size(self, operands: Sequence[Value]) -> Size | None:
        """The result as a size, unless it might wrap around."""
        if self.name not in _ON_SIZES:
            return None
        size = _ON_SIZES[self.name](*map(size_of, operands))
        short = count_atoms(size) <= _LONGEST_FORMULA
        return size if short and magnitude(size) <= LARGEST else None

    def __str__(self) -> str:
        return f"Elemwise{{{self.name}}}"


# Those that other modules here use. `functions` has them all.
eq = Elemwise("eq")
expm1 = Elemwise("expm1")
ge = Elemwise("ge")
inv = Elemwise("inv")
log = Elemwise("log")
log1p = Elemwise("log1p")
logaddexp = Elemwise("logaddexp")
maximum = Elemwise("maximum")
minimum = Elemwise("minimum")
neq = Elemwise("neq")
second = Elemwise("second")
sqrt = Elemwise("sqrt")
tensor_copy = Elemwise("identity")


@functools.cache
def _dtypes(name: str, *operands: Any) -> tuple[np.dtype, np.dtype]:
    """The dtype that is computed in, and the result's."""
    rule = ROWS[name].rule
    dtype = np.result_type(*operands[name in ("switch", "second") :])
    if rule == "bits" and dtype.kind not in "biu":
        raise TypeError(f"{name} takes integers or booleans, not {dtype}")
    if dtype == BOOL and name in ("sub", "neg"):
        raise TypeError(f"{name} does not take booleans; use ^ or ~, or cast them")
    if dtype.kind in "biu" and (rule == "float" or name in ("isnan", "isinf")):
        dtype = np.result_type(dtype, np.float32)
    if rule == "bool":
        return dtype, BOOL
    if dtype == BOOL and name in ("int_div", "mod", "pow", "sgn"):
        return np.dtype(np.int8), BOOL
    return dtype, np.finfo(dtype).dtype if rule == "real" and dtype.kind == "c" else dtype


def _stretch(value: Value, pattern: Pattern, shape: Shape) -> Value:
    first = len(shape) - value.rank
    coordinates = tuple(0 if stretches else sizes.axis(first + k) for k, stretches in enumerate(pattern))
    return builder().subtensor(value, Index(coordinates, shape)) if value.rank else value


@dataclass(frozen=True)
class Cast(Op):
    dtype: str

    moves_only = True

    def infer(self, *inputs: Any) -> TensorType:
        return inputs[0].type.clone(dtype=self.dtype)

    def widens(self, position: int) -> bool:
        return True

    def emit(self, *values: Value) -> Value:
        return _traced.cast(values[0], self.dtype)


def cast(x: Any, dtype: Any) -> Any:
    x, dtype = as_tensor_variable(x), dtype_name(dtype)
    if x.dtype.startswith("complex") and not dtype.startswith("complex"):
        raise TypeError("casting a complex tensor to a real dtype is ambiguous; use real, imag, angle or abs_")
    return x if x.dtype == dtype else Cast(dtype)(x)


def _chain(name: str, terms: Sequence[Any]) -> Any:
    """All the terms are promoted together, before any two meet."""
    if len(terms) == 2:
        return Elemwise(name)(*terms)
    variables = [as_tensor_variable(x) for x in terms]
    return functools.reduce(Elemwise(name), variables[1:], cast(variables[0], upcast(*{x.dtype for x in variables})))


def add(a: Any, *others: Any) -> Any:
    return _chain("add", (a, *others))


def mul(a: Any, *others: Any) -> Any:
    return _chain("mul", (a, *others))


def largest(*args: Any) -> Any:
    return _chain("maximum", args)


def smallest(*args: Any) -> Any:
    return _chain("minimum", args)


def true_div(a: Any, b: Any) -> Any:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if is_discrete(a.dtype) and is_discrete(b.dtype):
        a, b = cast(a, config.floatX), cast(b, config.floatX)
    return Elemwise("true_div")(a, b)


def divmod(x: Any, y: Any) -> tuple[Any, Any]:
    return Elemwise("int_div")(x, y), Elemwise("mod")(x, y)


def ceil_intdiv(a: Any, b: Any) -> Any:
    quotient, rest = divmod(a, b)
    return quotient + Elemwise("neq")(rest, 0)


def switch(cond: Any, ift: Any, iff: Any) -> Any:
    return Elemwise("switch")(cond, ift, iff)


def clip(x: Any, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
    return Elemwise("clip")(x, a_min if min is None else min, a_max if max is None else max)


def round(a: Any, mode: str | None = None) -> Any:
    if mode not in (None, "half_to_even", "half_away_from_zero"):
        raise ValueError(f"round's mode is 'half_to_even' or 'half_away_from_zero', not {mode!r}")
    a = as_tensor_variable(a)
    return a if is_discrete(a.dtype) else Elemwise(f"round_{mode or 'half_to_even'}")(a)


def iround(a: Any, mode: str | None = None) -> Any:
    return cast(round(a, mode), "int64")


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    isnan, isinf, eq = Elemwise("isnan"), Elemwise("isinf"), Elemwise("eq")
    close = switch(isinf(a) | isinf(b), eq(a, b), abs(a - b) <= atol + rtol * abs(b))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def functions() -> dict[str, Any]:
    """`theano.tensor`'s elementwise functions, by name."""
    written = (add, mul, largest, smallest, true_div, divmod, ceil_intdiv, switch, clip, round, iround, isclose, cast)
    found: dict[str, Any] = {name: Elemwise(name) for name in ROWS} | {fn.__name__: fn for fn in written}
    aliases = {
        "abs": "abs_", "where": "switch", "fill": "second", "tensor_copy": "identity", "power": "pow", "square": "sqr",
        "floor_div": "int_div", "bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor",
        "bitwise_not": "invert",
    }  # fmt: skip
    return found | {alias: found[name] for alias, name in aliases.items()}


__getattr__ = missing(__name__)
