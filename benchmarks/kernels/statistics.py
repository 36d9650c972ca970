"""Estimation and clustering, where loops surround small matrix algebra."""

import numpy as np

from benchmarks.kernels.kernel import kernel


def blobs(rng, n):
    return rng.standard_normal((n, 4)) + 3 * rng.integers(0, 3, (n, 1))


@kernel(lambda rng, n: (blobs(rng, n), 5), small=40, large=8000, tol=1e-10)
def k_means(points, k, max_rounds=25):
    centres = points[:k].copy()
    labels = np.full(len(points), -1)
    for _ in range(max_rounds):
        nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        if np.array_equal(nearest, labels):
            break
        labels = nearest
        for c in range(k):
            members = points[labels == c]
            if len(members) > 0:
                centres[c] = members.mean(axis=0)
    return centres, labels


@kernel(lambda rng, n: (rng.standard_normal((n, 2)).cumsum(axis=0), 0.1), small=10, large=1500, tol=1e-9)
def kalman_filter(measurements, dt):
    f = np.eye(4) + dt * np.eye(4, k=2)
    h, q, r = np.eye(2, 4), np.diag([0.01, 0.01, 0.1, 0.1]), 0.5 * np.eye(2)
    x, p = np.zeros(4), np.eye(4)
    track = np.empty((len(measurements), 4))
    for t, z in enumerate(measurements):
        x, p = f @ x, f @ p @ f.T + q
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
        x = x + gain @ (z - h @ x)
        p = (np.eye(4) - gain @ h) @ p
        track[t] = x
    return track, np.trace(p)


@kernel(lambda rng, n: (rng.standard_normal((n, 12)), 10 + n // 20), small=20, large=1200, tol=1e-10)
def rolling_correlation(returns, window):
    days, assets = returns.shape
    upper = np.triu_indices(assets, k=1)
    mean_correlation = np.full(days, np.nan)
    for end in range(window, days + 1):
        covariance = np.cov(returns[end - window : end], rowvar=False)
        deviation = np.sqrt(np.diag(covariance))
        mean_correlation[end - 1] = (covariance / np.outer(deviation, deviation))[upper].mean()
    return mean_correlation


def soft_threshold(value, amount):
    if value > amount:
        return value - amount
    elif value < -amount:
        return value + amount
    return 0.0


def regression(rng, n):
    x = rng.standard_normal((3 * n, n))
    return x, x[:, :3].sum(axis=1) + 0.1 * rng.standard_normal(3 * n), 0.05


@kernel(regression, small=6, large=300, tol=1e-10)
def lasso(x, y, penalty, sweeps=20):
    n, features = x.shape
    weights, residual = np.zeros(features), y.copy()
    scale = np.square(x).mean(axis=0)
    for _ in range(sweeps):
        for j, column in enumerate(x.T):
            old = weights[j]
            weights[j] = soft_threshold(column @ residual / n + scale[j] * old, penalty) / scale[j]
            if weights[j] != old:
                residual -= (weights[j] - old) * column
    return weights
