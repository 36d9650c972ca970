"""A compiled stencil on a Dask cluster: each worker compiles it once and applies it to overlapping tiles of an image.

It starts a cluster of local processes. Give --scheduler to use a cluster of your own, whose workers need tensorc.
"""

import argparse
from time import perf_counter

import dask.array as da
import numpy as np
from distributed import Client

import tensorc

STEPS = 8


def diffuse(tile):
    """Each step reads one pixel further out, so a tile needs a margin of `STEPS` pixels."""
    u = tile.copy()
    for _ in range(STEPS):
        u[1:-1, 1:-1] = 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def blur(image, fn):
    return image.map_overlap(fn, depth=STEPS, boundary="reflect", meta=np.empty((0, 0), image.dtype))


def seconds(array):
    start = perf_counter()
    array.sum().compute()
    return perf_counter() - start


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=6000, help="pixels along each side")
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    options = parser.parse_args(argv)
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}

    with Client(options.scheduler) if options.scheduler else Client(**local):
        shape = (options.size, options.size)
        image = da.random.default_rng(0).random(shape, np.float32, chunks=options.size // 2).persist()
        plain, compiled = blur(image, diffuse), blur(image, tensorc.compile(diffuse))
        print(f"largest difference {abs(compiled - plain).max().compute():g}")
        print(f"NumPy   {seconds(plain):.2f} s")
        print(f"tensorc {seconds(compiled):.2f} s")


if __name__ == "__main__":
    main()
