"""Calls of routines that we have no code for: the loops of ufuncs and gufuncs of any package, and `routines.OWN`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...ir import Size, Value, routines
from ...ir.library_ops import LibraryCall
from ..trace.active import builder, current
from ..trace.raised import natively
from ..trace.refusals import unsupported
from .broadcasting import common_shape, require_equal, stretch


def apply(
    routine: np.ufunc | str,
    args: Sequence[Value],
    dtypes: Sequence[np.dtype],
    lengths: Mapping[str, Size] | None = None,
    *,
    signature: str = "",
    overwrites: tuple[int, ...] = (),
    checked: bool = False,
) -> tuple[Value, ...]:
    """The results of a `LibraryCall`, once the core axes are checked and the others broadcast.

    `args` have the dtypes of one of the routine's loops, and `dtypes` are those of its results. `lengths` names the
    core axes that only results have. A ufunc knows its `signature`.
    """
    if isinstance(routine, np.ufunc):
        signature, routine = routines.signature_of(routine), routines.name_of(routine)
    cores, name = routines.cores(signature), routines.label(routine).rpartition(".")[2]
    named: dict[str, Size] = {axis: int(axis) for axis in cores.names if axis.isdecimal()} | dict(lengths or {})
    for k, (x, core) in enumerate(zip(args, cores.operands, strict=True)):
        if x.rank < len(core):
            raise ValueError(
                f"{name}: Input operand {k} does not have enough dimensions "
                f"(has {x.rank}, gufunc core with signature {signature} requires {len(core)})"
            )
        for number, (axis, length) in enumerate(zip(core, x.shape[x.rank - len(core) :])):
            message = f"{name}: Input operand {k} has a mismatch in its core dimension {number}, with gufunc signature"
            require_equal(length, named.setdefault(axis, length), message + f" {signature} (size {{}} is not {{}})")
    ranks = [x.rank - len(core) for x, core in zip(args, cores.operands)]
    batch = common_shape([x.shape[:rank] for x, rank in zip(args, ranks)])
    spread = tuple(
        stretch(x, batch + x.shape[rank:]) if rank or k in overwrites else x
        for k, (x, rank) in enumerate(zip(args, ranks))
    )
    new = tuple(named[axis] for axis in cores.new)
    return builder().add(LibraryCall(routine, signature, spread, tuple(dtypes), new, overwrites, checked))


def probed_lengths(ufunc: np.ufunc, args: Sequence[Value]) -> dict[str, Size]:
    """The lengths that a gufunc gives to its results' own axes, which it tells for an empty batch too."""
    cores = routines.cores(routines.signature_of(ufunc))
    if "?" in routines.signature_of(ufunc):
        raise unsupported(f"{ufunc.__name__} has optional axes, and cannot be compiled", "wrap it with tensorc.host")
    if all(axis.isdecimal() for axis in cores.new):
        return {}
    why = f"a length that {ufunc.__name__} is given"
    shapes = [[current().pin(n, why) for n in x.shape[x.rank - len(core) :]] for x, core in zip(args, cores.operands)]
    made: Any = natively(ufunc, *[np.empty((0, *shape), x.dtype) for x, shape in zip(args, shapes)])
    results = made if ufunc.nout > 1 else [made]
    return {axis: n for core, x in zip(cores.results, results) for axis, n in zip(core, x.shape[1:])}
