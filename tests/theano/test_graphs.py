"""The orders in which graphs are searched, as Theano 1.0.5 gave them."""

import pytest

import tensorc.theano.tensor as T
from tensorc.theano.gof import graph


@pytest.mark.parametrize(
    ("outputs", "blocked", "ancestors", "inputs", "nodes"),
    [
        ("egk", "", "kbgqcdaep", "bcda", "qpegk"),
        ("egk", "q", "kbgqaep", "ba", "pegk"),
        ("ge", "", "epabqcdg", "abcd", "qgpe"),
        ("cp", "", "pabc", "abc", "p"),
        ("kpep", "", "pabeqcdk", "abcd", "kpqe"),
    ],
)
def test_the_orders_of_searches(outputs, blocked, ancestors, inputs, nodes):
    a, b, c, d = T.dvectors(*"abcd")
    p, q = a + b, c * d
    named = dict(zip("abcdpqegk", [a, b, c, d, p, q, p - q, q / a, T.exp(b)]))
    roots, blockers = [named[name] for name in outputs], [named[name] for name in blocked]
    assert graph.ancestors(roots, blockers) == [named[name] for name in ancestors]
    assert graph.inputs(roots, blockers) == [named[name] for name in inputs]
    assert graph.io_toposort(blockers, roots) == [named[name].owner for name in nodes]
