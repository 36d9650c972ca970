"""One fact about one pass in each test. The IR is a diff: `-` lines go and `+` lines come."""

import numpy as np

from tensorc.ir.parser import parse
from tensorc.ir.text import format_function
from tensorc.passes import finish_loops
from tensorc.passes.arrays.infer_shapes import infer_shapes
from tensorc.passes.arrays.inplace import make_inplace
from tensorc.passes.arrays.simplify import simplify
from tensorc.passes.dead_code import remove_dead_code
from tensorc.passes.loops.buffers import plan_buffers
from tests.stages import assert_same_meaning

X = np.array([1.0, -0.0, 3.0, -4.0])


def sides(diff):
    lines = [line.strip() for line in diff.splitlines()]
    return ["\n".join(s.lstrip("+-") for s in lines if not s.startswith(sign)) for sign in "+-"]


def check_pass(step, diff, *argument_sets):
    before, after = map(parse, sides(diff))
    result = step(before)
    assert format_function(result) == format_function(after)
    for args in argument_sets:
        assert_same_meaning(before, result, args)


def test_dead_values_go_but_checks_stay():
    check_pass(remove_dead_code, """
        func @f(%i: i64, %x: f64[4]) {
          check (%i), IndexError
        - %0: f64[4] = exp %x
          yield %i
        }""", [1, X], [-1, X])  # fmt: skip


def test_a_value_that_only_feeds_itself_is_not_carried():
    check_pass(remove_dead_code, """
        func @f(%s: f64) {
        - %0: f64, %1: f64 = loop 3, (%s, %s) { (%2: i64, %3: f64, %4: f64)
        + %0: f64 = loop 3, (%s) { (%2: i64, %3: f64)
            %5: f64 = sin %3
        -   %6: f64 = add %4, %5
        -   yield %5, %6
        +   yield %5
          }
          yield %0
        }""", [0.5])  # fmt: skip


def test_views_merge_and_equal_arrays_are_shared():
    check_pass(simplify, """
        func @f(%x: f64[4]) {
        - %0: f64[3] = subtensor %x, [i0 + 1] over (3)
        - %1: f64[2] = subtensor %0, [2*i0] over (2)
          %2: f64[2] = subtensor %x, [2*i0 + 1] over (2)
        - %3: f64[2] = add %1, %2
        + %3: f64[2] = add %2, %2
          yield %3
        }""", [X])  # fmt: skip


def test_times_one_goes_but_plus_zero_stays():
    check_pass(simplify, """
        func @f(%x: f64[4]) {
        - %0: f64 = constant 1.0
          %1: f64 = constant 0.0
        - %2: f64[4] = multiply %x, %0
        - %3: f64[4] = add %2, %1
        + %3: f64[4] = add %x, %1
          yield %3
        }""", [X])  # fmt: skip


def test_a_check_leaves_its_loop_and_still_names_the_first_bad_index():
    check_pass(infer_shapes, """
        func @f(%n: i64) {
        + check (max(4 - %n, -%n)), IndexError, message="index {}", details=(4)
          loop %n, () { (%i: i64)
        -   check (3 - %i), IndexError, message="index {}", details=(%i)
          }
        }""", [-1], [0], [4], [9])  # fmt: skip


def test_a_check_stays_in_a_loop_that_may_stop_first():
    check_pass(infer_shapes, """
        func @f(%n: i64, %go: bool) {
          %0: bool = loop %n, (%go), conditional=true { (%i: i64, %1: bool)
            check (3 - %i), IndexError
            %2: bool = invert %1
            yield %2
          }
        }""", [9, True])  # fmt: skip


def test_a_reader_moves_ahead_of_the_write():
    check_pass(make_inplace, """
        func @f(%x: f64[4], %s: f64) {
          %0: f64[4] = exp %x
        - %1: f64[4] = set_subtensor %0, [1], %s
          %2: f64 = reduce add, %0, (0)
        + %1: f64[4] = set_subtensor %0, [1], %s, inplace=true
          yield %1, %2
        }""", [X, 7.0])  # fmt: skip


def test_a_reader_that_needs_both_values_forces_a_copy():
    check_pass(make_inplace, """
        func @f(%x: f64[4], %s: f64) {
          %0: f64[4] = exp %x
        - %1: f64[4] = set_subtensor %0, [1], %s
        + %3: f64[4] = copy %0, reason="the old value is read later"
        + %1: f64[4] = set_subtensor %3, [1], %s, inplace=true
          %2: f64[4] = add %0, %1
          yield %2
        }""", [X, 7.0])  # fmt: skip


def test_an_independent_loop_becomes_parallel_and_a_recurrence_does_not():
    check_pass(finish_loops, """
        func @f(%x: f64[4]) writes (%x) lowered {
        - loop 2, () { (%i: i64)
        + parallel 2 { (%i: i64)
            %0: f64 = load %x, (2*%i)
            store %x, (2*%i + 1), %0
          }
          loop 3, () { (%j: i64)
            %1: f64 = load %x, (%j)
            store %x, (%j + 1), %1
          }
        }""", [X])  # fmt: skip


def test_a_dead_buffer_is_used_again():
    check_pass(plan_buffers, """
        func @f(%s: f64) lowered {
          %0: f64[1] = empty f64, (1)
        - %1: f64[1] = empty f64, (1)
          store %0, (0), %s
          %2: f64 = load %0, (0)
        - store %1, (0), %2
        - %3: f64 = load %1, (0)
        + store %0, (0), %2
        + %3: f64 = load %0, (0)
        + free %0
          yield %3
        }""", [2.0])  # fmt: skip


def test_arrays_that_are_guarded_to_have_one_length_get_one_type_unless_one_was_read_before():
    check_pass(infer_shapes, """
        - func @f(%n: i64, %x: f64[%n], %m: i64, %y: f64[%m]) {
        + func @f(%n: i64, %x: f64[%n], %m: i64, %y: f64[%n]) {
          check (%m - %n, %n - %m), Guard
          yield %n
        }""", [4, X, 4, X])  # fmt: skip
    check_pass(infer_shapes, """
        func @f(%n: i64, %x: f64[%n], %m: i64, %y: f64[%m]) {
          %0: f64 = reduce add, %y, (0)
          check (%m - %n, %n - %m), Guard
          yield %0
        }""", [4, X, 4, X])  # fmt: skip
