"""How a Python call maps onto a function's parameters and results.

The front end writes a `Signature` while it traces; the runtime follows it natively on every call. A version
applies to a call if the arguments are passed the same way, every guard holds, every input can be read, and no
`Guard` check in the function fails. A source that cannot be read is a failed guard.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from typing import Any, Literal, TypeAlias

import numpy as np

from .core import record, value_record

# Sources: where an object is found at call time. They compare by identity, and each is read once per call.


@record
class Argument:
    """The `position`-th argument as passed: the positional ones, then the keywords."""

    position: int


@record
class Fixed:
    """An object that the version holds on to, such as a module's dict or a closure's cell."""

    value: Any


@record
class Item:
    owner: Source
    key: Any


@record
class Attribute:
    owner: Source
    name: str


@record
class Computed:
    """`fn(*args)`, in Python: the slow way, for whatever has no faster one. It also builds results."""

    fn: Callable[..., Any]
    args: tuple[Any, ...]


Source: TypeAlias = Argument | Fixed | Item | Attribute | Computed


@value_record
class Guard:
    """A test of `source` against `expected`.

    is      the same object            equal   the same type, and `==` (floats by their bits)
    type    `type(x) is expected`      length  `len(x) == expected`
    keys    a dict with exactly these keys, in this order
    absent  a dict without this key (a global that would hide a builtin)
    same    the same object as the source `expected`
    """

    source: Source
    test: Literal["is", "equal", "type", "length", "keys", "absent", "same"]
    expected: Any


@value_record
class Param:
    """The function's `number`-th parameter. The first mention binds it; later ones must agree."""

    number: int


@value_record
class ScalarInput:
    """A Python or NumPy scalar of exactly this type. A Python int must fit 64 bits."""

    source: Source
    type: type
    param: Param


@value_record
class ArrayInput:
    """An aligned `ndarray` in native byte order, whose data pointer becomes `param`.

    `shape` and `strides` (in elements) follow the array's own axes. An int must match, except the stride of an axis
    of length 1 or of an empty array. If `strides` is None the array must be dense, with its axes in `order` from
    outermost to innermost. A `written` array must be writeable, must not overlap itself, and its span of memory
    must not meet that of another array input, unless both name the same `group` (the front end knows how they meet).
    If it is `on_device`, its data pointer is an address on the GPU.
    """

    source: Source
    dtype: np.dtype
    shape: tuple[int | Param, ...]
    order: tuple[int, ...]
    strides: tuple[int | Param, ...] | None
    written: bool
    param: Param
    group: int | None = None
    on_device: bool = False


# Results: what to build after the run. A source is a result too, and the same node gives the same object.


@value_record
class Returned:
    """The function's `number`-th returned value."""

    number: int


@record
class ScalarResult:
    """A Python `bool`, `int`, `float` or `complex`, or a NumPy scalar."""

    value: Returned
    type: type


@record
class ArrayResult:
    """A new `ndarray` that owns a returned array's memory, dense with its axes in `order`, outermost first."""

    value: Returned
    dtype: np.dtype
    shape: tuple[int | Returned, ...]
    order: tuple[int, ...]
    on_device: bool = False


@record
class Container:
    type: type  # tuple or list
    items: tuple[Result, ...]


Result: TypeAlias = Source | ScalarResult | ArrayResult | Container


@record
class Signature:
    positional: int
    keywords: tuple[str, ...]
    # In the order they were met, so that an owner's type is tested before its items are read.
    steps: list[Guard | ScalarInput | ArrayInput] = field(default_factory=list)
    # Evaluated in order after a successful run and before `result`: write-backs, and changes to outside objects.
    effects: list[Computed] = field(default_factory=list)
    result: Result = field(default_factory=lambda: Fixed(None))
    # The function for each `HostCall.callee`, and the objects that it is given before its operands. For a
    # `Draw.generator` it is None, and the one object is the generator or a list that will hold it.
    hosts: list[tuple[Callable[..., Any] | None, tuple[Source, ...]]] = field(default_factory=list)
    # A function that a long run calls now and then, and that raises if the run should not go on. It is not saved.
    watch: Source | None = field(default=None, init=False)

    @property
    def on_device(self) -> bool:
        """Whether any array comes from the GPU."""
        return any(isinstance(step, ArrayInput) and step.on_device for step in self.steps)
