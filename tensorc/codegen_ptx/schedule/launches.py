"""Chooses the kernels for a large parallel loop. What depends on sizes that are still open, the host chooses."""

from __future__ import annotations

from ...ir import Block, Builder, If, Op, Parallel, Size
from ...passes.analysis.folds import is_product
from ...passes.analysis.nests import Nest
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import Bounds, at_most, outermost_wide
from ...passes.loops.distribution import distribute
from .products import Product
from .shared_tiling import launch_tiles
from .splitting import count_pieces, lone_fold, split_fold
from .teams import launch_teams

SMALL_PRODUCTS = 1 << 24  # multiply-adds; so few gain less from tiles than further launches cost


def launches(loop: Parallel, layout: Layout) -> list[Op]:
    """The operations that replace `loop`. Any parallel loop among them is smaller or simpler."""
    nest = Nest.of(loop)
    if _hides_products(nest, layout) and (steps := distribute(nest)):
        return steps
    pieces = count_pieces(nest, layout)
    spread = _spread(nest, layout) if pieces != 1 else None
    if not spread:
        return _as_one(loop, layout)
    return spread if isinstance(pieces, int) else _either(pieces, spread, _as_one(loop, layout), loop)


def _hides_products(nest: Nest, layout: Layout) -> bool:
    """Whether fusion has put products where no tile can take them."""
    if any(isinstance(op, Parallel) and is_product(op) for op in outermost_wide(nest.body.ops)):
        return True
    small = at_most(Bounds(nest.loop).width([nest.loop]), SMALL_PRODUCTS)
    return isinstance(nest.loop, Parallel) and is_product(nest.loop) and not small and not Product.of(nest, layout)


def _as_one(loop: Parallel, layout: Layout) -> list[Op]:
    product = Product.of(Nest.of(loop), layout)
    return launch_tiles(product) if product else launch_teams(loop, layout)


def _spread(nest: Nest, layout: Layout) -> list[Op]:
    """Kernels that share out the loops within the nest too. None if those cannot be taken apart."""

    def split(op: Op) -> list[Op]:
        fold = isinstance(op, Parallel) and lone_fold(step := Nest.of(op))
        return split_fold(step, fold, pieces) if fold and (pieces := count_pieces(step, layout)) != 1 else [op]

    steps = [nest.loop] if lone_fold(nest) else distribute(nest) or []
    parts = [part for step in steps for part in split(step)]
    return [op for part in parts for op in (_as_one(part, layout) if isinstance(part, Parallel) else [part])]


def _either(pieces: Size, spread: list[Op], whole: list[Op], loop: Parallel) -> list[Op]:
    b, (then, otherwise) = Builder(), (Block((), ops, loop.results) for ops in (spread, whole))
    b.append(If(b.compare("greater", pieces, 1), then, otherwise).defining(loop.results))
    return b.block.ops
