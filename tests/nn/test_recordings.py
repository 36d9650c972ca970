"""The layers against Chainer's recorded outputs and gradients."""

import json
from pathlib import Path

import numpy as np
import pytest

import tensorc
from tensorc import nn

FOLDER = Path(__file__).parent / "recordings"
CASES = json.loads((FOLDER / "layers.json").read_text())
INPUTS = {"conv2d": ("x", "W", "b"), "batch_norm": ("x", "gamma", "beta"), "max_pool": ("x",), "average_pool": ("x",)}


def layer_of(case):
    if case["kind"] == "batch_norm":
        return lambda x, gamma, beta: nn.batch_norm(x, None, None, gamma, beta, training=True, eps=case["eps"])
    size, stride, pad = (tuple(case[name]) for name in ("ksize", "stride", "pad"))
    if case["kind"] == "conv2d":
        return lambda x, w, b: nn.conv2d(x, w, b, stride, pad, groups=case["groups"])
    if case["kind"] == "max_pool":
        return lambda x: nn.max_pool2d(x, size, stride, pad, ceil_mode=case["cover_all"])
    return lambda x: nn.avg_pool2d(x, size, stride, pad)


@pytest.mark.parametrize("name", CASES)
def test_output_and_gradients(name):
    layer, inputs = layer_of(CASES[name]), INPUTS[CASES[name]["kind"]]

    @tensorc.compile
    def both_ways(args, gy):
        y, pull = tensorc.vjp(layer, *args)
        return y, *pull(gy)

    with np.load(FOLDER / "layers.npz") as arrays:
        found = both_ways([arrays[f"{name}/{v}"] for v in inputs], arrays[f"{name}/gy"])
        for got, key in zip(found, ["y", *(f"g{v}" for v in inputs)], strict=True):
            np.testing.assert_allclose(got, arrays[f"{name}/{key}"], rtol=1e-4, atol=1e-5, err_msg=key, strict=True)
