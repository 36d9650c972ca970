"""`vmap`: the function is traced for one item, and `passes/batching.py` makes that code run on all."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..frontend import evaluator
from ..frontend.arrays.array import Array, wrap
from ..frontend.arrays.conversion import lift
from ..frontend.control.unions import promoted
from ..frontend.model.containers import adopt, flatten
from ..frontend.model.stand_ins import describe
from ..frontend.trace.active import builder, current, same
from ..frontend.trace.refusals import unsupported
from ..frontend.trace.region import Region
from ..frontend.trace.storage import with_shape
from ..ir import ExternalCall, Index, Size, Value, size_of, sizes
from .recording import is_numeric
from .transformed import Transformed, transformed
from .trees import leaves_like

_IN_AXES = "the arguments and in_axes"


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, axis_name: Any = None, axis_size: int | None = None
) -> Any:
    """A function that gives what `fun` gives for each item along an axis of its arguments, stacked.

    `in_axes` is an axis, None for an argument that all the items share, or a tuple of such for the positional
    arguments, which may follow their containers. Keyword arguments are mapped along axis 0. `out_axes` says likewise
    where the new axis goes in each result. `axis_name` is JAX's, and nothing here refers to it.
    """
    return transformed(_Mapped, vmap, fun, in_axes, out_axes, axis_name, axis_size, fn=fun)


def _is_axis(x: Any) -> bool:
    return x is None or (is_numeric(x) and not isinstance(x, bool))


def _axis(axis: Any, rank: int, option: str) -> int:
    if not _is_axis(axis):
        raise TypeError(f"{option} must hold ints and None, not {describe(axis)}")
    if not -rank <= (number := operator.index(axis)) < rank:
        raise ValueError(f"{option} names axis {number} of an array that has {rank} axes")
    return number % rank


class _Argument(NamedTuple):
    whole: Array  # with the mapped axis first
    item: Any


class _Mapped(Transformed):
    def trace(self, args: Any, kwargs: Any, in_axes: Any, out_axes: Any, _: Any, size: Any) -> Any:
        from ..passes.batching import Variation, batch

        b, mapped = builder(), list[_Argument]()
        trees = [*args, *kwargs.values()]
        axes = leaves_like((None,) * len(args), in_axes, _IN_AXES, _is_axis) + [0] * len(kwargs)
        # An argument that is shared stays the object that it is.
        parts = [flatten(tree, lambda _: axis is None) for tree, axis in zip(trees, axes)]
        wholes = [
            [None] if axis is None else list(map(_moved, leaves, leaves_like(tree, axis, _IN_AXES, _is_axis)))
            for tree, axis, (leaves, _) in zip(trees, axes, parts)
        ]
        count = _count([x for row in wholes for x in row if x is not None], size)
        contents = {id(x): x.read() for row in wholes for x in row if x is not None}

        def item(whole: Array) -> Any:
            made = wrap(b.subtensor(contents[id(whole)], Index((k, *sizes.axes(whole.ndim - 1)), whole.sizes[1:])))
            if isinstance(made, Array):
                made.writeable = whole.writeable
                mapped.append(_Argument(whole, made))
            return made

        with Region().open() as region:
            k = current().loop_index(count)
            given = [
                rebuild([leaf if whole is None else item(whole) for leaf, whole in zip(leaves, row)])
                for (leaves, rebuild), row in zip(parts, wholes)
            ]
            result = promoted(evaluator.call(self.fn, adopt(given[: len(args)]), dict(zip(kwargs, given[len(args) :]))))
            leaves, rebuild = flatten(result)
            places = leaves_like(result, out_axes, "the result and out_axes", _is_axis)
            written = [x for x in mapped if x.item.storage.written]
            outputs = [lift(x).read() for x in (*filter(is_numeric, leaves), *(x.item for x in written))]
            block, block.results = region.block, tuple(outputs)
        _refuse_shared_changes(region, written, mapped)
        # Host calls and random draws come in the order in which a loop over the items would make them.
        variation = Variation(block, one_by_one=any(isinstance(op, ExternalCall) for op in block.walk()))
        if any(map(variation.is_ragged, outputs)):
            raise unsupported("the shape of this mapped function's result depends on the item", "pad it to one shape")
        batched = batch(block, count, variation)
        for op in batched.ops:
            b.append(op)
        stacks = iter(zip(outputs, batched.results))
        made = [
            _placed(x, *next(stacks), at, variation.values) if is_numeric(x) else x for x, at in zip(leaves, places)
        ]
        for x, (_, stack) in zip(written, stacks):
            x.whole.write(with_shape(stack, x.whole.sizes))
        return adopt(rebuild(made))


def _moved(leaf: Any, axis: Any) -> Array | None:
    """With its mapped axis first. None for what is shared, as a string or a setting always is."""
    if axis is None or not is_numeric(leaf):
        return None
    if not isinstance(x := lift(leaf), Array) or not x.ndim:
        raise ValueError(f"vmap cannot map over {describe(leaf)}, which has no axes; give None for it in in_axes")
    axis = _axis(axis, x.ndim, "in_axes")
    return x.transposed([axis, *(k for k in range(x.ndim) if k != axis)])


def _count(wholes: Sequence[Array], size: Any) -> Size:
    lengths = [x.sizes[0] for x in wholes] + [size_of(lift(size).read()) for _ in range(size is not None)]
    if not lengths:
        raise ValueError("vmap needs an array to map over, or an axis_size")
    current().require([lengths[-1]], ValueError, "axis_size must not be negative")
    for length in lengths[1:]:
        if not current().speculate(*same(lengths[0], length)):
            message = "vmap got axes of different lengths to map over: {} and {}"
            current().require(same(lengths[0], length), ValueError, message, (lengths[0], length))
    return lengths[0]


def _refuse_shared_changes(region: Region, written: Sequence[_Argument], mapped: Sequence[_Argument]) -> None:
    changed = [region.left[storage] for storage, old in region.storages.items() if region.left[storage] is not old]
    if changed or any(region.left[slot] is not old for slot, old in region.slots.items()):
        what = "writes to an array" if changed else "changes a variable or a container"
        error = unsupported(f"a mapped function {what} that all its items share", "map over it, or return the values")
        if changed and changed[0].op and changed[0].op.location:
            vars(error)["_tensorc_location"] = changed[0].op.location
        raise error
    for x in written:
        if x.whole.storage in region.storages or sum(other.whole.storage is x.whole.storage for other in mapped) > 1:
            raise unsupported("a mapped argument is written to, and also reached by another name", "pass a copy")


def _placed(leaf: Any, item: Value, stack: Value, axis: Any, varying: set[Value]) -> Any:
    if axis is None:
        if item in varying:
            raise ValueError("out_axes is None for a result that depends on the item")
        return wrap(item)
    axis = _axis(axis, stack.rank, "out_axes")
    return Array.of(stack).transposed([*range(1, axis + 1), 0, *range(axis + 1, stack.rank)])
