"""Calls of other libraries' compiled routines, as values and then on memory.

%x, %bad = library_call "numpy.linalg._umath_linalg:solve1", "(m,m),(m)->(m)", (%a, %b), (f64), checked=true
"""

from __future__ import annotations

from typing import Any

import numpy as np

from . import matrix_routines, routines, sizes  # noqa: F401 (the first fills `routines.OWN`)
from .array_ops import may_be_equal
from .control import ExternalCall
from .core import BOOL, Index, Op, Type, Value, op, require
from .sizes import Shape, Size


@op
class LibraryCall(Op):
    """One of `routines`, on each item of a batch. It is pure. An operand has the batch's axes, or none of them.

    The results are the routine's, which have `dtypes`; then what it makes of the operands that it `overwrites`; and if
    it is `checked`, whether any item raised the floating-point flag `invalid`, as LAPACK's failures do.
    """

    routine: str
    signature: str
    args: tuple[Value, ...]
    dtypes: tuple[np.dtype, ...]
    lengths: Shape = ()  # of the core axes that only results have
    overwrites: tuple[int, ...] = ()
    checked: bool = False

    @property
    def cores(self) -> routines.Cores:
        return routines.cores(self.signature)

    @property
    def batch(self) -> Shape:
        return max((x.shape[: x.rank - len(core)] for x, core in zip(self.args, self.cores.operands)), key=len)

    def infer(self) -> list[Type]:
        cores = self.cores
        counts = len(self.args), len(self.dtypes), len(self.lengths)
        require(self.args and counts == tuple(map(len, (*cores, cores.new))), "the call does not fit its signature")
        batch, named = self.batch, dict(zip(cores.new, self.lengths))
        for k, (x, core) in enumerate(zip(self.args, cores.operands)):
            shape = tuple(map(named.setdefault, core, x.shape[x.rank - len(core) :]))
            whole = may_be_equal(x.shape, batch + shape)
            shared = may_be_equal(x.shape, shape) and k not in self.overwrites
            require(x.rank >= len(core) and (whole or shared), "an operand does not fit the signature")
        made = [Type(dtype, batch + tuple(map(named.__getitem__, c))) for dtype, c in zip(self.dtypes, cores.results)]
        return made + [self.args[k].type for k in self.overwrites] + [Type(BOOL)] * self.checked

    def evaluate(self, frame: Any) -> Any:
        args = [frame[x].copy() if k in self.overwrites else frame[x] for k, x in enumerate(self.args)]
        made = [np.zeros(frame.shape(r.shape), r.dtype) for r in self.results[: len(self.dtypes)]]
        invalid = routines.run(self.routine, args + made)
        return *made, *(args[k] for k in self.overwrites), *[invalid] * self.checked


@op
class StridedCall(ExternalCall):
    """A lowered `LibraryCall`. Its operands and then its results are `views` of `arrays`, with constant strides.

    A view has the batch's axes and then its core's. `dtypes` are the routine's: where one is complex and its array no
    longer is, the view is of the real parts. A result, if there is one, is the flag `invalid`.
    """

    routine: str
    signature: str
    dtypes: tuple[np.dtype, ...]
    arrays: tuple[Value, ...]
    views: tuple[Index, ...]
    written: tuple[int, ...]
    checked: bool = False

    @property
    def label(self) -> str:
        return routines.label(self.routine)

    @property
    def targets(self) -> list[Value]:
        return [self.arrays[k] for k in self.written]

    @property
    def batch(self) -> Shape:
        shape = self.views[0].shape
        return shape[: len(shape) - len(routines.cores(self.signature).operands[0])]

    @property
    def elements(self) -> Size:
        return sum(sizes.product(view.shape) for view in self.views)

    def infer(self) -> list[Type]:
        counts = {len(items) for items in (self.dtypes, self.arrays, self.views, routines.cores(self.signature).all)}
        require(len(counts) == 1, "the call does not fit its signature")
        require(all(is_strided(view) for view in self.views), "a view has no constant strides")
        return [Type(BOOL)] * self.checked

    def evaluate(self, frame: Any) -> Any:
        places = [frame.positions(view, frame[x].shape) for x, view in zip(self.arrays, self.views)]
        memory = [frame[x] if x.dtype == t else np.ascontiguousarray(frame[x]).view(t) for x, t in self._typed]
        items = [np.array(whole[place]) for whole, place in zip(memory, places)]
        invalid = routines.run(self.routine, items)
        for k in self.written:
            memory[k][places[k]] = items[k]
        return (invalid,) * self.checked

    @property
    def _typed(self) -> list[tuple[Value, np.dtype]]:
        return list(zip(self.arrays, self.dtypes))


def is_strided(view: Index) -> bool:
    """Whether a step along an axis is the same step in memory everywhere."""
    axes = {sizes.axis_atom(k) for k in range(len(view.shape))}
    parts = [sizes.split(coordinate, axis) for coordinate in view.coordinates for axis in axes]
    return not view.arrays and all(part is not None and axes.isdisjoint(sizes.symbols(part[0])) for part in parts)
