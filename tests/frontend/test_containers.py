"""Containers that live at run time. One program does what its input says, so each seed costs no compilation."""

import bisect
import copy
import heapq
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import tensorc
from tensorc.ir import Store, interpret
from tensorc.passes import run
from tests.conformance import assert_matches_numpy
from tests.interpreted import Interpreted
from tests.numpy_api.harness import for_any_size

long = pytest.mark.long


def on_a_list(steps):
    items, log = [], []
    alias = items
    for what, a, b in steps:
        try:
            if what < 3:
                alias.append((a, b / 2))
            elif what == 3:
                log.append(items.pop(a - 4))
            elif what == 4:
                items.insert(a - 4, (b, 0.5))
            elif what == 5:
                items[a - 4] = (b, None)
            elif what == 6:
                log.append(items[a : b - 3 : 2])
        except IndexError:
            log.append("missing")
    return items, log


def on_slices(steps):
    items, log = [1, 2], []
    for what, a, b in steps:
        try:
            if what == 0:
                items += [a, b] * (a % 3)
            elif what == 1:
                items[a - 4 : b] = items[:2]
            elif what == 2:
                del items[a :: b + 1]
            elif what == 3:
                items.remove(a)
            elif what == 4:
                items.sort(key=lambda v: v % 3, reverse=True)
            elif what == 5:
                bisect.insort(items, a)
            elif what == 6:
                items = items[::-1] + [b]
            log.append((items.count(a), b in items, items < [a, b], items.index(b)))
        except ValueError:
            log.append(None)
    return items, log


def on_a_deque(steps):
    items, log = deque(maxlen=9), []
    for what, a, b in steps:
        if what < 2:
            items.append(a)
        elif what < 4:
            items.appendleft(b)
        elif what == 4:
            items.rotate(a - 4)
        elif items:
            log.append(items.pop() if what == 5 else items.popleft() if what == 6 else items[-1])
    return items, log


def on_a_heap(steps):
    heap, log = [], []
    for what, a, b in steps:
        if what < 4:
            heapq.heappush(heap, (a / 2, "late" if b % 2 else "early", b))
        elif what == 4:
            log.append(heapq.heappushpop(heap, (a / 2, "now", b)))
        elif heap:
            log.append(heapq.heappop(heap))
    return heap, log


def on_a_dict(steps):
    table, log = {}, []
    for what, a, b in steps:
        try:
            if what < 4:
                table[a, b % 4] = len(log)
            else:
                log.append(table.pop((a, b % 4)) if what < 7 else table.popitem())
        except KeyError:
            log.append(None)
    return table, log, list(table.values())


def on_a_set(steps):
    members, log = set(), []
    for what, a, b in steps:
        key = (a - 3) * 64 + b if b % 4 else (a - 3) / 3
        if what < 5:
            members.add(key)
        elif what < 7:
            members.discard(key)
        elif members:
            log.append(members.pop())
    return list(members), log


def on_sets(steps):
    odd, even = {(a, b) for what, a, b in steps if what % 2}, {(a, b) for what, a, b in steps if what == 2}
    even |= {(a, b) for what, a, b in steps[:9]}
    made = [list(x) for x in (odd | even, odd & even, odd - even, odd ^ even, odd.copy())]
    odd -= even
    return made, even <= odd, list(odd), odd


def on_nested(steps):
    groups, rows, row = defaultdict(list), [], []
    for what, a, b in steps:
        row.append(b)
        if what == 0:
            rows.append(row)
            row = groups[a]
        elif what == 1 and rows:
            rows[a % len(rows)].pop()
            rows[a % len(rows)].append(-1)
    return groups, rows, [row is other for other in rows]


def on_counts(steps):
    recent = OrderedDict()
    for _, a, _ in steps:
        recent[a] = recent.get(a, 0) + 1
        recent.move_to_end(a)
        if len(recent) > 4:
            recent.popitem(last=False)
    return recent, Counter(b for _, _, b in steps).most_common(3)


