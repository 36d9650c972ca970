"""A small typed builder that writes LLVM IR as text, which is 25 times quicker than `llvmlite.ir`.

    module = Module()
    with module.function("total", "i64", ["ptr", "i64"]) as (f, (data, n)):
        with f.loop(0, n, [const("i64", 0)]) as loop:
            loop.next(f.binary("add", loop.carried[0], f.load("i64", f.offset(data, loop.index, "i64"))))
        f.ret(loop.results[0])

Where two operands must have one type, one of them may be a Python number.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import operator
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from .. import _system


class Val(NamedTuple):
    """A register or a constant, with its LLVM type."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def lanes(self) -> int:
        return _lanes_of(self.type)

    @property
    def element(self) -> str:
        return element_of(self.type)


Operand: TypeAlias = Val | int | float


@functools.cache
def _lanes_of(type: str) -> int:
    return int(type[1:].partition(" ")[0]) if type[0] == "<" else 1


@functools.cache
def element_of(type: str) -> str:
    return type[:-1].partition(" x ")[2] if type[0] == "<" else type


def vector(element: str, lanes: int) -> str:
    """The type of `lanes` elements. One lane is a scalar."""
    return element if lanes == 1 else f"<{lanes} x {element}>"


def mangle(type: str) -> str:
    """The suffix that an overloaded intrinsic takes for `type`."""
    element = element_of(type)
    name = {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}.get(element, element)
    return name if type == element else f"v{Val(type, '').lanes}{name}"


def const(type: str, number: float) -> Val:
    """`number` in every lane."""
    return _kept_const(type, number) if number or isinstance(number, int) else _const(type, number)  # -0.0 equals 0.0


def _const(type: str, number: float) -> Val:
    element = element_of(type)
    if element in ("float", "double"):
        if element == "float":
            (number,) = struct.unpack("f", struct.pack("f", number))
        text = "0x" + struct.pack(">d", number).hex().upper()
    elif element == "i1":
        text = "true" if number else "false"
    else:
        half = 1 << (int(element[1:]) - 1)
        text = str((int(number) + half) % (2 * half) - half)
    return Val(type, text if type == element else f"splat ({element} {text})")


_kept_const = functools.lru_cache(maxsize=4096)(_const)


def const_vector(element: str, numbers: Sequence[float]) -> Val:
    items = ", ".join([f"{element} {const(element, n).name}" for n in numbers])
    return Val(f"<{len(numbers)} x {element}>", f"<{items}>")


def _index(operand: Operand) -> Val:
    return operand if isinstance(operand, Val) else const("i64", operand)


def _pair(a: Operand, b: Operand) -> tuple[Val, Val]:
    if isinstance(a, Val):
        return a, b if isinstance(b, Val) else const(a.type, b)
    b = _index(b)
    return const(b.type, a), b


_ON_NUMBERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "udiv": operator.floordiv, "and": operator.and_,
    "smin": min, "umin": min, "smax": max,
    "slt": operator.lt, "sgt": operator.gt, "sge": operator.ge, "uge": operator.ge,
}  # fmt: skip
_NEUTRAL = {"add": "0", "sub": "0", "mul": "1", "and": "true"}


def _folded(name: str, a: Val, b: Val) -> Val | None:
    """The result, if it takes no instruction. With sizes pinned that is common, and LLVM takes long over each line."""
    if name not in _ON_NUMBERS:
        return None
    if b.name == _NEUTRAL.get(name):
        return a
    if a.name == _NEUTRAL.get(name) and name != "sub":
        return b
    if a.name.isdigit() and b.name.isdigit() and (name, b.name) != ("udiv", "0"):  # so sign makes no difference
        result = _ON_NUMBERS[name](int(a.name), int(b.name))
        return const("i1" if isinstance(result, bool) else a.type, result)
    return None


