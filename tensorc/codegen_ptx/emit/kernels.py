"""Writes the body of a `Launch` as an LLVM function for NVPTX, and a module of those as PTX."""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Sequence
from typing import Any

from ..._llvm import translation
from ..._llvm.target import Target
from ..._llvm.writer import Module, Val, Writer, const, vector
from ...codegen_llvm.emit.arithmetic import memory_type
from ...codegen_llvm.emit.scalar import Emitter
from ...ir import IRError, Op, Value, gpu_ops, sizes
from ...passes.analysis.effects import Touched
from ...passes.analysis.strides import Layout

# The driver compiles PTX for these again, for any later card.
ARCHITECTURES = ("sm_70", "sm_72", "sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90")
# LLVM ends the process on an intrinsic that NVPTX lacks, such as `llvm.exp`.
_INTRINSICS = re.compile(
    r"llvm\.(nvvm\..*|(abs|fabs|copysign|sqrt|fma|floor|ceil|trunc|rint|nearbyint|roundeven|[su](min|max)|minnum|maxnum"
    r"|ctlz|cttz|ctpop|fshl|fshr|fpto[su]i\.sat|[su](add|sub|mul)\.with\.overflow|[su](add|sub)\.sat)\..*)"
)
_ATOMICS = {"add": "add", "maximum": "max", "minimum": "min", "bitwise_and": "and", "bitwise_or": "or"}
_ALL_LANES = const("i32", -1)


def gpu_target(arch: str) -> Target:
    if arch not in ARCHITECTURES:
        raise ValueError(f"no GPU architecture is named {arch!r}; use one of: {', '.join(ARCHITECTURES)}")
    return Target(arch, "+ptx78", gpu_ops.PACKED_BYTES, 255, fma=True, gpu=True)


class Kernels:
    """The kernels of one program. Equal ones are kept once."""

    def __init__(self, target: Target, layout: Layout, fastmath: bool) -> None:
        self.target, self.layout, self.fastmath = target, layout, fastmath
        self.module = Module()
        self.names: dict[str, int] = {}

    def add(self, launch: gpu_ops.Launch, params: Sequence[Value]) -> int:
        # LLVM takes a barrier to leave `noalias` memory alone, so only what nobody writes may be that.
        written = Touched.by([launch]).writes | {op.array for op in launch.body.walk() if isinstance(op, gpu_ops.Part)}
        types = [
            ("ptr" if p in written else "ptr noalias readonly") if p.rank else memory_type(p.dtype) for p in params
        ]
        # Unless told that one block at a time will do, the assembler spills registers to fit more.
        attributes = f'nounwind convergent "nvvm.maxntid"="{gpu_ops.BLOCK}" "nvvm.minctasm"="1"'
        with self.module.function("new", "void", types, "ptx_kernel", attributes) as (f, registers):
            emitter = _KernelEmitter(f, self.target, self.layout, self.fastmath)
            emitter.bind(params, [x if p.rank else emitter.from_memory(x, p.dtype) for p, x in zip(params, registers)])
            emitter.block(launch.body)
            f.ret()
        text = self.module.definitions.pop("new")
        name = f"kernel_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        self.module.definitions[name] = text.replace("@new(", f"@{name}(", 1)
        return self.names.setdefault(name, len(self.names))

    def ptx(self) -> str:
        lacking = [name for name in self.module.declarations if name not in self.module.definitions]
        if lacking := [name for name in lacking if not _INTRINSICS.fullmatch(name)]:
            raise IRError(f"a kernel calls {', '.join(lacking)}, which the GPU does not have")
        text: str = translation.translate(str(self.module), _machine(self.target), "scalar", assembly=True)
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
    def __init__(self, f: Writer, target: Target, layout: Layout, fastmath: bool) -> None:
        super().__init__(f, target, layout, fastmath)
        self.shared_arrays = 0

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
            case gpu_ops.Exit():
                with f.when(const("i1", 1)):
                    f.ret()
            case gpu_ops.Shuffle(item, mode, lanes):
                return [self.from_memory(self.shuffle(self.to_memory(self.value(item)), mode, lanes), item.dtype)]
            case gpu_ops.DivMod(a, b, narrow):
                x, y = (f.convert("trunc", self.size(n), "i32" if narrow else "i64") for n in (a, b))
                quotient = f.binary("udiv", x, y)
                return [
                    f.convert("zext", n, "i64") for n in (quotient, f.binary("sub", x, f.binary("mul", quotient, y)))
                ]
            case gpu_ops.MultiplyAdd(a, b, c):
                return [self.arithmetic.multiply_add(*map(self.value, (a, b, c)))]
            case gpu_ops.Aligned(array, size):
                return [f.compare("eq", f.binary("and", f.convert("ptrtoint", self.value(array), "i64"), size - 1), 0)]
            case gpu_ops.LoadPacked() | gpu_ops.StorePacked() | gpu_ops.Atomic() | gpu_ops.CompareSwap():
                return self.access(op, self.address(op.array, self.layout.offset(op)))
            case _:
                return super().op(op)
        return []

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
                for k, item in enumerate((value, *others)):
                    packet = f.insert(packet, k, self.to_memory(self.value(item)))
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
