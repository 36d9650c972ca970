"""How what the function returns is put together after a run.

Each storage is returned once. Views of it, and of arguments, are then made in Python, so they share memory as
NumPy's would.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from ..ir import Index, Size, Value, sizes
from ..ir.signature import ArrayResult, Computed, Container, Fixed, Result, Returned, ScalarResult
from .arrays.array import Array
from .arrays.composite import Composite
from .arrays.scalars import PYTHON_TYPES, Scalar, as_size, at_least, integer
from .calltime import containers as packing
from .calltime import views
from .calltime.introspection import is_constant, is_ours
from .calltime.strings import call_named
from .calltime.structures import Structure, assembled, build, pick
from .capture import keys
from .control import identities
from .model.containers import take_apart
from .model.python_trace import tracer
from .model.ranges import Range
from .model.slots import Serial
from .model.stand_ins import Emulated, HostObject, LocalGenerator, OutsideObject, TaggedUnion, Text, bound, type_of
from .trace.active import builder
from .trace.refusals import unsupported
from .trace.storage import Storage, in_scope


class _Owner(NamedTuple):
    """The array that holds a storage's memory."""

    array: Result
    axes: tuple[int, ...]  # which of its axes each of the storage's is
    on_device: bool


class Results:
    def __init__(self) -> None:
        # Whether a NumPy scalar may stand for a Python number. It may not in state, which a later call computes with.
        self.may_widen = True
        self.returned: dict[Value, int] = {}
        self.values: list[Value] = []
        self._exported: dict[int, tuple[Any, Result]] = {}
        self._owners: dict[Storage, _Owner] = {}
        self._rank: dict[Storage, int] = {}
        self._frozen: list[Any] = []  # those of the exported containers that may be one object

    def export(self, x: Any) -> Result:
        if id(x) not in self._exported:
            self._exported[id(x)] = x, self._export(x)
        return self._exported[id(x)][1]

    def _export(self, x: Any) -> Result:
        if isinstance(x, Array):
            return self._array(x)
        if isinstance(x, Composite):
            return self._composite(x)
        if isinstance(x, Scalar):
            return ScalarResult(self._return(x.read()), x.python_type)
        if isinstance(x, OutsideObject):
            return x.source
        if isinstance(x, TaggedUnion):
            return self._tagged_union(x)
        if isinstance(x, Emulated):
            self._shared_arrays()
            made = x.source or self.export(x.deferred())
            declared = not x.source and getattr(getattr(x, "sort", None), "declared", None)
            return Computed(packing.as_numbas, (made, *map(Fixed, declared))) if declared else made
        if isinstance(x, Text):
            return Computed(x.fn, tuple(map(self.export, x.args)))
        if isinstance(x, Range):
            return Computed(range, tuple(map(self.export, (x.start, x.stop, x.step))))
        if isinstance(x, LocalGenerator | HostObject):
            return Computed(operator.getitem, (x.source, 0))
        if hasattr(type(x), "_as_operand"):
            raise unsupported("`.flat` cannot be returned", "return `.ravel()`")
        if is_constant(x) or id(x) in tracer().keys:
            return Fixed(x)
        if isinstance(x, tuple) and getattr(x, "__dict__", None):
            if source := tracer().outside.source_of(x):
                return source
            structure = Structure(type(x), len(x), tuple(vars(x)))
            return Computed(build, (*map(Fixed, structure), *map(self.export, (*x, *vars(x).values()))))
        if (parts := take_apart(x)) is not None:
            structure, items = parts
            keys.require_lasting(structure.keys)
            if structure.type in (tuple, list):
                return self._or_its_original(x, Container(structure.type, tuple(map(self.export, items))))
            return self._or_its_original(x, Computed(build, (*map(Fixed, structure), *map(self.export, items))))
        if tracer().born(x) < 0 and not is_ours(x) and callable(x):
            return Fixed(x)
        raise unsupported(
            f"a {type_of(x).__name__} cannot leave a compiled function",
            "return arrays, numbers, strings, and containers or plain objects of them",
        )

    def _or_its_original(self, x: Any, copy: Result) -> Result:
        """A container that a join made may stand for another."""
        trace = tracer()
        if not trace.frozen_at(x):
            return copy
        number = identities.number_of(x)
        for other in self._frozen:
            if identities.may_be_one(other, x):
                copy = Computed(pick, (self.export(number == identities.number_of(other)), copy, self.export(other)))
        self._frozen.append(x)
        if not trace.numbered:
            return copy
        place = self.export(integer(at_least(as_size(number))))
        return Computed(pick, (place, copy, *[original.source for original in trace.numbered]))

    def _shared_arrays(self) -> Text | None:
        trace = tracer()
        if trace.shared_arrays is None and not trace.inputs.on_device:
            held = [storage for storage in trace.inputs.arrays if storage.is_held]
            tables = [tuple(map(Array.of, table.whole().columns.values())) for table in trace.views.values()]
            arguments = tuple((Serial(s, None).get(), trace.packed.get(s) or Array(s)) for s in held)
            trace.shared_arrays = Text(packing.known_arrays, ((*_bases_of_views(), *arguments), *tables))
        return trace.shared_arrays

    def _return(self, value: Value) -> Returned:
        if value.rank or value not in self.returned:  # two storages with one value still need memory each
            self.returned[value] = len(self.values)
            self.values.append(value)
        return Returned(self.returned[value])

    def _size(self, size: Size) -> int | Returned:
        return size if isinstance(size, int) else self._return(builder().scalar(size))

    def _tagged_union(self, x: TaggedUnion) -> Result:
        x = bound(x, "the result")
        if not isinstance(x, TaggedUnion):
            return self.export(x)
        if self.may_widen and (scalar := _as_numpy_scalar(x)) is not None:
            return self.export(scalar)
        # An option that was not taken has a dummy in it, which is harmless to build.
        options = [self.export(x.options.get(tag)) for tag in range(max(x.options) + 1)]
        return Computed(pick, (ScalarResult(self._return(x.tag), int), *options))

    def _composite(self, x: Composite) -> Result:
        if found := tracer().inputs.sources.get(id(x)):
            return found[1]
        if x.dtype.names and any(isinstance(part, Array) and _is_of_argument(part) for part in x.parts):
            raise unsupported("a part of a structured argument cannot be returned", "return a .copy()")
        return Computed(assembled, (Fixed(x.dtype), Fixed(x.kind), *map(self.export, (x.shape, *x.all_parts()))))

    def _array(self, x: Array) -> Result:
        if found := tracer().inputs.sources.get(id(x)):
            return found[1]
        x.storage.value  # noqa: B018  (it raises if the contents are unknown)
        if x.storage not in (inputs := tracer().inputs.arrays) and any(map(x.storage.may_view, inputs)):
            raise unsupported(
                "this result may be a reshaped view of an argument, depending on data", "return a .copy()"
            )
        return self._view(x.storage, x.index, x.part, x.writeable, exact=False)

    def _view(self, storage: Storage, index: Index, part: str, writeable: bool, exact: bool) -> Result:
        """`storage[index]`. Where a link holds, that is the other memory, if the caller can see it."""
        self._rank.setdefault(storage, len(self._rank))
        result = self._own_view(storage, index, part, writeable)
        inputs = tracer().inputs.arrays
        whole = index.is_identity(storage.shape)  # then it is an input itself, whose sizes may go by other names
        links = [
            (other, storage.same[other], Index.identity(other.shape) if whole and other in inputs else index)
            for other in in_scope(storage.same)
        ]
        links += [(other, flag, view.then(index)) for other, (flag, view) in storage.inside.items()]
        for other, flag, there in (
            [] if exact or storage in inputs else sorted(links, key=lambda link: link[0] in inputs)
        ):
            earlier = self._rank.get(other, len(self._rank)) < self._rank[storage]
            if other in inputs or earlier or other in storage.inside:
                alternative = self._view(other, there, part, writeable, exact=other in inputs or not earlier)
                result = Computed(pick, (ScalarResult(self._return(flag), bool), result, alternative))
        return result

    def _own_view(self, storage: Storage, index: Index, part: str, writeable: bool) -> Result:
        order = None if part else _permutation(storage, index)
        if storage not in self._owners:
            self._owners[storage] = self._owner(storage, index, order if writeable else None)
        result, axes, on_device = self._owners[storage]
        if order != axes or not (writeable or storage.read_only):
            rank = len(index.shape)
            corners = [index.at([int(j == k) for j in range(rank)]) for k in range(-1, rank)]
            rows = [index.shape, *(tuple(corner[axes.index(k)] for k in range(len(axes))) for corner in corners)]
            numbers = [self.export(tuple(map(integer, row))) for row in rows]
            result = Computed(views.view, (result, part, writeable, *numbers))
        return Computed(tracer().inputs.devices.array_over, (result,)) if on_device else result

    def _owner(self, storage: Storage, index: Index, order: tuple[int, ...] | None) -> _Owner:
        inputs = tracer().inputs
        if made := inputs.arrays.get(storage):
            return _Owner(made.origin, made.order, made.keys[0] in inputs.on_device)
        if (source := storage.reinterprets) is not None and _is_of_argument(source) and not inputs.on_device:
            view = Computed(call_named, (self.export(source), "view", (Array(storage).declared_dtype,), {}))
            return _Owner(view, tuple(range(source.ndim)), False)
        shape = storage.shape if order is None else index.shape
        order = tuple(range(len(shape))) if order is None else order
        value, on_device = self._return(storage.value), bool(inputs.on_device)
        new: Result = ArrayResult(value, storage.dtype, tuple(map(self._size, shape)), order, on_device)
        if storage.is_held and shape and not on_device:
            known, serial = self.export(self._shared_arrays()), self.export(storage.serial)
            new = Computed(packing.shared, (known, serial, new, Fixed(order)))
        if storage.swapped:
            if on_device:
                raise unsupported("a byte-swapped array cannot be returned on the GPU", "use a native dtype")
            new = Computed(views.swap_bytes, (new,))
        if storage.reshaped_from and not (on_device or storage.written or storage.stale):
            source, dense = storage.reshaped_from
            if _is_of_argument(source):
                new = Computed(views.view_if_possible, (self.export(source), new, order, dense))
        return _Owner(new, order, on_device)


