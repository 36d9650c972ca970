"""Elementwise loops that read an array across its rows, as `a + a.T` does, run on square blocks.

Each block of such an array is first transposed into a buffer, so that every cache line is fetched once.
"""

from __future__ import annotations

from ...ir import Load, Op, Parallel, Shape, sizes
from ...ir.cpu_ops import Transpose, can_transpose
from ...passes.analysis.effects import is_barrier, written_by
from ...passes.analysis.folds import map_loops
from ...passes.loops.elements import nest
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .lanes import SHUFFLED_STRIDE
from .site import Site

ROW_BYTES, HEIGHT = 512, 32  # of a block (`transpose_copy`)
SHORTEST = 16  # a shorter side is read in place (`nchw_to_nhwc`)


@step(Transformation.BLOCKED_TRANSPOSE, Parallel, outside_in=True)
def in_blocks(loop: Parallel, site: Site) -> list[Op] | None:
    loops, layout = map_loops(loop), site.layout
    if len(loops) < 2:
        return None
    inner, known = loops[-1], {*loop.uses, *(each.index for each in loops)} - written_by(loop)
    if loop.combine or inner.count in range(SHORTEST) or any(op.blocks for op in inner.body.ops):
        return None

    inputs = layout.inputs(loop).keys()

    def crosses(op: Op, outer: Parallel) -> bool:
        if not (isinstance(op, Load) and known.issuperset(op.operands) and can_transpose(op.array.dtype)):
            return False
        pitch = layout.step(op, inner.index)
        far = pitch is not None and pitch not in range(-SHUFFLED_STRIDE, SHUFFLED_STRIDE + 1)
        return far and layout.step(op, outer.index) == 1 and inputs >= {*sizes.symbols(pitch or 0)}

    options = [outer for outer in loops[:-1] if outer.count not in range(SHORTEST)]
    outer = next((outer for outer in options if any(crosses(op, outer) for op in inner.body.ops)), None)
    if outer is None:
        return None
    demand(not is_barrier(loop), "it would read ahead of a check")
    crossing = [op for op in inner.body.ops if isinstance(op, Load) and crosses(op, outer)]
    sides = {outer: HEIGHT, inner: ROW_BYTES // max(op.array.dtype.itemsize for op in crossing)}
    b = site.builder(loop)

    def block(position: Shape) -> None:
        corner = {each.index: k * sides.get(each, 1) for each, k in zip(loops, position)}
        height, width = (sizes.minimum(each.count - corner[each.index], side) for each, side in sides.items())
        buffers = {op: b.empty(op.array.dtype, tuple(sides.values())) for op in crossing}
        for op, buffer in buffers.items():
            start, pitch = sizes.substitute(layout.offset(op), corner), layout.step(op, inner.index) or 0
            b.add(Transpose(op.array, start, pitch, buffer, 0, sides[inner], width, height))

        def element(within: Shape) -> None:
            writer, offsets = Rewriter(b), dict(zip((outer.index, inner.index), within))
            writer.bind(corner, [b.scalar(first + offsets.get(index, 0)) for index, first in corner.items()])
            writer.bind([op.result for op in buffers], [b.load(buffer, within) for buffer in buffers.values()])
            writer.ops(op for op in inner.body.ops if op not in buffers)

        nest(b, (height, width), element)
        for buffer in buffers.values():
            b.free(buffer)

    counts = tuple(sizes.ceildiv(sizes.maximum(each.count, 0), sides.get(each, 1)) for each in loops)
    b.parallel(sizes.product(counts), lambda number: block(sizes.unflatten(number, counts)))
    return b.block.ops
