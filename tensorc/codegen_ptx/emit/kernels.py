"""Writes the body of a `Launch` as an LLVM function for NVPTX, and a module of those as PTX."""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ..._llvm import translation
from ..._llvm.target import Target
from ..._llvm.writer import Module, Val, Writer, const, vector
from ...codegen_llvm.emit.arithmetic import memory_type
from ...codegen_llvm.emit.scalar import Emitter
from ...ir import Check, IRError, Load, Op, Size, Store, Value, abi_cuda, gpu_ops, sizes
from ...passes.analysis.effects import Touched
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import at_most

# The driver compiles PTX for these again, for any later card.
ARCHITECTURES = ("sm_70", "sm_72", "sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90")
# LLVM ends the process on an intrinsic that NVPTX lacks, such as `llvm.exp`.
_INTRINSICS = re.compile(
    r"llvm\.(nvvm\..*|(abs|fabs|copysign|sqrt|fma|floor|ceil|trunc|rint|nearbyint|roundeven|[su](min|max)|minnum|maxnum"
    r"|ctlz|cttz|ctpop|fshl|fshr|fpto[su]i\.sat|[su](add|sub|mul)\.with\.overflow|[su](add|sub)\.sat)\..*)"
)
_ATOMICS = {"add": "add", "maximum": "max", "minimum": "min", "bitwise_and": "and", "bitwise_or": "or"}
_ALL_LANES = const("i32", -1)
NARROW = 1 << 31  # numbers below this are divided in 32 bits

# A value; a word of the call; or the reciprocal for a divisor and a limit.
Parameter: TypeAlias = Value | int | tuple[Size, Size]


def gpu_target(arch: str) -> Target:
    if arch not in ARCHITECTURES:
        raise ValueError(f"no GPU architecture is named {arch!r}; use one of: {', '.join(ARCHITECTURES)}")
    return Target(arch, "+ptx78", gpu_ops.PACKED_BYTES, 255, fma=True, gpu=True, rounds=True, converts_halves=True)


