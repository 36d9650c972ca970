"""Where paths meet, the form that a variable's values have in common, and the IR values that fill it in.

    then:  x = (1, a[1:])      otherwise:  x = (y.sum(), a[2:])
    form:  a tuple of a float, and of a view of `a` whose start and length vary

A form is made from one sample for each path. It lists the IR values that a path hands over (`leaves`), and makes the
variable's new value from their counterparts (`build`). Loops add a sample for each tracing until `key` stays put.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ...ir import BOOL, I64, Index, Shape, Size, Type, Value, constant_of, size_of, sizes
from ..arrays.array import Array
from ..arrays.scalars import Scalar, is_weak, weak
from ..calltime.structures import Structure
from ..model.python_trace import tracer
from ..model.slots import DEAD, Serial
from ..model.stand_ins import TaggedUnion, is_number
from ..trace.active import LONGEST, builder
from ..trace.storage import Storage
from .identities import Joined
from .number_types import as_one, from_carrier

if TYPE_CHECKING:
    from .join import Join

# Gives the next phi: a result of a branch, or a parameter of a loop.
NextPhi: TypeAlias = Callable[[Type], Value]


def live(samples: Sequence[Any]) -> list[Any]:
    return [sample for sample in samples if sample is not DEAD]


class Form:
    key: Hashable = None

    def leaves(self, path: int) -> Iterator[Value]:
        yield from ()

    def build(self, next_phi: NextPhi) -> Any:
        raise NotImplementedError

    def after_counted_loop(self, x: Any, top: Any, count: Size) -> Any:
        """`x`, which a loop gives. `top` is what its body began with."""
        return x


class Joinable:
    """A value that has a form of its own, which it shares with those of its `kind`."""

    @property
    def kind(self) -> Hashable:
        return type(self).__name__

    def form(self, join: Join, samples: Sequence[Any]) -> Form:
        raise NotImplementedError


class Kept(Form):
    """The same on every path."""

    def __init__(self, value: Any) -> None:
        self.value, self.key = value, "dead" if value is DEAD else "kept"

    def build(self, next_phi: NextPhi) -> Any:
        return self.value


class Number(Form):
    def __init__(self, samples: Sequence[Any], dtype: np.dtype, is_weak: bool) -> None:
        self.samples, self.dtype, self.is_weak = samples, dtype, is_weak
        self.key = (dtype, is_weak)

    def leaves(self, path: int) -> Iterator[Value]:
        sample = self.samples[path]
        yield builder().constant(0, self.dtype) if sample is DEAD else as_one(sample, self.dtype)

    def build(self, next_phi: NextPhi) -> Any:
        value = next_phi(Type(self.dtype))
        return weak(value) if self.is_weak else Scalar(value)


class Sizes(Form):
    """A row of sizes, of which only those that differ are handed over."""

    def __init__(self, join: Join, rows: Sequence[Any], lengths: bool = False) -> None:
        self.rows, self.lengths = rows, lengths
        self.columns = list(zip(*live(rows)))
        self.varies = [len(set(column)) > 1 or not join.is_outer(column[0]) for column in self.columns]
        self.key = tuple(self.varies)

    def on(self, path: int) -> Shape:
        row = self.rows[path]
        return tuple(0 if v else c[0] for c, v in zip(self.columns, self.varies)) if row is DEAD else row

    def leaves(self, path: int) -> Iterator[Value]:
        return (builder().scalar(size) for size, varies in zip(self.on(path), self.varies) if varies)

    def build(self, next_phi: NextPhi) -> Shape:
        return tuple(self._new(next_phi) if varies else c[0] for c, varies in zip(self.columns, self.varies))

    def _new(self, next_phi: NextPhi) -> Size:
        value = next_phi(Type(I64))
        tracer().limits[value] = LONGEST
        if self.lengths:
            builder().facts.assume(size_of(value))
        return size_of(value)


class Coordinates(Form):
    """The coordinates of an index: the same on every path, or affine with offsets and slopes that vary."""

    def __init__(self, join: Join, indices: Sequence[Any]) -> None:
        first, *others = live(indices)
        self.fixed, self.rank = first.coordinates, len(first.shape)
        self.terms: Sizes | None = None
        self.is_possible = all(i.coordinates == self.fixed for i in others) and join.is_outer(*self.fixed)
        if not self.is_possible:
            rows = [index if index is DEAD else _affine(index) for index in indices]
            if all(row is not None for row in rows):
                self.is_possible, self.terms = True, Sizes(join, rows)
        self.key = self.terms and self.terms.key

    def leaves(self, path: int) -> Iterator[Value]:
        return self.terms.leaves(path) if self.terms else iter(())

    def build(self, next_phi: NextPhi) -> Shape:
        if self.terms is None:
            return self.fixed
        terms, basis = self.terms.build(next_phi), (*sizes.axes(self.rank), 1)
        return tuple(sizes.flatten(basis, terms[k : k + len(basis)]) for k in range(0, len(terms), len(basis)))


def _affine(index: Index) -> Shape | None:
    """For each coordinate, its slope along each axis and then its offset."""
    terms: list[Size] = []
    for rest in index.coordinates:
        for k in range(len(index.shape)):
            parts = sizes.split(rest, sizes.axis_atom(k))
            if parts is None:
                return None
            slope, rest = parts
            terms.append(slope)
        terms.append(rest)
    return None if any(isinstance(s, sizes.Axis) for s in sizes.symbols(*terms)) else tuple(terms)


class View(Form):
    """Views of one storage that is older than the region."""

    def __init__(self, join: Join, samples: Sequence[Any]) -> None:
        self.like: Array = live(samples)[0]
        self.shape = Sizes(join, [x if x is DEAD else x.sizes for x in samples], lengths=True)
        self.coordinates = Coordinates(join, [x if x is DEAD else x.index for x in samples])
        self.key = ("view", self.shape.key, self.coordinates.key)

    def leaves(self, path: int) -> Iterator[Value]:
        yield from self.shape.leaves(path)
        yield from self.coordinates.leaves(path)

    def build(self, next_phi: NextPhi) -> Array:
        shape = self.shape.build(next_phi)
        index = Index(self.coordinates.build(next_phi), shape)
        return Array(self.like.storage, index, self.like.writeable, self.like.part)


def stored_index(x: Array) -> Index:
    """The index of `x`, with one axis if it has none, as its storage would."""
    return x.index if x.ndim else Index(x.index.coordinates, (1,))


def is_whole(x: Array) -> bool:
    return not x.part and stored_index(x).is_identity(x.storage.shape)


class Fresh(Form):
    """Different memory on different paths. The contents go to a new storage; `aliases.py` says what it overlaps."""

    storage: Storage

    def __init__(self, join: Join, samples: Sequence[Any]) -> None:
        self.samples, arrays = samples, live(samples)
        self.dtype, self.rank = arrays[0].dtype, arrays[0].ndim
        self.shape = Sizes(join, [x if x is DEAD else stored_index(x).shape for x in samples], lengths=True)
        self.writeable = any(x.writeable for x in arrays)
        self.order_known = all(is_whole(x) and x.storage.order_known and not x.storage.strides for x in arrays)
        self.swapped = arrays[0].swapped
        self.is_flagged = self.writeable and any(not x.writeable or x.storage.writeable_if is not None for x in arrays)
        self.is_held = any(x.storage.is_held for x in arrays)
        flags = self.swapped, self.writeable, self.is_flagged, self.order_known, self.is_held
        self.key = (self.dtype, self.shape.key, flags)

    def leaves(self, path: int) -> Iterator[Value]:
        yield from self.shape.leaves(path)
        x, b = self.samples[path], builder()
        if x is DEAD:
            yield b.empty(self.dtype, self.shape.on(path))
        else:
            yield x.read() if x.ndim else b.full((1,), x.read())
        if self.is_flagged:
            is_writeable = x is not DEAD and x.writeable
            flag = x.storage.writeable_if if is_writeable else None
            yield b.constant(is_writeable) if flag is None else flag
        if self.is_held:
            yield as_one(Serial(x.storage, None).get() if x is not DEAD and is_whole(x) else 0, I64)

    def build(self, next_phi: NextPhi) -> Array:
        self.storage = Storage(next_phi(Type(self.dtype, self.shape.build(next_phi))), order_known=self.order_known)
        self.storage.swapped, self.storage.is_held = self.swapped, self.is_held
        self.storage.writeable_if = next_phi(Type(BOOL)) if self.is_flagged else None
        self.storage.serial = weak(next_phi(Type(I64))) if self.is_held else 0
        return Array(self.storage, None if self.rank else Index((0,)), self.writeable)


class Compound(Form):
    """Containers with one structure. The result is a new container, so if a sample is still in use, none may change.

    After the forms of the items comes that of the number which tells the original.
    """

    def __init__(self, join: Join, structure: Structure, items: Sequence[Form], samples: Sequence[Any]) -> None:
        self.join, self.structure, self.items, self.samples = join, structure, items, live(samples)
        self.by_path = samples
        self.frozen_at = [site for x in self.samples for site in tracer().frozen_at(x)]
        self.key = (bool(self.frozen_at), *(item.key for item in items))

    def leaves(self, path: int) -> Iterator[Value]:
        for item in self.items:
            yield from item.leaves(path)

    def build(self, next_phi: NextPhi) -> Any:
        *items, number = (item.build(next_phi) for item in self.items)
        made = self.structure.build(*items)
        if self.structure.is_mutable:
            trace = tracer()
            trace.joined[id(trace.made(made))] = Joined(self.join, self.by_path, number)
            places = (place for x in self.samples for place in trace.birthplaces.get(id(x), ()))
            trace.birthplaces[id(made)] = tuple(dict.fromkeys(places))
            for site in self.frozen_at:
                trace.freeze(made, site)
            if shared := [x for x in self.samples if self.join.is_shared(x)]:
                for container in (made, *shared):
                    trace.freeze(container, self.join.site)
        return made


class Choice(Form):
    """Samples of several kinds. `tags` maps, for each path, the tags of its sample to positions in `options`.

    If there is a `carrier`, it is handed over in place of all the options that are numbers.
    """

    def __init__(
        self, samples: Sequence[Any], tags: Sequence[dict[int, int]], options: Sequence[Form], carrier: Number | None
    ) -> None:
        self.samples, self.tags, self.options, self.carrier = samples, tags, options, carrier
        self.location = builder().location
        self.key = ("tagged union", carrier and carrier.key, *(option.key for option in options))

    def _tag(self, path: int) -> Value:
        b, sample = builder(), self.samples[path]
        if len(set(self.tags[path].values())) > 1 and all(old == new for old, new in self.tags[path].items()):
            return sample.tag
        (_, first), *others = self.tags[path].items() or [(0, 0)]
        tag = b.scalar(first)
        for old, new in others:
            if new != first:
                tag = b.elementwise("where", sample.has(old), b.scalar(new), tag)
        return tag

    def leaves(self, path: int) -> Iterator[Value]:
        yield self._tag(path)
        if self.carrier:
            yield from self.carrier.leaves(path)
        for option in self.options:
            if not (self.carrier and isinstance(option, Number)):
                yield from option.leaves(path)

    def build(self, next_phi: NextPhi) -> TaggedUnion:
        tag = next_phi(Type(I64))
        carrier = next_phi(Type(self.carrier.dtype)) if self.carrier else None
        options = [
            from_carrier(carrier, option.dtype, option.is_weak)
            if carrier is not None and isinstance(option, Number)
            else option.build(next_phi)
            for option in self.options
        ]
        return TaggedUnion(tag, dict(enumerate(options)), self.location, carrier)

    def after_loop(self, x: TaggedUnion, ran: Callable[[], Value]) -> Any:
        """`x`, which a loop gives. If every iteration leaves one option, the tag only tells whether the loop `ran`."""
        left = sorted(set(self.tags[-1].values()))
        if not left or sum(map(is_number, x.options.values())) < 2:
            return x
        if constant_of(ran()):
            return x.among(left)
        if len(left) == 1:
            x.tag = builder().elementwise("where", ran(), builder().scalar(left[0]), self._tag(0))
        return x

    @property
    def has_array_conflict(self) -> bool:
        """Whether one option is an array, and another an array or a number."""
        kinds = [option.value if isinstance(option, Kept) else option for option in self.options]
        arrays = sum(isinstance(x, View | Fresh | Array) for x in kinds)
        return arrays > 0 and arrays + sum(isinstance(x, Number) or is_number(x) for x in kinds) > 1

    @property
    def is_settled_by_peeling(self) -> bool:
        """Whether a number enters a loop with a type that no iteration leaves, and is costly to carry meanwhile."""
        first, left = self.samples[0], set(self.tags[-1].values())
        if not is_number(first) or len(left) != 1 or self.tags[0][0] in left:
            return False
        end = self.options[left.pop()]
        return isinstance(end, Number) and not (is_weak(first) and self.carrier and self.carrier.dtype == end.dtype)
