"""What a loop's gradient keeps, and loops of products, which become array operations first."""

import random
import runpy

import numpy as np
import pytest

import tensorc

rng = np.random.default_rng(0)


def kept(fn, *args, argnums=0):
    return tensorc.grad(fn, argnums).lower(*args).explain().temporary_bytes


def test_a_solver_keeps_its_state_and_not_each_step_on_the_way():
    def f(h):
        q = h - 1
        for _ in range(200):
            speed, flux = np.abs(q / h) + np.sqrt(h), q * q / h + h * h / 2
            push = flux + np.roll(flux, 1) - speed * (q - np.roll(q, 1))
            h, q = h + 0.01 * speed * (q - np.roll(q, -1)), q + 0.01 * (push - np.roll(push, -1))
        return (q * q).sum()

    h = 1 + 0.1 * rng.random(500)
    assert kept(f, h) <= 2.2 * 200 * h.nbytes
    tensorc.check_grad(f, h[:9].copy())


def test_elimination_keeps_its_pivots_and_not_all_that_it_overwrites():
    def f(a):
        a = a.copy()
        for k in range(len(a) - 1):
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k] / a[k, k], a[k, k + 1 :])
        return np.log(np.diag(a)).sum()

    a = np.eye(60) + rng.random((60, 60)) / 60
    gradient = tensorc.grad(f)
    np.testing.assert_allclose(gradient(a), np.linalg.inv(a).T, atol=1e-12)
    pushes = [line for line in gradient.lower(a).ir("simplify").splitlines() if "set_subtensor %tape" in line]
    assert pushes and not any("i1" in line for line in pushes)


def test_an_array_that_grows_evenly_has_a_tape_of_the_right_size_at_once():
    def f(x):
        for _ in range(30):
            x = np.sin(np.append(x, x.mean()))
        return x.sum()

    assert " if " not in tensorc.grad(f).lower(np.ones(70)).ir("simplify")
    for n in (70, 65, 3):
        tensorc.check_grad(f, rng.random(n))


def test_a_product_that_is_written_over_its_operand_is_never_stored_whole():
    def f(matrix, cube):
        cube = cube.copy()
        cube[:] = (cube.reshape(6, 6, 1, 40) @ matrix).reshape(6, 6, 40)
        return (cube * cube).sum()

    matrix, cube = rng.random((40, 40)), rng.random((6, 6, 40))
    assert kept(f, matrix, cube) <= 6 * cube.nbytes
    tensorc.check_grad(f, matrix, cube)


def test_a_product_by_loops_has_no_loop_in_its_gradient():
    def f(a, b):
        c = np.zeros((len(a), b.shape[1]))
        for i in range(len(a)):
            for j in range(b.shape[1]):
                total = 0.0
                for k in range(len(b)):
                    total += a[i, k] * b[k, j]
                c[i, j] = total
        return (c * c).sum()

    a, b = rng.random((7, 9)), rng.random((9, 8))
    gradient = tensorc.grad(f)
    assert " loop " not in gradient.lower(a, b).ir("simplify")
    for rows, inner in ((7, 9), (5, 3), (2, 0), (0, 4)):
        x, y = a[:rows, :inner].copy(), b[:inner].copy()
        np.testing.assert_allclose(gradient(x, y), 2 * x @ y @ y.T)
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        gradient(a[:, :3].copy(), b)


def test_a_loop_that_never_runs_needs_no_tape():
    def f(x):
        y = x[-2::-2].copy()
        for _ in range(1, len(y)):
            y[:-1] *= y[1:]
        return (y * y).sum() + x.sum()

    gradient = tensorc.grad(f)
    for n in (7, 9, 8):
        gradient(np.ones(n))
    assert gradient(np.ones(1)).tolist() == [1] and gradient(np.ones(0)).size == 0


def test_lengths_that_data_decide_may_broadcast():
    def f(x, n, m):
        return np.sin(x[:n] * x[3 : 3 + m][: int(x[0] * 100)]).sum()

    x = rng.uniform(0.5, 1, 9)
    for n, m in ((4, 4), (1, 5), (5, 1), (1, 1), (1, 0), (0, 1)):
        tensorc.check_grad(lambda x, n, m: f(x, n[0], m[0]), x, np.array([n]), np.array([m]))


def random_nest(r):
    """Products and sums in up to three loops, whose iterations may or may not be independent."""

    def element(names, arrays):
        return "{}[{}, {}]".format(r.choice(arrays), *(r.choice([*names * 4, f"{names[-1]} + 1", "0"]) for _ in "ij"))

    def term(names):
        a, b = element(names, "aabc"), element(names, "bbad")
        return r.choice([f"{a} * {b}", f"{a} * {b}", f"0.5 * {a} * {b}", f"({a} - {b})", f"{a} / (3 + {b} * {b})"])

    def statement(names):
        last = names[-1]
        row = f"c[{names[0]}, :n] += a[{r.choice(names)}, {last}] * {r.choice('bbc')}[{last}, :n]"
        update = f"{element(names, 'cccd')} {r.choice(['+=', '+=', '-=', '='])} {term(names)}"
        return r.choice([update, update, update, f"s += {term(names)}", row])

    def block(names, depth):
        lines = [statement(names)] if names and (not depth or r.random() < 0.2) else []
        if depth:
            name, bounds = "ijk"[len(names)], ["n", "n", "m", *names, *(f"{v} + 1, n" for v in names)]
            lines += [f"for {name} in range({r.choice(bounds)}):", *block([*names, name], depth - 1)]
        return ["    " + line for line in lines + [statement(names) for _ in range(bool(names) and r.random() < 0.25)]]

    head = ["def f(a, b, n, m):", "    c, d, s = a * b, a + b, a[0, 0]"]
    return "\n".join([*head, *block([], r.randint(1, 3)), "    return (c * a + d * d).sum() + s * s, (c, d, s)\n"])


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(k, marks=pytest.mark.long) for k in range(8, 200))])
def test_random_nests(seed, tmp_path):
    """The values are NumPy's to the bit. An imaginary step gives the slope, with no cancellation."""
    (tmp_path / "nest.py").write_text(source := random_nest(random.Random(seed)))
    f = runpy.run_path(str(tmp_path / "nest.py"))["f"]
    gradient, data = tensorc.grad(f, (0, 1), has_aux=True), np.random.default_rng(seed)
    for side, n, m in ((7, 6, 4), (5, 3, 0), (4, 0, 3)):
        a, b, da, db = data.uniform(-0.5, 0.5, (4, side, side))
        (ga, gb), values = gradient(a, b, n, m)
        np.testing.assert_equal(values, f(a, b, n, m)[1], source)
        slope = f(a + 1e-30j * da, b + 1e-30j * db, n, m)[0].imag * 1e30
        assert (ga * da + gb * db).sum() == pytest.approx(slope, rel=1e-9, abs=1e-12), source
