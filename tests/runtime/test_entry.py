"""The native entry: which calls a version takes, and what it builds."""

import gc
import sys
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tensorc import abi
from tensorc.ir import I64, Location
from tensorc.ir.errors import Failure
from tensorc.ir.signature import (
    Argument,
    ArrayInput,
    ArrayResult,
    Attribute,
    Computed,
    Container,
    Fixed,
    Guard,
    Item,
    Param,
    Returned,
    ScalarInput,
    ScalarResult,
    Signature,
)
from tensorc.runtime.native_library import library
from tensorc.runtime.versions import version

from .handwritten import MISSED, callable_for, program

A, B = Argument(0), Argument(1)


def nothing(params):
    return program(params, 0)(lambda f, call, slots: 0)


def takes(steps, params=0, positional=1):
    fn = callable_for(Signature(positional, (), steps), nothing(params))
    return lambda *args: fn(*args) is not MISSED


def vector(source, param, length=3, **options):
    options = {"strides": None, "written": False} | options
    return ArrayInput(source, I64, (length,), (0,), param=Param(param), **options)


@pytest.mark.parametrize(
    ("test", "expected", "passing", "failing"),
    [
        ("is", np.sin, [np.sin], [np.cos]),
        ("type", int, [1, 2**70], [True, 1.0]),
        ("length", 2, [[1, 2], "ab"], [(), 7]),
        ("equal", 1000, [int("1000")], [1000.0, 999, np.int64(1000)]),
        ("equal", 0.0, [0.0], [-0.0, 0]),
        ("equal", np.float32("nan"), [np.float32("nan")], [np.float32(1), np.nan]),
        ("equal", (1, (0.0, "a")), [(1, (0.0, "a"))], [(True, (0.0, "a")), (1, (-0.0, "a")), (1,), [1, (0.0, "a")]]),
        ("keys", ("a", "b"), [{"a": 1, "b": 2}], [{"b": 1, "a": 2}, {"a": 1}, ["a", "b"]]),
        ("absent", "len", [{"min": 1}], [{"len": 1}, 3]),
    ],
)
def test_guards(test, expected, passing, failing):
    applies = takes([Guard(A, test, expected)])
    assert all(map(applies, passing))
    assert not any(map(applies, failing))


def test_sources_are_read_on_each_call_and_unreadable_ones_miss():
    scope = {"model": types.SimpleNamespace(rate=1)}
    applies = takes([Guard(Attribute(Item(Fixed(scope), "model"), "rate"), "same", A)])
    assert applies(1) and not applies(2)
    scope["model"].rate = 2
    assert applies(2)
    del scope["model"]
    assert not applies(2)


def test_an_interrupt_while_reading_is_not_a_miss():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        takes([Guard(Computed(interrupt, ()), "is", None)])(0)


def test_arguments_must_be_passed_the_same_way():
    fn = callable_for(Signature(1, ("k",), result=B), nothing(0))
    assert fn(1, k=5) == 5
    assert [fn(1), fn(1, 5), fn(1, j=5), fn(k=5), fn(1, k=5, j=6)] == [MISSED] * 5


@pytest.mark.parametrize("x", [True, -(2**63), 1.5, 1 - 2j, np.True_, np.uint8(200), np.float16(3), np.complex64(2j)])
def test_scalars_keep_their_type_and_value(x):
    @program(1, 1)
    def echo(f, call, slots):
        f.call("memcpy", slots + abi.SLOT, slots, abi.SLOT)

    fn = callable_for(
        Signature(1, (), [ScalarInput(A, type(x), Param(0))], [], ScalarResult(Returned(0), type(x))), echo
    )
    assert fn(x) == x and type(fn(x)) is type(x)
    assert fn(2**63) is MISSED and fn(np.float32(1)) is MISSED


def test_a_dense_input_takes_exactly_its_dtype_shape_and_order():
    applies = takes([ArrayInput(A, I64, (Param(1), 3), (1, 0), None, False, Param(0))], 2)
    x = np.zeros((4, 3), np.int64, order="F")
    unaligned = np.zeros(97, np.uint8)[1:].view(np.int64).reshape(3, 4).T
    assert all(map(applies, [x, x.view(np.longlong), x[:0], np.zeros((1, 3), np.int64)]))
    others = [x.copy("C"), x[::2], x[:, :2], x[0], x.astype(">i8"), x.view(np.uint64), unaligned, np.ma.array(x), [[1]]]
    assert not any(map(applies, others))


def test_later_mentions_of_a_parameter_must_agree():
    applies = takes([vector(A, 0, Param(1)), ScalarInput(B, int, Param(1))], 2, positional=2)
    assert applies(np.arange(5), 5) and not applies(np.arange(5), 4)


