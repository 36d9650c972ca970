"""Gives a library's routine memory to work on. A view is read where it lies, and a scalar from an array of one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...ir import BOOL, Builder, Index, Shape, Value, routines, sizes
from ...ir.library_ops import LibraryCall, StridedCall
from ...ir.matrix_routines import NUMPY, QR
from ..loops.elements import Inlined, fill
from . import small_matrices

View = tuple[Value, Index]


def in_new_memory(b: Builder, x: Inlined) -> View:
    if x.shape:
        return fill(b, x), Index.identity(x.shape)
    return fill(b, x._replace(shape=(1,), element=lambda _: x.element(()))), Index((0,))


def whole(b: Builder, x: Value) -> View:
    if x.rank:
        return x, Index.identity(x.shape)
    return in_new_memory(b, Inlined(x.dtype, (), lambda _: x, frozenset()))


def has_dense_matrices(view: View, strided: Iterable[Value]) -> bool:
    """Whether the last two axes are those of an array that is not among the `strided`, and whole."""
    array, index = view
    core = sizes.axes(len(index.shape))[-2:]
    is_whole = index.coordinates[-2:] == core and index.shape[-2:] == array.shape[-2:]
    is_apart = set(sizes.symbols(*core)).isdisjoint(sizes.symbols(*index.coordinates[:-2]))
    return is_whole and is_apart and array not in strided


def call(b: Builder, op: LibraryCall, operands: Sequence[View]) -> list[Value]:
    """`op` has the new sizes. Those `operands` that it overwrites must be in new memory."""
    types, batch = op.infer()[: len(op.dtypes)], op.batch
    made = [(b.empty(t.dtype, t.shape or (1,)), Index.identity(t.shape) if t.shape else Index((0,))) for t in types]
    arrays, views = zip(*operands, *made)
    views = tuple(_over_batch(view, batch, len(core)) for view, core in zip(views, op.cores.all))
    written = (*range(len(operands), len(arrays)), *op.overwrites)
    dtypes = tuple(array.dtype for array in arrays)
    flags = _emit(b, StridedCall(op.routine, op.signature, dtypes, arrays, views, written, op.checked))
    return [*(arrays[k] if views[k].shape else b.load(arrays[k], (0,)) for k in written), *flags]


def _emit(b: Builder, op: StridedCall) -> Sequence[Value]:
    if small_matrices.applies(op):
        stands = small_matrices.attempt(b, op)
        return b.branch(stands, lambda: [b.constant(False, BOOL)] * op.checked, lambda: b.add(op))
    if op.routine != QR:
        return b.add(op)

    def step(name: str, count: int, *written: int) -> Sequence[Value]:
        signature, arrays = routines.signature_of(routines.find(NUMPY + name)), op.arrays[:count]
        return b.add(StridedCall(NUMPY + name, signature, op.dtypes[:count], arrays, op.views[:count], written))

    step("qr_r_raw", 2, 1, 0)
    is_complete = b.compare("greater", op.views[2].shape[-1], op.views[1].shape[-1])
    return b.branch(is_complete, lambda: step("qr_complete", 3, 2), lambda: step("qr_reduced", 3, 2))


def _over_batch(view: Index, batch: Shape, core_rank: int) -> Index:
    if len(view.shape) > core_rank:
        return view
    return Index(view.at([sizes.axis(len(batch) + k) for k in range(core_rank)]), batch + view.shape)
