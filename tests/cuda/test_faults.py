"""Each test plants a fault that an assembler accepts and sees it named. Then it mends the kernel, which must pass."""

import numpy as np
import pytest

from tensorc.runtime import cuda
from tensorc.runtime.cuda import CudaError, KernelFault

from .handwritten import Unwritten, launch, source

pytestmark = pytest.mark.usefixtures("emulator")

X = np.arange(64, dtype="u4")
TILE = ".shared .align 4 .b8 tile[256]; mov.u64 %d0, tile; mad.wide.u32 %d1, %t, 4, %d0;"
NEIGHBOUR = "xor.b32 %r1, %t, {}; mad.wide.u32 %d2, %r1, 4, %d0; ld.shared.u32 %r2, [%d2]; st.global.u32 [%e0], %r2;"
INCREMENT = "ld.global.u32 %r0, [{0}]; add.u32 %r0, %r0, 1; st.global.u32 [{0}], %r0;"

# The message, a kernel with a gap, what spoils it, and what mends it.
PLANTED = {
    "load past the end": (
        "out-of-bounds access: 4 bytes at offset 256 of an allocation, which has 256\n  in thread 63 of block 0",
        "ld.global.u32 %r0, [%e0+{}];",
        "4",
        "0",
    ),
    "store before the start": ("out-of-bounds access: 4 bytes at offset -4", "st.global.u32 [%e0+{}], %t;", "-4", "0"),
    "wild pointer": ("not in allocated memory", "mov.u64 %d0, {}; ld.global.u32 %r0, [%d0];", "0", "%e0"),
    "past a shared array": ("offset 256 of the shared variable tile", TILE + "st.shared.u32 [%d1+{}], %t;", "4", "0"),
    "past a local array": (
        "offset 8 of the local variable own",
        ".local .align 4 .b8 own[8]; st.local.u32 [own+{}], %t;",
        "8",
        "4",
    ),
    "wrong address space": (
        "shared memory is used as a global one",
        TILE + "cvta.shared.u64 %d2, %d1; st{}.u32 [%d2], %t;",
        ".global",
        "",
    ),
    "misaligned word": ("misaligned access: 4 bytes at offset 2", "ld.global.u32 %r0, [%a0+{}];", "2", "4"),
    "misaligned vector": (
        "misaligned access: 16 bytes at offset 8",
        "ld.global.v4.u32 {{%r0, %r1, %r2, %r3}}, [%a0+{}];",
        "8",
        "16",
    ),
    "variable with too little alignment": (
        "misaligned access: 8 bytes at offset 0 of the local variable own, which is aligned to 4",
        ".local .align {} .b8 own[8]; st.local.v2.u32 [own], {{%t, %t}};",
        "4",
        "8",
    ),
    "unwritten shared memory": (
        "uninitialised access: nothing was written to offset 240 of the shared variable tile",
        TILE + "setp.lt.u32 %p0, %t, {}; @%p0 st.shared.u32 [%d1], %t; ld.shared.u32 %r0, [%d1]; add.u32 %r0, %r0, 1;",
        "60",
        "64",
    ),
    "no barrier before a read": (
        "data race: thread 32 of block 0 wrote offset 128 of the shared variable tile",
        TILE + "st.shared.u32 [%d1], %t; {}" + NEIGHBOUR.format(32),
        "",
        "bar.sync 0;",
    ),
    "no barrier before a write": (
        "data race: thread 32 of block 0 read offset 0",
        TILE + "st.shared.u32 [%d1], %t; bar.sync 0;" + NEIGHBOUR.format(32) + "{} st.shared.u32 [%d1], 7;",
        "",
        "bar.sync 0;",
    ),
    "a warp's barrier, between warps": (
        "data race",
        TILE + "st.shared.u32 [%d1], %t; bar.warp.sync -1;" + NEIGHBOUR,
        "32",
        "31",
    ),
    "a warp trusted to run in step": (
        "data race",
        TILE + "st.shared.u32 [%d1], %t; {}" + NEIGHBOUR.format(1),
        "",
        "bar.warp.sync -1;",
    ),
    "two values stored in one place": ("data race: thread 63 of block 0 wrote", "st.global.u32 [%a0], {};", "%t", "7"),
    "an increment that is not atomic": ("data race", "{}", INCREMENT.format("%a0"), "red.global.add.u32 [%a0], 1;"),
    "a plain load beside atomics": (
        "data race",
        "red.global.add.u32 [%a0], 1; ld{}.global.u32 %r0, [%a0];",
        "",
        ".volatile",
    ),
    "a byte of another thread's word": (
        "data race",
        "st.global.u32 [%e0], 1; setp.eq.u32 %p0, %t, 0; @%p0 st.global.u8 [%e0+{}], 9;",
        "5",
        "3",
    ),
    "a barrier that some skip": ("divergent barrier", "setp.lt.u32 %p0, %t, {}; @%p0 bar.sync 0;", "40", "64"),
    "a barrier on each side of a branch": (
        "divergent barrier",
        "setp.lt.u32 %p0, %t, {}; @%p0 bra A; bar.sync 0; bra B; A: bar.sync 0; B:",
        "32",
        "0",
    ),
    "a barrier in a loop of varying length": (
        "divergent barrier",
        "mov.u32 %r0, {}; A: bar.sync 0; add.u32 %r0, %r0, 32; setp.lt.u32 %p0, %r0, 70; @%p0 bra A;",
        "%t",
        "0",
    ),
    "an early return": ("divergent barrier", "setp.ge.u32 %p0, %t, 32; @%p0 {}; bar.sync 0;", "ret", "exit"),
    "a shuffle that some skip": (
        "divergent barrier",
        "setp.lt.u32 %p0, %t, 16; @%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, {};",
        "-1",
        "0xffff",
    ),
    "a shuffle from a lane that is gone": (
        "lane 16 is not in the shuffle",
        "setp.ge.u32 %p0, %t, 16; @%p0 exit; shfl.sync.bfly.b32 %r0, %t, {}, 31, -1;",
        "16",
        "8",
    ),
    "a trap": ("trapped\n  in thread 5 of", "setp.eq.u32 %p0, %t, {}; @%p0 trap;", "5", "64"),
}


