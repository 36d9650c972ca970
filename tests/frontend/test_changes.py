"""Changes to outside objects are made as the program made them, and touch nothing else."""

import collections
import copy
import linecache
import threading
import types

import numpy as np
import pytest

import tensorc

X = np.arange(4.0)


def during_the_run(fn, shared, meddle, *args):
    """Call `fn(shared, pause, ...)`. At its pause, another thread meddles."""
    turns = threading.Barrier(2)
    pause = tensorc.host(lambda: (turns.wait(60), turns.wait(60)))

    def other():
        turns.wait(60)
        meddle(shared)
        turns.wait(60)

    threading.Thread(target=other, daemon=True).start()
    tensorc.compile(fn)(shared, pause, *args)
    return shared


def run(statements):
    """A function of `c`, `pause`, `x` and `i`, with a source file."""
    name = f"<statements {statements}>"
    lines = ["def f(c, pause=None, x=None, i=None):\n", *(f"    {line}\n" for line in statements.split("\n"))]
    linecache.cache[name] = (0, None, lines, name)
    exec(compile("".join(lines), name, "exec"), names := {"np": np, "tensorc": tensorc})
    return names["f"]


def namespace():
    return types.SimpleNamespace(a=0, b=0)


DISJOINT = [
    (lambda: [0, 0, 0], "c[0] = x.sum()", "c[1] = 7"),
    (lambda: [0, 0, 0], "c[0] += x.sum()", "c[1] = 7"),
    (lambda: [0, 0, 0], "c[i] = len(list(c)) > 0", "c[0] = 7"),
    (lambda: [0, 0, 0], "c[:2] = 1, 2", "c[2] = 7"),
    (lambda: [0, 0, 0], "if x.sum() < 0:\n    c[0] = 1", "c[0] = 7"),
    (lambda: [0, 0, 0], "for v in x[x > 9]:\n    c[0] = v", "c[0] = 7"),
    (lambda: [[0], [0]], "c[0][0] = 1", "c[1][0] = 7"),
    (lambda: [1], "c.append(len(c) * 0)", "c.append(7)"),
    (lambda: [1], "c += [2, 3]", "c.append(7)"),
    (lambda: [1, 2, 3], "c.remove(3)", "c.remove(1)"),
    (lambda: [1, 2, 3], "c.pop(0)", "c.append(7)"),
    (lambda: [1, 2, 3], "del c[0]", "c[2] = 7"),
    (lambda: {"a": 0}, "c[i] = x.sum()", "c['b'] = 7"),
    (lambda: {"a": 0, "b": 0}, "c.update(a=c.pop('a') + 1)", "c['b'] = 7"),
    (lambda: {"a": 0, "b": 0}, "del c['a']", "del c['b']"),
    (lambda: {"a": 0, "b": 0}, "c |= {'a': 1}", "c['b'] = 7"),
    (lambda: collections.defaultdict(list), "c['a'].append(1)", "c['b'].append(7)"),
    (lambda: collections.defaultdict(list), "c['a'].append(x.sum())", "c['a'].append(7)"),
    (lambda: collections.defaultdict(set), "c['a'].add(len(c) * 0)", "c['a'].add(7)"),
    (dict, "c.setdefault('a', {})[i] = x.sum()", "c.setdefault('a', {})[0] = 7"),
    (dict, "c.setdefault('a', [None] * 3)[2] = x.sum()", "c.setdefault('a', [None] * 3)[0] = 7"),
    (dict, "c.setdefault('a', {}).setdefault('b', []).append(1)", "c['a'] = {'b': [7]}"),
    (dict, "c.setdefault('a', {})['b'] = [1]", "c['a'] = {'b': [7]}"),
    (dict, "c.setdefault('a', 1)", "c['a'] = 7"),
    (lambda: collections.Counter(a=1), "c.update('aab')\nc.subtract(b=i)", "c.update('ab')"),
    (lambda: collections.Counter(a=1), "c['a'] += i\nc['b'] += 1", "c.update('abc')"),
    (lambda: collections.defaultdict(int), "c['a'] += 1", "c['a'] += 7"),
    (lambda: [1.0], "for v in x:\n    c[0] -= v", "c[0] += 7"),
    (lambda: [1], "c[0] += 1\nc[0] = 5\nc[0] += 1", "c[0] += 7"),
    (namespace, "c.a += 1", "c.a += 7"),
    (lambda: collections.deque([1, 2]), "c.append(c.popleft())", "c.append(7)"),
    (lambda: {1}, "c.add(2)", "c.add(7)"),
    (lambda: {1, 2}, "c -= {2}", "c.add(7)"),
    (namespace, "c.a = x.sum()", "c.b = 7"),
    (namespace, "if x.sum() < 0:\n    c.a = 1", "c.a = 7"),
]


@pytest.mark.parametrize(("make", "mine", "theirs"), DISJOINT, ids=[case[1] for case in DISJOINT])
def test_what_another_thread_changes_meanwhile_stays(make, mine, theirs):
    expected = make()
    run(theirs)(expected)
    run(mine)(expected, None, X, 2)
    assert during_the_run(run(f"{mine}\npause()"), make(), run(theirs), X, 2) == expected


