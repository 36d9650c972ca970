"""Turns a `Signature` into the table of steps that the native entry follows (see `native/entry.py`)."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

from .. import abi
from ..ir import signature as sig
from .executable import Executable
from .native import entry
from .native.words import Routine
from .native_library import library

Version: TypeAlias = tuple[Any, ...]  # the table; its words, with names for addresses; the objects that it mentions
_INEXACT = (float, complex, np.float16, np.float32, np.float64, np.complex64, np.complex128)


class Table:
    def __init__(self, signature: sig.Signature, executable: Executable) -> None:
        self.executable = executable
        self.rows: list[int | str] = []  # a string is a symbol, and stands for its address
        self.constants: dict[int, tuple[int, Any]] = {}  # by id: the register and the object
        self.registers: dict[Any, int] = {}  # by node
        self.register_count = signature.positional + len(signature.keywords)
        self.numbers: dict[int, int] = {}  # the slot that holds each constant
        self.bound: set[int] = set()
        self.adopted: set[sig.Returned] = set()
        self.arrays: list[sig.ArrayInput] = []

    def address(self, step: Routine) -> Any:
        return step.name

    def add(self, step: Routine, *operands: int | str) -> None:
        self.rows += [self.address(step), 2 + len(operands), *operands]

    def make(self, step: Routine, *operands: int | str) -> int:
        """Add a step that makes an object, and give its register."""
        self.add(step, self.register_count, *operands)
        self.register_count += 1
        return self.register_count - 1

    # Slots

    def slot(self, number: int | sig.Returned) -> int:
        if isinstance(number, sig.Returned):
            return self.executable.params + number.number
        return self.numbers.setdefault(number, self.executable.params + self.executable.returned + len(self.numbers))

    def mention(self, number: int | sig.Param) -> tuple[bool, int]:
        if not isinstance(number, sig.Param):
            return False, self.slot(number)
        assert number.number < self.executable.params, "the signature mentions a parameter that the program lacks"
        first = number.number not in self.bound
        self.bound.add(number.number)
        return first, number.number

    # Objects

    def constant(self, item: Any) -> int:
        return self.constants.setdefault(id(item), (-1 - len(self.constants), item))[0]

    def apply(self, function: str, a: int, b: int | None = None) -> int:
        return self.make(entry.apply, function, a, a if b is None else b)

    def pack(self, kind: type, items: list[int]) -> int:
        prefix = "PyList" if kind is list else "PyTuple"
        return self.make(entry.pack, f"{prefix}_New", f"{prefix}_SetItem", len(items), *items)

    def call(self, fn: Any, *args: int) -> int:
        return self.apply("PyObject_CallObject", self.constant(fn), self.pack(tuple, list(args)))

    def register(self, node: Any) -> int:
        """Where a source or a result is, once the steps so far have run. Anything else stands for itself."""
        if not isinstance(node, sig.Result):
            return self.constant(node)
        if node not in self.registers:
            self.registers[node] = self._evaluate(node)
        return self.registers[node]

    def _evaluate(self, node: sig.Result) -> int:
        match node:
            case sig.Argument(position):
                return position
            case sig.Fixed(value):
                return self.constant(value)
            case sig.Item(owner, key):
                return self.apply("PyObject_GetItem", self.register(owner), self.constant(key))
            case sig.Attribute(owner, name):
                return self.apply("PyObject_GetAttr", self.register(owner), self.constant(name))
            case sig.Computed(fn, args):
                return self.call(fn, *map(self.register, args))
            case sig.Container(kind, items):
                return self.pack(kind, [self.register(item) for item in items])
            case sig.ScalarResult(value, kind):
                scalar = self.make(entry.make_scalar, self.constant(np.dtype(kind)), self.slot(value))
                return scalar if issubclass(kind, np.generic) else self.call(kind, scalar)
            case sig.ArrayResult(value):
                assert value not in self.adopted, "two arrays cannot own one returned value"
                self.adopted.add(value)
                return self.make_array(node)

    def make_array(self, wanted: sig.ArrayResult) -> int:
        return self.make(entry.make_array, self.constant(library().memory_handler), *self.array_operands(wanted))

    def array_operands(self, wanted: sig.ArrayResult) -> list[int]:
        """Those of `entry.array_in_slot`."""
        axes = [word for axis in reversed(wanted.order) for word in (axis, self.slot(wanted.shape[axis]))]
        return [self.constant(wanted.dtype), wanted.dtype.itemsize, self.slot(wanted.value), len(wanted.shape), *axes]

    # Guards and inputs

    def has_type(self, item: int, kind: type) -> None:
        self.add(entry.has_type, item, self.constant(kind))

    def is_equal(self, item: int, expected: Any) -> None:
        """Stricter than `==`, for which `(1, 0.0)` is `(True, -0.0)`."""
        kind = type(expected)
        self.has_type(item, kind)
        if kind in _INEXACT:
            self.add(entry.has_bits, item, self.constant(expected), np.dtype(kind).itemsize)
        elif isinstance(expected, tuple | list) and not all(type(part) is str for part in expected):
            self.add(entry.has_length, item, len(expected))
            for k, part in enumerate(expected):
                self.is_equal(self.apply("PyObject_GetItem", item, self.constant(k)), part)
        else:
            self.add(entry.is_equal, item, self.constant(expected))

    def guard(self, item: int, test: str, expected: Any) -> None:
        match test:
            case "is":
                self.add(entry.is_same, item, self.constant(expected))
            case "same":
                self.add(entry.is_same, item, self.register(expected))
            case "equal":
                self.is_equal(item, expected)
            case "type":
                self.has_type(item, expected)
            case "length":
                self.add(entry.has_length, item, expected)
            case "keys":
                self.add(entry.answers, "PyObject_IsInstance", item, self.constant(dict), True)
                self.is_equal(self.apply("PySequence_Tuple", item), tuple(expected))
            case "absent":
                self.add(entry.answers, "PySequence_Contains", item, self.constant(expected), False)
            case _:
                raise ValueError(f"no guard is named {test}")

    def read_scalar(self, item: int, scalar: sig.ScalarInput) -> None:
        self.has_type(item, scalar.type)
        if scalar.type in (bool, int):
            self.add(entry.read_int, item, *self.mention(scalar.param))
        else:
            self.add(entry.read_scalar, item, np.dtype(scalar.type).itemsize, *self.mention(scalar.param))

    def read_array(self, item: int, spec: sig.ArrayInput) -> None:
        self.arrays.append(spec)
        group = -len(self.arrays) if spec.group is None else spec.group
        axes: list[int] = []
        for axis in reversed(spec.order):
            axes += [axis, *self.mention(spec.shape[axis])]
            axes += (False, entry.DENSE) if spec.strides is None else self.mention(spec.strides[axis])
        self.has_type(item, np.ndarray)
        kind = (self.constant(spec.dtype), spec.dtype.itemsize, spec.written, group)
        self.add(entry.read_array, item, *kind, *self.mention(spec.param), len(spec.shape), *axes)

    def run(self, hosts: list[tuple[Any, tuple[sig.Source, ...]]], watch: sig.Source | None) -> None:
        assert len(self.bound) == self.executable.params, "the signature leaves a parameter unbound"
        if len(self.arrays) > 1 and any(spec.written for spec in self.arrays):
            self.add(entry.are_apart)
        called = {site.callee for site in self.executable.host_sites if isinstance(site, abi.HostSite)}
        host = self.host_function([self.host(fn, by, k in called) for k, (fn, by) in enumerate(hosts)])
        if watch is not None:
            self.add(entry.set_watch, self.register(watch))
        self.add(entry.run, abi.MAIN, self.constant(self.executable.fail), host)

    def host(self, fn: Any, sources: tuple[sig.Source, ...], is_called: bool) -> int:
        if fn is None:
            return self.register(*sources)
        if not (sources and is_called):
            return self.constant(fn)
        return self.call(functools.partial, self.constant(fn), *map(self.register, sources))

    def host_function(self, functions: list[int]) -> int:
        """What `tc_host` calls, given the program's Python functions."""
        if functions:
            self.add(entry.set_functions, self.pack(tuple, functions), self.constant(library().memory_handler))
        return self.constant(self.executable.call_routine)

    def finish(self, signature: sig.Signature) -> Version:
        result, keywords = self.register(signature.result), self.constant(tuple(signature.keywords))
        first_contents = [0] * (self.executable.params + self.executable.returned) + list(self.numbers)
        slots = [word for number in first_contents for word in (number, 0)]
        sizes = (self.register_count, result, len(self.arrays), len(first_contents) * abi.SLOT)
        words = (signature.positional, keywords, *sizes, *slots, *self.rows, 0)
        constants = [item for _, item in reversed(self.constants.values())]
        return library().version(words, constants, self.executable.main)

    def follow(self, signature: sig.Signature) -> Version:
        for step in signature.steps:
            item = self.register(step.source)
            if isinstance(step, sig.Guard):
                self.guard(item, step.test, step.expected)
            elif isinstance(step, sig.ScalarInput):
                self.read_scalar(item, step)
            else:
                self.read_array(item, step)
        self.run(signature.hosts, signature.watch)
        for effect in signature.effects:
            self.register(effect)
        return self.finish(signature)


def version(signature: sig.Signature, executable: Executable) -> Version:
    return Table(signature, executable).follow(signature)
