"""Transposes a matrix in squares of vectors, which loops over scalars cannot express.

Each round of shuffles swaps the two off-diagonal quarters of ever smaller squares, so an element costs a quarter of an
instruction where a gather would cost one.
"""

from __future__ import annotations

from ..._llvm.target import Target
from ..._llvm.writer import Module, Val, Writer, const, const_vector
from . import vector_memory


def transposer(module: Module, target: Target, itemsize: int) -> str:
    """The name of a function of (source, its pitch, target, its pitch, rows, columns)."""
    name, element, side = (
        f"transpose_{itemsize}",
        "float" if itemsize == 4 else "double",
        target.vector_bytes // itemsize,
    )
    if name in module.definitions:
        return name
    types = ["ptr noalias", "i64", "ptr noalias", "i64", "i64", "i64"]
    with module.function(name, "void", types, "internal", 'nounwind noinline "stackrealign"') as (f, params):
        source, source_pitch, result, result_pitch, rows, columns = params

        def address(base: Val, pitch: Val, row: Val, column: Val) -> Val:
            return f.offset(base, f.binary("add", f.binary("mul", row, pitch), column), element)

        def lines(first: Val, pitch: Val, count: Val | None) -> list[Val]:
            """Those beyond `count` repeat the last."""
            last = count and f.binary("sub", count, 1)
            numbers = [f.intrinsic("smin", const("i64", k), last) if last else const("i64", k) for k in range(side)]
            return [f.offset(first, f.binary("mul", pitch, k), element) for k in numbers]

        def below(count: Val | None) -> Val | None:
            lanes = const_vector("i32", range(side))
            return count and f.compare("slt", lanes, f.splat(f.convert("trunc", count, "i32"), side))

        def read(height: Val | None = None, width: Val | None = None) -> list[Val]:
            firsts = lines(address(source, source_pitch, i.index, j.index), source_pitch, height)
            return [vector_memory.load_spaced(f, element, side, first, 1, below(width)) for first in firsts]

        def write(turned: list[Val], height: Val | None = None, width: Val | None = None) -> None:
            firsts = lines(address(result, result_pitch, j.index, i.index), result_pitch, width)
            for first, x in reversed(list(zip(firsts, turned))):  # so the last row is written last
                vector_memory.store_spaced(f, x, first, 1, below(height))

        def one_by_one() -> None:
            with (
                f.loop(i.index, f.binary("add", i.index, height)) as r,
                f.loop(j.index, f.binary("add", j.index, width)) as c,
            ):
                x = f.load(element, address(source, source_pitch, r.index, c.index))
                f.store(x, address(result, result_pitch, c.index, r.index))

        with f.loop(0, rows, step=side) as i, f.loop(0, columns, step=side) as j:
            height, width = (
                f.intrinsic("smin", f.binary("sub", n, k.index), const("i64", side))
                for n, k in ((rows, i), (columns, j))
            )
            is_whole = f.compare("eq", f.binary("add", height, width), 2 * side)
            if target.masks:  # the shuffles are written once, since LLVM takes long over them
                turned = _turned(f, f.choose(is_whole, read, lambda: read(height, width)))
                f.choose(is_whole, lambda: write(turned), lambda: write(turned, height, width))
            else:
                f.choose(is_whole, lambda: write(_turned(f, read())), one_by_one)
        f.ret()
    return name


def _turned(f: Writer, rows: list[Val]) -> list[Val]:
    side = gap = len(rows)
    while gap := gap // 2:
        first = [side + k - gap if k & gap else k for k in range(side)]
        second = [side + k if k & gap else k + gap for k in range(side)]
        rows = [
            f.shuffle(rows[k - gap], rows[k], second) if k & gap else f.shuffle(rows[k], rows[k + gap], first)
            for k in range(side)
        ]
    return rows