@pytest.mark.parametrize(
    "fn",
    [on_a_heap, on_a_dict, on_a_deque]
    + [pytest.param(fn, marks=long) for fn in (on_a_list, on_slices, on_a_set, on_sets, on_nested, on_counts)],
)
def test_random_operations_do_what_pythons_do(fn):
    compiled = tensorc.compile(fn)
    for seed in range(60):
        steps = np.random.default_rng(seed).integers(0, 8, (150, 3))
        assert compiled(steps) == fn(steps), seed
    assert compiled.compilations == 1


def test_a_loop_that_appends_is_one_loop_with_a_gradient():
    def loss(state, steps):
        states = [state]
        for _ in range(steps):
            states.append(np.sin(states[-1]))
        return np.stack(states).sum()

    x, slope = np.array([0.5, 1.0]), tensorc.grad(loss)
    for steps in (20, 21, 20_000):
        state, factor, expected = x, np.ones(2), np.ones(2)
        for _ in range(steps):
            state, factor = np.sin(state), factor * np.cos(state)
            expected += factor
        np.testing.assert_allclose(slope(x, steps), expected)
    assert slope.compilations == 2


def test_an_array_of_a_list_has_the_dtype_of_the_items_that_it_got():
    def kept(x):
        found = []
        for i, v in enumerate(x):
            if v > 2:
                found.append(v)
            elif v > 0:
                found.append(i)
        return np.array(found), found

    for x in ([-1, -1, -1], [1, -1, 1], [3, -1, -1], [3, 1, -1]):
        assert_matches_numpy(kept, np.array(x, np.float32))


def test_arrays_of_different_lengths_are_kept():
    def parts(labels):
        found = [np.flatnonzero(labels == k) for k in range(labels.max() + 1)]
        return found, np.concatenate(found)

    assert_matches_numpy(parts, np.array([3, 0, 3, 1, 0, 3]))


def test_a_write_to_an_appended_array_is_seen_or_refused():
    def states(x, limit):
        kept = []
        for _ in range(20):
            kept.append(x)
            x += 1
            if limit is not None and x[0] > limit:
                break
        return np.array(kept)

    assert_matches_numpy(states, np.zeros(2), None)
    with pytest.raises(tensorc.UnsupportedError, match=r"(?s)put a \.copy\(\) in the container.*x \+= 1"):
        tensorc.compile(states)(np.zeros(2), 3.0)


def test_an_array_is_one_object_wherever_it_is_returned():
    def halve(x):
        path = [x]
        while x[0] > 1:
            if x[0] != 4:
                x = x / 2
            path.append(x)
            if x[0] == 4 and len(path) > 2:
                x = x - 1
        return x, path, path[1]

    last, path, second = tensorc.compile(halve)(start := np.array([8.0, 1.0]))
    assert [x[0] for x in path] == [8, 4, 4, 1.5, 0.75]
    assert path[0] is start and path[1] is path[2] is second and path[-1] is last and path[-2] is not last


def test_a_loop_sees_what_it_appends_to_its_own_list():
    def reached(following):
        order = [0]
        for node in order:
            if following[node] not in order:
                order.append(following[node])
        return order

    assert tensorc.compile(reached)(np.array([2, 0, 3, 1, 4])) == [0, 2, 3, 1]


@long
def test_a_dict_that_changes_size_in_a_loop_over_it_raises():
    def grow(x):
        table = {v: 0 for v in x}
        for key in table:
            table[key + 1] = 1

    with pytest.raises(RuntimeError, match="changed size"):
        tensorc.compile(grow)(np.arange(20))


