"""Dates, durations and structured arrays."""

import heapq

import numpy as np
import pytest

import tensorc
from tensorc import UnsupportedError
from tests.numpy_api.harness import assert_same

BODY = np.dtype([("id", "u1"), ("mass", "f8"), ("at", "f4", (2,)), ("seen", "M8[s]")])


def check(fn, make):
    compiled = tensorc.compile(fn)
    for n in (5, 8):
        got, want = make(n), make(n)
        assert repr(compiled(got)) == repr(fn(want))
        assert repr(got) == repr(want)


def stamps(n):
    t = np.datetime64("1968-02-29T12", "s") + np.random.default_rng(n).integers(-(10**9), 10**9, n)
    t[2] = "NaT"
    return t


def bodies(n):
    made = np.zeros(n, BODY)
    made["id"], made["mass"], made["at"], made["seen"] = range(n), np.arange(n) / 4, [1, -2], stamps(n)
    return made


def test_arithmetic_keeps_units_and_nat():
    def fn(t):
        gaps, day = np.diff(t), np.timedelta64(1, "D")
        scaled = gaps * 1.5, 2 * gaps, gaps // 7, gaps / day, abs(gaps) % day, gaps[2:].mean(), gaps.sum()
        return scaled, t + day, t < np.datetime64("1970"), t != t, np.isnat(t), t[0] - t[1], t.astype(np.int64)

    check(fn, stamps)


def test_order_loops_and_writes():
    def fn(t):
        last, late = t[0], 0
        for stamp in t:
            if stamp - last > np.timedelta64(2, "W"):
                last, late = stamp, late + 1
        t[1:] += np.timedelta64(late, "h")
        ordered = np.sort(t)
        return last, ordered, t.max(), t.argmin(), np.searchsorted(ordered, last), np.append(t, last), t[t > last]

    check(fn, stamps)


def test_the_calendar():
    def fn(days):
        return days.astype("M8[M]"), days.astype("M8[Y]").astype("M8[h]"), days.astype("M8[W]")

    days = np.arange("1599-12-01", "2001-03-02", dtype="M8[D]")
    assert_same(tensorc.compile(fn)(days), fn(days))


def test_records_are_views_of_their_fields():
    def fn(b):
        moment = 0.0
        for body in b:
            moment += body["mass"] * body["at"][1]
            body["id"] += 1
        b[0], b[1] = b[3], (9, 2.5, (3, 4), b["seen"][0])
        new = np.zeros(2, b.dtype)
        new["at"] += b[:2]["at"]
        return moment, b[np.argsort(-b["mass"])], np.concatenate([new, b[b["id"] > 3]]), b["mass"][1:], len(b), b

    check(fn, bodies)


@pytest.mark.parametrize(
    "fn, message",
    [
        (lambda b: b["name"], "the field 'name' is of dtype <U4"),
        (lambda b: np.sort(b), "`sort` of a structured array"),
        (lambda b: b[1:], "return a .copy()"),
    ],
)
def test_refusals(fn, message):
    with pytest.raises(UnsupportedError, match=message):
        tensorc.compile(fn)(np.zeros(3, [("name", "U4"), ("x", "f8")]))


def test_a_growing_list_holds_dates_and_durations():
    def fn(t):
        found = []
        for k, stamp in enumerate(t):
            if stamp > t[0]:
                found.append((stamp - t[0], t[: k + 1]))
            else:
                found.append((stamp.astype("M8[D]"), None))
        return found, found[-1]

    check(fn, stamps)


def test_a_growing_list_of_records_can_be_read_but_not_returned():
    def heavy(b):
        return [body for body in b if body["mass"] > 0.3]

    check(lambda b: sum(body["at"][1] * body["mass"] for body in heavy(b)), bodies)
    with pytest.raises(UnsupportedError, match="holds records"):
        tensorc.compile(heavy)(bodies(5))


def test_a_record_unpacks_into_its_fields():
    def fn(b):
        for _, mass, at, _ in b:
            at *= mass
        return len(b[0]), tuple(b[1])[:2]

    check(fn, bodies)


def test_a_date_may_be_made_on_one_path_only():
    def later(t):
        if t[0] > t[1]:
            gap = t[0] - t[1]
        return gap if t[0] > t[1] else None

    def queue(t):
        heap = []
        for k, stamp in enumerate(t[3:]):
            heapq.heappush(heap, (stamp, k))
        return heapq.heappop(heap), heap

    check(later, stamps)
    check(queue, stamps)
