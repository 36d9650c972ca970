"""The examples run, and get the answers they claim."""

import re

import numpy as np
import pytest

from tests.conformance import assert_matches_numpy


@pytest.fixture
def digits():
    pytest.importorskip("sklearn")
    from examples import digits

    return digits


@pytest.fixture
def cavity_flow():
    pytest.importorskip("matplotlib")
    from examples import cavity_flow

    return cavity_flow


def test_digits_are_prepared_as_in_numpy(digits):
    images, labels = digits.load()
    assert_matches_numpy(digits.prepare, images, images.mean(axis=0))
    assert_matches_numpy(digits.one_hot, labels, tol="exact")


def test_digits_are_learnt_as_in_numpy(digits, capsys):
    digits.main(["--epochs", "5"])
    printed = capsys.readouterr().out
    assert float(re.search(r"accuracy +([\d.]+)%", printed)[1]) >= 95
    assert "397 of 397 predictions" in printed
    assert float(re.search(r"weights within (\S+)", printed)[1]) < 1e-3


def test_cavity_flow_matches_numpy_and_saves_a_picture(cavity_flow, tmp_path, capsys):
    picture = tmp_path / "flow.png"
    cavity_flow.main(["--cells", "16", "--time", "0.5", "--output", str(picture)])
    assert float(re.search(r"difference +(\S+)", capsys.readouterr().out)[1]) < 1e-12
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_cavity_flow_turns_one_vortex_and_conserves_mass(cavity_flow):
    u, v = cavity_flow.solve(16, 100.0, 15.0)
    assert u[-1, 8] > 0 > u[7, 8]
    assert v[8, 2] > 0 > v[8, -3]
    assert np.abs(u.sum(axis=0)).max() < 1e-3