class Kernels:
    """The kernels of one program. Equal ones are kept once."""

    def __init__(self, target: Target, layout: Layout, fastmath: bool, status: Callable[[Check], int]) -> None:
        self.target, self.layout, self.fastmath, self.status = target, layout, fastmath, status
        self.module = Module()
        self.names: dict[str, int] = {}
        self.resident: dict[str, int] = {}

    def add(self, launch: gpu_ops.Launch, params: Mapping[Parameter, str], follows_checks: bool) -> int:
        """`params` gives their LLVM types."""
        # LLVM takes a barrier to leave `noalias` memory alone, so only what nobody writes may be that.
        written: set[Parameter] = {op.array for op in launch.body.walk() if isinstance(op, gpu_ops.Part)}
        written |= {*Touched.by([launch]).writes, abi_cuda.MAILBOX}
        written |= {abi_cuda.RECORD} if abi_cuda.LAUNCHES in params else set()
        types = [t if t != "ptr" or p in written else "ptr noalias readonly" for p, t in params.items()]
        types = types if len(types) <= abi_cuda.MAX_PARAMS else ["ptr noalias readonly"]
        with self.module.function("new", "void", types, "ptx_kernel", "nounwind convergent") as (f, registers):
            if len(params) > abi_cuda.MAX_PARAMS:
                registers = [f.load(type, f.offset(registers[0], 8 * k)) for k, type in enumerate(params.values())]
            emitter = _KernelEmitter(f, self, dict(zip(params, registers)))
            if follows_checks:
                emitter.end_after_failure()
            emitter.block(launch.body)
            f.ret()
        text = self.module.definitions.pop("new")
        name = f"kernel_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        self.module.definitions[name], self.resident[name] = text.replace("@new(", f"@{name}(", 1), launch.resident
        return self.names.setdefault(name, len(self.names))

    def llvm(self) -> str:
        """Without bounds on its blocks, the assembler spills registers to fit more. LLVM 20 reads only this form."""
        bounds = [
            f'!{k} = !{{ptr @{name}, !"maxntidx", i32 {gpu_ops.BLOCK}, !"minctasm", i32 {self.resident[name]}}}\n'
            for name, k in self.names.items()
        ]
        listed = ", ".join(f"!{k}" for k in self.names.values())
        return f"{self.module}\n!nvvm.annotations = !{{{listed}}}\n{''.join(bounds)}"

    def ptx(self) -> str:
        lacking = [name for name in self.module.declarations if name not in self.module.definitions]
        if lacking := [name for name in lacking if not _INTRINSICS.fullmatch(name)]:
            raise IRError(f"a kernel calls {', '.join(lacking)}, which the GPU does not have")
        text: str = translation.translate(self.llvm(), _machine(self.target), "scalar", assembly=True)
        if ".extern .func" in text:
            raise IRError("a kernel calls a library function, which the GPU does not have")
        return text


@functools.cache
def _machine(target: Target) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(target.cpu, target.features, opt=2)


class _KernelEmitter(Emitter):
    def __init__(self, f: Writer, kernels: Kernels, params: Mapping[Parameter, Val]) -> None:
        super().__init__(f, kernels.target, kernels.layout, kernels.fastmath)
        self.params, self.status, self.shared_arrays = params, kernels.status, 0
        for value, x in params.items():
            if isinstance(value, Value):
                self.values[value] = x if value.rank else self.from_memory(x, value.dtype)

    # Failures, as `ir/abi_cuda.py` describes them

    def end_after_failure(self) -> None:
        f, record, launch = self.f, self.params[abi_cuda.RECORD], self.params.get(abi_cuda.LAUNCHES)
        first = f.effect("i64", f"load {'volatile ' * bool(launch)}i64, {record}")
        with f.when(f.compare("ult", first, launch or -1), unlikely=True):
            f.ret()

    def fail(self, op: Check, details: Sequence[Val]) -> None:
        assert isinstance(op, gpu_ops.ThreadCheck)
        f, record, bits = self.f, self.params[abi_cuda.RECORD], abi_cuda.PIECE_BITS
        f.effect("i64", f"atomicrmw umin {record}, {self.params[abi_cuda.LAUNCHES]} monotonic")
        f.store(1, f.offset(self.params[abi_cuda.MAILBOX], abi_cuda.FAILED, "i64"))
        rank = f.binary("shl", self.size(op.iteration), bits)
        with f.loop(0, abi_cuda.PIECES) as loop:
            for k, word in enumerate([const("i64", self.status(op)), *details]):
                piece = f.binary("and", f.binary("lshr", word, f.binary("mul", loop.index, bits)), (1 << bits) - 1)
                place = f.offset(record, f.binary("add", loop.index, 1 + k * abi_cuda.PIECES), "i64")
                f.effect("i64", f"atomicrmw umin {place}, {f.binary('or', rank, piece)} monotonic")
        f.ret()

    # Operations

    def op(self, op: Op) -> Sequence[Val]:
        f = self.f
        match op:
            case gpu_ops.Register(which):
                return [f.convert("zext", f.call("i32", f"llvm.nvvm.read.ptx.sreg.{which}.x"), "i64")]
            case gpu_ops.Scratch():
                return [self.scratch(op)]
            case gpu_ops.Part(array, offset):
                return [self.address(array, offset)]
            case gpu_ops.Barrier(True):
                f.call("void", "llvm.nvvm.barrier0")
            case gpu_ops.Barrier(False):
                f.call("void", "llvm.nvvm.bar.warp.sync", _ALL_LANES)
            case gpu_ops.Send(number, item):
                f.store(self.to_memory(self.value(item)), f.offset(self.params[abi_cuda.MAILBOX], 8 * number))
            case gpu_ops.Shuffle(item, mode, lanes):
                return [self.from_memory(self.shuffle(self.to_memory(self.value(item)), mode, lanes), item.dtype)]
            case gpu_ops.DivMod():
                return self.divide(op)
            case gpu_ops.MultiplyAdd(a, b, c):
                return [self.arithmetic.multiply_add(*map(self.value, (a, b, c)))]
            case gpu_ops.Aligned(array, size):
                return [f.compare("eq", f.binary("and", f.convert("ptrtoint", self.value(array), "i64"), size - 1), 0)]
            case gpu_ops.LoadPacked() | gpu_ops.StorePacked() | gpu_ops.Atomic() | gpu_ops.CompareSwap():
                return self.access(op, self.place(op))
            case _:
                return super().op(op)
        return []

    def is_small(self, array: Value) -> bool:
        reaches = [n * stride for n, stride in zip(array.shape, self.layout.strides(array))]
        return (
            all(isinstance(reach, int) for reach in reaches)
            and sum(abs(sizes.constant(n)) for n in reaches) < NARROW // 2
        )

    def place(self, op: Load | Store) -> Val:
        """Within a small array, offsets have 32 bits, which halves their instructions and registers."""
        f, offset, element = self.f, self.layout.offset(op), memory_type(op.array.dtype)
        constant = sizes.constant(offset)
        if not self.is_small(op.array) or abs(constant) >= NARROW // 2:
            return super().place(op)
        total = const("i32", 0)
        for monomial, coefficient in sorted(sizes.terms(offset - constant).items(), key=lambda t: t[0][-1].order):
            factors = (f.convert("trunc", self.size(atom.size), "i32") for atom in monomial)
            term = functools.reduce(functools.partial(f.binary, "mul"), factors, const("i32", coefficient))
            total = f.binary("add", total, term)
        return f.offset(f.offset(self.value(op.array), f.convert("sext", total, "i64"), element), constant, element)

    def divide(self, op: gpu_ops.DivMod) -> Sequence[Val]:
        f, reciprocal = self.f, self.params.get((op.b, op.limit))

        def within(type: str, quotient: Callable[[Val, Val], Val]) -> list[Val]:
            x, y = (f.convert("trunc", self.size(n), type) for n in (op.a, op.b))
            whole = quotient(x, y)
            return [f.convert("zext", n, "i64") for n in (whole, f.binary("sub", x, f.binary("mul", whole, y)))]

        def multiply(x: Val, _: Val) -> Val:
            assert reciprocal
            product = f.binary("mul", f.convert("zext", x, "i64"), f.binary("and", reciprocal, 0xFFFFFFFF))
            return f.convert("trunc", f.binary("lshr", product, f.binary("lshr", reciprocal, 32)), "i32")

        narrow, udiv = at_most(op.limit, NARROW) and at_most(op.b, NARROW), functools.partial(f.binary, "udiv")
        if reciprocal is None or narrow:
            return within("i32" if narrow else "i64", udiv if reciprocal is None else multiply)
        is_wide = f.compare("eq", reciprocal, 0)
        return f.choose(is_wide, lambda: within("i64", udiv), lambda: within("i32", multiply), unlikely=True)

    def access(self, op: Op, address: Val) -> Sequence[Val]:
        f = self.f
        match op:
            case gpu_ops.LoadPacked(array, _, count):
                packet = f.load(vector(memory_type(array.dtype), count), address, count * array.dtype.itemsize)
                return [
                    self.from_memory(f.extract(packet, k) if count > 1 else packet, array.dtype) for k in range(count)
                ]
            case gpu_ops.StorePacked(array, _, value, others):
                packet = Val(vector(memory_type(array.dtype), 1 + len(others)), "poison")
                for k, item in enumerate(self.to_memory(self.value(v)) for v in (value, *others)):
                    packet = f.insert(packet, k, item) if others else item
                f.store(packet, address, packet.lanes * array.dtype.itemsize)
            case gpu_ops.Atomic(_, _, value, fn):
                prefix = {"f": "f", "u": "u" * (fn in ("maximum", "minimum"))}.get(value.dtype.kind, "")
                x = self.value(value)
                f.effect(x.type, f"atomicrmw {prefix}{_ATOMICS.get(fn, 'xor')} {address}, {x} monotonic")
            case gpu_ops.CompareSwap(_, _, value, expected):
                new, old = self.value(value), self.value(expected)
                pair = f.effect(f"{{{new.type}, i1}}", f"cmpxchg {address}, {old}, {new} monotonic monotonic")
                return [f.pure(new.type, f"extractvalue {pair}, 0")]
        return []

    def scratch(self, op: gpu_ops.Scratch) -> Val:
        size = sizes.product(op.shape) * op.dtype.itemsize
        assert isinstance(size, int)
        if not op.shared:
            return self.f.alloca(max(size, 1), gpu_ops.PACKED_BYTES)
        self.shared_arrays += 1
        name = f"shared_{self.shared_arrays}_{size}"  # each kernel that names it has its own
        self.f.module.definitions[name] = f"@{name} = internal addrspace(3) global [{size} x i8] undef, align 16"
        return Val("ptr", f"addrspacecast (ptr addrspace(3) @{name} to ptr)")

    def shuffle(self, x: Val, mode: str, lanes: int) -> Val:
        """The hardware moves 32 bits at a time."""
        f = self.f

        def move(word: Val) -> Val:
            limit = const("i32", 0 if mode == "up" else gpu_ops.WARP - 1)
            return f.call("i32", f"llvm.nvvm.shfl.sync.{mode}.i32", _ALL_LANES, word, const("i32", lanes), limit)

        if x.type in ("i8", "i16"):
            return f.convert("trunc", move(f.convert("zext", x, "i32")), x.type)
        if x.type in ("i32", "float"):
            return f.convert("bitcast", move(f.convert("bitcast", x, "i32")), x.type)
        words = f.pure("<2 x i32>", f"bitcast {x} to <2 x i32>")
        for k in range(2):
            words = f.insert(words, k, move(f.extract(words, k)))
        return f.pure(x.type, f"bitcast {words} to {x.type}")