def test_containers_from_outside_are_read_and_changed_on_each_call():
    def step(state, neighbours, x):
        for node in x:
            for other in neighbours[node]:
                heapq.heappush(state.queue, other)
            if node:
                state.log.append(node / 2)

    compiled, ours = tensorc.compile(step), SimpleNamespace(queue=[5], log=["start"])
    theirs, queue = copy.deepcopy(ours), ours.queue
    for neighbours in ([[1, 2], [], [0]], [[], [7, 3], [4]]):
        compiled(ours, neighbours, np.array([2, 0, 1]))
        step(theirs, neighbours, np.array([2, 0, 1]))
    assert ours == theirs and ours.queue is queue


def test_a_container_from_outside_is_not_changed_through_a_copy():
    def link(neighbours, x):
        neighbours[x[0]].append(1)

    with pytest.raises(tensorc.UnsupportedError, match="neighbours"):
        tensorc.compile(link)([[0], [1]], np.array([1]))


@long
def test_containers_work_on_the_gpu(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    steps = np.random.default_rng(0).integers(0, 8, (30, 3))
    assert tensorc.compile(on_a_dict, target="cuda")(steps) == on_a_dict(steps)


def test_numbas_containers_cast_to_their_types():
    numba = pytest.importorskip("numba")

    def totals(rows):
        found = numba.typed.Dict.empty(numba.int64, numba.float32)
        for row in rows:
            found[len(row)] = found.get(len(row), 0) + row.sum()
        return found

    found = tensorc.compile(totals)(numba.typed.List([np.ones(2), np.full(3, 0.1), np.ones(2)]))
    assert type(found) is numba.typed.Dict and dict(found) == {2: 4, 3: float(np.float32(0.1 * 3))}


def test_nothing_is_removed_from_a_set_that_is_always_empty():
    def remove_all(x):
        members = set()
        for v in x:
            members.discard(v)
        return members

    assert tensorc.compile(remove_all)(np.arange(20)) == set()


def test_views_in_a_list_are_returned_as_views():
    def parts(x):
        rows, own, windows = [], x + 1, []
        for i in range(len(x)):
            if x[i, 0] > 0:
                rows.append(x[i, ::-2])
                windows.append(own[i : i + 2])
        return rows, [row[1:] for row in rows], windows, windows[0].ravel(), np.stack(rows), own

    compiled = tensorc.compile(parts)
    for x in (np.arange(12.0).reshape(4, 3), np.arange(40.0).reshape(8, 5).T):
        got, want = compiled(x), parts(x)
        np.testing.assert_equal(got, want)
        for found in (got, want):
            found[0][0][0], found[1][1][0], found[2][0][1] = -1, -2, -3
            assert np.shares_memory(found[0][0], x) and np.shares_memory(found[1][1], x)
        np.testing.assert_equal((got[:3], got[-1]), (want[:3], want[-1]))


def test_views_of_an_array_that_a_loop_makes_share_its_memory():
    def overlapping(x):
        found = []
        for row in x:
            if row[0] > 0:
                own = row + 1
                found.append((own[:2], own[1:]))
        return found

    found = tensorc.compile(overlapping)(x := np.arange(9.0).reshape(3, 3))
    np.testing.assert_equal(found, overlapping(x))
    assert np.shares_memory(*found[0]) and not np.shares_memory(found[0][0], found[1][0])


def test_what_is_within_an_argument_is_not_returned_as_a_copy():
    rows, at = [[0], [1, 2]], np.array([1])
    assert tensorc.compile(lambda rows, at: rows[at[0]].copy())(rows, at) == [1, 2]
    arrays = [np.ones(k % 3) for k in range(200)]
    found = tensorc.compile(lambda arrays, at: [(arrays[i], arrays[i + 1][1:]) for i in at if i])(arrays, at)
    assert found[0][0] is arrays[1] and np.shares_memory(found[0][1], arrays[2])
    with pytest.raises(tensorc.UnsupportedError, match="within `rows`"):
        tensorc.compile(lambda rows, at: [rows[i] for i in at if i])(rows * 100, at)


def test_a_nan_that_python_would_find_by_identity_is_refused():
    def found(x):
        items = [v for v in x if v != 0]
        return items[0] in items, items == items

    compiled = tensorc.compile(found)
    assert compiled(np.arange(20.0)) == (True, True)
    with pytest.raises(tensorc.UnsupportedError, match="two NaNs"):
        compiled(np.full(20, np.nan))


def test_a_set_has_cpythons_order_when_copied_or_returned():
    def gather(x):
        members = {v for v in x}
        return members, list(members.copy())

    compiled = tensorc.compile(gather)
    for seed in range(40):
        x = np.random.default_rng(seed).integers(0, 200, 20 + seed)
        assert list(map(list, compiled(x))) == list(map(list, gather(x))), seed


def test_an_inner_container_that_was_never_made_is_not_looked_up():
    def fn(x):
        groups = {}
        for v in x:
            if v > 0:
                groups.setdefault(v % 3, []).append(v)
        return groups.get(1)

    compiled = tensorc.compile(fn)
    for x in (np.arange(20), -np.arange(30), np.arange(0)):
        assert compiled(x) == fn(x)


def test_arguments_that_only_pythons_method_takes_are_refused():
    def fn(x):
        recent = OrderedDict()
        for v in x:
            recent[v] = 1
        recent.move_to_end(3, last=False)

    with pytest.raises(tensorc.UnsupportedError, match="with these arguments"):
        tensorc.compile(fn)(np.arange(20))


def test_a_refusal_names_the_method_though_unrolling_fails_too():
    with pytest.raises(tensorc.UnsupportedError, match="intersection"):
        tensorc.compile(lambda x: set(x).intersection({1}, {2}))(np.arange(20))


def test_appending_what_an_item_gave_does_not_copy_the_other_items():
    def fn(x, n):
        items = [x]
        for i in range(n):
            items.append(items[-1][:1].repeat(1 + i % 3) + 1)
        return items[-1]

    lowered, stores = Interpreted(fn).through(lambda traced: run(traced)["lower"]), []
    for n in np.array([20, 200]):
        with mock.patch.object(Store, "evaluate", autospec=True, side_effect=Store.evaluate) as counted:
            np.testing.assert_array_equal(lowered(np.ones(2), n), fn(np.ones(2), n))
        stores.append(counted.call_count)
    assert 0 < stores[1] < 15 * stores[0]


def steps_kept(u, n, limit):
    history = [u + 0]
    for _ in range(n):
        u = u + 1
        history.append(u)
        if u[0] > limit:
            break
    return np.array(history)


def all_steps_kept(u, n):
    history = []
    for _ in range(n):
        history.append(u := u + 1)
    return np.stack(history), history[-2], np.stack(history)


def test_room_is_made_for_what_a_counted_loop_will_add_even_if_it_stops_early():
    stopping, whole = for_any_size(steps_kept), for_any_size(all_steps_kept)
    for n, limit in [(0, 9.0), (50, 99.0), (50, 20.0), (10**15, 70.0)]:
        np.testing.assert_equal(stopping(np.zeros(300), n, limit), steps_kept(np.zeros(300), n, limit))
    for n in (2, 3, 40, 99):
        np.testing.assert_equal(got := whole(np.zeros(3), n), all_steps_kept(np.zeros(3), n))
        assert not any(np.shares_memory(got[0], other) for other in got[1:])


def test_a_list_that_is_stacked_is_written_once():
    def kept(u):
        history = []
        for _ in range(50):
            history.append(u := u + 1)
        return np.array(history)

    u, written = np.zeros(7), []
    loops = run(tensorc.compile(kept).lower(u)._traced.function)["loops"]
    store = Store.evaluate
    with mock.patch.object(Store, "evaluate", lambda op, frame: written.append(op.array.rank) or store(op, frame)):
        np.testing.assert_equal(interpret(loops, [u]), [kept(u)])
    assert written.count(2) == 50 * 7
