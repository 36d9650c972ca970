"""Recover a plate's conductivity from noisy temperatures, by differentiating an in-place solver of the heat equation.

The measurements are simulated, so that the true value is known.
"""

import argparse

import numpy as np
from tqdm import trange

import tensorc

SIDE, STEPS, NOISE = 64, 1000, 1e-3


def temperatures(conductivity):
    """What a grid of sensors reads after a hot square has spread. The scheme is stable up to 0.25."""
    u = np.zeros((SIDE, SIDE))
    u[24:40, 16:32] = 1
    for _ in range(STEPS):
        u[1:-1, 1:-1] += conductivity * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u[4::8, 4::8]


def misfit(logarithm, measured):
    return ((temperatures(np.exp(logarithm)) - measured) ** 2).sum()


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conductivity", type=float, default=0.08, help="the true value, from 0.01 to 0.2")
    truth = parser.parse_args(argv).conductivity
    if not 0.01 <= truth <= 0.2:
        parser.error("--conductivity must be from 0.01 to 0.2")
    measured = temperatures(truth) + np.random.default_rng(0).normal(0, NOISE, (8, 8))

    slope, guess, stride, direction = tensorc.grad(misfit), np.log(0.02), 0.2, 0
    for _ in trange(40, unit="step"):
        previous, direction = direction, -np.sign(slope(guess, measured))
        stride /= 2 if direction == -previous else 1  # it has just passed the minimum
        guess += stride * direction
    print(f"Recovered {np.exp(guess):.5f}; the true conductivity is {truth}")


if __name__ == "__main__":
    main()
