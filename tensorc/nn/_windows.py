"""Sliding windows over the last axes of an array. A window is an index, so only the padding is ever stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..frontend.arrays.scalars import at_least, at_most, simplify
from ..frontend.trace.active import builder, current, require
from ..ir import Index, Shape, Size, Value, sizes


class Window(NamedTuple):
    """Along one axis: each output `p` sees, at each offset `t` below `size`, the input at `at(p, t) - before`."""

    size: Size
    stride: Size
    dilation: Size
    before: Size
    outputs: Size

    @property
    def span(self) -> Size:
        return (self.size - 1) * self.dilation + 1

    @property
    def reach(self) -> Size:
        """How much of the padded input the windows cover."""
        return (self.outputs - 1) * self.stride + self.span

    def at(self, position: Size, offset: Size) -> Size:
        return position * self.stride + offset * self.dilation


def sliding(
    name: str, length: Size, size: Size, stride: Size, dilation: Size, padding: tuple[Size, Size], ceil: bool = False
) -> Window:
    """As many windows as fit. With `ceil` the last may stick out, provided that it starts within the input."""
    window = Window(size, stride, dilation, padding[0], 0)
    total = length + padding[0] + padding[1]
    room = total - window.span + (stride - 1) * ceil
    message = f"{name}: the window spans {{}} elements of an axis that has {{}}, padding included"
    require([size - 1, room], ValueError, message, window.span, total)
    count = simplify(room // stride + 1)
    if ceil:
        count = at_most(count, sizes.ceildiv(length + padding[0], stride))
    builder().facts.assume(count)
    return window._replace(outputs=count)


def padded(x: Value, before: Shape, lengths: Shape, fill: Any = 0) -> Value:
    """`x` with its last axes moved by `before`, which may be negative, and at least `lengths` long."""
    b, lead = builder(), x.rank - len(before)
    shape, cut, moved = list(x.shape), list(sizes.axes(x.rank)), list(sizes.axes(x.rank))
    kept = list(x.shape)
    for k, (shift, length) in enumerate(zip(before, lengths), lead):
        cut[k] += at_least(-shift)
        moved[k] += at_least(shift)
        kept[k] = at_least(x.shape[k] - at_least(-shift))
        shape[k] = at_least(kept[k] + at_least(shift), length)
    part = b.subtensor(x, Index(tuple(cut), tuple(kept)))
    if shape == kept:
        return part
    background = b.full(tuple(shape), fill if isinstance(fill, Value) else b.constant(fill, x.dtype))
    return b.set_subtensor(background, Index(tuple(moved), tuple(kept)), part, unique=True)


def covered(x: Value, along: Sequence[Window], fill: Any = 0) -> Value:
    """`x` with the padding that the windows reach into."""
    return padded(x, tuple(w.before for w in along), tuple(w.reach for w in along), fill)


def windows(x: Value, along: Sequence[Window], fill: Any = 0) -> Value:
    """The array with axes (batch..., offsets..., positions...). In this order its gradient runs along rows."""
    lead, axes = x.rank - len(along), sizes.axes(x.rank + len(along))
    coordinates = axes[:lead] + tuple(map(Window.at, along, axes[x.rank :], axes[lead:]))
    shape = (*x.shape[:lead], *(w.size for w in along), *(w.outputs for w in along))
    return builder().subtensor(covered(x, along, fill), Index(coordinates, shape))


def offset_axes(x: Value, along: Sequence[Window]) -> tuple[int, ...]:
    """The axes of `windows(x, along)` to reduce."""
    return tuple(range(x.rank - len(along), x.rank))


def stays_inside(x: Value, along: Sequence[Window]) -> bool:
    """Whether the windows surely never touch padding."""
    lengths = x.shape[x.rank - len(along) :]
    return all(current().proves(-w.before, n - w.reach) for w, n in zip(along, lengths))
