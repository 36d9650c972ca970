"""A C-like notation for the runtime library, in which every value is a 64-bit word: an integer or an address.

    class Node(Word):
        next = Field()

    @routine
    def length(f: Code, node: Node) -> Word:
        with f.when(node == 0):
            f.ret(0)
        return length(f, node.next) + 1

Running the Python function writes the LLVM function. 64-bit calling conventions pass integers and pointers alike,
so routines can call C and be called from it.
"""

from __future__ import annotations

import contextlib
import ctypes
import inspect
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypeAlias

from ..._llvm.writer import Module, Val, Writer, const

Number: TypeAlias = "Word | int"
BYTES = 8


def _arithmetic(opcode: str) -> Callable[[Word, Number], Word]:
    def operate(a: Word, b: Number) -> Word:
        if opcode in ("and", "or") and isinstance(a, _Flag) and isinstance(b, _Flag):
            return _Flag(a.f, a.f.writer.binary(opcode, a.bit, b.bit))
        return Word(a.f, a.f.writer.binary(opcode, a.val, a.f.val(b)))

    return operate


def _comparison(predicate: str) -> Callable[[Word, object], Any]:
    def compare(a: Word, b: Any) -> Word:
        writer = a.f.writer
        return _Flag(a.f, writer.compare(predicate, a.val, a.f.val(b)))

    return compare


class Word:
    """A signed integer, or the address of more words. A subclass names those words, as a C struct does."""

    SIZE: ClassVar[int] = 0  # of the struct, in bytes

    def __init__(self, f: Code, val: Val) -> None:
        self.f, self.val = f, val

    @classmethod
    def at(cls, address: Word) -> Self:
        return cls(address.f, address.val)

    __add__, __sub__, __mul__, __floordiv__, __mod__ = map(_arithmetic, ("add", "sub", "mul", "sdiv", "srem"))
    __and__, __or__, __lshift__, __rshift__ = map(_arithmetic, ("and", "or", "shl", "ashr"))
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_comparison, ("eq", "ne", "slt", "sle", "sgt", "sge"))

    def __bool__(self) -> bool:
        raise TypeError("a word has no value until the code runs: use `when`")

    def __abs__(self) -> Word:
        return self.f.select(self < 0, self * -1, self)

    def __getitem__(self, index: Number) -> Word:
        return Word(self.f, self.f.writer.load("i64", (self + index * BYTES).pointer))

    def __setitem__(self, index: Number, value: Number) -> None:
        self.f.writer.store(self.f.val(value), (self + index * BYTES).pointer)

    @property
    def pointer(self) -> Val:
        return self.f.writer.convert("inttoptr", self.val, "ptr")

    @property
    def int32(self) -> Word:
        """The C `int` in the low half."""
        return self << 32 >> 32

    @property
    def log2(self) -> Word:
        zeros = self.f.writer.intrinsic("ctlz", self.val, const("i1", 0))
        return self.f.word(63) - Word(self.f, zeros)


class _Flag(Word):
    """0 or 1. Most are only tested, and so never become a word."""

    def __init__(self, f: Code, bit: Val) -> None:
        self.f, self.bit = f, bit

    @property
    def val(self) -> Val:  # type: ignore[override]
        return self.f.writer.convert("zext", self.bit, "i64")


class Variable:
    """A local that can change."""

    def __init__(self, f: Code, initial: Number) -> None:
        self.f, self.pointer = f, f.writer.alloca(BYTES, BYTES)
        self.set(initial)

    def get(self) -> Word:
        return Word(self.f, self.f.writer.load("i64", self.pointer))

    def set(self, value: Number) -> None:
        self.f.writer.store(self.f.val(value), self.pointer)


class Atomic(Word):
    """The address of a word that threads share. All threads see accesses in one order."""

    def get(self) -> Word:
        return Word(self.f, self.f.writer.effect("i64", f"load atomic i64, {self.pointer} seq_cst, align 8"))

    def add(self, amount: Number) -> Word:
        """Gives the old value, as `swap` does."""
        return self._update("add", amount)

    def swap(self, value: Number) -> Word:
        return self._update("xchg", value)

    def release(self, value: Number) -> None:
        """A cheaper store, ordered only after what came before it."""
        self.f.writer.effect("void", f"store atomic {self.f.val(value)}, {self.pointer} release, align 8")

    def _update(self, operation: str, operand: Number) -> Word:
        instruction = f"atomicrmw {operation} {self.pointer}, {self.f.val(operand)} seq_cst"
        return Word(self.f, self.f.writer.effect("i64", instruction))


class Member:
    """The next `words` words of a struct."""

    def __init__(self, words: int = 1) -> None:
        self.size = words * BYTES

    def __set_name__(self, struct: type[Word], name: str) -> None:
        self.offset = struct.SIZE
        struct.SIZE += self.size


class Field(Member):
    """A word, read and written as an attribute."""

    def __get__(self, struct: Word, owner: type) -> Word:
        return (struct + self.offset)[0]

    def __set__(self, struct: Word, value: Number) -> None:
        (struct + self.offset)[0] = value