def _as_numpy_scalar(x: TaggedUnion) -> Scalar | None:
    """The carrier, if each option is of its type or is Python's own number of that kind."""
    if x.carrier is None:
        return None
    dtype = x.carrier.dtype
    kinds = set(map(type_of, x.options.values()))
    return Scalar(x.carrier) if kinds == {dtype.type, PYTHON_TYPES[dtype.kind.replace("u", "i")]} else None


def _bases_of_views() -> list[tuple[Any, Array]]:
    """The function's own arrays of which containers hold views, where they are still at hand and stand for no other."""
    trace = tracer()
    return [
        (storage.serial, Array.of(storage.value))
        for storage in in_scope(trace.viewed)
        if storage.order_known
        and not (storage in trace.inputs.arrays or storage.same or storage.inside or storage.stale)
    ]


def _is_of_argument(x: Array) -> bool:
    """Whether its memory may be the caller's."""
    return any(other in tracer().inputs.arrays for other in (x.storage, *x.storage.same, *x.storage.inside))


def _permutation(storage: Storage, index: Index) -> tuple[int, ...] | None:
    """For each axis of the storage, the axis of the index that runs along it, if the index only transposes."""
    if not index.shape:
        return () if storage.shape == (1,) else None
    if index.is_identity(storage.shape):
        return tuple(range(len(index.shape)))
    order = tuple(getattr(sizes.as_atom(c), "number", -1) for c in index.coordinates)
    whole = sorted(order) == list(range(len(index.shape))) and tuple(index.shape[k] for k in order) == storage.shape
    return order if whole else None
