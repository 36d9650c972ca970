"""Room for the arrays that a kernel allocates.

A small one that only one thread uses is that thread's own. A team's goes to shared memory if its size is constant and
fits, and otherwise to the team's part of a workspace that the host allocates.
"""

from __future__ import annotations

from ...ir import Builder, Empty, Op, Size, Value, sizes
from ...ir.gpu_ops import BLOCK, PACKED_BYTES, Part, Scratch
from ...passes.analysis.effects import nested
from ...passes.analysis.trip_counts import Bounds, at_most
from .thread_code import Team

PRIVATE_BYTES = 512
SHARED_BYTES = 32 << 10  # of the 48 KiB that every GPU gives a block
WORKSPACE_BYTES = 256 << 20  # fewer teams run, rather than take more than this


def is_private(op: Empty) -> bool:
    """Whether one thread could hold the array."""
    return all(isinstance(n, int) for n in op.shape) and at_most(
        sizes.product(op.shape) * op.dtype.itemsize, PRIVATE_BYTES
    )


class ScratchPlan:
    def __init__(self, loop: Op) -> None:
        bounds = Bounds(loop)
        self.elements: dict[Empty, Size] = {}  # at most, and in whole packets
        for op in nested(loop):
            if isinstance(op, Empty):
                most, packet = bounds.elements(op.shape), PACKED_BYTES // op.dtype.itemsize
                assert most is not None
                self.elements[op] = sizes.ceildiv(most, packet) * packet
        self.arrays = frozenset(op.result for op in self.elements)
        self.shared_bytes = 0
        self.shared: dict[Empty, Op] = {}  # for the start of the kernel, so that all its versions have the same
        self.workspaces: dict[Empty, Op] = {}  # for the host

    def limit(self, teams: Size) -> Size:
        """How many of these teams may run."""
        each = sum((n * op.dtype.itemsize for op, n in self.elements.items() if not is_private(op)), start=0)
        return sizes.minimum(teams, WORKSPACE_BYTES // sizes.maximum(each, 1) + 1) if each != 0 else teams

    def place(self, b: Builder, op: Empty, new: Empty, team: Team | None, number: Size, teams: Size) -> Value:
        """The array for `op`, translated as `new`, in team `number` of `teams`. With no `team`, one thread uses it."""
        elements = self.elements[op]
        if team is None and is_private(op):
            return b.emit(Scratch(op.dtype, op.shape, shared=False))
        if team and isinstance(team.size, int) and isinstance(elements, int):
            in_block = max(elements, 1) * (BLOCK // team.size if teams != 1 else 1)
            if op not in self.shared and self.shared_bytes + in_block * op.dtype.itemsize <= SHARED_BYTES:
                self.shared_bytes += in_block * op.dtype.itemsize
                self.shared[op] = _defined(Scratch(op.dtype, (in_block,), shared=True))
            if op in self.shared:
                return b.emit(Part(self.shared[op].result, team.number * elements, new.shape))
        workspace = self.workspaces.setdefault(op, _defined(Empty(op.dtype, (teams, elements))))
        return b.emit(Part(workspace.result, number * elements, new.shape))


def _defined(op: Op) -> Op:
    return op.defining([Value(type) for type in op.infer() or ()])