@pytest.mark.parametrize("message, kernel, spoiled, mended", PLANTED.values(), ids=PLANTED)
def test_a_planted_fault_is_named(message, kernel, spoiled, mended):
    with pytest.raises(KernelFault, match=message):
        launch(kernel.format(spoiled), X)
    launch(kernel.format(mended), X)


def test_a_fault_points_at_its_instruction():
    body = "ld.global.u32   %r0, [%e0+4];"
    line = source(body, [4]).splitlines().index(body) + 1
    with pytest.raises(KernelFault) as caught:
        launch(body, X, blocks=2, threads=32)
    where = f"in thread 31 of block 1 of test, at line {line} of the PTX:\n    ld.global.u32 %r0, [%e0+4]"
    assert str(caught.value).endswith(where)


@pytest.mark.parametrize("blocks", [2, 40], ids=["in one wave", "in different waves"])
def test_a_barrier_does_not_order_blocks(blocks):
    body = f"""
        setp.eq.u32 %p0, %i, 0; @%p0 st.global.u32 [%a0], 5;
        bar.sync 0;
        setp.eq.u32 %p0, %b, {blocks - 1}; @%p0 ld.global.u32 %r0, [%a0];"""
    with pytest.raises(KernelFault, match="thread 0 of block 0 wrote"):
        launch(body, X, blocks=blocks, threads=512)


def test_whole_blocks_may_skip_a_barrier():
    body = "setp.eq.u32 %p0, %b, 1; @%p0 bar.sync 0; st.global.u32 [%e0], %b;"
    assert launch(body, X, blocks=4, threads=16)[0].tolist() == (X // 16).tolist()


def test_unwritten_memory_may_be_copied_but_the_copy_may_not_be_used():
    copy = "ld.global.u32 %r0, [%e0]; st.global.u32 [%e1], %r0;"
    launch(copy, Unwritten(64), X)
    with pytest.raises(KernelFault, match="uninitialised"):
        launch(copy + "ld.global.u32 %r1, [%e1]; add.u32 %r1, %r1, 1;", Unwritten(64), X)
    with pytest.raises(KernelFault, match="uninitialised"):
        launch("red.global.add.u32 [%e0], 1;", Unwritten(64))


def test_freed_memory_is_out_of_bounds():
    device = cuda.device()
    address = device.allocate(256).address
    with pytest.raises(KernelFault, match="not in allocated memory"):
        device.module(source("st.global.u32 [%e0], 0;", [4])).kernel("test").launch(1, 1, [address])


def test_copies_are_checked_too():
    memory = cuda.device().allocate(X.nbytes - 1)
    with pytest.raises(KernelFault, match=r"256 bytes at offset 0 of an allocation, which has 255\n  in cuMemcpyHtoD"):
        cuda.device().upload(memory.address, X)


@pytest.mark.parametrize(
    "body, reason",
    [
        ("sin.approx.f32 %r0, %r1;", "does not know the instruction sin.approx.f32"),
        ("add.rz.f32 %r0, %r1, %r2;", "does not know the instruction add.rz.f32"),
        ("bra A; tex.1d.v4.f32.s32 %r0, %r1; A:", "does not know the instruction tex"),
        ("add.u64 %r0, %d0, %d1;", "%r0 has the wrong type"),
        ("add.u32 %r0, %r1;", "it takes 3 operands"),
        ("bra nowhere;", "'nowhere' is not defined"),
        ("call.uni missing;", "missing is not defined"),
        ("mov.u32 %r0, %clock;", "%clock"),
    ],
)
def test_what_is_not_understood_is_refused_when_it_is_loaded(body, reason):
    with pytest.raises(CudaError, match=rf"CUDA_ERROR_INVALID_PTX(?s:.*)line \d+.*{reason}"):
        cuda.device().module(source(body, [4]))


@pytest.mark.parametrize("blocks, threads, shared", [(0, 1, 0), (1, 1025, 0), ((1, 65536), 1, 0), (1, 1, 49 << 10)])
def test_a_launch_that_a_gpu_would_refuse_is_refused(blocks, threads, shared):
    with pytest.raises(CudaError, match="cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE"):
        launch("", X, blocks=blocks, threads=threads, shared=shared)
