"""Recover how a fluid started from its last frame, by differentiating a plain NumPy solver.

A few drops have fallen on a shallow periodic pond, and their waves have since crossed. Given the water's height and
momentum at the end, gradient descent finds the surface at the start. The last frame is simulated,
so that the truth is known.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange

import tensorc

DEPTH, COURANT, VISCOSITY = 1.0, 0.3, 0.01
DROPS = [(0.3, 0.3, 0.3), (0.7, 0.4, 0.2), (0.45, 0.75, 0.25)]  # y, x and height


def slope(f, axis):
    return (np.roll(f, -1, axis) - np.roll(f, 1, axis)) / 2


def smoothing(f):
    return VISCOSITY * (np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f)


def solve(surface, steps):
    """The shallow-water equations from rest, in units where gravity and a cell's side are 1."""
    h = DEPTH + surface
    u, v = np.zeros_like(h), np.zeros_like(h)
    for _ in range(steps):
        h -= COURANT * (slope(h * u, 1) + slope(h * v, 0))
        du = smoothing(u) - COURANT * (u * slope(u, 1) + v * slope(u, 0) + slope(h, 1))
        dv = smoothing(v) - COURANT * (u * slope(v, 1) + v * slope(v, 0) + slope(h, 0))
        u += du
        v += dv
    return h - DEPTH, u, v


def misfit(surface, steps, last_frame):
    return sum(((ours - seen) ** 2).sum() for ours, seen in zip(solve(surface, steps), last_frame)) / 2


def drops(cells):
    y, x = np.mgrid[:cells, :cells] / cells
    return sum(height * np.exp(-((y - cy) ** 2 + (x - cx) ** 2) / 0.006) for cy, cx, height in DROPS)


def save_picture(panels, path):
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    limit = max(np.abs(field).max() for field in panels.values())
    for axes, (title, field) in zip(figure.subplots(1, len(panels)), panels.items()):
        image = axes.imshow(field, origin="lower", cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="bilinear")
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=figure.axes, label="height above rest")
    figure.savefig(path, dpi=130)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=128, help="cells along each side")
    parser.add_argument("--iterations", type=int, default=30, help="steps of gradient descent")
    parser.add_argument("--output", type=Path, default=Path("fluid_origin.png"), help="the picture to save")
    options = parser.parse_args(argv)
    if options.cells < 16 or options.iterations < 1:
        parser.error("--cells must be at least 16, and --iterations positive")
    if not options.output.parent.is_dir():
        parser.error(f"there is no folder {options.output.parent}")

    truth, steps = drops(options.cells), 3 * options.cells // 2
    last_frame = solve(truth, steps)
    guess, descent = np.zeros_like(truth), tensorc.value_and_grad(misfit)
    for _ in (bar := trange(options.iterations, unit="step")):
        loss, gradient = descent(guess, steps, last_frame)
        guess -= 0.8 * gradient  # waves keep their energy, so the misfit's curvature is near 1
        bar.set_postfix(misfit=f"{loss:.2e}")

    save_picture({"Last frame": last_frame[0], "Recovered start": guess, "True start": truth}, options.output)
    print(f"Relative error {np.linalg.norm(guess - truth) / np.linalg.norm(truth):.1e}, from {steps} steps later")
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
