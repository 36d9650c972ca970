"""Making, shaping, indexing and searching arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import scipy.special
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, elemwise, extra_ops, math, special, subtensor, type_other
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.signal.conv import Convolve1d
from pytensor.tensor.sort import ArgSortOp, SortOp

from ._replay import constant, rule, static_shape
from ._traced import as_size, call, cast, check, integer, np, read, shaped, wrap


def _int(x: Any) -> Any:
    return integer(as_size(x))


def lengths(vector: Any, count: int) -> tuple[Any, ...]:
    vector = wrap(shaped(read(vector), [count], "a shape has the wrong number of entries"))
    return tuple(_int(vector[k]) for k in range(count))


def _stretched(variable: Any, x: Any, target: Sequence[Any]) -> Any:
    """`x`, checked to broadcast to `target` by its static lengths of 1 alone."""
    ends = zip(static_shape(variable), target[len(target) - x.ndim :])
    wanted = [None if own == 1 else as_size(n) for own, n in ends]
    return wrap(shaped(read(x), wanted, "shapes do not match (only a static length of 1 broadcasts)"))


rule(TypeCastingOp, DeepCopyOp, basic.TensorFromScalar, basic.ScalarFromTensor, extra_ops.CpuContiguous)(
    lambda node, x: x
)

# Shapes

rule(Shape)(lambda node, x: call(np.array, x.shape, np.int64))
rule(Shape_i)(lambda node, x: x.shape[node.op.i])
rule(Reshape)(lambda node, x, new: np.reshape(x, lengths(new, node.op.ndim)))
rule(basic.ExtractDiag)(lambda node, x: np.diagonal(x, node.op.offset, node.op.axis1, node.op.axis2))
rule(basic.Join)(lambda node, _, *xs: np.concatenate(xs, constant(node.inputs[0])))
rule(extra_ops.Repeat)(lambda node, x, counts: np.repeat(x, counts, node.op.axis))


@rule(SpecifyShape)
def specify_shape(node: Any, x: Any, *given: Any) -> Any:
    wanted = [None if n is None else as_size(n) for n in given]
    for own, n in zip(x.shape, given):
        if n is not None:
            check(own == _int(n), AssertionError, "SpecifyShape: a length is not the one that was specified")
    return shaped(read(x), wanted, "SpecifyShape")


@rule(elemwise.DimShuffle)
def dimshuffle(node: Any, x: Any) -> Any:
    op = node.op
    x = wrap(shaped(read(x), [1 if k in op.drop else None for k in range(x.ndim)], "a dropped axis must have length 1"))
    return np.transpose(x, op.transposition)[
        (*[None if k == "x" else slice(None) for k in op.new_order], *[0] * len(op.drop))
    ]


@rule(basic.Split)
def split(node: Any, x: Any, _: Any, counts: Any) -> list[Any]:
    x, start, parts = np.moveaxis(x, axis := constant(node.inputs[1]), 0), 0, []
    for n in lengths(counts, node.op.len_splits):
        check(n >= 0, ValueError, "Split sizes cannot be negative")
        parts.append(np.moveaxis(x[start : start + n], 0, axis))
        start = start + n
    check(start == x.shape[0], ValueError, "Split sizes do not add up to the length")
    return parts


# New arrays

rule(basic.MakeVector)(lambda node, *xs: call(np.array, [cast(x, node.op.dtype) for x in xs], node.op.dtype))
rule(basic.AllocEmpty)(lambda node, *ns: call(np.empty, tuple(map(_int, ns)), node.op.dtype))
rule(basic.Eye)(lambda node, *ns: call(np.eye, *map(_int, ns), dtype=node.op.dtype))
rule(basic.ARange)(lambda node, *bounds: call(np.arange, *[x.item() for x in bounds], dtype=node.op.dtype))
rule(basic.Alloc)(lambda node, x, *ns: np.broadcast_to(_stretched(node.inputs[0], x, ns), tuple(map(_int, ns))))

# Indexing

rule(type_other.MakeSlice)(lambda node, *bounds: slice(*[None if n is None else _int(n) for n in bounds]))
rule(subtensor.AdvancedSubtensor1, subtensor.AdvancedSubtensor)(lambda node, x, *key: x[key])


def _key(node: Any, indices: Sequence[Any]) -> tuple[Any, ...]:
    rest = map(_int, indices)

    def filled(entry: Any) -> Any:
        if isinstance(entry, slice):
            return slice(filled(entry.start), filled(entry.stop), filled(entry.step))
        return None if entry is None else next(rest)

    return tuple(map(filled, node.op.idx_list))


rule(subtensor.Subtensor)(lambda node, x, *indices: x[_key(node, indices)])


@rule(subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor1, subtensor.AdvancedIncSubtensor)
def inc_subtensor(node: Any, x: Any, y: Any, *indices: Any) -> Any:
    op, is_basic = node.op, isinstance(node.op, subtensor.IncSubtensor)
    x, key = call(np.asarray, x), _key(node, indices) if is_basic else indices
    if isinstance(op, subtensor.AdvancedIncSubtensor1):
        y = _stretched(node.inputs[1], y, (indices[0].shape[0], *x.shape[1:]))
    if op.set_instead_of_inc:
        x[key] = y
    elif is_basic or getattr(op, "ignore_duplicates", False):
        x[key] = x[key] + y
    else:
        np.add.at(x, key, y)
    return x


@rule(extra_ops.FillDiagonal)
def fill_diagonal(node: Any, x: Any, value: Any) -> Any:
    np.fill_diagonal(x, value)
    return x


# Along an axis

rule(basic.Nonzero)(lambda node, x: np.nonzero(x))
rule(basic.Choose)(lambda node, picks, choices: np.choose(picks, choices, mode=node.op.mode))
rule(extra_ops.CumOp)(lambda node, x: (np.cumsum if node.op.mode == "add" else np.cumprod)(x, node.op.axis))
rule(extra_ops.SearchsortedOp)(lambda node, x, v, order=None: np.searchsorted(x, v, node.op.side, order))
rule(extra_ops.RavelMultiIndex)(
    lambda node, *xs: np.ravel_multi_index(xs[:-1], lengths(xs[-1], len(xs) - 1), node.op.mode, node.op.order)
)
rule(extra_ops.UnravelIndex)(lambda node, x, ns: np.unravel_index(x, lengths(ns, len(node.outputs)), node.op.order))
rule(SortOp)(lambda node, x, _: np.sort(x, constant(node.inputs[1])))
rule(ArgSortOp)(lambda node, x, _: np.argsort(x, constant(node.inputs[1]), kind="stable"))
rule(special.Softmax)(lambda node, x: call(scipy.special.softmax, x, node.op.axis))
rule(special.LogSoftmax)(lambda node, x: call(scipy.special.log_softmax, x, node.op.axis))
rule(special.SoftmaxGrad)(lambda node, g, p: g * p - np.sum(g * p, node.op.axis, keepdims=True) * p)
rule(Convolve1d)(lambda node, x, y, _: np.convolve(x, y, "full" if constant(node.inputs[2]) else "valid"))


@rule(math.Argmax)
def argmax(node: Any, x: Any) -> Any:
    axes = range(x.ndim) if node.op.axis is None else node.op.axis
    x, kept = np.moveaxis(x, list(axes), list(range(-len(axes), 0))), x.ndim - len(axes)
    return np.argmax(np.reshape(x, (*x.shape[:kept], call(np.prod, x.shape[kept:], dtype=np.int64))), -1)


# Checks


@rule(CheckAndRaise)
def check_and_raise(node: Any, x: Any, *conditions: Any) -> Any:
    for condition in conditions:
        check(condition, node.op.exc_type, node.op.msg)
    return x
