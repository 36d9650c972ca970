"""What we promise beyond Theano's results."""

import numpy as np
import pytest

import tensorc.theano.tensor as T
from tensorc import theano
from tests.scripts import python


def test_any_sizes_cost_three_compilations():
    x, k = T.dmatrix(), T.iscalar()
    f = theano.function([x, k], T.set_subtensor(x[:k], 0).sum(axis=0))
    for n in range(2, 40):
        np.testing.assert_array_equal(f(np.ones((n, n + 3)), n // 2), np.full(n + 3, n - n // 2))
    assert f._compiled.compilations <= 3


def test_a_sparse_step_is_in_place_and_builds_nothing_large():
    table, squares, rows = theano.shared(np.ones((5000, 8))), theano.shared(np.zeros((5000, 8))), T.lvector()
    picked = table[rows]
    g = T.grad((picked**2).sum(), picked)
    total = squares[rows] + g**2
    updates = {squares: T.set_subtensor(squares[rows], total), table: T.inc_subtensor(picked, -0.5 * g / T.sqrt(total))}
    step, memory = theano.function([rows], [], updates=updates), table.get_value(borrow=True)
    step([3, 7])
    assert table.get_value(borrow=True) is memory and memory[[2, 3], 0].tolist() == [1, 0.5]
    report = step._compiled.lower(*step._arguments([[3, 7]], {})).explain()
    assert report.copies == 0 and report.temporary_bytes < 1000


def test_a_call_that_raises_changes_no_shared_variable():
    a, b, i = theano.shared(np.zeros(4)), theano.shared(np.zeros(4)), T.lvector()
    f = theano.function([i], [], updates=[(a, a + 1), (b, T.inc_subtensor(b[i], 1))])
    with pytest.raises(IndexError):
        f([1, 9])
    assert not a.get_value().any() and not b.get_value().any()


def test_a_graph_five_thousand_deep():
    y = x = T.dvector()
    for _ in range(2500):
        y = abs(y) + 0.25
    assert theano.function([x], y)(np.array([0.0, -1.0, 2.0])).tolist() == [625, 626, 627]


@pytest.mark.long
def test_a_graph_five_thousand_deep_with_much_code_for_each_node():
    y = x = T.dvector()
    for _ in range(2500):
        y = T.sin(y) + 0.25
    expected = np.zeros(3)
    for _ in range(2500):
        expected = np.sin(expected) + 0.25
    np.testing.assert_allclose(theano.function([x], y)(np.zeros(3)), expected)


def test_logs_of_softmax_and_sigmoid_stay_finite():
    x = T.dmatrix()
    logs = [T.log(T.nnet.softmax(x)), T.log(T.nnet.sigmoid(x))]
    f = theano.function([x], [*logs, T.grad(logs[0][0, 0] + logs[1][0, 0], x)])
    np.testing.assert_allclose(f([[-900.0, 900.0]]), [[[-1800, 0]], [[-900, 0]], [[2, -1]]])


def test_printing(capsys, tmp_path):
    x = T.dvector("x")
    f = theano.function([x], theano.printing.Print("seen")(T.log(1 + x)))
    theano.printing.debugprint(f)
    f([0.0])
    printed = capsys.readouterr().out
    assert "log1p" in printed and "seen __str__ = [0.]" in printed
    theano.printing.pydotprint(f, tmp_path / "graph.dot", format="dot")
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")


def test_a_missing_name_is_named():
    with pytest.raises(AttributeError, match=r"theano\.tensor\.nnet\.h_softmax is not part of"):
        T.nnet.h_softmax  # noqa: B018


def test_install_and_flags():
    text = "import tensorc.theano as t; t.install(); import theano.tensor as T; print(T.vector().dtype, T is t.tensor)"
    assert python("-c", text, THEANO_FLAGS="floatX=float32") == "float32 True\n"
