"""Every layer against PyTorch's recorded outputs and gradients. `record_torch.py` makes the same calls."""

import numpy as np
import pytest

import tensorc
from tensorc import nn
from tests.nn import settings
from tests.nn.record_torch import RECORDING, SEEDS


def recorded(case):
    with np.load(RECORDING) as arrays:
        return {name.partition("/")[2]: arrays[name] for name in arrays if name.startswith(f"{case}/")}


def assert_close(got, want):
    assert got.keys() == want.keys()
    for key in want:
        np.testing.assert_allclose(got[key], want[key], rtol=1e-9, atol=1e-10, err_msg=key, strict=True)


def compare(name, floats, options, want):
    @tensorc.compile
    def both_ways(floats, cotangent):
        y, pull = tensorc.vjp(lambda floats: settings.apply(nn, name, floats, options), floats)
        return y, pull(cotangent)[0]

    y, gradients = both_ways(floats, settings.cotangent(want["y"].shape))
    assert_close({"y": y} | {f"g{key}": gradient for key, gradient in gradients.items()}, want)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", settings.SETTINGS)
def test_random_settings(name, seed):
    compare(name, *settings.draw_for_torch(name, seed), recorded(f"{name}-{seed}"))


def test_embedding_options():
    compare("embedding", *settings.embedding_options(), recorded("embedding_options"))


@pytest.mark.parametrize("name", settings.FIXED_CALLS)
def test_fixed_call(name):
    assert_close(settings.FIXED_CALLS[name](nn, np.array), recorded(name))
