"""A traceback goes through the user's functions to the line that failed, and shows none of ours."""

import traceback

import numpy as np
import pytest

import tensorc
from tests.scripts import python, script


def add(x, y):
    return x + y


def pick(x, y):
    return x[y[0]]


def complain(x, y):
    if x[0] > 0:
        raise ValueError(f"{x[0]} is positive")


def refused(x, y):
    return open("notes.txt")


def outer(helper, x, y):
    helper(-x, y[:1] * 0) if helper is pick else None
    return helper(x, y)


def lines_of(call, *args):
    with pytest.raises(Exception) as caught:
        call(*args)
    return [(frame.name, frame.line) for frame in traceback.extract_tb(caught.tb)[1:]]


@pytest.mark.parametrize("helper", [add, pick, complain])
def test_it_is_pythons_own_whether_tracing_or_the_run_finds_the_error(helper):
    compiled, args = tensorc.compile(outer), (helper, np.ones(3), np.arange(4) + 7)
    assert lines_of(compiled, *args) == lines_of(compiled, *args) == lines_of(outer, *args)


def test_sizes_that_are_left_open_fail_in_the_same_way():
    compiled = tensorc.compile(outer)
    for n in (2, 5):
        compiled(add, np.ones(n), np.ones(n))
    assert lines_of(compiled, add, np.ones(3), np.ones(4)) == lines_of(outer, add, np.ones(3), np.ones(4))


@pytest.mark.parametrize("member", ["__call__", "lower", "profile"])
def test_a_refusal_ends_at_its_line(member):
    call = getattr(tensorc.compile(outer), member)
    assert lines_of(call, refused, 1, 2) == [("outer", "return helper(x, y)"), ("refused", 'return open("notes.txt")')]


def test_a_host_function_keeps_its_frames():
    def lookup(key):
        return {}[key]

    found = lines_of(tensorc.compile(lambda x: tensorc.host(lookup)(x[0])), np.ones(1))
    assert [name for name, _ in found if name in ("<lambda>", "lookup")] == ["<lambda>", "lookup"] and len(found) < 5


def test_python_prints_it_and_the_disk_cache_follows_a_caller_that_has_moved(tmp_path):
    (tmp_path / "helpers.py").write_text("def pick(x, k):\n    return x[k[0]]\n")
    text = """
        import sys
        from helpers import pick

        @tensorc.compile
        def first(x, k):%s
            return pick(x, k)
        try:
            first(np.ones(2), np.array([5]))
        except IndexError:
            sys.stderr = sys.stdout
            sys.excepthook(*sys.exc_info())
    """
    for gap, line in [("", 9), ("\n", 10), ("\n", 10)]:
        printed = python(script(tmp_path, text % gap))
        assert printed.count('File "') == 3 and f"line {line}, in first\n    return pick(x, k)\n" in printed