class Area(Member):
    """An array within the struct. The attribute is its address."""

    def __get__(self, struct: Word, owner: type) -> Word:
        return struct + self.offset


class Shared(Member):
    """An atomic word. Give it eight words to keep other threads' writes off its cache line."""

    def __get__(self, struct: Word, owner: type) -> Atomic:
        return Atomic.at(struct + self.offset)


class Struct:
    """Python's view of a struct's words, by their names. It is new and zero unless it is `at` an address."""

    __slots__ = ("_kind", "_words", "address")

    def __init__(self, kind: type[Word], /, at: int = 0, **fields: int) -> None:
        words = ctypes.c_int64 * (kind.SIZE // BYTES)
        self._kind, self._words = kind, words.from_address(at) if at else words()
        self.address = ctypes.addressof(self._words)
        for name, number in fields.items():
            self[name] = number

    def __getitem__(self, name: str) -> int:
        return self._words[vars(self._kind)[name].offset // BYTES]

    def __setitem__(self, name: str, number: int) -> None:
        self._words[vars(self._kind)[name].offset // BYTES] = number


class Code:
    """The body of one routine."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer

    def val(self, number: Number) -> Val:
        return number.val if isinstance(number, Word) else const("i64", number)

    def word(self, number: Number) -> Word:
        return Word(self, self.val(number))

    def address(self, pointer: Val) -> Word:
        return Word(self, self.writer.convert("ptrtoint", pointer, "i64"))

    def select(self, condition: Word, a: Number, b: Number) -> Word:
        return Word(self, self.writer.select(self._truth(condition), self.val(a), self.val(b)))

    def _truth(self, condition: Word) -> Val:
        return condition.bit if isinstance(condition, _Flag) else self.writer.compare("ne", condition.val, 0)

    # Memory

    def stack(self, size: Number) -> Word:
        """`size` bytes, until the routine returns."""
        if isinstance(size, int):
            return self.address(self.writer.alloca(size, 16))
        return self.address(self.writer.effect("ptr", f"alloca i8, {size.val}, align 16"))

    def static(self, struct: type[Word]) -> Word:
        """The library's one instance of `struct`, which starts as zeros."""
        return self.address(self.writer.module.data(struct.__name__, bytes(struct.SIZE), constant=False))

    def text(self, content: str) -> Word:
        return self.address(self.writer.module.shared_data(content.encode() + b"\0"))

    def extern(self, name: str) -> Word:
        """The address of a C variable."""
        return self.address(self.writer.external(name))

    # Calls and control flow

    def call(self, callee: str | Word, *args: Number) -> Word:
        target = callee.pointer if isinstance(callee, Word) else callee
        return Word(self, self.writer.call("i64", target, *map(self.val, args)))

    def ret(self, value: Number = 0) -> None:
        self.writer.ret(self.val(value))

    def when(self, condition: Word) -> contextlib.AbstractContextManager[None]:
        return self.writer.when(self._truth(condition))

    def ret_if(self, condition: Word, value: Number = 0) -> None:
        with self.when(condition):
            self.ret(value)

    @contextlib.contextmanager
    def each(self, stop: Number, start: Number = 0) -> Iterator[Word]:
        with self.writer.loop(self.val(start), self.val(stop)) as loop:
            yield Word(self, loop.index)

    @contextlib.contextmanager
    def repeat(self, condition: Callable[[], Word] | None = None) -> Iterator[Word]:
        """A `while` loop, endless by default. It yields the count of rounds so far."""
        proceed = (lambda _: self._truth(condition())) if condition else None
        with self.writer.loop(0, None, proceed=proceed) as loop:
            yield Word(self, loop.index)


class Routine:
    """A native function. It joins a module when something there first mentions it."""

    def __init__(self, name: str, params: list[type[Word]], body: Callable[..., Number | None]) -> None:
        self.name, self.params, self.body = name, params, body

    def define(self, module: Module) -> None:
        if self.name in module.declarations:
            return
        module.declare(self.name, "i64", ["i64"] * len(self.params))
        with module.function(self.name, "i64", ["i64"] * len(self.params)) as (writer, args):
            f = Code(writer)
            result = self.body(f, *[kind(f, arg) for kind, arg in zip(self.params, args)])
            f.ret(0 if result is None else result)

    def address(self, f: Code) -> Word:
        self.define(f.writer.module)
        return f.address(Val("ptr", f"@{self.name}"))

    def __call__(self, f: Code, *args: Number) -> Word:
        assert len(args) == len(self.params), self.name
        self.define(f.writer.module)
        return f.call(self.name, *args)


def parameter_types(body: Callable[..., Any]) -> list[type[Word]]:
    """The annotations of the parameters after `f`."""
    names = [hint for name, hint in inspect.get_annotations(body).items() if name != "return"]
    return [body.__globals__[name] for name in names[1:]]


def routine(body: Callable[..., Number | None]) -> Routine:
    return Routine(f"tc_{body.__name__}", parameter_types(body), body)
