"""The three products behind a convolution. They sum the same terms over different axes:

    y[n, o, p] * x[n, c, p * stride + t * dilation] * w[o, c, t]

Leave one factor out, and the sum is that factor's gradient. So the gradients of each product are the other two, to
any order. None of them stores the windows.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..frontend.arrays.array import Array
from ..frontend.arrays.scalars import simplify
from ..frontend.trace.active import builder, current
from ..ir import Index, Shape, Size, Value, size_of, sizes
from ._arguments import with_gradient
from ._windows import Window, covered, padded


class _Phases(NamedTuple):
    """Of the classes into which a stride divides the offsets, `number` from `first` on, each of `taps` offsets."""

    first: Size
    number: Size
    taps: Size


class _Transposed:
    """One axis seen from the input, so that each element sums just the outputs that saw it.

    Offset `r + period * t` of output `q - step * t` is at `r * dilation + q * stride`, whatever `t` is.
    """

    def __init__(self, window: Window, length: Size) -> None:
        size, stride, dilation, before, _ = self.window = window
        common = _gcd(stride, dilation)
        self.period, self.step = stride // common, dilation // common
        stretch = (self.period - 1) * (dilation - 1)
        first = (before - stretch) // stride
        self.count = simplify(sizes.maximum((length - 1 + before) // stride + 1 - first, 0))  # of `q`
        self.extent = self.count * stride + stretch
        self.start = before - first * stride  # where the input lies within `extent`
        self.last_tap = (size - 1) // self.period
        self.shift = self.last_tap * self.step - first
        self.reaches_all = current().proves(self.period - stride, size - stride, 1 - dilation if stride != 1 else 0)
        longer, taps = size % self.period, size // self.period
        options = _Phases(0, longer, taps + 1), _Phases(longer, self.period - longer, taps)
        self.phases = [part for part in options if 0 not in (part.number, part.taps)]


def _gcd(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return math.gcd(a, b)
    return 1 if 1 in (a, b) else size_of(builder().elementwise("gcd", builder().scalar(a), builder().scalar(b)))


def _sum_of_products(shape: Shape, kept: int, *factors: tuple[Value, Shape]) -> Value:
    b = builder()
    product = b.elementwise("multiply", *(b.subtensor(x, Index(coordinates, shape)) for x, coordinates in factors))
    return b.reduce("add", product, range(kept, len(shape)))


def _numbered(*groups: Sequence[Size]) -> tuple[Shape, list[Shape]]:
    """The shape that the groups of lengths make together, and each group's axes."""
    axes = map(sizes.axis, itertools.count())
    return tuple(itertools.chain(*groups)), [tuple(itertools.islice(axes, len(group))) for group in groups]


@dataclass
class Correlation:
    groups: Size
    inputs: Size  # channels in each group
    outputs: Size
    lengths: Shape  # of the input's spatial axes
    along: Sequence[Window]

    def output(self, x: Array, w: Array, *bias: Array) -> Array:
        def gradients(g: Array, x: Array, w: Array, *bias: Array) -> list[Array]:
            return [self.input(g, w), self.weight(x, g), *(g.sum((0, *range(2, g.ndim))) for _ in bias)]

        return with_gradient(self._output, gradients, x, w, *bias)

    def input(self, y: Array, w: Array) -> Array:
        return with_gradient(self._input, lambda g, y, w: [self.output(g, w), self.weight(g, y)], y, w)

    def weight(self, x: Array, y: Array) -> Array:
        return with_gradient(self._weight, lambda g, x, y: [self.input(y, g), self.output(x, g)], x, y)

    @property
    def counts(self) -> Shape:
        return tuple(window.outputs for window in self.along)

    @property
    def kernel(self) -> Shape:
        return tuple(window.size for window in self.along)

    def _output(self, x: Array, w: Array, *bias: Array) -> Array:
        b = builder()
        outer = (x.sizes[0], self.groups, self.outputs)
        shape, ((n, g, o), p, (c,), t) = _numbered(outer, self.counts, [self.inputs], self.kernel)
        channel = g * self.outputs + o
        seen = covered(x.read(), self.along), (n, g * self.inputs + c, *map(Window.at, self.along, p, t))
        y = _sum_of_products(shape, 3 + len(p), seen, (w.read(), (channel, c, *t)))
        for offset in bias:
            y = b.elementwise("add", y, offset.read(Index((channel,), y.shape)))
        return Array.of(self._merge_groups(y, 1))

    def _weight(self, x: Array, y: Array) -> Array:
        outer = (self.groups, self.outputs, self.inputs)
        shape, ((g, o, c), t, (n,), p) = _numbered(outer, self.kernel, x.sizes[:1], self.counts)
        seen = covered(x.read(), self.along), (n, g * self.inputs + c, *map(Window.at, self.along, p, t))
        w = _sum_of_products(shape, 3 + len(t), seen, (y.read(), (n, g * self.outputs + o, *p)))
        return Array.of(self._merge_groups(w, 0))

    def _input(self, y: Array, w: Array) -> Array:
        b, axes = builder(), list(map(_Transposed, self.along, self.lengths))
        source = padded(y.read(), tuple(a.shift for a in axes), tuple(a.count + a.last_tap * a.step for a in axes))
        outer = (y.sizes[0], self.groups, self.inputs)
        extents = (y.sizes[0], self.groups * self.inputs, *(a.extent for a in axes))
        x = b.empty(y.dtype, extents) if all(a.reaches_all for a in axes) else b.full(extents, b.constant(0, y.dtype))
        for phases in itertools.product(*(a.phases for a in axes)):
            firsts, counts, taps = zip(*phases)
            shape, ((n, g, c), r, q, (o,), t) = _numbered(outer, counts, [a.count for a in axes], [self.outputs], taps)
            r = tuple(first + axis for first, axis in zip(firsts, r))
            channel = g * self.outputs + o
            seen = source, (n, channel, *(q + (a.last_tap - t) * a.step for a, q, t in zip(axes, q, t)))
            weights = w.read(), (channel, c, *(r + a.period * t for a, r, t in zip(axes, r, t)))
            part = _sum_of_products(shape, 3 + 2 * len(axes), seen, weights)
            if all(window.stride == 1 for window in self.along):  # the one phase is the whole input
                plain = (n, g, c, *[0] * len(axes), *sizes.axes(3 + len(axes))[3:])
                return Array.of(self._merge_groups(b.subtensor(part, Index(plain, (*outer, *self.lengths))), 1))
            position = (n, g * self.inputs + c, *map(Window.at, self.along, q, r))
            x = b.set_subtensor(x, Index(position, part.shape), part, unique=True)
        inside = sizes.axes(2) + tuple(sizes.axis(k) + a.start for k, a in enumerate(axes, 2))
        return Array.of(b.subtensor(x, Index(inside, (*extents[:2], *self.lengths))))

    def _merge_groups(self, x: Value, k: int) -> Value:
        """Make axes `k` and `k + 1` one. As a write rather than a view, it leaves the product's loops as they are."""
        b, axes = builder(), sizes.axes(x.rank)
        groups, each = x.shape[k : k + 2]
        shape = (*x.shape[:k], groups * each, *x.shape[k + 2 :])
        if 1 in (groups, each):
            pair = (0, axes[k]) if groups == 1 else (axes[k], 0)
            return b.subtensor(x, Index((*axes[:k], *pair, *axes[k + 1 : -1]), shape))
        position = (*axes[:k], axes[k] * each + axes[k + 1], *axes[k + 2 :])
        return b.set_subtensor(b.empty(x.dtype, shape), Index(position, x.shape), x, unique=True)
