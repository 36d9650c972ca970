"""Writes recordings/torch.npz. It needs PyTorch: `python -m tests.nn.record_torch`.

With `NN_SEEDS=50`, this and the test draw more settings.
"""

import os
from pathlib import Path

import numpy as np

from tests.nn import settings

RECORDING = Path(__file__).parent / "recordings/torch.npz"
SEEDS = range(int(os.environ.get("NN_SEEDS", "2")))


def both_ways(torch, name, floats, options):
    leaves = {key: torch.tensor(x, requires_grad=True) for key, x in floats.items()}
    given = {key: x for key, x in options.items() if x is not None or key.startswith("running")}
    given = {key: torch.tensor(x) if isinstance(x, np.ndarray) else x for key, x in given.items()}
    y = settings.apply(torch.nn.functional, name, leaves, given)
    y.backward(torch.tensor(settings.cotangent(y.shape)))
    return {"y": y} | {f"g{key}": leaf.grad for key, leaf in leaves.items()}


def main():
    import torch

    cases = {name: call(torch.nn.functional, torch.tensor) for name, call in settings.FIXED_CALLS.items()}
    cases["embedding_options"] = both_ways(torch, "embedding", *settings.embedding_options())
    for name in settings.SETTINGS:
        cases |= {f"{name}-{seed}": both_ways(torch, name, *settings.draw_for_torch(name, seed)) for seed in SEEDS}
    arrays = {f"{case}/{key}": x.detach().numpy() for case, found in cases.items() for key, x in found.items()}
    np.savez_compressed(RECORDING, **arrays)


if __name__ == "__main__":
    main()