class Module:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}  # by symbol
        self.declarations: dict[str, str] = {}

    def declare(self, name: str, result: str, params: Sequence[str]) -> None:
        if name not in self.declarations:
            self.declarations[name] = f"declare {result} @{name}({', '.join(params)})"

    def data(self, name: str, content: bytes, constant: bool = True, linkage: str = "private") -> Val:
        """A global of these bytes, aligned to a cache line."""
        if name not in self.definitions:
            text = 'c"\\' + content.hex("\\") + '"' if any(content) else "zeroinitializer"
            kind = "constant" if constant else "global"
            self.definitions[name] = f"@{name} = {linkage} {kind} [{len(content)} x i8] {text}, align 64"
        return Val("ptr", f"@{name}")

    def shared_data(self, content: bytes) -> Val:
        """A constant that is named by its bytes, so that equal ones are stored once."""
        return self.data(f"data_{hashlib.sha256(content).hexdigest()[:24]}", content)

    @contextlib.contextmanager
    def function(
        self, name: str, result: str, params: Sequence[str], prefix: str = "", attributes: str = "nounwind"
    ) -> Iterator[tuple[Writer, list[Val]]]:
        """Define a function. A parameter may have attributes after its type, as in `"ptr noalias"`."""
        writer = Writer(self)
        yield writer, [Val("ptr" if p.startswith("ptr ") else p, f"%a{k}") for k, p in enumerate(params)]
        head = f"{prefix} {result} @{name}({', '.join(f'{p} %a{k}' for k, p in enumerate(params))})".lstrip()
        self.definitions[name] = f"define {head} {attributes} {{\n{writer.text()}\n}}"

    def __str__(self) -> str:
        external = [text for name, text in self.declarations.items() if name not in self.definitions]
        return "\n\n".join([*self.definitions.values(), "\n".join(external)]) + "\n"


class OpenLoop:
    """A loop being written: its `index` and `carried` values, and after it, its `results`."""

    def __init__(self, index: Val, carried: list[Val]) -> None:
        self.index, self.carried = index, carried
        self.results = self.updated = carried

    def next(self, *updated: Val) -> None:
        """Give the carried values of the next iteration."""
        self.updated = list(updated)


