"""`jvp`, and the Jacobians: forward or backward code that runs on all the unit vectors at once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .._function import builtin
from ..frontend.arrays.array import wrap
from ..frontend.arrays.conversion import lift
from ..frontend.model.containers import adopt, flatten
from ..frontend.model.stand_ins import describe
from ..frontend.trace.active import builder, running
from ..frontend.trace.region import Region
from ..ir import I64, Block, Builder, Index, Shape, Size, Type, Value, sizes
from .recording import Recording, fitted, is_inexact
from .transformed import Transformed, as_argnums, of_arguments, transformed
from .trees import leaves_like

# Forward mode differentiates a custom rule once more, to transpose it.
FORWARD_ORDER = 2


def jvp(fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`fun(*primals)`, and its derivative in the direction `tangents`. With `has_aux`, `fun` returns a pair."""
    if not running():
        return _compiled_jvp(fun, primals, tangents, bool(has_aux))
    if not all(isinstance(given, tuple | list) for given in map(_contents, (primals, tangents))):
        raise TypeError(f"jvp takes tuples of primals and tangents, not {describe(primals)} and {describe(tangents)}")
    primals = tuple(_contents(primals))
    pairs = zip(flatten(primals)[0], leaves_like(primals, tangents, "the primals and the tangents"))
    seeds = [fitted(dx, lift(x).read(), "a tangent") for x, dx in pairs if is_inexact(x)]
    recording = Recording(fun, primals, has_aux, FORWARD_ORDER)
    ops, found = recording.forward(seeds)
    recording.replace(ops)
    return (recording.result, recording.like_result(map(wrap, found)), recording.aux)[: 2 + has_aux]


def _contents(container: Any) -> Any:
    leaves, rebuild = flatten(container, lambda x: x is not container)
    return rebuild(leaves)


@builtin("has_aux")
def _compiled_jvp(fun: Callable[..., Any], primals: Any, tangents: Any, has_aux: bool) -> Any:
    return jvp(fun, primals, tangents, has_aux)


def jacfwd(fun: Callable[..., Any], argnums: Any = 0, has_aux: bool = False, holomorphic: bool = False) -> Any:
    """A function that gives the Jacobian of `fun`, column by column. It suits few inputs, and keeps no tape."""
    return transformed(_Columns, jacfwd, fun, as_argnums(argnums), bool(has_aux), bool(holomorphic), fn=fun)


def jacrev(fun: Callable[..., Any], argnums: Any = 0, has_aux: bool = False, holomorphic: bool = False) -> Any:
    """A function that gives the Jacobian of `fun`, row by row. It suits few outputs."""
    return transformed(_Rows, jacrev, fun, as_argnums(argnums), bool(has_aux), bool(holomorphic), fn=fun)


def jacobian(fun: Callable[..., Any], argnums: Any = 0, has_aux: bool = False, holomorphic: bool = False) -> Any:
    """The same as `jacrev`. For each result there is a tree like the arguments', of shapes `result + argument`."""
    return jacrev(fun, argnums, has_aux, holomorphic)


def hessian(fun: Callable[..., Any], argnums: Any = 0, has_aux: bool = False, holomorphic: bool = False) -> Any:
    """A function that gives the second derivatives of `fun`, as `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


class _Basis:
    """The unit vectors of several arrays, as if those were laid end to end."""

    def __init__(self, values: Sequence[Value]) -> None:
        self.values = values
        *self.starts, self.count = itertools.accumulate((sizes.product(x.shape) for x in values), initial=0)

    def vector(self, b: Builder, k: Size) -> list[Value]:
        def part(x: Value, start: Size) -> Value:
            place = b.iota(start + _offset(x.shape, 0), x.shape)
            return b.cast(b.elementwise("equal", place, b.scalar(k)), x.dtype)

        return list(map(part, self.values, self.starts))

    def split(self, stack: Value, last: bool) -> list[Value]:
        """For each of our arrays, its part of a result's `stack`, with its axes `last` or first."""
        others, blocks = stack.shape[1:], []
        for x, start in zip(self.values, self.starts):
            shape = others + x.shape if last else x.shape + others
            own, rest = (len(others), 0) if last else (0, x.rank)
            coordinates = (start + _offset(x.shape, own), *sizes.axes(len(shape))[rest : rest + len(others)])
            blocks.append(builder().subtensor(stack, Index(coordinates, shape)))
        return blocks

    def for_all(self, block: Block) -> Block:
        from ..passes.batching import Variation, batch

        return batch(block, self.count, Variation(block, one_by_one=False))


def _offset(shape: Shape, first_axis: int) -> Size:
    return sizes.flatten(sizes.axes(first_axis + len(shape))[first_axis:], sizes.row_major_strides(shape))


class _Jacobian(Transformed):
    order = 1

    def trace(self, args: Any, kwargs: Any, argnums: Any, has_aux: bool, holomorphic: bool) -> Any:
        recording = Recording(*of_arguments(self.fn, args, kwargs, argnums), has_aux, self.order)
        outputs = list(filter(None, recording.outputs))
        real = () if holomorphic else recording.inputs if isinstance(self, _Columns) else outputs
        if any(x.dtype.kind == "c" for x in real):
            side = "arguments" if isinstance(self, _Columns) else "results"
            raise TypeError(f"{self.public.__name__} takes complex {side} only with holomorphic=True")
        if holomorphic and any(x.dtype.kind != "c" for x in (*recording.inputs, *outputs)):
            raise TypeError("with holomorphic=True, the arguments and the results must be complex")
        rows = (recording.arranged(list(map(wrap, row))) for row in self.blocks(recording, outputs))
        jacobian = adopt(recording.like_result(row if isinstance(argnums, tuple) else row[0] for row in rows))
        return (jacobian, recording.aux) if has_aux else jacobian

    def blocks(self, recording: Recording, outputs: list[Value]) -> Sequence[Sequence[Value]]:
        """For each output, and for each input."""
        raise NotImplementedError


class _Columns(_Jacobian):
    order = FORWARD_ORDER

    def blocks(self, recording: Recording, outputs: list[Value]) -> Sequence[Sequence[Value]]:
        basis, b = _Basis(recording.inputs), Builder()
        b.location, k = builder().location, Value(Type(I64))
        ops, tangents = recording.forward(basis.vector(b, k.size))
        batched = basis.for_all(Block((k,), [*b.block.ops, *ops], tuple(tangents)))
        recording.replace(batched.ops)
        return [basis.split(stack, last=True) for stack in batched.results]


class _Rows(_Jacobian):
    def blocks(self, recording: Recording, outputs: list[Value]) -> Sequence[Sequence[Value]]:
        basis, b = _Basis(outputs), builder()
        if len(outputs) == 1 and not outputs[0].rank:
            return [recording.backward([b.constant(1, outputs[0].dtype)])]
        with Region().open() as region:
            region.block.results = tuple(recording.backward(basis.vector(b, b.loop_index(basis.count))))
        batched = basis.for_all(region.block)
        for op in batched.ops:
            b.append(op)
        columns = [basis.split(stack, last=False) for stack in batched.results]
        return [[column[k] for column in columns] for k in range(len(outputs))]