def test_an_item_that_two_threads_pop_is_an_error():
    with pytest.raises(RuntimeError, match="`c` changed while compiled code used an item that it popped"):
        during_the_run(run("c.pop(0)\npause()"), [1, 2], run("c.pop(0)"))


def test_an_array_that_two_threads_make_for_one_key_is_an_error():
    mine = run("c.setdefault('a', np.zeros(2))[0] = 1\npause()")
    with pytest.raises(RuntimeError, match="another thread made the key 'a'"):
        during_the_run(mine, {}, run("c['a'] = np.ones(2)"))


@pytest.mark.parametrize("results", [[None] * 40, {}], ids=["list", "dict"])
def test_a_slot_is_written_whatever_the_others_hold(results):
    compiled = tensorc.compile(run("c[i] = x.sum() * i"))
    for i in range(40):
        compiled(results, None, X, i)
    assert [results[i] for i in range(40)] == [6 * i for i in range(40)]
    assert compiled.compilations == 1


def test_a_position_beyond_the_list_changes_nothing():
    compiled, results = tensorc.compile(run("c[0] = 1\nc[i] = 2")), [0, 0, 0]
    for i in (1, -1):
        compiled([0, 0, 0], None, None, i)
    for i in (3, -4):
        with pytest.raises(IndexError):
            compiled(results, None, None, i)
    assert results == [0, 0, 0]


class Doubling(list):
    def append(self, item):
        super().append(2 * item)


class Counting(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value + 1)


IN_ORDER = [
    (Doubling([1]), "c.append(i)\nreturn c[1]"),
    (Counting(), "c['a'] = i\nc['b'] = c['a']"),
    ([1, 2, 3], "c[i] = 5\nc.insert(0, c[i])\nc[0] += c.pop()\nc.reverse()\nreturn c[i], len(c)"),
    ([1, 2, 3], "c.append(4)\nc[-1] = c[0]\nc[i] = 9\nc *= 2\ndel c[::3]\nc.sort()\nreturn list(c)"),
    ([1, 2, 3], "c[i] = 7\nc[-1] += 1\nreturn c[i], c[1], c[-1]"),
    ([1, 2, 3], "if x[i] > 1:\n    c[0] = 5\n    c[1] = sum(c)\nc.append(c[0])\nc[0] += 1"),
    ([1, 2, 3], "for v in x[:i]:\n    c[0] += v\nreturn c[0]"),
    ([1], "more = [2]\nc.extend(more)\nc.append(more)\nmore.append(3)"),
    ([(1, 2), (3, 4)], "c[0] = c[1]\nc.append(c[0])\nreturn c.pop(0), c.pop()"),
    ([1], "c.clear()\nc.append(2)\nreturn c[0]"),
    ([1], "tensorc.grad(lambda x, c: (c.append(2), x.sum())[1])(x, c)"),
    ({"a": 1, "b": 2}, "c['z'] = 0\ndel c['a']\nc['a'] = c.pop('b')\nreturn 'b' in c, c.pop('b', 3), list(c)"),
    ({"a": 1}, "c[i] = 2\nc[0, i] = 3\nc.setdefault(i, 4)\nreturn c.popitem(), len(c), c.get(1)"),
    ({"a": 1}, "c[f'k{i}'] = 2\nc['a'] += 1\nreturn len(c)"),
    (collections.OrderedDict(a=1, b=2), "c['c'] = 3\nc.move_to_end('c', last=False)\nreturn c.popitem(last=False)"),
    (collections.deque([1, 2], 3), "c.extend([3, 4])\nc[0] = i\nc.rotate(1)\nc.appendleft(c.pop())\nreturn c[0]"),
    ({1, 2}, "other = {2}\nc ^= other\nother.add(1)\nc.add(3)\nc.discard(1)\nreturn 1 in c, c.pop()"),
    (collections.Counter(a=1), "c.update({'a': i}, b=2)\nc['z'] += 1\nc.update(['z'])\nreturn c['a'], c['z']"),
    (collections.defaultdict(list), "c['a'].append(1)\ndel c['a']\nc['a'].append(i)\nreturn len(c), c['b']"),
    (namespace(), "if x[i] > 1:\n    c.new = i"),
]


@pytest.mark.parametrize(("start", "statements"), IN_ORDER, ids=[case[1] for case in IN_ORDER])
def test_reads_see_earlier_changes_and_the_object_ends_as_in_python(start, statements):
    plain = run(statements)
    compiled = tensorc.compile(plain)
    for i in (0, 2, 1, -1):
        expected, got = copy.deepcopy(start), copy.deepcopy(start)
        assert compiled(got, None, X, i) == plain(expected, None, X, i)
        assert got == expected and (not isinstance(got, dict) or list(got) == list(expected))


def test_a_saved_program_changes_its_arguments(tmp_path):
    fn = run("c[0] = c.pop()\nif x.sum() > 0:\n    c[1] = 5\nc.append(x.max())")
    tensorc.compile(fn).lower([1.0, 2.0, 3.0], None, X).save(tmp_path / "f")
    tensorc.load(tmp_path / "f")(given := [1.0, 2.0, 4.0], None, X)
    assert given == [4, 5, 3]
