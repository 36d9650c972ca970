"""Correct kernels give what the PTX manual says. On a real GPU these tests compare the emulator's reading with it."""

from fractions import Fraction

import numpy as np
import pytest

from .handwritten import Unwritten, launch

T = np.arange(64, dtype="u4")
NAN, INF = np.nan, np.inf
_REGISTERS = {2: "%h", 4: "%r", 8: "%d"}


def apply(opcode, result, *operands):
    """One instruction, on an element of each operand."""
    arrays = [np.zeros(len(operands[0]), result), *operands]
    names = [f"{_REGISTERS[x.itemsize]}{k}" for k, x in enumerate(arrays)]
    loads = "".join(f"ld.global.b{8 * arrays[k].itemsize} {names[k]}, [%e{k}];" for k in range(1, len(arrays)))
    body = f"{loads} {opcode} {', '.join(names)}; st.global.b{8 * arrays[0].itemsize} [%e0], {names[0]};"
    return launch(body, *arrays, threads=len(operands[0]))[0]


def typed(dtype):
    return lambda *items: np.array(items, dtype)


u4, i4, u8, i8, f2, f4, f8 = map(typed, ["u4", "i4", "u8", "i8", "f2", "f4", "f8"])
INSTRUCTIONS = [
    ("div.s32", i4(-3, -3, 3), i4(-7, 7, -7), i4(2, -2, -2)),
    ("rem.s64", i8(-1, 1, 0), i8(-7, 7, 8), i8(2, -2, 4)),
    ("div.u64", u8(2**63 - 1), u8(2**64 - 1), u8(2)),
    ("mul.hi.u64", u8(2**64 - 2, 0), u8(2**64 - 1, 3), u8(2**64 - 1, 5)),
    ("mul.hi.s64", i8(-1, 0, 2**60), i8(-3, -3, -(2**62)), i8(5, -5, -(2**62))),
    ("mul.wide.s32", i8(-(2**40)), i4(-(2**20)), i4(2**20)),
    ("shl.b32", u4(8, 0, 0), u4(1, 1, 1), u4(3, 32, 2**31)),
    ("shr.s64", i8(-2, -1, 0), i8(-8, -8, 8), u4(2, 64, 200)),
    ("shf.l.wrap.b32", u4(0x2345678A), u4(0xA0000000), u4(0x12345678), u4(36)),
    ("bfe.s32", i4(-1, 7), i4(0xF0, 0x70), u4(4, 4), u4(4, 4)),
    ("prmt.b32", u4(0xFF118844), u4(0x44332211), u4(0x88776655), u4(0xF073)),
    ("clz.b64", u4(64, 63, 0), u8(0, 1, 2**63)),
    ("brev.b32", u4(0x80000000, 0x00C00000), u4(1, 0x300)),
    ("min.f32", f4(1, 1, -0.0), f4(NAN, 1, 0.0), f4(1, NAN, -0.0)),
    ("max.f64", f8(1, 0.0), f8(NAN, -0.0), f8(1, 0.0)),
    ("copysign.f32", f4(-2, 3), f4(-0.0, 1), f4(2, -3)),
    ("cvt.rzi.s32.f32", i4(-1, 2**31 - 1, -(2**31), 0), f4(-1.9, 3e9, -INF, NAN)),
    ("cvt.rzi.u64.f64", u8(0, 2**63, 2**64 - 1), f8(-5, 2.0**63, 1e30)),
    ("cvt.rni.f32.f32", f4(0, 2, -2), f4(0.5, 1.5, -2.5)),
    ("cvt.rn.f16.f32", f2(INF, 2**-24), f4(65520, 2**-24)),
    ("cvt.s32.s8", i4(-128, 127), u4(0x180, 0x17F)),
    ("cvt.u64.u32", u8(2**32 - 1), i4(-1)),
]


