"""Arrays and numbers from outside become parameters, or are compiled in.

Sizes and ints are compiled in until they vary. The second version of a function leaves open what has varied, and the
third everything, so any number of different values costs three compilations. An int that only enters arithmetic is open
from the start (`trace/open_ints.py`). If the second would do for every size, the third is kept for a large array with
short rows.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Hashable
from dataclasses import field
from typing import Any, Protocol

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...ir import DTYPES, I64, Index, Shape, Size, Type, Value, sizes
from ...ir.core import record
from ...ir.signature import ArrayInput, Attribute, Computed, Guard, Item, Param, ScalarInput, Source
from ..arrays.array import Array
from ..arrays.scalars import LARGEST, Scalar
from ..calltime import views
from ..model.python_trace import BEFORE_THE_CALL, Restart, tracer
from ..specs import Spec
from ..trace.active import LONGEST
from ..trace.encoded_storage import EncodedStorage
from ..trace.refusals import unsupported
from ..trace.storage import Storage

# How a number is treated. An argument's floats are expected to change; a captured constant's are not.
STATIC, CAPTURED, ARGUMENT = "static", "captured", "argument"

MAX_WASTED = 500  # then ints are compiled in, whatever their use
# With an array this large, a version for short or settled lengths is worth compiling beside the general one.
LARGE = 1 << 14
FEW = 4  # such a version is for just this length, if it is no longer, so that its loops unroll

_SUPPORTED = {dtype: dtype for dtype in DTYPES.values()}


@record
class History:
    """What the versions of one function have seen."""

    first: dict[Hashable, Any] = field(default_factory=dict)
    varied: set[Hashable] = field(default_factory=set)
    anything_varies: bool = False
    pins_all: bool = False
    narrow: bool = False  # what never varied stays pinned, and short lengths stay short
    awaited: set[Hashable] = field(default_factory=set)  # the lengths of rows for which the third version is kept
    worth_knowing: set[str] = field(default_factory=set)  # the names of ints that do more than arithmetic
    wasted: int = 0  # how many statements were traced in vain to find those


@record
class Input:
    """An array parameter. `origin` is the user's array."""

    keys: tuple[Hashable, ...]
    origin: Source
    example: np.ndarray | None
    order: tuple[int, ...]
    param: Value = field(init=False)
    storage: Storage = field(init=False)
    step: int = field(init=False)


class Devices(Protocol):
    """Arrays on a GPU are traced as their shadows: `ndarray`s whose elements must not be read."""

    def is_on_device(self, x: Any) -> bool: ...
    def shadow_of(self, x: Any) -> np.ndarray: ...
    def array_over(self, shadow: np.ndarray) -> Any: ...


