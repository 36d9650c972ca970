"""After the pass only boundary scalars are complex, and the program does to the same memory what it did before."""

import dataclasses

import numpy as np
import pytest

from tensorc.ir import BOOL, DTYPES, F64, I64, Builder, Elementwise, Free, HostCall, Type, Value, interpret, size_of
from tensorc.ir.verify import verify
from tensorc.passes.loops.split_complex import split_complex

C64, C128 = DTYPES["c64"], DTYPES["c128"]
Z = np.array([1 + 2j, -3 + 0.5j, 0, 2j, 4])


def lowered(b, returned, writes=(), strides=None):
    return dataclasses.replace(b.function("f", returned, strides=strides), writes=tuple(writes), lowered=True)


def as_parts(x):
    return x[..., None].view(x.real.dtype) if np.iscomplexobj(x) and np.ndim(x) else x


def check(function, *args, hosts=(), split_hosts=()):
    split = split_complex(function)
    verify(function)
    verify(split)
    for op in split.body.walk():
        if any(value.dtype.kind == "c" for value in (*op.operands, *op.results)):
            assert isinstance(op, HostCall) or op.fn in ("real", "imag", "complex")
    before, after = ([np.array(arg) for arg in args] for _ in range(2))
    wanted = interpret(function, before, hosts)
    got = interpret(split, list(map(as_parts, after)), split_hosts)
    for a, b in zip([*got, *after], [*map(as_parts, wanted), *before], strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-14, strict=True)
    return split


def with_array(dtype=C128):
    b = Builder()
    n = b.size_param("n")
    return b, n, b.param(Type(dtype, (n,)), "z")


def test_a_real_function_is_left_alone():
    b, n, x = with_array(F64)
    function = lowered(b, b.parallel(n, lambda i: [b.load(x, [i])], ["add"]))
    assert split_complex(function) is function


def test_arrays_gain_an_axis_and_boundary_scalars_stay_complex():
    b, n, z = with_array()
    factor, table, out = b.param(Type(C128)), b.constant(Z[::-1], C128), b.empty(C128, (n,))

    def body(i):
        b.store(out, [i], b.elementwise("multiply", b.load(z, [i]), factor))
        b.store(z, [i], b.load(table, [i]))

    b.parallel(n, body)
    split = check(lowered(b, [out, factor, b.constant(1j, C128)], writes=[z]), 5, Z, 2 - 1j)
    assert [p.type for p in split.params[1:]] == [Type(F64, (split.params[0].size, 2)), Type(C128)]


def test_strides_count_parts():
    b, _, z = with_array()
    step = b.param(Type(I64))
    split = check(lowered(b, [b.load(z, [1])], strides={z: (step.size,)}), 5, Z, 1)
    assert split.strides == {split.params[1]: (2 * split.params[2].size, 1)}


@pytest.mark.parametrize("combine", ["add", "multiply"])
def test_a_fold_may_mix_real_and_complex_results(combine):
    b, n, z = with_array()

    def body(i):
        item = b.load(z, [i])
        return [b.elementwise("real", item), item, b.scalar(i)]

    function = lowered(b, b.parallel(n, body, ["maximum", combine, "add"]))
    split = check(function, 5, Z + 1)
    check(function, 0, Z[:0])
    assert ("parallel" in [op.name for op in split.body.ops]) == (combine == "add")


def test_a_conditional_loop_carries_parts():
    b = Builder()
    c = b.param(Type(C128))

    def step(i, inside, z, count):
        z = b.elementwise("add", b.elementwise("power", z, b.constant(2, C128)), c)
        return [b.elementwise("less", b.elementwise("absolute", z), b.constant(2, F64)), z, b.scalar(i)]

    results = b.loop(50, [b.constant(True, BOOL), b.constant(0, C128), b.constant(0)], step, conditional=True)
    split = check(lowered(b, results), 0.375 + 0.5j)
    assert sum(isinstance(op, Elementwise) and op.fn == "multiply" for op in split.body.walk()) == 4


@pytest.mark.parametrize("flag", [False, True])
def test_regions_hand_over_arrays_and_their_sizes(flag):
    b, _, z = with_array()
    condition = b.param(Type(BOOL))

    def filled(length, item):
        array = b.empty(C128, (length,))
        b.parallel(length, lambda i: b.store(array, [i], item))
        return array

    def step(i, array):
        following = filled(array.shape[0], b.elementwise("add", b.load(array, [0]), item))
        b.add(Free(array))
        return [following]

    item, first = b.branch(
        condition,
        lambda: [b.load(z, [0]), filled(2, b.load(z, [1]))],
        lambda: [b.load(z, [3]), filled(3, b.load(z, [4]))],
    )
    check(lowered(b, b.loop(3, [first], step)), 5, Z, flag)


@pytest.mark.parametrize("name", ["bool", "i8", "u64", "f16", "f64", "c64", "c128"])
def test_casts_in_both_directions(name):
    b = Builder()
    z, x = b.param(Type(C64)), b.param(Type(DTYPES[name]))
    returned = [b.cast(z, x.dtype), b.cast(x, C64), b.cast(x, C128)]
    if x.dtype.itemsize == 8:
        returned += [b.cast(z, x.dtype, bits=True), b.cast(x, C64, bits=True)]
    for value in (0, 2j, 3.5 - 1j):
        check(lowered(b, returned), np.complex64(value), x.dtype.type(3))


def test_a_host_call_takes_arrays_of_parts_and_whole_scalars():
    b, n, z = with_array()
    length = Value(Type(I64))
    results = [length, Value(Type(C128, (size_of(length),))), Value(Type(C128))]
    b.append(HostCall(0, "shift", (z, b.load(z, [n - 1]))).defining(results))
    returned = [results[1], b.elementwise("add", b.load(results[1], [0]), results[2])]

    def host(array, scalar):
        return len(array) - 1, array[1:] + scalar, scalar * 1j

    def split_host(parts, scalar):
        return map(as_parts, host(parts.view(C128)[:, 0], scalar))

    split = check(lowered(b, returned), 5, Z, hosts=[host], split_hosts=[split_host])
    assert [op.pairs for op in split.body.ops if isinstance(op, HostCall)] == [(0, 3)]
