import random

import numpy as np
import pytest

from tensorc.ir import DTYPES, Builder, IRError, interpret
from tensorc.ir.parser import parse
from tensorc.ir.text import format_function

PROGRAM = """tensorc-ir 1
func @shift(%n: i64, %x: f32[%n] strides (2)) writes (%x) {
  at 2 in "shift" of "my model.py"
  check (%n - 1), IndexError, message="too short: {}", details=(%n)
  %0: f32[%n - 1] = subtensor %x, [i0] over (%n - 1)
  at 3
  %1: f32[%n] = set_subtensor %x, [i0 + 1] over (%n - 1), %0, unique=true
  %2: f32 = constant 0.5
  %3: f32 = loop min(%n, 3), (%2) { (%4: i64, %5: f32)
    %6: f32 = subtensor %1, [%4]
    %7: f32 = add %5, %6
    yield %7
  }
  yield %3, %1
}
"""


@pytest.mark.parametrize("change", [str, lambda t: t.replace("\n", "\r\n"), lambda t: t.replace("  ", "\t")])
def test_text_parses_back(change):
    assert format_function(parse(change(PROGRAM))) == PROGRAM


def test_the_parsed_program_runs():
    x = np.array([1, 2, 4, 8], "f")
    assert interpret(parse(PROGRAM), [4, x]) == [4.5]
    assert x.tolist() == [1, 1, 2, 4]
    with pytest.raises(IndexError, match=r"too short: 0\n  my model.py:2 in shift"):
        interpret(parse(PROGRAM), [0, x[:0]])


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_constants_keep_their_bits(dtype):
    data = np.frombuffer(np.random.default_rng(0).bytes(64 * dtype.itemsize), dtype).reshape(2, 32).copy()
    if dtype.kind in "fc":
        parts = data.view(data.real.dtype)
        parts[np.isnan(parts)] = 1
        parts[0, :5] = [-0.0, np.inf, -np.inf, np.nan, -np.nan]
    elif dtype.kind == "b":
        data = data.view("u1") > 127
    b = Builder()
    text = format_function(b.function("f", [b.constant(data, dtype), b.constant(data[0, 0], dtype)]))
    array, scalar = interpret(parse(text), [])
    assert (array.tobytes(), scalar.tobytes()) == (data.tobytes(), data[0, 0].tobytes())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tensorc-ir 1", "tensorc-ir 2", "format version 2"),
        ("add %5, %6", "add %5, %9", "line 11: %9 is never defined"),
        ("add %5, %6", "add %5, %4", "mixed dtypes"),
        ("add %5, %6", "frobnicate %5", "line 11: expected an operation"),
        ("yield %3, %1", "yield %7, %1", "used where it is not defined"),
        ("%6: f32 =", "%6: f32[2] =", "wrong result type"),
        ("unique=true\n", "inplace=true\n  %y: f32[%n] = exp %x\n", "used after it was consumed"),
        ("subtensor %1, [%4]", "load %1, (%4)", "only a lowered function has memory"),
        ("[%4]", "[%2]", "i64"),
        ("[%4]", "[i0]", "no such axis"),
        ("min(%n, 3)", "min(" * 200 + "%n", "nested more than"),
    ],
)
def test_bad_ir_is_refused_with_a_reason(old, new, message):
    with pytest.raises(IRError, match=message):
        parse(PROGRAM.replace(old, new))


def test_damaged_text_parses_or_raises_an_ir_error():
    rng, words, refused = random.Random(0), PROGRAM.replace("\n", " \n ").split(" "), 0
    for _ in range(3000):
        damaged = list(words)
        for _ in range(rng.randint(1, 3)):
            k = rng.randrange(len(damaged))
            damaged[k] = rng.choice(["", rng.choice(words), damaged[k][:-1], damaged[k] + chr(rng.randrange(0x250))])
        try:
            text = format_function(parse(" ".join(damaged)))
        except IRError:
            refused += 1
        else:
            assert format_function(parse(text)) == text
    assert 2000 < refused < 3000
