"""Every layer's gradient against finite differences."""

import numpy as np
import pytest

import tensorc
from tensorc import nn, random

from .settings import SETTINGS, draw


def scalar_function(name, seed):
    floats, options = draw(name, seed)
    layer = getattr(nn, name)
    return (lambda floats: np.sin(layer(**floats, **options)).sum()), floats


@pytest.mark.parametrize("name", SETTINGS)
def test_gradient(name):
    tensorc.check_grad(*scalar_function(name, 100))


@pytest.mark.parametrize("name", ["conv1d", "conv_transpose2d", "max_pool2d", "batch_norm", "layer_norm", "sigmoid"])
def test_gradient_of_a_custom_gradient(name):
    fn, floats = scalar_function(name, 101)
    tensorc.check_grad(lambda floats: sum((g * g).sum() for g in tensorc.grad(fn)(floats).values()), floats)


def test_dropout():
    key = random.key(1)
    tensorc.check_grad(lambda x: np.sin(nn.dropout(x, 0.3, key=key)).sum(), np.linspace(-1, 1, 20))


def test_batch_norm_with_running_statistics():
    rng = np.random.default_rng(0)
    mean, variance = rng.normal(size=3), 1 + rng.random(3)
    x, w, b = rng.normal(size=(2, 3, 4)), rng.normal(size=3), rng.normal(size=3)
    tensorc.check_grad(lambda x, w, b: np.sin(nn.batch_norm(x, mean, variance, w, b)).sum(), x, w, b)


def test_relu_has_no_gradient_at_zero():
    assert tensorc.grad(lambda x: nn.relu(x).sum())(np.array([-1.0, 0.0, 2.0])).tolist() == [0, 0, 1]
