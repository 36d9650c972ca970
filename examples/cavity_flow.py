"""Lid-driven cavity flow: a square box of fluid whose top wall slides to the right.

The incompressible Navier-Stokes equations are solved by projection on a staggered grid. The solver is ordinary NumPy,
and the decorator on `solve` is its only change. Arrays are indexed [y, x].
"""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure

import tensorc

LID_SPEED = 1.0
PRESSURE_SWEEPS = 30


def apply_walls(u, v):
    """No slip: each ghost value mirrors the one inside, so that their mean is the wall's speed."""
    u[0] = -u[1]
    u[-1] = 2 * LID_SPEED - u[-2]
    v[:, 0] = -v[:, 1]
    v[:, -1] = -v[:, -2]


def laplacian(f, h):
    return (f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * f[1:-1, 1:-1]) / h**2


def advance_momentum(u, v, viscosity, h, dt):
    uu = (0.5 * (u[1:-1, 1:] + u[1:-1, :-1])) ** 2  # at the centres of cells
    vv = (0.5 * (v[1:, 1:-1] + v[:-1, 1:-1])) ** 2
    uv = 0.25 * (u[1:] + u[:-1]) * (v[:, 1:] + v[:, :-1])  # at their corners
    u[1:-1, 1:-1] += dt * (viscosity * laplacian(u, h) - (np.diff(uu, axis=1) + np.diff(uv[:, 1:-1], axis=0)) / h)
    v[1:-1, 1:-1] += dt * (viscosity * laplacian(v, h) - (np.diff(vv, axis=0) + np.diff(uv[1:-1], axis=1)) / h)


def project(u, v, p, h, dt):
    """Relax the pressure from its last value, and let its gradient remove the divergence of the flow."""
    source = (np.diff(u[1:-1], axis=1) + np.diff(v[:, 1:-1], axis=0)) * (h / dt)
    for _ in range(PRESSURE_SWEEPS):
        p[1:-1, 1:-1] = 0.25 * (p[1:-1, 2:] + p[1:-1, :-2] + p[2:, 1:-1] + p[:-2, 1:-1] - source)
        p[0], p[-1] = p[1], p[-2]
        p[:, 0], p[:, -1] = p[:, 1], p[:, -2]
    u[1:-1, 1:-1] -= dt / h * np.diff(p[1:-1, 1:-1], axis=1)
    v[1:-1, 1:-1] -= dt / h * np.diff(p[1:-1, 1:-1], axis=0)


@tensorc.compile
def solve(cells, reynolds, end_time):
    """The velocity (u, v) at the centres of the cells, starting from rest."""
    h, viscosity = 1 / cells, LID_SPEED / reynolds
    dt = 0.8 * min(h * h / (4 * viscosity), 2 * viscosity / LID_SPEED**2)  # the limits of stability
    u = np.zeros((cells + 2, cells + 1))
    v = np.zeros((cells + 1, cells + 2))
    p = np.zeros((cells + 2, cells + 2))
    time = 0.0
    while time < end_time:
        apply_walls(u, v)
        advance_momentum(u, v, viscosity, h, dt)
        project(u, v, p, h, dt)
        time += dt
    return 0.5 * (u[1:-1, 1:] + u[1:-1, :-1]), 0.5 * (v[1:, 1:-1] + v[:-1, 1:-1])


def save_picture(u, v, reynolds, path):
    centres = (np.arange(len(u)) + 0.5) / len(u)
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.subplots()
    speed = axes.imshow(np.hypot(u, v), origin="lower", extent=(0, 1, 0, 1), interpolation="bilinear")
    axes.streamplot(centres, centres, u, v, color="white", linewidth=0.6, density=1.4)
    axes.set(xlim=(0, 1), ylim=(0, 1), title=f"Lid-driven cavity, Re = {reynolds:g}")
    figure.colorbar(speed, label="speed")
    figure.savefig(path, dpi=130)


def timed(fn, *args):
    start = perf_counter()
    return fn(*args), perf_counter() - start


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=64, help="cells along each side")
    parser.add_argument("--reynolds", type=float, default=400.0, help="the Reynolds number")
    parser.add_argument("--time", type=float, default=20.0, help="how long the lid has been moving")
    parser.add_argument("--output", type=Path, default=Path("cavity_flow.png"), help="the picture to save")
    options = parser.parse_args(argv)
    if options.cells < 4 or options.reynolds <= 0 or options.time <= 0:
        parser.error("--cells must be at least 4, and --reynolds and --time positive")
    if not options.output.parent.is_dir():
        parser.error(f"there is no folder {options.output.parent}")

    problem = options.cells, options.reynolds, options.time
    _, first = timed(solve, *problem)
    (u, v), ours = timed(solve, *problem)
    (plain_u, plain_v), numpys = timed(solve.__wrapped__, *problem)
    save_picture(u, v, options.reynolds, options.output)

    print(f"Plain NumPy         {numpys:.3f} s")
    print(f"tensorc             {ours:.3f} s ({first:.3f} s the first time)")
    print(f"Speed-up            {numpys / ours:.1f}x")
    print(f"Largest difference  {np.hypot(u - plain_u, v - plain_v).max():.1e}")
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
