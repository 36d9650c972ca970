"""`vmap`, forward mode and second derivatives, against JAX's and those of `torch.func`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.spec import Args, Array, Data, workload

if TYPE_CHECKING:  # bound at run time by the adapter that needs them
    import jax
    import torch

func: Any = None  # also bound: `grad`, `vmap`, `jvp`, `jacfwd`, `jacrev` and `hessian`, with JAX's signatures


def doubles(d: Data, *shape: int, scale: float = 1.0) -> Array:
    return d.normal(*shape, scale=scale, dtype="float64")


def small_network(d: Data) -> Args:
    n = d.scaled(128)
    return [*d.layer(64, 96), *d.layer(10, 64)], d.normal(n, 96), d.normal(n, 10)


def squared_error(params: list[Array], x: Array, target: Array) -> Array:
    w, b, u, c = params
    return ((np.tanh(x @ w.T + b) @ u.T + c - target) ** 2).sum()


@workload("transforms", small_network, uses_nn=True)
def per_example_grads(params: list[Array], xs: Array, targets: Array) -> Args:
    return func.vmap(func.grad(squared_error), (None, 0, 0))(params, xs, targets)


@workload("transforms", lambda d: (*small_network(d), small_network(d)[0]), uses_nn=True)
def hessian_vector(params: list[Array], xs: Array, targets: Array, direction: list[Array]) -> Args:
    return func.jvp(lambda p: func.grad(squared_error)(p, xs, targets), (params,), (direction,))[1]


@workload(
    "transforms", lambda d: (doubles(d, d.free(100), scale=0.1), doubles(d, d.scaled(500), d.free(100))), uses_nn=True
)
def logistic_hessian(w: Array, x: Array) -> Array:
    return func.hessian(lambda w: np.log1p(np.exp(x @ w)).sum())(w)


@workload("transforms", lambda d: (doubles(d, d.scaled(32, axes=3), 3),), uses_nn=True)
def cluster_hessian(points: Array) -> Array:
    def energy(points: Array) -> Array:
        squares = ((points[:, None] - points[None]) ** 2).sum(-1) + 0.5
        return (1 / (squares * squares) - 1 / squares).sum()

    return func.hessian(energy)(points)


STEPS, DT = 100, 0.005


def lorenz96_step(x: Array) -> Array:
    def rate(x: Array) -> Array:
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    return x + DT * rate(x + DT / 2 * rate(x))


@workload("transforms", lambda d: (doubles(d, d.scaled(40, axes=2)),), uses_nn=True, skip=("inductor",))
def ode_jacobian(start: Array) -> Array:
    def solve(x: Array) -> Array:
        for _ in range(STEPS):
            x = lorenz96_step(x)
        return x

    return func.jacfwd(solve)(start)


@ode_jacobian.port("jax")
def ode_jacobian_jax(start: Array) -> Array:
    return jax.jacfwd(lambda x: jax.lax.fori_loop(0, STEPS, lambda _, x: lorenz96_step(x), x))(start)


def orbits(d: Data) -> Args:
    n = d.scaled(20_000)
    return d.uniform(0.01, 3, n, dtype="float64"), d.uniform(0, 0.95, n, dtype="float64")


@workload("transforms", orbits, uses_nn=True, skip=("inductor",))
def batched_newton(anomalies: Array, eccentricities: Array) -> Array:
    """Kepler's equation. The items take from two to nine steps."""

    def solve(mean: Array, e: Array) -> Array:
        angle = mean + e
        while abs(error := angle - e * np.sin(angle) - mean) > 1e-13:
            angle = angle - error / (1 - e * np.cos(angle))
        return angle

    return func.vmap(solve)(anomalies, eccentricities)


@batched_newton.port("jax")
def batched_newton_jax(anomalies: Array, eccentricities: Array) -> Array:
    def solve(mean: Array, e: Array) -> Array:
        def step(state: Args) -> Args:
            angle = state[0] - state[1] / (1 - e * np.cos(state[0]))
            return angle, angle - e * np.sin(angle) - mean

        return jax.lax.while_loop(lambda s: abs(s[1]) > 1e-13, step, (mean + e, e - e * np.sin(mean + e)))[0]

    return jax.vmap(solve)(anomalies, eccentricities)


@batched_newton.port("torch", "reference")
def batched_newton_torch(mean: Array, e: Array) -> Array:
    """`torch.func.vmap` takes no loop that depends on data, so this is batched by hand."""
    angle = mean + e
    while (error := angle - e * torch.sin(angle) - mean).abs().max() > 1e-13:
        angle = angle - error / (1 - e * torch.cos(angle))
    return angle


@workload("transforms", lambda d: (doubles(d, d.scaled(2000), 12, 4), doubles(d, d.scaled(2000), 12)), uses_nn=True)
def batched_solves(designs: Array, targets: Array) -> Array:
    def ridge(x: Array, y: Array) -> Array:
        return np.linalg.solve(x.T @ x + np.eye(4, dtype=x.dtype), x.T @ y)

    return func.vmap(ridge)(designs, targets)


@workload("transforms", small_network, uses_nn=True)
def input_jacobians(params: list[Array], xs: Array, targets: Array) -> Array:
    w, b, u, c = params
    return func.vmap(func.jacrev(lambda x: np.tanh(u @ np.tanh(w @ x + b) + c)))(xs)


def field(d: Data) -> Args:
    return [*d.layer(32, 2), *d.layer(32, 32), d.normal(32)], d.normal(d.scaled(1024), 2)


@workload("transforms", field, uses_nn=True)
def network_laplacian(params: list[Array], points: Array) -> Array:
    w, b, u, c, v = params
    curvature = func.vmap(func.hessian(lambda x: v @ np.tanh(u @ np.tanh(w @ x + b) + c)))(points)
    return curvature[:, 0, 0] + curvature[:, 1, 1]
