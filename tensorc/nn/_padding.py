"""`pad`. A constant is a write into a filled array, and the other modes are indices."""

from __future__ import annotations

from collections.abc import Sequence

from .._function import builtin
from ..frontend.arrays.array import Array
from ..frontend.arrays.conversion import as_array, as_sizes, convert, truth
from ..frontend.arrays.scalars import at_least, at_most
from ..frontend.trace.active import builder, current, require
from ..ir import Copy, Index, Size, sizes
from ._arguments import Tensor, one_of, shape_error
from ._windows import padded


@builtin()
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """`pad` has the amounts before and after the last axis, then the one before it, and so on. Negative ones crop.

    `mode` is "constant", "reflect", "replicate" or "circular".
    """
    b, x, amounts = builder(), as_array(input), as_sizes(pad)
    one_of("pad", "mode", mode, "constant", "reflect", "replicate", "circular")
    if len(amounts) % 2:
        raise ValueError(f"pad: the amounts must come in pairs, but there are {len(amounts)}")
    if len(amounts) > 2 * x.ndim:
        raise shape_error(f"pad: for {len(amounts)} amounts the input must have {len(amounts) // 2} axes", x)
    before, after = amounts[-2::-2], amounts[::-2]
    lead = x.ndim - len(before)
    for n, *sides in zip(x.sizes[lead:], before, after):
        cropped = -at_most(sides[0], 0) - at_most(sides[1], 0)
        require([n - cropped], ValueError, "pad: cannot crop {} elements from an axis of {}", cropped, n)
    lengths = tuple(n + front + back for n, front, back in zip(x.sizes[lead:], before, after))
    shape = x.sizes[:lead] + lengths
    if mode == "constant":
        whole = padded(x.read(), before, lengths, convert(0 if value is None else value, x.dtype))
        result = b.subtensor(whole, Index.identity(shape))
    else:
        if value is not None:
            current().require_true(truth(value == 0), ValueError, f"pad: mode {mode!r} takes no value")
        sources = (_source(mode, sizes.axis(k), x.sizes[k], *sides) for k, sides in enumerate(zip(before, after), lead))
        result = x.read(Index((*sizes.axes(lead), *sources), shape))
    return Array.of(b.emit(Copy(result)) if result is x.storage.value else result)


def _source(mode: str, position: Size, n: Size, before: Size, after: Size) -> Size:
    """The element that a position of the padded axis repeats."""
    first, kept = at_least(-before), n + at_most(before, 0) + at_most(after, 0)
    require([(kept if mode == "circular" else n) - 1], ValueError, f"pad: mode {mode!r} cannot extend an empty axis")
    position = position - before
    if mode == "replicate":
        return sizes.minimum(sizes.maximum(position, 0), n - 1)
    most = n - 1 if mode == "reflect" else kept
    message = f"pad: mode {mode!r} can add at most {{}} elements at each end, not ({{}}, {{}})"
    require([most - before, most - after], ValueError, message, most, before, after)
    if mode == "reflect":
        return sizes.minimum(sizes.maximum(position, -position), 2 * (n - 1) - position)
    return position + kept * (sizes.negative(position - first) - sizes.negative(first + kept - 1 - position))
