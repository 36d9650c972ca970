"""A function of single elements, or of a few last axes, applied across arrays: `np.vectorize`, and Numba's ufuncs.

signature "(n),()->(n)"      f(a: [5, n], b: [7, 1])      for i, j in ndindex(7, 5): out[i, j] = f(a[j], b[i, 0])
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir import Size, Type, Value
from ..arrays.array import Array
from ..arrays.broadcasting import common_shape, require_equal, require_fit
from ..arrays.conversion import as_array, as_dtype
from ..arrays.scalars import Scalar, integer
from ..control import flow
from ..control.number_types import dtype_of
from ..library import creation, selection, shapes
from ..library.common import cast, unwrapped
from ..library.output import checked
from ..model import concrete
from ..model.python_trace import tracer
from ..model.stand_ins import Wrapper, is_number
from ..trace.conditions import true
from ..trace.refusals import unsupported
from . import calls, prelude, rules

Cores = list[list[str]]  # for each operand, the names of its last axes


def _parse(signature: str) -> tuple[Cores, Cores]:
    sides = signature.split("->")
    if len(sides) != 2:
        raise ValueError(f"not a valid gufunc signature: {signature}")
    inputs, outputs = ([re.findall(r"\w+", axes) for axes in re.findall(r"\((.*?)\)", side)] for side in sides)
    return inputs, outputs


def _broadcast(operands: Sequence[Any], cores: Cores) -> tuple[list[Array], tuple[Size, ...], dict[str, Size]]:
    """The operands stretched along their other axes, the shape of those, and the length of each named axis."""
    if len(operands) != len(cores):
        raise TypeError(f"wrong number of positional arguments: expected {len(cores)}, got {len(operands)}")
    arrays, lengths = [*map(as_array, operands)], dict[str, Size]()
    for x, core in zip(arrays, cores):
        if x.ndim < len(core):
            raise ValueError(f"a {x.ndim}-dimensional argument does not have enough dimensions for {tuple(core)}")
        for name, n in zip(core, x.sizes[x.ndim - len(core) :]):
            require_equal(
                lengths.setdefault(name, n), n, f"inconsistent size for core dimension {name!r}: {{}} vs {{}}"
            )
    outer = [x.sizes[: x.ndim - len(core)] for x, core in zip(arrays, cores)]
    shape = common_shape(outer)
    stretched = [
        x if own == shape else shapes.broadcast_to(x, shape + x.sizes[len(own) :]) for x, own in zip(arrays, outer)
    ]
    return stretched, shape, lengths


class Vectorized(Wrapper):
    """`np.vectorize(pyfunc)`."""

    python_type = np.vectorize

    def __init__(
        self,
        pyfunc: Any,
        otypes: Any = None,
        doc: Any = None,
        excluded: Any = None,
        cache: Any = False,
        signature: Any = None,
    ) -> None:
        if cache:
            raise unsupported("np.vectorize cannot be compiled with `cache=True`", "give it `otypes` instead")
        self.function, self.signature = pyfunc, signature
        self.dtypes = [*map(np.dtype, concrete.plain(otypes) or ())]
        self.excluded = set(concrete.plain(excluded) or ())

    def apply(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        keys = [key for key in given if key not in self.excluded]
        if not keys:
            return calls.call(self.function, args, kwargs)
        operands = [given[key] for key in keys]
        concrete.require_no_objects(operands, "np.vectorize")
        inputs, outputs = _parse(self.signature) if self.signature else ([[]] * len(keys), None)
        arrays, shape, lengths = _broadcast(concrete.plain(operands), inputs)
        cores: Any = outputs and [
            tuple(integer(lengths[name]) if name in lengths else None for name in c) for c in outputs
        ]
        call = self.function, given, len(args), dict(zip(keys, arrays))
        return calls.call(prelude.vectorized, (*call, tuple(map(integer, shape)), self.dtypes, cores))


def apply_loop(
    kernel: Callable[..., Any],
    signature: str | None,
    operands: Sequence[Any],
    dtypes: Sequence[np.dtype],
    outs: Sequence[Any],
    axis: Any = None,
    axes: Any = None,
) -> Any:
    """A ufunc whose loop has these `dtypes`. With a signature, `kernel` is given its outputs, and fills them."""
    inputs, outputs = _parse(signature) if signature else ([[]] * len(operands), [[]])
    cores = [*inputs, *outputs]
    places = [[axis] * len(core) for core in cores] if axis is not None else [*(axes or ()), *[[]] * len(cores)]
    places = [[*np.atleast_1d(concrete.plain(place)).astype(int)] for place in places]

    def moved(x: Array, place: list[int], back: bool = False) -> Array:
        return shapes.moveaxis(x, *(place, range(-len(place), 0))[:: -1 if back else 1]) if place else x

    typed = [moved(creation.asarray(x, dtype), place) for x, dtype, place in zip(operands, dtypes, places)]
    arrays, shape, lengths = _broadcast(typed, inputs)
    dtypes, places = dtypes[len(inputs) :] or [_dtype_of_result(kernel, dtypes)], places[len(inputs) :]
    targets = [moved(checked(out), place) for out, place in zip(outs, places)]
    for target, core in zip(targets, outputs):
        lengths = dict(zip(core, target.sizes[target.ndim - len(core) :])) | lengths
    results = []
    for k, (core, dtype) in enumerate(zip(outputs, dtypes)):
        if unknown := [name for name in core if name not in lengths]:
            raise ValueError(f"output operand {k} has core dimension {unknown[0]!r} unspecified")
        results.append(creation.empty((*shape, *map(lengths.__getitem__, core)), as_dtype(dtype)))
        if k < len(targets):
            require_fit(results[k].sizes, targets[k].sizes)
            if signature:  # the kernel may read what the output holds
                results[k][...] = targets[k]

    def body(position: tuple[Any, ...]) -> None:
        items = [x[position] for x in arrays]
        if signature:
            kernel(*items, *(out[position if core else (*position, None)] for out, core in zip(results, outputs)))
        else:
            results[0][position] = cast(as_array(rules.unified(kernel(*items))), results[0].dtype)

    _nest(tracer().site, shape, body, ())
    for target, result in zip(targets, results):
        selection.copyto(target, result)
    made = [*outs, *(unwrapped(moved(x, place, back=True)) for x, place in [*zip(results, places)][len(outs) :])]
    return made[0] if len(made) == 1 else tuple(made)


def _nest(site: Any, shape: Sequence[Size], body: Callable[[tuple[Any, ...]], None], position: tuple[Any, ...]) -> None:
    def step(i: Size) -> Value:
        _nest(site, shape, body, (*position, integer(i)))
        return true()

    if len(position) == len(shape):
        return body(position)
    return flow.Repeat((site, len(position)), step, flow.always).run(shape[len(position)], true())


def _dtype_of_result(kernel: Callable[..., Any], dtypes: Sequence[np.dtype]) -> np.dtype:
    """Found by tracing the kernel into a region that is then dropped."""
    result = flow.Path(tracer().site).run(lambda: kernel(*(Scalar(Value(Type(t))) for t in dtypes))).result
    if not is_number(result):
        raise unsupported("this vectorized function does not give a number", "give the decorator a signature")
    return dtype_of(result)