@pytest.mark.parametrize("case", INSTRUCTIONS, ids=lambda case: case[0])
def test_an_instruction_at_its_corners(case):
    opcode, expected, *operands = case
    assert apply(opcode, expected.dtype, *operands).tobytes() == expected.tobytes()


def test_fma_rounds_once():
    a, b = np.random.default_rng(0).random((2, 64))
    exact = [float(Fraction(x) * Fraction(y) - Fraction(x * y)) for x, y in zip(a, b)]
    assert any(exact)
    assert apply("fma.rn.f64", "f8", a, b, -(a * b)).tolist() == exact


def test_threads_leave_nested_loops_at_different_times():
    collatz = """
        mov.u32 %r1, 0; mov.u32 %r2, 0;
        OUTER: add.u32 %r0, %i, %r2; add.u32 %r0, %r0, 1;
        INNER: setp.eq.u32 %p0, %r0, 1; @%p0 bra DONE;
          add.u32 %r1, %r1, 1; and.b32 %r3, %r0, 1; setp.eq.u32 %p1, %r3, 1; @%p1 bra ODD;
          shr.u32 %r0, %r0, 1; bra INNER;
          ODD: mad.lo.u32 %r0, %r0, 3, 1; bra INNER;
        DONE: add.u32 %r2, %r2, 1; rem.u32 %r3, %i, 3; setp.le.u32 %p0, %r2, %r3; @%p0 bra OUTER;
        st.global.u32 [%e0], %r1;"""

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    expected = [sum(steps(i + k + 1) for k in range(i % 3 + 1)) for i in range(100)]
    assert launch(collatz, Unwritten(100), blocks=2, threads=50)[0].tolist() == expected


def test_a_copy_of_a_register_survives_a_change_in_some_threads():
    body = """
        add.u32 %r0, %t, 100; mov.u32 %r1, %r0;
        setp.lt.u32 %p0, %t, 10; @%p0 mov.u32 %r0, 0;
        mov.u32 %r2, %r0;
        setp.gt.u32 %p0, %t, 50; @%p0 mov.u32 %r0, 1;
        st.global.u32 [%e0], %r0; st.global.u32 [%e1], %r1; st.global.u32 [%e2], %r2;"""
    twice, never, once = launch(body, T, T, T)
    assert never.tolist() == (T + 100).tolist()
    assert once.tolist() == np.where(T < 10, 0, never).tolist()
    assert twice.tolist() == np.where(T > 50, 1, once).tolist()


def test_each_block_has_its_own_shared_memory_and_each_thread_its_own_local():
    body = """
        .local .align 4 .b8 own[4];
        mov.u64 %d0, tile; mad.wide.u32 %d1, %t, 4, %d0; st.shared.u32 [%d1], %i; st.local.u32 [own], %i;
        bar.sync 0;
        sub.u32 %r0, 99, %t; mad.wide.u32 %d1, %r0, 4, %d0; cvta.shared.u64 %d1, %d1; ld.u32 %r0, [%d1];
        ld.local.u32 %r1, [own]; st.global.u32 [%e0], %r0; st.global.u32 [%e1], %r1;"""
    before, count = ".extern .shared .align 4 .b8 tile[];", 200 * 100
    mirrored, own = launch(body, Unwritten(count), Unwritten(count), blocks=200, threads=100, before=before, shared=400)
    assert np.array_equal(own, np.arange(count))
    assert np.array_equal(mirrored, own.reshape(200, 100)[:, ::-1].ravel())


def test_threads_may_choose_different_arrays():
    body = """
        and.b32 %r0, %t, 1; setp.eq.u32 %p0, %r0, 0; selp.b64 %d0, %e0, %e1, %p0;
        ld.global.u32 %r0, [%d0]; st.global.u32 [%e2], %r0; st.global.u32 [%d0], 0;"""
    even, odd, picked = launch(body, T, T + 100, T)
    assert picked.tolist() == (T + T % 2 * 100).tolist()
    assert not even[::2].any() and not odd[1::2].any() and even[1::2].all() and odd[::2].all()


