"""Every layer against PyTorch, if it is installed. `NN_SEEDS=50 pytest tests/nn/test_torch.py` draws more settings."""

import os

import numpy as np
import pytest

import tensorc
from tensorc import nn

from .settings import SETTINGS, draw

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def tensors(call):
    return {key: torch.tensor(x) if isinstance(x, np.ndarray) else x for key, x in call.items()}


def assert_close(got, want):
    np.testing.assert_allclose(got, want.detach().numpy(), rtol=1e-9, atol=1e-10, strict=True)


def compare(name, floats, options):
    constant = {"weight": floats.pop("weight")} if name == "cross_entropy" and "weight" in floats else {}
    options = options | constant  # PyTorch has no gradient for class weights
    leaves = {key: x.requires_grad_() for key, x in tensors(floats).items()}
    # PyTorch's gradient of the CTC loss is only right once it has passed through a log-softmax.
    normalised = name == "ctc_loss"
    given = {key: F.log_softmax(x, -1) if normalised else x for key, x in leaves.items()}
    want = getattr(F, name)(**given, **{key: x for key, x in tensors(options).items() if x is not None or "run" in key})
    cotangent = np.random.default_rng(0).normal(size=want.shape)[()]
    want.backward(torch.tensor(cotangent))
    layer = getattr(nn, name)

    def forward(floats):
        return layer(**{key: nn.log_softmax(x, -1) if normalised else x for key, x in floats.items()}, **options)

    @tensorc.compile
    def both_ways(floats, cotangent):
        y, pull = tensorc.vjp(forward, floats)
        return y, pull(cotangent)[0]

    got, gradients = both_ways(floats, cotangent)
    assert_close(got, want)
    for key, leaf in leaves.items():
        assert_close(gradients[key], leaf.grad)


@pytest.mark.parametrize("seed", range(int(os.environ.get("NN_SEEDS", "2"))))
@pytest.mark.parametrize("name", SETTINGS)
def test_random_settings(name, seed):
    compare(name, *draw(name, seed))


def test_embedding_options():
    rng = np.random.default_rng(0)
    ids, table = rng.integers(0, 4, (3, 5)), rng.normal(size=(6, 3))
    compare("embedding", {"weight": table}, dict(input=ids, padding_idx=-4, scale_grad_by_freq=True))
    theirs = torch.tensor(table)
    assert_close(nn.embedding(ids, table, max_norm=1.0), F.embedding(torch.tensor(ids), theirs, max_norm=1.0))
    assert_close(table, theirs)


@pytest.mark.parametrize("shape", [(5, 3), (2, 3, 4, 5)])
def test_running_statistics(shape):
    rng = np.random.default_rng(0)
    ours = dict(input=rng.normal(size=shape), running_mean=rng.normal(size=3), running_var=rng.random(3))
    theirs = tensors(ours)
    for training in (True, False):
        assert_close(nn.batch_norm(**ours, training=training), F.batch_norm(**theirs, training=training))
        for key in ours:
            assert_close(ours[key], theirs[key])


def test_max_pool_indices():
    x = np.random.default_rng(0).choice([-np.inf, -np.inf, 0, 1], (2, 3, 7, 9))
    x[0, 0] = -np.inf
    for got, want in zip(*(f.max_pool2d(y, 3, 2, 1, return_indices=True) for f, y in ((nn, x), (F, torch.tensor(x))))):
        assert_close(got, want)
