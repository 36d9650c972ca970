"""The few of Theano's rewrites that decide results. Those that only save time are left to the compiler.

A rule gives an expression to compute instead of a variable, or None. Programs rely on the `STABILISING` ones:

    log(softmax(x))    ->    logsoftmax(x)       finite where the softmax underflows
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .compile.mode import Mode
from .gof.graph import first_match
from .scan_module.scan_op import Scan
from .tensor.arrange import DimShuffle, like, patternbroadcast
from .tensor.elemwise import Elemwise, cast, expm1, log1p, logaddexp, mul, second
from .tensor.nnet.nnet import Softmax, sigmoid, softplus
from .tensor.reductions import Accumulate, logsumexp
from .tensor.shapes import Assert, known_value
from .tensor.subtensor import HOLE, IncSubtensor, Subtensor
from .tensor.type import float_dtypes

Rule = Callable[[Any], Any]
_MOST_FACTORS = 16  # that are looked into, since repeated squaring has exponentially many


def _operands(v: Any, name: str) -> Sequence[Any]:
    """The inputs of `v` if it is that elementwise function of floats, or else none."""
    op = v is not None and v.owner and v.owner.op
    return v.owner.inputs if isinstance(op, Elemwise) and op.name == name and v.dtype in float_dtypes else ()


def _argument(v: Any, name: str) -> Any:
    return next(iter(_operands(v, name)), None)


def _either_way(v: Any, name: str) -> Iterator[tuple[Any, Any]]:
    if operands := _operands(v, name):
        yield operands[0], operands[1]
        yield operands[1], operands[0]


def _is_one(v: Any) -> bool:
    return not v.ndim and known_value(v) == 1


def _one_plus(v: Any) -> Any:
    """The `x` of `1 + x`."""
    return next((x for one, x in _either_way(v, "add") if _is_one(one)), None)


def _after_one(v: Any, name: str) -> Any:
    """The `x` of `1 - x` or `1 / x`."""
    operands = _operands(v, name)
    return operands[1] if operands and _is_one(operands[0]) else None


def _spelt_out_logit(v: Any) -> Any:
    """The `x` of `1 / (1 + exp(-x))` or `exp(x) / (1 + exp(x))`."""
    if x := _argument(_one_plus(_after_one(v, "true_div") or _argument(v, "inv")), "exp"):
        return -like(x, v)
    above, below = _operands(v, "true_div") or (None, None)
    x = _argument(above, "exp")
    return like(x, v) if x and x is _argument(_one_plus(below), "exp") else None


def _logit(v: Any) -> Any:
    return _argument(v, "sigmoid") or _spelt_out_logit(v)


def sigmoid_spelt_out(v: Any) -> Any:
    return (x := _spelt_out_logit(v)) and sigmoid(x)


def log_of_sigmoid(v: Any) -> Any:
    inner = _argument(v, "log")
    if x := _logit(inner):
        return -softplus(-like(x, v))
    x = _logit(_after_one(inner, "sub") or _argument(_argument(v, "log1p"), "neg"))
    return x and -softplus(like(x, v))


def log_of_softmax(v: Any) -> Any:
    """Also of some of its elements, which makes it the cross-entropy."""
    if (inner := _argument(v, "log")) is None:
        return None
    picking = inner.owner if inner.owner and isinstance(inner.owner.op, Subtensor) else None
    node = (picking.inputs[0] if picking else inner).owner
    if not node or node.op != Softmax(log=False):
        return None
    logs = Softmax(log=True)(*node.inputs)
    return picking.op(logs, *picking.inputs[1:]) if picking else logs


def log_of_sum_of_exps(v: Any) -> Any:
    inner = _argument(v, "log")
    exponents = [_argument(term, "exp") for term in _operands(inner, "add")]
    if exponents and all(exponents):
        return logaddexp(*exponents)
    shuffle = inner.owner if inner and inner.owner and isinstance(inner.owner.op, DimShuffle) else None
    node = inner and (shuffle.inputs[0] if shuffle else inner).owner
    if not (node and isinstance(node.op, Accumulate) and node.op.fn == "add"):
        return None
    if (x := _argument(node.inputs[0], "exp")) is None:
        return None
    total = logsumexp(x, node.op.axes)
    return shuffle.op(total) if shuffle else total


def log_near_one(v: Any) -> Any:
    inner = _argument(v, "log")
    x = _one_plus(inner)
    if exponent := _argument(x or _argument(v, "log1p"), "exp"):
        return softplus(like(exponent, v))
    if x:
        return log1p(like(x, v))
    return (x := _after_one(inner, "sub")) and log1p(-like(x, v))


def exp_minus_one(v: Any) -> Any:
    operands = _operands(v, "sub")
    x = _argument(operands[0], "exp") if operands and _is_one(operands[1]) else None
    return x and expm1(like(x, v))


def log_of_erfc(v: Any) -> Any:
    return (x := _argument(_argument(v, "log"), "erfc")) and Elemwise("log_erfc")(x)


STABILISING: list[Rule] = [
    sigmoid_spelt_out, log_of_sigmoid, log_of_softmax, log_of_sum_of_exps, log_near_one, exp_minus_one, log_of_erfc,
]  # fmt: skip


def stabilised(v: Any) -> Any:
    return first_match(STABILISING, v)


def common_factor(v: Any) -> Any:
    """`x * y / x` to `y`, which is finite where `x` is 0."""
    if not (_operands(v, "mul") or _operands(v, "true_div")):
        return None
    above: list[Any] = []
    below: list[Any] = []
    pending = [(v, above, below)]
    for count, (x, own, other) in enumerate(pending):
        name = next((name for name in ("mul", "true_div", "inv") if _operands(x, name)), None)
        if name is None or x.dtype != v.dtype or count > _MOST_FACTORS:
            own.append(x)
            continue
        *first, last = x.owner.inputs
        pending += [(y, own, other) for y in first] + [(last, own, other) if name == "mul" else (last, other, own)]
    cancelled = []
    for x in list(above):
        if x in below:
            above.remove(x)
            below.remove(x)
            cancelled.append(x)
    if not cancelled:
        return None
    result = mul(*[cast(x, v.dtype) for x in above or [1]])
    if below:
        result = result / mul(*[cast(x, v.dtype) for x in below])
    return functools.reduce(lambda y, x: second(x, y), cancelled, result)  # they still decide the shape


def set_to_increment(v: Any) -> Any:
    """`set_subtensor(x[i], x[i] + y)` to `inc_subtensor(x[i], y)`, which differs where `i` has repeats."""
    if v.owner.op != IncSubtensor((HOLE,), True):
        return None
    x, total, index = v.owner.inputs
    node = total.owner
    if index.ndim != 1 or not (node and isinstance(node.op, Elemwise) and node.op.name == "add"):
        return None
    for old, y in (node.inputs, node.inputs[::-1]):
        if old.owner and old.owner.op == Subtensor((HOLE,)) and old.owner.inputs == [x, index]:
            increased = IncSubtensor((HOLE,), False)(x, cast(y, x.dtype), index)
            increased._assigned = total
            return increased
    return None


def read_of_write(v: Any) -> Any:
    """`set_subtensor(x[i], y)[i]` to `y`. Theano does this before it turns the write into an increment."""
    if v.owner.op != Subtensor((HOLE,)):
        return None
    written, index = v.owner.inputs
    node = written.owner
    if index.ndim != 1 or not (node and isinstance(node.op, IncSubtensor) and node.op.key == (HOLE,)):
        return None
    y = node.inputs[1] if node.op.set_instead_of_inc else getattr(written, "_assigned", None)
    if y is None or node.inputs[2] is not index:
        return None
    return patternbroadcast(second(node.inputs[0][index], cast(y, v.dtype)), v.broadcastable)


def last_step_of_scan(v: Any) -> Any:
    """If only `states[-1]` is used, the others need no memory."""
    if v.owner.op != Subtensor((-1,)):
        return None
    (stack,) = v.owner.inputs
    if not (stack.owner and isinstance(stack.owner.op, Scan)) or (k := stack.owner.op.final_of(stack.index)) is None:
        return None
    has_run = Assert("index -1 is out of bounds for a scan of no steps", "IndexError")
    return has_run(stack.owner.outputs[k], stack.shape[0] > 0)


def rules(mode: Mode) -> list[Rule]:
    return [
        *STABILISING,
        common_factor,
        last_step_of_scan,
        *[read_of_write, set_to_increment] * mode.accumulates_repeats,
    ]