def test_a_written_input_is_writeable_and_overlaps_nothing():
    x = np.arange(12)
    steps = [vector(A, 0, strides=(Param(2),), written=True), vector(B, 1)]
    applies = takes(steps, 3, positional=2)
    assert applies(x[:3], x[3:6]) and applies(x[4::-2], x[5:8])
    assert not applies(x[:3], x[2:5]) and not applies(x[4::-2], x[4:7]) and not applies(x[8::-4], x[1:4])
    assert not applies(as_strided(x, (3,), (0,)), x[3:6])
    assert not applies(np.broadcast_to(x[:3], 3), x[3:6])
    assert takes([vector(A, 0, written=True, group=0), vector(B, 1, group=0)], 2, positional=2)(x[:3], x[1:4])
    assert takes([vector(A, 0), vector(B, 1)], 2, positional=2)(x[:3], x[:3])


@program(1, 2, [Failure("IndexError", "{} is odd", Location("model.py", 3, "step"))])
def counting(f, call, slots):
    """For an even `n`, the numbers below `2 * n`."""
    n = slots[0]
    f.ret_if(n == 98, abi.OTHER_VERSION)
    memory = f.call("tc_alloc", call, n * 16)
    call[0] = f.select(memory, n, n * 16)
    f.ret_if(memory == 0, abi.NO_MEMORY)
    f.ret_if(n & 1, 1)
    with f.each(n * 2) as k:
        memory[k] = k
    slots[1], slots[2] = memory, n


def count(order=(0, 1), **parts):
    result = ArrayResult(Returned(0), I64, (2, Returned(1)), order)
    signature = Signature(1, (), [ScalarInput(A, int, Param(0))], result=result, **parts)
    return callable_for(signature, counting)


def test_a_result_is_an_ordinary_array_that_owns_its_memory():
    x, y = count()(4), count(order=(1, 0))(4)
    assert x.tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]] and y.tolist() == [[0, 2, 4, 6], [1, 3, 5, 7]]
    assert x.base is None and x.flags.owndata and x.flags.writeable and y.flags.f_contiguous
    x.resize(100_000, refcheck=False)
    assert x.sum() == 28
    assert count()(0).shape == (2, 0)


def test_failures_raise_and_skip_the_effects():
    log = []
    fn = count(effects=[Computed(log.append, (A,))])
    with pytest.raises(IndexError, match=r"3 is odd\n  model.py:3 in step"):
        fn(3)
    for impossible in (2**42, 2**50, -2):
        with pytest.raises(MemoryError):
            fn(impossible)
    assert fn(98) is MISSED
    fn(2)
    assert log == [2]


def test_the_first_version_that_applies_runs():
    signatures = [Signature(1, (), [Guard(A, "type", t)], result=Fixed(k)) for k, t in enumerate([int, str, int])]
    fn = library().entry(lambda x: "miss", *[version(signature, nothing(0)) for signature in signatures])
    assert [fn(1), fn("a"), fn(None)] == [0, 1, "miss"]


def test_no_references_leak():
    item = object()
    first = Item(A, 0)
    result = Container(list, (first, Container(tuple, (first, Fixed(item)))))
    fn = callable_for(Signature(1, (), [Guard(first, "is", item), Guard(A, "length", 1)], result=result), nothing(0))
    assert fn([item]) == [item, (item, item)]
    make = count()
    gc.collect()
    before = sys.getrefcount(item), sys.getrefcount(I64)
    for _ in range(100):
        fn([item]), fn([item, item]), make(2)
    assert (sys.getrefcount(item), sys.getrefcount(I64)) == before


def test_a_host_call_gets_its_objects_and_operands_and_may_raise():
    site = abi.HostSite(0, (("i8", 1), ("i8", 0)), (("i8", 1),))

    @program(1, 2, sites=[site])
    def main(f, call, slots):
        words = type(slots).at(f.stack(5 * abi.SLOT))
        words[0], words[1], words[2] = slots[0], 3, 2
        status = f.call("tc_call_host", call, f.extern(abi.site_symbol(0)), words)
        slots[1], slots[2] = words[3], words[4]
        return status

    result = ArrayResult(Returned(0), I64, (Returned(1),), (0,))
    fn = callable_for(Signature(2, (), [vector(A, 0)], [], result, [(lambda how, x, n: [how(x, n)], (B,))]), main)
    assert fn(np.arange(3), np.repeat).tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(ValueError, match="read-only"):
        fn(np.arange(3), np.ndarray.fill)
    with pytest.raises(ValueError, match="another rank"):
        fn(np.arange(3), np.take)
