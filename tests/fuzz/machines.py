"""The conditions that a program is compiled under: a CPU, a number of threads, and sizes at which loops change."""

import contextlib
import os
import random
from dataclasses import dataclass
from unittest import mock

from tensorc._llvm.target import cpu_target

THREAD_COUNTS = (2, 3, 1, 5)  # a process has one for life, so seeds are grouped by it
CPUS = ("", "", "x86-64", "x86-64-v2", "haswell", "skylake-avx512")
# Each threshold of size, with values so low that a few thousand elements pass it. None may change a result.
LOWERED = {
    "frontend.capture.inputs.LARGE": (100, 1 << 14),
    "frontend.library.reductions.SEARCHED_BLOCK": (1, 7, 4096),
    "codegen_llvm.schedule.register_tiling.SYMMETRIC_DEPTH": (0,),
    "frontend.library.searching.BLOCK": (3, 16, 256),
    "frontend.library.searching.FEW": (0, 4, 64),
    "passes.lowering.overlap.BAND_BYTES": (8, 200, 3000),
    "passes.lowering.overlap.SMALL_BYTES": (0, 0, 4000),
    "passes.lowering.algorithms.COLUMN_BLOCK": (3, 8, 128),
    "passes.lowering.algorithms.PRODUCT_BLOCK": (5, 16, 1024),
    "passes.lowering.searches.FIRST_STRETCH": (1, 5, 256),
    "passes.lowering.searches.LONGEST_STRETCH": (9, 1 << 21),
    "passes.lowering.algorithms.MASK_RUN": (2, 5, 64),
    "passes.lowering.algorithms.MASK_BLOCK": (1, 7, 100),
    "passes.lowering.sorting.NETWORK": (0, 4, 32),
    "passes.lowering.sorting.COUNTED": (0, 4, 40),
    "passes.loops.edges.LEAST_INTERIOR": (0, 1, 16),
    "codegen_llvm.schedule.costs.CACHES_BETWEEN_LOOPS": (0,),
    "codegen_llvm.schedule.packing.LEAST_ROWS": (0, 8),
    "codegen_llvm.schedule.packing.LEAST_LENGTH": (0, 16),
    "codegen_llvm.schedule.read_ahead.VECTORS": (1, 4),
    "codegen_llvm.schedule.read_ahead.LEAST_COUNT": (2,),
    "codegen_llvm.schedule.versioning.LEAST_COUNT": (2,),
    "codegen_llvm.schedule.unroll_and_jam.LONG_ROW": (4, 64),
    "codegen_llvm.schedule.blocked_transpose.SHORTEST": (2, 16),
    "codegen_llvm.schedule.blocked_transpose.ROW_BYTES": (64, 128),
    "codegen_llvm.schedule.blocked_transpose.HEIGHT": (8, 32),
    "codegen_llvm.schedule.column_interchange.LONG_SUM": (16, 2048),
    "codegen_llvm.schedule.column_interchange.TOTALS_BYTES": (1024, 4096),
    "codegen_llvm.schedule.costs.NEAR_LINES": (0, 0, 8),
    "codegen_llvm.schedule.column_interchange.SMALL_SHARE": (0,),
    "codegen_llvm.schedule.owner_computes.SHORTEST_ROW": (2, 16),
    "codegen_llvm.schedule.owner_computes.ELEMENTS_PER_OWNER": (4, 100),
    "codegen_llvm.schedule.owner_computes.SLOTS_PER_ROW": (1, 16),
    "codegen_llvm.schedule.skewing.WIDE": (99, 1, 1),
    "codegen_llvm.schedule.skewing.WIDE_FOR_FLOATS": (99, 1),
    "codegen_llvm.schedule.skewing.VECTORS": (1,),
    "codegen_llvm.schedule.diagonals.STEPS": (5, 64),
    "codegen_llvm.schedule.skewing.STRIP_COLUMNS": (3, 8, 17),
    "codegen_llvm.schedule.skewing.STRIP_ELEMENTS": (16,),
    "codegen_llvm.schedule.privatisation.LEAST_UPDATES": (2, 50),
    "codegen_llvm.schedule.privatisation.UPDATES_PER_ELEMENT": (0, 1),
    "codegen_llvm.schedule.register_tiling.ROWS_PER_TASK": (6, 20, 384),
    "codegen_llvm.schedule.time_tiling.BANDS_IN_CACHE": (8192, 262),
    "codegen_llvm.schedule.time_tiling.SHARED_BYTES": (8, 200),
    "codegen_llvm.schedule.bodies.SUM_BLOCK": (128, 4096),
    "codegen_llvm.schedule.bodies.SCALAR_SUM_BLOCK": (5, 128),
    "codegen_llvm.schedule.bodies.LANE_SUM_BLOCK": (7, 512),
    "codegen_llvm.emit.cpu.TASK_NS": (1, 30),
    "codegen_llvm.emit.cpu.THREADED_NS": (60,),
    "codegen_llvm.schedule.tasks.THREADED_NS": (60,),
    "codegen_llvm.schedule.tasks.WORK_PER_NS": (1,),
    "codegen_ptx.schedule.algorithms.ROW_STRETCH": (5, 64),
    "codegen_ptx.schedule.algorithms.COLUMN_STRETCH": (2, 5),
    "codegen_ptx.schedule.launches.SMALL_PRODUCTS": (1,),
    "codegen_ptx.schedule.placement.SMALL": (1, 8, 64),
    "codegen_ptx.schedule.scatter.FEW": (1, 16),
    "codegen_ptx.schedule.splitting.FEW_ELEMENTS": (0,),
    "codegen_ptx.schedule.splitting.COLUMN_PIECE": (2, 5),
    "codegen_ptx.schedule.splitting.PRODUCT_PIECE": (2, 8),
    "codegen_ptx.schedule.splitting.ROW_PIECE": (2, 10, 8192),
    "codegen_ptx.schedule.teams.MANY_COLUMNS": (4, 8192),
    "codegen_ptx.schedule.teams.MANY_THREADS": (2, 32),
    "codegen_ptx.schedule.teams.MAX_BLOCKS": (1, 1 << 16),
    "codegen_ptx.schedule.teams.SHORT_ROW": (2, 16),
}


def threads_for(seed):
    return THREAD_COUNTS[seed % len(THREAD_COUNTS)]


def can_run(cpu):
    with contextlib.suppress(ValueError):
        return bool(cpu_target(cpu))
    return False


@dataclass(frozen=True)
class Machine:
    cpu: str = ""
    thresholds: tuple[tuple[str, int], ...] = ()

    @staticmethod
    def draw(seed, lowered):
        r = random.Random(f"machine {seed}")
        cpu, thresholds = r.choice(CPUS), tuple((name, r.choice(values)) for name, values in LOWERED.items())
        return Machine(cpu if can_run(cpu) else "", thresholds if lowered else ())

    @contextlib.contextmanager
    def in_use(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, {"TENSORC_CPU": self.cpu} if self.cpu else {}))
            for name, value in self.thresholds:
                stack.enter_context(mock.patch(f"tensorc.{name}", value))
            yield

    def __str__(self):
        return f"the CPU is {self.cpu or 'this one'}, and thresholds are {'lowered' if self.thresholds else 'as set'}"
