"""The examples run, and get the answers they claim."""

import gzip
import re

import numpy as np
import pytest

from tests.conformance import assert_matches_numpy
from tests.scripts import ROOT


def test_digits_are_prepared_as_in_numpy():
    from examples import digits

    images, labels = digits.load()
    assert_matches_numpy(digits.prepare, images, images.mean(axis=0))
    assert_matches_numpy(digits.one_hot, labels, tol="exact")


def test_digits_are_learnt_as_in_numpy(capsys):
    from examples import digits

    digits.main(["--epochs", "5", "--explain"])
    printed = capsys.readouterr().out
    assert "made of train_step" in printed
    ending = [line.split()[0] for line in printed.splitlines()[-5:]]
    assert ending == ["Held-out", "Agreement", "Plain", "tensorc", "Speed-up"]
    assert float(re.search(r"accuracy +([\d.]+)%", printed)[1]) >= 95
    assert "397 of 397 predictions" in printed
    assert float(re.search(r"weights within (\S+)", printed)[1]) < 1e-3


def test_cavity_flow_matches_numpy_and_saves_a_picture(tmp_path, capsys):
    from examples import cavity_flow

    picture = tmp_path / "flow.png"
    cavity_flow.main(["--cells", "16", "--time", "0.5", "--output", str(picture)])
    assert float(re.search(r"difference +(\S+)", capsys.readouterr().out)[1]) < 1e-12
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_cavity_flow_turns_one_vortex_and_conserves_mass():
    from examples import cavity_flow

    u, v = cavity_flow.solve(16, 100.0, 15.0)
    assert u[-1, 8] > 0 > u[7, 8]
    assert v[8, 2] > 0 > v[8, -3]
    assert np.abs(u.sum(axis=0)).max() < 1e-3


def accuracy(capsys):
    return float(re.search(r"accuracy ([\d.]+)%", capsys.readouterr().out)[1])


@pytest.mark.long
def test_lenet_learns_mnist_and_plots_its_loss(tmp_path, capsys):
    from examples import lenet

    lenet.main(["--output", str(tmp_path / "loss.png")])
    assert accuracy(capsys) >= 96 and (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_lenet_reads_idx_files(tmp_path):
    from examples import lenet

    images = np.random.default_rng(0).integers(0, 256, (3, 28, 28), np.uint8)
    contents = (
        b"\0\0\x08\x03" + np.array(images.shape, ">i4").tobytes() + images.tobytes(),
        b"\0\0\x08\x01\0\0\0\x03741",
    )
    for kind, content in zip(("images-idx3", "labels-idx1"), contents):
        (tmp_path / f"train-{kind}-ubyte").write_bytes(content)
        (tmp_path / f"t10k-{kind}-ubyte.gz").write_bytes(gzip.compress(content))
    loaded = lenet.load(tmp_path)
    np.testing.assert_allclose([loaded[0][:, 0], loaded[2][:, 0]], [images / 255] * 2, rtol=1e-6)
    assert loaded[1].tolist() == loaded[3].tolist() == list(b"741")
    (tmp_path / "train-images-idx3-ubyte").write_bytes(contents[0][:-5])
    with pytest.raises(ValueError, match="header promises 2352"):
        lenet.load(tmp_path)


@pytest.mark.long
def test_lenet_in_theanos_style(capsys):
    from examples import theano_lenet

    theano_lenet.main(["--epochs", "4"])
    assert accuracy(capsys) >= 92


def test_both_lenets_learn_two_kinds_of_stripes(tmp_path, capsys, monkeypatch):
    from examples import lenet, theano_lenet

    labels = np.arange(2 * lenet.BATCH) % 2
    stripes = np.broadcast_to(np.arange(28) % 4 < 2, (28, 28))
    images = np.float32([stripes, stripes.T])[labels, None]
    monkeypatch.setattr(lenet, "load", lambda folder=None: (images, labels, images[:10], labels[:10]))
    monkeypatch.setattr(theano_lenet.timeit, "timeit", lambda step, number: float(step()))
    lenet.main(["--epochs", "5", "--output", str(tmp_path / "loss.png")])
    assert accuracy(capsys) == 100 and (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    theano_lenet.main(["--epochs", "5"])
    assert accuracy(capsys) == 100


def test_the_conductivity_is_recovered(capsys):
    from examples import inverse_heat

    inverse_heat.main(["--conductivity", "0.15"])
    assert float(re.search(r"Recovered ([\d.]+)", capsys.readouterr().out)[1]) == pytest.approx(0.15, rel=0.01)


def test_the_start_of_a_fluid_is_recovered(tmp_path, capsys):
    from examples import fluid_origin

    fluid_origin.main(["--cells", "40", "--output", str(tmp_path / "pond.png")])
    assert float(re.search(r"Relative error (\S+),", capsys.readouterr().out)[1]) < 0.01
    assert (tmp_path / "pond.png").read_bytes().startswith(b"\x89PNG")


def test_a_gaussian_process_forecasts_held_out_cars(tmp_path, capsys):
    from examples import gaussian_process

    gaussian_process.main(["--output", str(tmp_path / "fit.png")])
    error, covered = map(float, re.search(r"error ([\d.]+).*\n.* (\d+)%", capsys.readouterr().out).groups())
    assert error < 3.5 and 90 <= covered < 100 and (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_the_notebook_goes_from_a_table_through_a_profile_to_a_plot(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    for name, value in {"PYTHONPATH": ROOT, "IPYTHONDIR": tmp_path, "JUPYTER_DATA_DIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbclient.execute(nbformat.read(ROOT / "examples/backtest.ipynb", 4), cwd=tmp_path, timeout=120)
    _, before, after, plot = [out.data for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out]
    assert "np.percentile" in before["text/html"] and "np.count_nonzero" in after["text/html"] and "image/png" in plot