@pytest.mark.parametrize(
    "shuffle, source",
    [
        ("bfly.b32 %r0, %t, 5, 31", T ^ 5),
        ("up.b32 %r0, %t, 2, 0", np.where(T % 32 < 2, T, T - 2)),
        ("down.b32 %r0, %t, 3, 31", np.where(T % 32 > 28, T, T + 3)),
        ("idx.b32 %r0, %t, 7, 31", T // 32 * 32 + 7),
        ("idx.b32 %r0, %t, 1, 0x181f", T // 8 * 8 + 1),
        ("idx.b32 %r0|%p0, %t, %r1, 31", T // 32 * 32 + T * 3 % 32),
    ],
)
def test_shuffles(shuffle, source):
    body = f"mul.lo.u32 %r1, %t, 3; shfl.sync.{shuffle}, -1; st.global.u32 [%e0], %r0;"
    assert launch(body, T)[0].tolist() == source.tolist()


def test_votes():
    body = """
        setp.lt.u32 %p0, %t, 36; vote.sync.ballot.b32 %r0, %p0, -1; vote.sync.all.pred %p1, %p0, -1;
        selp.u32 %r1, 1, 0, %p1; st.global.u32 [%e0], %r0; st.global.u32 [%e1], %r1;"""
    ballots, unanimous = launch(body, T, T)
    assert ballots.tolist() == [2**32 - 1] * 32 + [15] * 32
    assert unanimous.tolist() == [1] * 32 + [0] * 32


def test_each_thread_of_an_atomic_finds_what_another_left():
    body = """
        and.b32 %r0, %t, 1; mad.wide.u32 %d0, %r0, 4, %a0;
        atom.global.add.u32 %r1, [%d0], 1; st.global.u32 [%e1], %r1;"""
    counts, tickets = launch(body, u4(0, 100), T)
    assert counts.tolist() == [32, 132]
    assert sorted(tickets[::2]) == list(range(32)) and sorted(tickets[1::2]) == list(range(100, 132))


def test_a_loop_of_compare_and_swap_loses_no_update():
    body = """
        mov.u32 %r0, 0;
        AGAIN: add.u32 %r1, %r0, %t; atom.global.cas.b32 %r2, [%a0], %r0, %r1;
        setp.ne.u32 %p0, %r2, %r0; mov.u32 %r0, %r2; @%p0 bra AGAIN;"""
    assert launch(body, u4(5))[0].tolist() == [5 + T.sum()]


def test_calls_tables_and_wide_accesses():
    before = """
        .global .align 4 .u32 table[4] = {10, 20, 30, 40};
        .func (.param .align 4 .b8 out[8]) look(.param .b32 key) {
          .reg .pred %p0; .reg .b32 %r<2>; .reg .b64 %d0;
          ld.param.u32 %r0, [key]; mov.u32 %r1, 0; setp.gt.u32 %p0, %r0, 3; @%p0 bra END;
          mov.u64 %d0, table; mad.wide.u32 %d0, %r0, 4, %d0; ld.global.nc.u32 %r1, [%d0];
          END: st.param.b32 [out], %r1; st.param.b32 [out+4], %r0; ret;
        }"""
    call = """{{ .param .b32 a; .param .align 4 .b8 r[8];
        st.param.b32 [a], {}; call.uni (r), look, (a); ld.param.b32 {}, [r]; ld.param.b32 {}, [r+4]; }}"""
    body = call.format("%t", "%r0", "%r1") + call.format("1", "%r2", "%r3")
    (out,) = launch(
        body + "st.global.v4.u32 [%e0], {%r0, %r1, %r2, %r3};", Unwritten(6, "V16"), threads=6, before=before
    )
    assert out.view("u4").reshape(6, 4).tolist() == [[(k < 4) * (10 + 10 * k), k, 20, 1] for k in range(6)]
