"""Scalars and vectors with Python's operators, so that code which writes a formula reads like the formula.

    def softsign(x: Lanes) -> Lanes:
        return x / (1 + abs(x))

Each operator writes one instruction that rounds as written. Comparisons with NaN are false, except `!=`.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from ..._llvm.target import Target
from ..._llvm.writer import Val, Writer, const, mangle, vector


class Format(NamedTuple):
    """A binary floating-point format."""

    mantissa: int  # stored bits
    bias: int


_REGISTERS_PER_CALL = 4  # the most that x86 returns without going through memory
_FORMATS = {"float": Format(23, 127), "double": Format(52, 1023)}
_FLOAT_OF_WIDTH = {16: "half", 32: "float", 64: "double"}
_WIDTH_OF_FLOAT = {name: width for width, name in _FLOAT_OF_WIDTH.items()}


def _arithmetic(real: str, integer: str, reflected: bool = False) -> Callable[[Lanes, Number], Lanes]:
    def method(self: Lanes, other: Number) -> Lanes:
        a, b = (self.like(other), self) if reflected else (self, self.like(other))
        return self.holding(self.f.binary(real if self.is_float else integer, a.val, b.val))

    return method


def _comparison(real: str, signed: str, unsigned: str) -> Callable[[Lanes, Number], Lanes]:
    def method(self: Lanes, other: Number) -> Lanes:
        predicate = real if self.is_float else unsigned if self.unsigned else signed
        return Lanes(self.f, self.target, self.f.compare(predicate, self.val, self.like(other).val), unsigned=True)

    return method


class Lanes:
    """A value of the function being written: floats, integers or a mask."""

    __slots__ = ("f", "target", "unsigned", "val")

    def __init__(self, f: Writer, target: Target, val: Val, unsigned: bool = False) -> None:
        self.f, self.target, self.val, self.unsigned = f, target, val, unsigned

    def holding(self, val: Val) -> Lanes:
        return Lanes(self.f, self.target, val, self.unsigned)

    def like(self, number: Number) -> Lanes:
        """A Python number as a constant of this type."""
        return number if isinstance(number, Lanes) else self.holding(const(self.val.type, number))

    @property
    def is_float(self) -> bool:
        return self.val.element in _WIDTH_OF_FLOAT

    @property
    def width(self) -> int:
        """The bits in one lane."""
        return _WIDTH_OF_FLOAT.get(self.val.element) or int(self.val.element[1:])

    @property
    def format(self) -> Format:
        return _FORMATS[self.val.element]

    @property
    def known(self) -> float | None:
        """The number in every lane, if this is such a constant."""
        text = self.val.name.removeprefix(f"splat ({self.val.element} ").removesuffix(")")
        if text.startswith("0x"):
            return float(struct.unpack(">d", bytes.fromhex(text[2:]))[0])
        if text.lstrip("-").isdigit():
            return int(text) % (1 << self.width) if self.unsigned else int(text)
        return None

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", reflected=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", reflected=True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")
    __lt__, __le__ = _comparison("olt", "slt", "ult"), _comparison("ole", "sle", "ule")
    __gt__, __ge__ = _comparison("ogt", "sgt", "ugt"), _comparison("oge", "sge", "uge")
    __eq__, __ne__ = _comparison("oeq", "eq", "eq"), _comparison("une", "ne", "ne")  # type: ignore[assignment]

    def __rshift__(self, count: Number) -> Lanes:
        return self.binary("lshr" if self.unsigned else "ashr", count)

    def __neg__(self) -> Lanes:
        return self.holding(self.f.pure(self.val.type, f"fneg {self.val}")) if self.is_float else 0 - self

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __abs__(self) -> Lanes:
        if self.is_float:
            return self.intrinsic("fabs")
        return self if self.unsigned else self.holding(self.f.intrinsic("abs", self.val, const("i1", 0)))

    def __bool__(self) -> bool:
        raise TypeError("lanes have no truth value until the program runs; use `where`")

    def binary(self, opcode: str, other: Number) -> Lanes:
        return self.holding(self.f.binary(opcode, self.val, self.like(other).val))

    def intrinsic(self, name: str, *others: Number) -> Lanes:
        return self.holding(self.f.intrinsic(name, self.val, *(self.like(other).val for other in others)))

    def any(self) -> Val:
        """Whether a mask is true in some lane."""
        return self.val if self.val.lanes == 1 else self.f.intrinsic("vector.reduce.or", self.val, result="i1")

    def as_unsigned(self, unsigned: bool = True) -> Lanes:
        return Lanes(self.f, self.target, self.val, unsigned)

    def bits(self) -> Lanes:
        """The same bits as signed integers."""
        return Lanes(self.f, self.target, self.f.convert("bitcast", self.val, f"i{self.width}"))

    def as_float(self) -> Lanes:
        """The same bits as floats."""
        return Lanes(self.f, self.target, self.f.convert("bitcast", self.val, _FLOAT_OF_WIDTH[self.width]))

    def to_float(self, width: int) -> Lanes:
        if self.is_float:
            opcode = "fpext" if width > self.width else "fptrunc"
        else:
            opcode = "uitofp" if self.unsigned else "sitofp"
        return Lanes(self.f, self.target, self.f.convert(opcode, self.val, _FLOAT_OF_WIDTH[width]))

    def to_integer(self, width: int, unsigned: bool = False) -> Lanes:
        """Integers wrap. Floats are truncated, and give some number, never poison, if they do not fit."""
        if self.is_float:
            raw = self.f.convert("fptoui" if unsigned else "fptosi", self.val, f"i{width}")
            return Lanes(self.f, self.target, self.f.pure(raw.type, f"freeze {raw}"), unsigned)
        opcode = "trunc" if width < self.width else "zext" if self.unsigned else "sext"
        return Lanes(self.f, self.target, self.f.convert(opcode, self.val, f"i{width}"), unsigned)


Number: TypeAlias = Lanes | float


def where(mask: Lanes, a: Number, b: Number) -> Lanes:
    """At least one of `a` and `b` must be `Lanes`."""
    model = a if isinstance(a, Lanes) else b
    assert isinstance(model, Lanes)
    return model.holding(mask.f.select(mask.val, model.like(a).val, model.like(b).val))


def rarely(mask: Lanes, special: Callable[[], Lanes], usual: Lanes) -> Lanes:
    """`where(mask, special(), usual)`, which runs `special` only if some lane needs it."""
    (chosen,) = mask.f.choose(mask.any(), lambda: [where(mask, special(), usual).val], lambda: [usual.val], True)
    return usual.holding(chosen)


def repeat(proceed: Callable[..., Lanes], step: Callable[..., Sequence[Lanes]], *state: Lanes) -> list[Lanes]:
    """`while proceed(*state).any(): state = step(*state)`."""

    def wrap(vals: Sequence[Val]) -> list[Lanes]:
        return [model.holding(val) for model, val in zip(state, vals)]

    with state[0].f.loop(0, None, [x.val for x in state], proceed=lambda at: proceed(*wrap(at.carried)).any()) as loop:
        loop.next(*(x.val for x in step(*wrap(loop.carried))))
    return wrap(loop.results)


def by_lane(scalar: Callable[..., Lanes], *args: Lanes) -> Lanes:
    """Apply a function of scalars to each lane. The arguments and the result have one type."""
    first = args[0]
    f, lanes, element = first.f, first.val.lanes, first.val.element
    if lanes == 1 or first.target.gpu:  # a GPU cannot index its registers
        return _in_pieces(scalar, args, 1)
    slots = [f.alloca(lanes * first.width // 8) for _ in args]
    for slot, x in zip(slots, args):
        f.store(x.val, slot, align=16)
    with f.loop(0, lanes) as loop:
        places = [f.offset(slot, loop.index, element) for slot in slots]
        f.store(scalar(*(x.holding(f.load(element, place)) for x, place in zip(args, places))).val, places[0])
    return first.holding(f.load(first.val.type, slots[0], align=16))


def by_register(fn: Callable[..., Lanes], *args: Lanes, registers: int = 1) -> Lanes:
    """Apply `fn` to pieces of the arguments that each fit in so many registers."""
    first = args[0]
    return _in_pieces(fn, args, 1 if first.target.gpu else registers * first.target.vector_bytes * 8 // first.width)


def _in_pieces(fn: Callable[..., Lanes], args: Sequence[Lanes], size: int) -> Lanes:
    f, lanes = args[0].f, args[0].val.lanes
    if lanes <= size:
        return fn(*args)
    if size == 1:
        items = [fn(*(x.holding(f.extract(x.val, lane)) for x in args)) for lane in range(lanes)]
        whole = Val(vector(items[0].val.type, lanes), "poison")
        for lane, item in enumerate(items):
            whole = f.insert(whole, lane, item.val)
        return items[0].holding(whole)
    low, high = (
        _in_pieces(fn, [x.holding(f.shuffle(x.val, None, half)) for x in args], size)
        for half in (range(lanes // 2), range(lanes // 2, lanes))
    )
    return low.holding(f.shuffle(low.val, high.val, range(lanes)))


def outlined(body: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """Write `body` once for each module and type, and call it: long formulas would slow compilation down.

    The arguments and the result have one type.
    """

    def call(*args: Lanes) -> Lanes:
        first = args[0]
        module, type = first.f.module, first.val.type
        name = f"math_{body.__name__.lstrip('_')}_{mangle(type)}"
        if name not in module.definitions:
            # Without "stackrealign", spilled vectors straddle cache lines.
            attributes = "noinline nounwind" + ("" if first.target.gpu else ' "stackrealign"')
            with module.function(name, type, [type] * len(args), "internal", attributes) as (f, params):
                f.ret(body(*(Lanes(f, first.target, param) for param in params)).val)
        return first.holding(first.f.pure(type, f"call {type} @{name}({', '.join(str(x.val) for x in args)})"))

    return functools.wraps(body)(lambda *args: by_register(call, *args, registers=_REGISTERS_PER_CALL))