class Inputs:
    def __init__(
        self, history: History, overlapping: list[dict[Hashable, tuple[Source, np.ndarray]]], devices: Devices | None
    ) -> None:
        self.history, self.overlapping, self._devices = history, overlapping, devices
        self.arrays: dict[Storage, Input] = {}
        # The source of each traced array that is the user's own object.
        self.sources: dict[int, tuple[Any, Source]] = {}
        self.scalars: dict[Any, tuple[Source, Any]] = {}  # the source and the example of each number or length
        self.specialised_on: list[str] = []
        self.on_device: set[Hashable] = set()  # keys
        self._members: dict[Hashable, tuple[Source, np.ndarray]] = {}
        self._spans: dict[int, Input] = {}
        self._seen: dict[Hashable, Any] = {}
        self._varied: set[Hashable] = set()
        self._uses: collections.Counter[str] = collections.Counter()
        self._named: dict[str, Value] = {}
        self._batches: set[int] = set()  # the first lengths of the large arrays
        self._short: set[int] = set()  # among the open lengths
        self._frees_the_settled = False
        self._rows: dict[Hashable, Size] = {}  # for each open length of rows, at least 0 unless they are many and short

    @property
    def could_be_narrower(self) -> bool:
        return bool(self._batches and (self._frees_the_settled or self._short - self._batches))

    def is_on_device(self, x: Any) -> bool:
        return self._devices is not None and self._devices.is_on_device(x)

    @property
    def devices(self) -> Devices:
        assert self._devices is not None, "no array was found to be on a device"
        return self._devices

    def _key(self, name: str) -> Hashable:
        self._uses[name] += 1
        return name, self._uses[name]

    def _varies(self, key: Any, value: Any) -> bool:
        history = self.history
        if history.pins_all:
            return False
        if key in history.varied:
            return True
        if history.anything_varies:
            is_settled = history.first.get(key) == repr(value)
            self._frees_the_settled |= is_settled
            return not (is_settled and history.narrow)
        self._seen[key] = repr(value)
        if history.first.get(key, repr(value)) == repr(value):
            return False
        if history.varied:
            history.anything_varies = True
            raise Restart
        self._varied.add(key)
        return True

    def remember(self) -> None:
        """Add this version to the history."""
        if self._varied and not self.could_be_narrower and tracer().suits_any_length():
            waiting = {key: size for key, size in self._rows.items() if not self._are_short(key)}
            tracer().guard(*waiting.values())
            self.history.awaited = set(waiting)
        self.history.first = self._seen | self.history.first
        self.history.varied |= self._varied

    # Numbers

    def number(self, source: Source, value: Any, name: str, mode: str) -> Any:
        kind, trace = type(value), tracer()
        dtype = I64 if kind is int else np.dtype(kind)
        if dtype not in _SUPPORTED:
            raise unsupported(f"`{name}` is a {kind.__name__}, which cannot be compiled", "convert it to float64")
        if kind is bool or mode == STATIC or (kind is int and abs(value) > LARGEST):
            pinned = True
        elif dtype.kind in "iu" or (kind is float and mode == CAPTURED):
            if kind is not float and (role := self._role_of_open_int(name, mode)):
                trace.open_ints.add(param := self._scalar(source, kind, dtype, name, value), role, value)
                return Scalar(param, weak=kind is int)
            pinned = not self._varies((self._key(name), kind), value)
        else:
            pinned = False
        if pinned:
            if kind in (bool, int, float) or dtype.kind in "biu":
                trace.signature.steps.append(Guard(source, "equal", value))
            else:  # NaN is not equal to itself, and the two zeros are
                trace.signature.steps.append(Guard(Computed(repr, (source,)), "equal", repr(value)))
            self.specialised_on.append(f"{name} = {value!r}")
            return value
        return Scalar(self._scalar(source, kind, dtype, name, value), weak=kind in (int, float, complex))

    def _role_of_open_int(self, name: str, mode: str) -> str | None:
        """`layers[0].width` and `layers[1].width` have one role. A global or a default has none: it seldom changes."""
        role, history = re.sub(r".*\.|\[\d+\]", "", name), self.history
        may_change = mode == ARGUMENT or not name.isidentifier()
        is_settled = history.pins_all or history.anything_varies or history.wasted > MAX_WASTED
        return role if may_change and not is_settled and role not in history.worth_knowing else None

    def _scalar(self, source: Source, kind: type, dtype: np.dtype, name: str, value: Any) -> Value:
        trace = tracer()
        param = trace.param(Type(_SUPPORTED[dtype], ()), name)
        trace.signature.steps.append(ScalarInput(source, kind, _number(param)))
        if value is not None:
            self.scalars[param] = source, value
        if dtype == I64 and value is not None:
            trace.hints[param] = int(value)
        return param

    def _size(self, key: Hashable, name: str, value: int, signed: bool = False) -> Size:
        is_few = self.history.narrow and not self.history.awaited and abs(value) <= FEW
        if not self._varies(key, value) or is_few:
            return value
        trace = tracer()
        param = trace.param(Type(I64), name) if signed else trace.size_param(name)
        trace.hints[param] = value
        trace.limits[param] = LONGEST
        if most := next((n for n in sizes.SHORT_LENGTHS if abs(value) <= (FEW if signed else n)), None):
            self._short.add(value)
            if self.history.narrow:
                trace.guard(most - param.size)
        return param.size

    # Arrays

    def array(self, source: Source, example: np.ndarray, name: str, mode: str) -> Array:
        steps = tracer().signature.steps
        origin = source
        if type(example) is np.memmap:
            steps.append(Guard(source, "type", np.memmap))
            source, example = Computed(np.asarray, (source,)), np.asarray(example)
        if on_device := not isinstance(example, np.ndarray):
            steps.append(Guard(source, "type", type(example)))
            source, example = Computed(self.devices.shadow_of, (source,)), self.devices.shadow_of(example)
        _check_supported(example, name)
        if mode == STATIC:
            if on_device:
                raise unsupported(f"`{name}` is on the GPU, so it cannot be static", "pass a NumPy array")
            steps.append(Guard(Computed(views.fingerprint, (source,)), "equal", views.fingerprint(example)))
            data = np.array(example, example.dtype.newbyteorder("="), order="C", ndmin=1)
            storage = _before_the_call(Storage(tracer().constant(data)))
            storage.swapped = not example.dtype.isnative
            return Array(storage, None if example.ndim else Index((0,)), writeable=False)
        key = self._key(name)
        self._members[key] = source, example
        if on_device:
            self.on_device.add(key)
        group = next((group for group in self.overlapping if key in group), None)
        if group or not example.flags.writeable:
            steps.append(Guard(Attribute(Attribute(source, "flags"), "writeable"), "is", example.flags.writeable))
        made = self._member(group, key, name) if group else self._alone(key, source, example, name)
        made.writeable = example.flags.writeable
        self.sources[id(made)] = made, origin
        return made

    def _alone(self, key: Hashable, source: Source, example: np.ndarray, name: str) -> Array:
        width = None if views.is_plain(example) else views.word_width(example)
        if width and key in self.on_device:
            raise unsupported(f"`{name}` is byte-swapped or unaligned, and on the GPU", "pass a native, aligned copy")
        shape = tuple(self._size((key, example.ndim, k), f"{name}_{k}", n) for k, n in enumerate(example.shape))
        self._batches.update(example.shape[: example.size >= LARGE])
        for k, length in enumerate(shape):
            if not isinstance(length, int):
                self.scalars[sizes.as_atom(length)] = Item(Attribute(source, "shape"), k), example.shape[k]
        order, strides = _order(example), None
        if len(shape) > 1 and not isinstance(length := shape[order[-1]], int):
            self._note_rows((key, example.ndim, order[-1]), length, sizes.product(shape))
        if not example.transpose(order).flags.c_contiguous:
            steps = [stride // (width or example.itemsize) for stride in example.strides]
            strides = tuple(
                s if s == 1 else self._size((key, example.ndim, k, "stride"), f"{name}_stride{k}", s, signed=True)
                for k, s in enumerate(steps)
            )
            # NumPy's results follow the order of the strides.
            for a, b in itertools.pairwise(order):
                tracer().speculate(sizes.maximum(strides[a], -strides[a]) - sizes.maximum(strides[b], -strides[b]))
        made = self._declare(Input((key,), source, example, order), name, example.dtype, shape, strides, width)
        made.storage.read_only = not example.flags.writeable
        if not shape:
            return Array(made.storage, Index((0,)))
        return Array(made.storage, Index(tuple(map(sizes.axis, order)), shape))

    def _note_rows(self, key: Hashable, length: Size, elements: Size) -> None:
        self._rows[key] = sizes.maximum(length - sizes.SHORT_LENGTHS[0], LARGE - elements) - 1
        if key in self.history.awaited and not self.history.anything_varies and self._are_short(key):
            self.history.anything_varies = True
            raise Restart

    def _are_short(self, key: Hashable) -> bool:
        return (tracer().hint(self._rows[key]) or 0) < 0

    def _declare(
        self, made: Input, name: str, dtype: np.dtype, shape: Shape, strides: Shape | None, width: int | None = None
    ) -> Input:
        """With a `width`, native code gets the array as words of that many bytes."""
        trace, source, order = tracer(), made.origin, made.order
        layout = "strided" if strides else "" if list(order) == sorted(order) else f"with axes in the order {order}"
        described = Spec(_SUPPORTED[dtype.newbyteorder("=")], tuple(n if isinstance(n, int) else "?" for n in shape))
        encoding = "" if not width else "unaligned" if dtype.isnative else "byte-swapped"
        self.specialised_on.append(" ".join(filter(None, [f"{name}: {described}", encoding, layout])))
        stored_strides, passed = strides and tuple(strides[k] for k in order), described.dtype
        if width:
            source, passed = Computed(views.words, (source, dtype, width)), _SUPPORTED[np.dtype(f"u{width}")]
            shape, strides = (*(shape or (1,)), dtype.itemsize // width), strides and (*strides, 1)
            order = (*(order or (0,)), len(shape) - 1)
        made.param = trace.param(Type(passed, tuple(shape[k] for k in order) or (1,)), name)
        storage = EncodedStorage(made.param, dtype, stored_strides) if width else Storage(made.param, stored_strides)
        made.storage, made.step = _before_the_call(storage), len(trace.signature.steps)
        lengths, steps = _numbers(shape), None if strides is None else _numbers(strides)
        step = ArrayInput(source, passed, lengths, order, steps, False, _number(made.param))
        trace.signature.steps.append(dataclasses.replace(step, on_device=made.keys[0] in self.on_device))
        self.arrays[made.storage] = made
        return made

    def _member(self, group: dict[Hashable, tuple[Source, np.ndarray]], key: Hashable, name: str) -> Array:
        """An array that overlaps others. All are views of one flat storage, so they see each other's writes."""
        if id(group) not in self._spans:
            sources, examples = zip(*group.values())
            whole, flat = Computed(views.span, sources), views.span(*examples)
            length = self._size((key, "span"), f"{name}_span", len(flat))
            made = Input(tuple(group), whole, flat, (0,))
            self._spans[id(group)] = self._declare(made, f"memory of {name}", flat.dtype, (length,), None)
        span, (source, example) = self._spans[id(group)], group[key]
        assert span.example is not None
        found, numbers = Computed(views.place_in, (span.origin, source)), views.place_in(span.example, example)
        steps = tracer().signature.steps
        steps.append(Guard(found, "length", len(numbers)))
        terms = []
        for k, number in enumerate(numbers):
            terms.append(self._size((key, len(numbers), k, "span"), name, number, signed=0 < k <= example.ndim))
            item, param = Item(found, k), sizes.as_atom(terms[-1])
            steps.append(ScalarInput(item, int, _number(param)) if param else Guard(item, "equal", number))
        offset, strides, shape = terms[0], terms[1 : example.ndim + 1], terms[example.ndim + 1 :]
        return Array(span.storage, Index((offset + sizes.flatten(sizes.axes(len(shape)), strides),), tuple(shape)))

    def described(self, source: Source, spec: Spec, name: str) -> Any:
        """An argument of which there is no example."""
        if not spec.shape:
            return Scalar(self._scalar(source, spec.dtype.type, spec.dtype, name, None))
        for length in spec.shape:
            if isinstance(length, str) and length not in self._named:
                self._named[length] = tracer().size_param(length)
        shape = tuple(self._named[n].size if isinstance(n, str) else n for n in spec.shape)
        made = Input((self._key(name),), source, None, tuple(range(len(shape))))
        array = Array(self._declare(made, name, spec.dtype, shape, None).storage)
        self.sources[id(array)] = array, source
        return array

    # After tracing

    def finish(self) -> dict[Value, Value]:
        """Settle what is written and what overlaps. Gives the final value of each written parameter."""
        signature = tracer().signature
        interleaved = self._check_overlaps()
        for made in self.arrays.values():
            step: Any = signature.steps[made.step]
            signature.steps[made.step] = dataclasses.replace(
                step, written=made.storage.written, group=0 if interleaved else None
            )
            if made.storage.is_asked_if_writeable and not made.storage.read_only:
                signature.steps.append(Guard(Attribute(Attribute(step.source, "flags"), "writeable"), "is", True))
        written = tuple(made.storage.written for made in self.arrays.values())
        if interleaved:
            origins = [made.origin for made in self.arrays.values()]
            signature.steps.append(Guard(Computed(views.are_separate, (written, *origins)), "is", True))
        # Reading an array that may have been written through an unknown view raises.
        finals = {made: made.storage.value for made in self.arrays.values()}
        return {made.param: final for made, final in finals.items() if made.storage.written}

    def _check_overlaps(self) -> bool:
        """Start again if a written array shares elements. Otherwise, say whether any are interleaved."""
        examples = {made: made.example for made in self.arrays.values() if made.example is not None}
        interleaved, inputs = False, list(examples)
        low, high = np.array([byte_bounds(x) if x.size else (0, 0) for x in examples.values()], "u8").reshape(-1, 2).T
        for k, (made, example) in enumerate(examples.items()):
            if not made.storage.written:
                continue
            near = [inputs[j] for j in np.flatnonzero((low < high[k]) & (low[k] < high)) if j != k]
            sharing = [other for other in near if views.share(example, examples[other])]
            if sharing or views.may_overlap_itself(example):
                self._merge([key for member in (made, *sharing) for key in member.keys])
            interleaved |= bool(near)
        return interleaved

    def _merge(self, keys: list[Any]) -> None:
        group = {key: self._members[key] for key in keys}
        try:
            views.span(*[example for _, example in group.values()])
        except (TypeError, ValueError) as error:
            names = " and ".join(f"`{name}`" for name, _ in keys)
            raise unsupported(f"{names} overlap and one is written, but {error}", "pass a copy of one") from None
        self.overlapping[:] = [old for old in self.overlapping if group.keys().isdisjoint(old)] + [group]
        raise Restart


def _check_supported(array: np.ndarray, name: str) -> None:
    if type(array) is not np.ndarray:
        what = "masked array" if hasattr(array, "mask") else type(array).__name__
        raise unsupported(f"`{name}` is a {what}, which cannot be compiled", "pass plain arrays (np.asarray)")
    if array.dtype.kind not in "biufc" or array.dtype.newbyteorder("=") not in _SUPPORTED:
        what = {"O": "object", "U": "string", "S": "string", "T": "string"}.get(array.dtype.kind, "such")
        raise unsupported(
            f"`{name}` is an array of dtype {array.dtype}, and {what} arrays cannot be compiled",
            "convert it to a bool, integer, float or complex dtype",
        )


def _order(array: np.ndarray) -> tuple[int, ...]:
    """The axes from outermost to innermost."""
    axes = range(array.ndim)
    if array.flags.c_contiguous or 0 in array.strides:
        return tuple(axes)
    return tuple(sorted(axes, key=lambda k: -abs(array.strides[k]) if array.shape[k] > 1 else -math.inf))


def _before_the_call(storage: Storage) -> Storage:
    storage.born, storage.region = BEFORE_THE_CALL, None
    return storage


def _number(param: Any) -> Param:
    return Param(tracer().position(param))


def _numbers(shape: Any) -> tuple[int | Param, ...]:
    return tuple(n if isinstance(n, int) else _number(sizes.as_atom(n)) for n in shape)
