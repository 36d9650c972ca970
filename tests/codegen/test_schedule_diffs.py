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
from tensorc.codegen_llvm.schedule.block_fusion import fuse_by_blocks
from tensorc.codegen_llvm.schedule.blocked_transpose import in_blocks
from tensorc.codegen_llvm.schedule.bodies import plan_bodies
from tensorc.codegen_llvm.schedule.check_fusion import check_while_gathering
from tensorc.codegen_llvm.schedule.column_interchange import separate_column_folds, sweep_rows
from tensorc.codegen_llvm.schedule.index_set_splitting import share_growing_folds
from tensorc.codegen_llvm.schedule.owner_computes import share_scatters
from tensorc.codegen_llvm.schedule.packing import pack_strided_vectors
from tensorc.codegen_llvm.schedule.privatisation import share_tally
from tensorc.codegen_llvm.schedule.read_ahead import read_before_writing
from tensorc.codegen_llvm.schedule.register_tiling import tile
from tensorc.codegen_llvm.schedule.scalar_replacement import carry_stores, hoist_loads, keep_in_registers
from tensorc.codegen_llvm.schedule.site import Site
from tensorc.codegen_llvm.schedule.skewing import interleave_rows
from tensorc.codegen_llvm.schedule.tasks import plan_threads
from tensorc.codegen_llvm.schedule.time_tiling import advance_in_bands
from tensorc.codegen_llvm.schedule.turning import turn_temporaries
from tensorc.codegen_llvm.schedule.unroll_and_jam import unroll_and_jam
from tensorc.codegen_llvm.schedule.vectorisation import vectorise
from tensorc.codegen_llvm.schedule.versioning import version_checks
from tensorc.ir import I64, Block, Parallel, Type, Value, interpret
from tensorc.ir.cpu_ops import ThreadCount
from tensorc.ir.interpreter import Frame
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tensorc.passes.loops.coalescing import join_contiguous_loops, widen_outer_loop
from tensorc.passes.loops.contraction import shrink_arrays
from tensorc.passes.loops.edges import peel_edges
from tensorc.passes.loops.fuse import fuse
from tensorc.passes.loops.if_conversion import convert_ifs
from tensorc.passes.loops.interchange import interchange
from tensorc.passes.loops.parallelise import parallelise, peel_pivot
from tensorc.passes.loops.reductions import fold_totals
from tensorc.passes.loops.steps import together
from tensorc.passes.loops.strip_mining import split_divided_loops
from tensorc.passes.loops.unrolling import unroll_brief_bodies, unroll_short_loops
from tensorc.passes.rewrite import with_ops
from tests.fuzz.machines import LOWERED, Machine
from tests.passes.test_on_text import sides

DIFFS = sorted(Path(__file__).with_name("diffs").glob("*.diff"))
# The text must not depend on this machine. Few registers keep a tile short.
TARGET = Target("any", "+avx2", vector_bytes=32, registers=5, fma=True)
LOW = Machine(thresholds=tuple((name, values[0]) for name, values in LOWERED.items() if "bodies" not in name))


STEPS = {
    "fusion": lambda body, site: fuse(site.function).body,
    "contraction": lambda body, site: shrink_arrays(site.function).body,
    "if_conversion": convert_ifs,
    "reduction": fold_totals,
    "peeling": together(parallelise, peel_pivot),
    "interchange": interchange,
    "turning": turn_temporaries,
    "strip_mining": lambda body, site: split_divided_loops(site.function).body,
    "unrolling": lambda body, site: unroll_short_loops(site.function).body,
    "coalescing": join_contiguous_loops,
    "outer_coalescing": widen_outer_loop,
    "time_tiling": advance_in_bands,
    "check_fusion": check_while_gathering,
    "owner_computes": share_scatters,
    "register_tiling": tile,
    "column_distribution": separate_column_folds,
    "column_interchange": sweep_rows,
    "blocked_transpose": in_blocks,
    "packing": pack_strided_vectors,
    "unroll_and_jam": unroll_and_jam,
    "skewing": lambda body, site: interleave_rows(body, site.inside(Parallel(1, Block((Value(Type(I64)),))), body)),
    "diagonals": lambda *args: STEPS["skewing"](*args),
    "wavefront": interleave_rows,
    "index_set_splitting": share_growing_folds,
    "scalar_replacement": keep_in_registers,
    "carrying": carry_stores,
    "hoisting": hoist_loads,
    "edge_peeling": peel_edges,
    "distribution": read_before_writing,
    "versioning": version_checks,
    "partial_unrolling": unroll_brief_bodies,
    "block_fusion": fuse_by_blocks,
    "privatisation": share_tally,
    "vectorisation": lambda body, site: vectorise(body, TARGET, site.layout),
    "threading": lambda body, site: plan_threads(body, TARGET, site.layout),
    "bodies": lambda body, site: plan_bodies(body, TARGET, site.layout),
}


def transformed(path, text):
    site = Site(function := parse(text), TARGET)
    with LOW.in_use():
        body = STEPS[path.name.partition(".")[0]](function.body, site)
    # Other passes make new parameters.
    writes = tuple(body.params[function.params.index(param)] for param in function.writes)
    if any(site.thread_count in op.uses for op in body.ops):
        body = with_ops(body, [ThreadCount().defining([site.thread_count]), *body.ops])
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
