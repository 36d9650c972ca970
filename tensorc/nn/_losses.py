"""Losses: cross-entropy, and connectionist temporal classification."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._function import builtin
from .._gradients import stop_gradient
from ..frontend.arrays.array import Array, wrap
from ..frontend.arrays.conversion import as_array, lift
from ..frontend.arrays.scalars import as_size, integer
from ..frontend.trace.active import builder, require
from ..ir import I64, Size, Value
from ._activations import log_softmax, peak
from ._arguments import (
    Tensor,
    arange,
    as_type,
    floating,
    integers,
    one_of,
    ranked,
    require_fraction,
    require_range,
    shape_error,
    shaped,
    widened,
)
from ._windows import padded

# The logarithm of probability 0. Unlike -inf it gives no NaN when subtracted from itself, forwards or backwards.
IMPOSSIBLE = -1e30


@builtin("size_average", "reduce")
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits (N, C, ...) or (C,) for class numbers (N, ...), or for probabilities of the logits' shape."""
    name = "cross_entropy"
    given, target = floating(name, input), as_array(target)
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    one_of(name, "reduction", reduction, "none", "mean", "sum")
    require_fraction(name, "label_smoothing", label_smoothing)
    if not given.ndim:
        raise shape_error(f"{name}: input must have at least 1 axis", given)
    x, axis = widened(given), min(given.ndim - 1, 1)
    classes = x.sizes[axis]
    weights: Any = 1 if weight is None else as_type(shaped(name, "weight", weight, (classes,)), x.dtype)
    along_classes = 1 if weight is None else weights[(slice(None), *[None] * (x.ndim - axis - 1))]
    smoothing = as_type(label_smoothing, x.dtype)
    if target.dtype.kind == "f":
        wanted = as_type(shaped(name, "target", target, x.sizes), x.dtype) * (1 - smoothing)
        losses = -(log_softmax(x, axis) * (wanted + smoothing / integer(classes)) * along_classes).sum(axis)
        total = losses.size
    else:
        target = shaped(name, "target", integers(name, "target", target), x.sizes[:axis] + x.sizes[axis + 1 :])
        counted = target != ignore_index
        labels = np.where(counted, target, 0)
        require_range(name, "class", labels, classes)
        top = peak(x, axis)
        excess = np.log(np.exp(x - top).sum(axis, keepdims=True))
        picked = np.take_along_axis(x, np.expand_dims(labels, axis), axis)
        share = as_type(counted, x.dtype) * (1 if weight is None else weights[labels])
        losses = (excess - (picked - top)).squeeze(axis) * share
        if not (isinstance(label_smoothing, int | float) and label_smoothing == 0):
            spread = np.where(smoothing > 0, ((excess - (x - top)) * along_classes).sum(axis), 0)
            losses = losses * (1 - smoothing) + spread * (smoothing / integer(classes))
        losses, total = np.where(counted, losses, 0), share.sum()
    return as_type(losses if reduction == "none" else losses.sum() / (total if reduction == "mean" else 1), given.dtype)


@builtin("zero_infinity")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negative log-likelihood of `targets`, padded (N, S) or concatenated, under `log_probs` (T, N, C)."""
    name = "ctc_loss"
    given = floating(name, ranked(name, "log_probs", log_probs, 2, 3), "log_probs")
    one_of(name, "reduction", reduction, "none", "mean", "sum")
    x = widened(given if given.ndim == 3 else given[:, None])
    steps, batch, classes = x.sizes
    frames, lengths = (
        as_type(shaped(name, what, np.atleast_1d(integers(name, what, lift(array))), (batch,)), I64)
        for what, array in (("input_lengths", input_lengths), ("target_lengths", target_lengths))
    )
    require_range(name, "input length", frames, steps + 1, ValueError)
    require_range(name, "blank", lift(blank), classes)
    labels = _padded_targets(name, integers(name, "targets", ranked(name, "targets", targets, 1, 2)), lengths, blank)
    require_range(name, "class", labels, classes)
    likelihood = _forward_algorithm(np.maximum(x, IMPOSSIBLE), labels, frames, lengths, blank)
    losses = np.where(likelihood < IMPOSSIBLE / 2, 0 if zero_infinity else np.inf, -likelihood)
    if reduction == "none":
        return as_type(losses if given.ndim == 3 else losses[0], given.dtype)
    total = (losses / as_type(np.maximum(lengths, 1), x.dtype)).mean() if reduction == "mean" else losses.sum()
    return as_type(total, given.dtype)


def _padded_targets(name: str, targets: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """One row for each sequence, with blanks from its end on, of which there is at least one."""
    require_range(name, "target length", lengths, targets.sizes[-1] + 1, ValueError)
    if targets.ndim == 2:
        shaped(name, "targets", targets, (lengths.sizes[0], targets.sizes[1]))
        longest = targets.sizes[1]
        rows = Array.of(padded(targets.read(), (0,), (longest + 1,)))
    else:
        total, count = as_size(lengths.sum()), targets.sizes[0]
        message = f"{name}: the target lengths add up to {{}}, but there are {{}} targets"
        require([count - total], ValueError, message, total, count)
        longest = as_size(lengths.max(initial=0))
        builder().facts.assume(longest)
        places = (np.cumsum(lengths) - lengths)[:, None] + arange(longest + 1)
        rows = Array.of(padded(targets.read(), (0,), (count + 1,)))[np.minimum(places, integer(count))]
    return np.where(arange(longest + 1) < lengths[:, None], as_type(rows, I64), blank)


def _shifted(x: Tensor, fill: float) -> Tensor:
    """Each row moved one place to the right."""
    return Array.of(padded(x.read(), (1,), x.sizes[-1:], fill))[:, :-1]


def _log_sum(*terms: Tensor) -> Tensor:
    top = stop_gradient(np.maximum(terms[0], terms[1] if len(terms) == 2 else np.maximum(*terms[1:])))
    return top + np.log(sum((np.exp(term - top) for term in terms[1:]), np.exp(terms[0] - top)))


def _forward_algorithm(x: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """The log-probability of all paths that spell each row of `labels`.

    After each frame, `on_label[n, s]` is that of the paths that have just given label `s`, and `on_blank[n, s]` that of
    those in the blanks before it.
    """
    rows = arange(labels.sizes[0])
    emitted, silent = x[:, rows[:, None], labels], x[:, :, blank]
    distinct = labels != _shifted(labels, -1)

    def step(t: Size, *carried: Value) -> list[Value]:
        on_blank, on_label = map(wrap, carried)
        previous, now = _shifted(on_label, IMPOSSIBLE), integer(t)
        new_blank = _log_sum(on_blank, previous) + silent[now, :, None]
        new_label = _log_sum(on_label, on_blank, np.where(distinct, previous, IMPOSSIBLE)) + emitted[now]
        going = (now < frames)[:, None]
        return [lift(np.where(going, new, old)).read() for new, old in ((new_blank, on_blank), (new_label, on_label))]

    nowhere = np.full_like(labels, IMPOSSIBLE, x.dtype)
    start = np.where(arange(labels.sizes[1]) == 0, 0, nowhere)
    on_blank, on_label = map(wrap, builder().loop(x.sizes[0], [lift(start).read(), lift(nowhere).read()], step))
    return _log_sum(on_blank[rows, lengths], _shifted(on_label, IMPOSSIBLE)[rows, lengths])
