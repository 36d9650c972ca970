"""Layers that take vectors or class numbers: `linear`, `embedding` and `one_hot`."""

from __future__ import annotations

import numpy as np

from .._function import builtin
from .._gradients import stop_gradient
from ..frontend.arrays.array import wrap
from ..frontend.arrays.broadcasting import require_fit
from ..frontend.arrays.conversion import as_array
from ..frontend.arrays.scalars import as_size, integer, is_negative
from ..frontend.trace.active import builder, current, require, same
from ..ir import I64, sizes
from ._arguments import Tensor, arange, as_type, integers, ranked, require_range, shape_error, updatable, with_gradient


@builtin()
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    x, w = as_array(input), ranked("linear", "weight", weight, 1, 2)
    if not x.ndim:
        raise shape_error("linear: input must have at least 1 axis", x)
    message = "linear: the input has {} features, but the weight takes {}"
    require(same(x.sizes[-1], w.sizes[-1]), ValueError, message, x.sizes[-1], w.sizes[-1])
    y = x @ w.T
    if bias is None:
        return y
    require_fit(as_array(bias).sizes, y.sizes, "linear: a bias of shape %s does not fit an output of shape %s")
    return y + bias


@builtin("scale_grad_by_freq", "sparse")
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient.

    With `max_norm`, those rows are first scaled down, in place, to at most that norm. `sparse` changes nothing.
    """
    name = "embedding"
    ids, table = integers(name, "input", input), ranked(name, "weight", weight, 2)
    count = table.sizes[0]
    require_range(name, "index", ids, count)
    if padding_idx is not None:
        row = as_size(padding_idx)
        message = f"{name}: padding_idx {{}} is outside a table of {{}} rows"
        require([row + count, count - 1 - row], IndexError, message, row, count)
        frozen = ids == integer(row + count * is_negative(row))
    rows = table[ids] if ids.ndim else table[ids].copy()
    if max_norm is not None:
        updatable(name, "weight", weight)
        old = stop_gradient(rows)
        norm = np.linalg.norm(old, norm_type, axis=-1, keepdims=True)
        scaled = np.where(norm > max_norm, old * (max_norm / (norm + 1e-7)), old)
        table[ids] = rows = with_gradient(lambda rows, new: new.copy(), lambda g, *_: [g, None], rows, scaled)
    if padding_idx is not None:
        rows = np.where(frozen[..., None], stop_gradient(rows), rows)
    if scale_grad_by_freq:
        b = builder()
        uses = wrap(b.full((count,), b.constant(0, rows.dtype)))
        np.add.at(uses, ids, 1)
        share = stop_gradient(uses[ids][..., None])
        rows = with_gradient(lambda rows, share: rows.copy(), lambda g, _, share: [g / share, None], rows, share)
    return rows


@builtin()
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """An int64 array with one more axis, which is 1 at each class number. By default the largest is the last class."""
    ids, count = integers("one_hot", "the input", tensor), as_size(num_classes)
    if not current().speculate(count):
        message = "one_hot: num_classes must be given for an empty input, and cannot be {}"
        require([count + 1, sizes.product(ids.sizes) + count], ValueError, message, count)
        largest = as_size(ids.max(initial=0))
        count = count + is_negative(count) * (largest + 2)
        builder().facts.assume(count)
    require_range("one_hot", "class", ids, count)
    return as_type(ids[..., None] == arange(count), I64)
