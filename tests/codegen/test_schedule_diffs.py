"""Each loop transformation alone, on the IR in `diffs/`: `-` lines go and `+` lines come.

Both sides also run in the interpreter, at several sizes and numbers of threads. A file with no such lines is a near
miss, which must stay as it is. `python -m tests.codegen.test_schedule_diffs` writes the `+` sides anew, for review.
"""

import dataclasses
import difflib
from pathlib import Path

import numpy as np
import pytest

from tensorc._llvm.target import Target
from tensorc.codegen_llvm.schedule.blocked_transpose import in_blocks
from tensorc.codegen_llvm.schedule.bodies import plan_bodies
from tensorc.codegen_llvm.schedule.check_fusion import check_while_gathering
from tensorc.codegen_llvm.schedule.column_interchange import sweep_rows
from tensorc.codegen_llvm.schedule.index_set_splitting import share_growing_folds
from tensorc.codegen_llvm.schedule.owner_computes import share_scatters
from tensorc.codegen_llvm.schedule.privatisation import share_tally
from tensorc.codegen_llvm.schedule.register_tiling import tile
from tensorc.codegen_llvm.schedule.scalar_replacement import keep_in_register
from tensorc.codegen_llvm.schedule.skewing import interleave_rows
from tensorc.codegen_llvm.schedule.tasks import plan_threads
from tensorc.codegen_llvm.schedule.time_tiling import advance_in_bands
from tensorc.codegen_llvm.schedule.unroll_and_jam import interleave_chains
from tensorc.codegen_llvm.schedule.vectorisation import vectorise
from tensorc.ir import I64, Type, Value, interpret
from tensorc.ir.cpu_ops import ThreadCount
from tensorc.ir.interpreter import Frame
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tensorc.passes.analysis.strides import Layout
from tensorc.passes.loops.coalescing import join_contiguous_loops, widen_outer_loop
from tensorc.passes.loops.contraction import shrink_arrays
from tensorc.passes.loops.fuse import fuse
from tensorc.passes.loops.if_conversion import convert_ifs
from tensorc.passes.loops.interchange import interchange_loops
from tensorc.passes.loops.parallelise import parallelise
from tensorc.passes.loops.strip_mining import split_divided_loops
from tensorc.passes.loops.unrolling import unroll_short_loops
from tensorc.passes.rewrite import with_ops
from tests.fuzz.machines import LOWERED, Machine
from tests.passes.test_on_text import sides

DIFFS = sorted(Path(__file__).with_name("diffs").glob("*.diff"))
# The text must not depend on this machine. Few registers keep a tile short.
TARGET = Target("any", "+avx2", vector_bytes=32, registers=5, fma=True)
LOW = Machine(thresholds=tuple((name, values[0]) for name, values in LOWERED.items() if "bodies" not in name))


def on_loops(transform):
    """From one that gives the operations which replace a loop, or None."""

    def step(f, layout, threads):
        return [new for op in f.body.ops for new in (op.blocks and transform(op, layout, threads)) or [op]]

    return step


STEPS = {
    "fusion": lambda f, layout, threads: fuse(f).body,
    "contraction": lambda f, layout, threads: shrink_arrays(f).body,
    "if_conversion": lambda f, layout, threads: convert_ifs(f).body,
    "peeling": lambda f, layout, threads: parallelise(f).body,
    "interchange": lambda f, layout, threads: interchange_loops(f.body, layout),
    "strip_mining": lambda f, layout, threads: split_divided_loops(f).body,
    "unrolling": lambda f, layout, threads: unroll_short_loops(f).body,
    "coalescing": lambda f, layout, threads: join_contiguous_loops(f.body, layout),
    "outer_coalescing": on_loops(lambda op, layout, threads: [widen_outer_loop(op)]),
    "time_tiling": lambda f, layout, threads: advance_in_bands(f.body, threads, TARGET),
    "check_fusion": lambda f, layout, threads: check_while_gathering(f.body, f.writes),
    "owner_computes": lambda f, layout, threads: share_scatters(f.body.ops, threads, layout),
    "register_tiling": on_loops(lambda op, layout, threads: tile(op, TARGET, layout)),
    "column_interchange": on_loops(lambda op, layout, threads: sweep_rows(op, layout)),
    "blocked_transpose": on_loops(lambda op, layout, threads: in_blocks(op, layout)),
    "unroll_and_jam": on_loops(lambda op, layout, threads: interleave_chains(op, layout)),
    "skewing": on_loops(lambda op, layout, threads: interleave_rows(op, None)),
    "wavefront": on_loops(lambda op, layout, threads: interleave_rows(op, threads)),
    "index_set_splitting": on_loops(lambda op, layout, threads: share_growing_folds(op)),
    "scalar_replacement": on_loops(lambda op, layout, threads: keep_in_register(op)),
    "privatisation": on_loops(lambda op, layout, threads: share_tally(op, threads)),
    "vectorisation": lambda f, layout, threads: vectorise(f.body, TARGET, layout),
    "threading": lambda f, layout, threads: plan_threads(f.body, TARGET, layout),
    "bodies": lambda f, layout, threads: plan_bodies(f.body, layout),
}


def transformed(path, text):
    function, threads = parse(text), Value(Type(I64), "threads")
    with LOW.in_use():
        body = STEPS[path.name.partition(".")[0]](function, Layout(function.strides), threads)
    body = with_ops(function.body, body) if isinstance(body, list) else body
    # Other passes make new parameters.
    writes = tuple(body.params[function.params.index(param)] for param in function.writes)
    if any(threads in op.uses for op in body.ops):
        body = with_ops(body, [ThreadCount().defining([threads]), *body.ops])
    return format_function(dataclasses.replace(function, body=body, writes=writes))


def outcome(function, lengths, threads):
    """Arrays hold small whole numbers, so sums are exact and those of integers are indices."""
    rng, frame, lengths = np.random.default_rng(0), Frame(), iter(lengths)
    for param in function.params:
        data = rng.integers(0, 3, frame.shape(param.shape)) if param.rank else next(lengths)
        frame.values[param] = np.array(data, param.dtype)
    args = list(frame.values.values())
    try:
        return [x.tolist() for x in (*interpret(function, args, threads=threads), *args)]
    except IndexError:
        return IndexError


@pytest.mark.parametrize("path", DIFFS, ids=lambda path: path.stem)
def test_diff(path):
    before, after = sides(path.read_text())
    assert (before == after) == (".not_" in path.name)
    assert transformed(path, before) == format_function(parse(after))
    for lengths, threads in (((19, 41, 5), 3), ((6, 2, 1), 2), ((2, 9, 0), 1)):
        assert outcome(parse(after), lengths, threads) == outcome(parse(before), lengths, 1)


def test_each_transformation_has_a_case_and_a_near_miss():
    for miss in (False, True):
        assert {path.name.partition(".")[0] for path in DIFFS if (".not_" in path.name) == miss} == set(STEPS)


if __name__ == "__main__":
    for path in DIFFS:
        text = sides(path.read_text())[0]
        old, new = format_function(parse(text)).splitlines()[1:], transformed(path, text).splitlines()[1:]
        lines = [line[0] + line[2:] for line in difflib.ndiff(old, new) if line[0] != "?"]
        path.write_text("\n".join([*(line for line in text.splitlines() if line.startswith("//")), *lines, ""]))