class Writer:
    """The body of one function. A pure instruction is written once for as long as it is in scope."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.block = "entry"
        self.open = True  # False after a terminator
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._known: dict[Hashable, Val] = {}
        self._count = 0

    def text(self) -> str:
        return "\n".join(["entry:", *self._allocas, *self._lines, *["  unreachable"] * self.open])

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def effect(self, type: str, instruction: str) -> Val:
        """Write any instruction."""
        result = Val(type, self.fresh())
        self._lines.append(f"  {instruction}" if type == "void" else f"  {result.name} = {instruction}")
        return result

    def pure(self, type: str, instruction: str) -> Val:
        """Write an instruction whose result depends on its operands alone."""
        if instruction not in self._known:
            self._known[instruction] = self.effect(type, instruction)
        return self._known[instruction]

    def once(self, key: Hashable, write: Callable[[], Val]) -> Val:
        """The same for several instructions, whose result depends on `key` alone."""
        if key not in self._known:
            self._known[key] = write()
        return self._known[key]

    # Arithmetic

    def binary(self, opcode: str, a: Operand, b: Operand) -> Val:
        """`opcode` may carry flags, as in `"add nsw"`."""
        a, b = _pair(a, b)
        return _folded(opcode, a, b) or self.pure(a.type, f"{opcode} {a}, {b.name}")

    def compare(self, predicate: str, a: Operand, b: Operand) -> Val:
        a, b = _pair(a, b)
        opcode = "fcmp" if a.element in ("half", "float", "double") else "icmp"
        return _folded(predicate, a, b) or self.pure(vector("i1", a.lanes), f"{opcode} {predicate} {a}, {b.name}")

    def select(self, condition: Val, a: Operand, b: Operand) -> Val:
        a, b = _pair(a, b)
        return self.pure(a.type, f"select {condition}, {a}, {b}")

    def convert(self, opcode: str, x: Val, element: str) -> Val:
        """Convert each lane to `element`."""
        type = vector(element, x.lanes)
        return x if type == x.type else self.pure(type, f"{opcode} {x} to {type}")

    def intrinsic(self, name: str, *args: Val, result: str = "") -> Val:
        """A pure `llvm.<name>` that is overloaded on its first operand's type, which is the default result."""
        if len(args) == 2 and (known := _folded(name, *args)):
            return known
        symbol, result = f"llvm.{name}.{mangle(args[0].type)}", result or args[0].type
        self.module.declare(symbol, result, [a.type for a in args])
        return self.pure(result, f"call {result} @{symbol}({', '.join(map(str, args))})")

    def splat(self, x: Val, lanes: int) -> Val:
        if x.lanes == lanes:
            return x
        type = vector(x.type, lanes)
        if x.name[0] not in "%@":
            return Val(type, f"splat ({x})")
        first = self.pure(type, f"insertelement {type} poison, {x}, i64 0")
        return self.pure(type, f"shufflevector {first}, {type} poison, <{lanes} x i32> zeroinitializer")

    def shuffle(self, a: Val, b: Val | None, picks: Sequence[int]) -> Val:
        mask = const_vector("i32", picks)
        return self.pure(f"<{len(picks)} x {a.element}>", f"shufflevector {a}, {b or Val(a.type, 'poison')}, {mask}")

    def extract(self, x: Val, lane: Operand) -> Val:
        return self.pure(x.element, f"extractelement {x}, {_index(lane)}")

    def insert(self, x: Val, lane: Operand, item: Val) -> Val:
        return self.pure(x.type, f"insertelement {x}, {item}, {_index(lane)}")

    # Memory and calls

    def alloca(self, size: int, align: int = 64) -> Val:
        """`size` bytes of stack, for the whole function."""
        result = Val("ptr", self.fresh())
        self._allocas.append(f"  {result.name} = alloca [{size} x i8], align {align}")
        return result

    def offset(self, pointer: Val, count: Operand, element: str = "i8") -> Val:
        """`pointer` plus `count` elements."""
        count = _index(count)
        if count.name == "0":
            return pointer
        type = vector(pointer.element, max(pointer.lanes, count.lanes))
        return self.pure(type, f"getelementptr {element}, {pointer}, {count}")

    def load(self, type: str, pointer: Val, align: int = 0) -> Val:
        return self.effect(type, f"load {type}, {pointer}" + (f", align {align}" if align else ""))

    def store(self, value: Operand, pointer: Val, align: int = 0) -> None:
        self.effect("void", f"store {_index(value)}, {pointer}" + (f", align {align}" if align else ""))

    def external(self, name: str) -> Val:
        """The address of a variable that the linker supplies."""
        symbol = _system.HOST.import_prefix + name
        self.module.declarations[symbol] = f"@{symbol} = external global i64"
        return Val("ptr", f"@{name}") if symbol == name else self.load("ptr", Val("ptr", f"@{symbol}"))

    def call(self, result: str, callee: str | Val, *args: Operand) -> Val:
        """Call a symbol, declaring it if need be, or a function pointer. Python ints are i64."""
        values = [_index(a) for a in args]
        if isinstance(callee, str):
            self.module.declare(callee, result, [v.type for v in values])
        target = f"@{callee}" if isinstance(callee, str) else callee.name
        return self.effect(result, f"call {result} {target}({', '.join(map(str, values))})")

    # Control flow

    def terminate(self, instruction: str) -> None:
        if self.open:
            self._lines.append(f"  {instruction}")
        self.open = False

    def start(self, label: str) -> None:
        """Begin a block. Outside the helpers below, write blocks inside `scope()`."""
        self._lines.append(f"{label}:")
        self.block, self.open = label, True

    def ret(self, value: Operand | None = None) -> None:
        self.terminate("ret void" if value is None else f"ret {_index(value)}")

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Code that may not run, so that what follows cannot reuse its registers."""
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    def _split(self, condition: Val, yes: str, no: str, unlikely: bool) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if unlikely else ""
        self.terminate(f"br {condition}, label %{yes}, label %{no}{weights}")

    @contextlib.contextmanager
    def when(self, condition: Val, unlikely: bool = False) -> Iterator[None]:
        then, after = self.fresh("then"), self.fresh("after")
        self._split(condition, then, after, unlikely)
        self.start(then)
        with self.scope():
            yield
        self.terminate(f"br label %{after}")
        self.start(after)

    def choose(
        self,
        condition: Val,
        then: Callable[[], Sequence[Val] | None],
        otherwise: Callable[[], Sequence[Val] | None],
        unlikely: bool = False,
    ) -> list[Val]:
        """The values of whichever side runs. A side may also return from the function."""
        yes, no, after = self.fresh("then"), self.fresh("else"), self.fresh("after")
        self._split(condition, yes, no, unlikely)
        arrivals = []
        for label, write in ((yes, then), (no, otherwise)):
            self.start(label)
            with self.scope():
                values = write() or ()
            if self.open:
                arrivals.append([(value, self.block) for value in values])
            self.terminate(f"br label %{after}")
        self.start(after)
        return [self.effect(incoming[0][0].type, _phi(incoming)) for incoming in zip(*arrivals, strict=True)]

    @contextlib.contextmanager
    def loop(
        self,
        start: Operand,
        stop: Operand | None,
        init: Sequence[Val] = (),
        step: Operand = 1,
        proceed: Callable[[OpenLoop], Val] | None = None,
    ) -> Iterator[OpenLoop]:
        """`for index in range(start, stop, step)`, with a positive step, for as long as `proceed` holds."""
        head, body, after = self.fresh("loop"), self.fresh("body"), self.fresh("after")
        first, before = [_index(start), *init], self.block
        self.terminate(f"br label %{head}")
        self.start(head)
        phis = [Val(v.type, self.fresh()) for v in first]
        slot = len(self._lines)
        self._lines.append("")
        loop = OpenLoop(phis[0], phis[1:])
        go = const("i1", 1) if stop is None else self.compare("slt", loop.index, stop)
        if proceed:
            go = proceed(loop) if stop is None else self.binary("and", go, proceed(loop))
        self._split(go, body, after, False)
        self.start(body)
        incoming = [[(value, before)] for value in first]
        with self.scope():
            yield loop
            if self.open:
                for edges, value in zip(
                    incoming, [self.binary("add nsw", loop.index, step), *loop.updated], strict=True
                ):
                    edges.append((value, self.block))
        self.terminate(f"br label %{head}")
        self._lines[slot] = "\n".join(f"  {phi.name} = {_phi(edges)}" for phi, edges in zip(phis, incoming))
        self.start(after)

    @contextlib.contextmanager
    def restartable(self, init: Sequence[Val]) -> Iterator[tuple[list[Val], Callable[..., None]]]:
        """Code that runs with the values `init`, and a function that jumps back to its start with others."""
        head, incoming = self.fresh("again"), [[(value, self.block)] for value in init]
        self.terminate(f"br label %{head}")
        self.start(head)
        phis = [Val(v.type, self.fresh()) for v in init]
        slot = len(self._lines)
        self._lines.append("")

        def restart(*values: Val) -> None:
            for edges, value in zip(incoming, values, strict=True):
                edges.append((value, self.block))
            self.terminate(f"br label %{head}")

        yield phis, restart
        self._lines[slot] = "\n".join(f"  {phi.name} = {_phi(edges)}" for phi, edges in zip(phis, incoming))


def _phi(incoming: Sequence[tuple[Val, str]]) -> str:
    return f"phi {incoming[0][0].type} " + ", ".join(f"[{value.name}, %{label}]" for value, label in incoming)
