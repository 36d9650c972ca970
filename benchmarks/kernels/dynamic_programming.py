"""Tables filled cell by cell or row by row, and the walks back through them."""

import numpy as np

from benchmarks.kernels.kernel import kernel


def two_genes(rng, n):
    return rng.integers(0, 4, n, dtype=np.uint8), rng.integers(0, 4, n + 7, dtype=np.uint8)


@kernel(two_genes, small=14, large=180)
def smith_waterman(a, b, match=3, mismatch=-3, gap=2):
    score = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int32)
    for i, x in enumerate(a, start=1):
        for j, y in enumerate(b, start=1):
            diagonal = score[i - 1, j - 1] + (match if x == y else mismatch)
            score[i, j] = max(0, diagonal, score[i - 1, j] - gap, score[i, j - 1] - gap)
    return score.max(), np.unravel_index(score.argmax(), score.shape)


@kernel(two_genes, small=12, large=220)
def longest_common_subsequence(a, b):
    m, n = len(a), len(b)
    length = np.zeros((m + 1, n + 1), dtype=int)
    for i in range(m):
        for j in range(n):
            if a[i] == b[j]:
                length[i + 1, j + 1] = length[i, j] + 1
            else:
                length[i + 1, j + 1] = max(length[i, j + 1], length[i + 1, j])
    common = np.empty(length[m, n], dtype=a.dtype)
    i, j, k = m, n, len(common)
    while i > 0 and j > 0:
        if a[i - 1] == b[j - 1]:
            i, j, k = i - 1, j - 1, k - 1
            common[k] = a[i]
        elif length[i - 1, j] >= length[i, j - 1]:
            i -= 1
        else:
            j -= 1
    return common


@kernel(lambda rng, n: (rng.integers(1, 60, n), rng.random(n), 10 * n), small=8, large=1200)
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    taken = np.zeros((len(weights), capacity + 1), dtype=bool)
    for item, (w, v) in enumerate(zip(weights, values)):
        if w > capacity:
            continue
        with_item = best[:-w] + v
        taken[item, w:] = with_item > best[w:]
        np.maximum(best[w:], with_item, out=best[w:])
    chosen, room = np.zeros(len(weights), dtype=bool), capacity
    for item in range(len(weights) - 1, -1, -1):
        if taken[item, room]:
            chosen[item] = True
            room -= int(weights[item])
    return best[-1], np.flatnonzero(chosen)


def road_map(rng, n):
    return (np.where(rng.random((n, n)) < 0.3, rng.random((n, n)), np.inf),)


@kernel(road_map, small=9, large=280)
def floyd_warshall(distance):
    np.fill_diagonal(distance, 0)
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, np.add.outer(distance[:, k], distance[k]))


def markov_chain(rng, n):
    transition, emission = rng.dirichlet(np.ones(24), 24), rng.dirichlet(np.ones(6), 24)
    return np.log(transition), np.log(emission), rng.integers(0, 6, n)


@kernel(markov_chain, small=12, large=4000)
def viterbi(log_transition, log_emission, observed):
    steps, states = len(observed), len(log_transition)
    came_from = np.zeros((steps, states), dtype=np.intp)
    score = log_emission[:, observed[0]] - np.log(states)
    for t in range(1, steps):
        candidates = score[:, None] + log_transition
        came_from[t] = candidates.argmax(axis=0)
        score = np.take_along_axis(candidates, came_from[t][None], axis=0)[0] + log_emission[:, observed[t]]
    path = np.empty(steps, dtype=np.intp)
    path[-1] = score.argmax()
    for t in reversed(range(1, steps)):
        path[t - 1] = came_from[t, path[t]]
    return path, score.max()


@kernel(lambda rng, n: (rng.standard_normal(n), rng.standard_normal(n + 3), n // 5), small=15, large=350)
def dynamic_time_warping(s, t, window):
    window = max(window, abs(len(s) - len(t)))
    cost = np.full((len(s) + 1, len(t) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(1, len(s) + 1):
        for j in range(max(1, i - window), min(len(t), i + window) + 1):
            cost[i, j] = (s[i - 1] - t[j - 1]) ** 2 + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return float(cost[-1, -1] ** 0.5)


@kernel(lambda rng, n: (rng.integers(2, 50, n + 1),), small=7, large=110)
def matrix_chain_order(dims):
    n = len(dims) - 1
    cost = np.zeros((n, n), dtype=np.int64)
    split = np.zeros_like(cost)
    for span in range(1, n):
        for i in range(n - span):
            j = i + span
            options = cost[i, i:j] + cost[i + 1 : j + 1, j] + dims[i] * dims[i + 1 : j + 1] * dims[j + 1]
            k = np.argmin(options)
            cost[i, j], split[i, j] = options[k], i + k
    return cost[0, -1], split


@kernel(lambda rng, n: (100.0, rng.uniform(90, 110), 0.05, 0.2, n), small=10, large=3000, tol=1e-10)
def american_put(spot, strike, rate, volatility, steps):
    """The tree loses one node at every step back."""
    dt = 1 / steps
    up = np.exp(volatility * dt**0.5)
    p = (np.exp(rate * dt) - 1 / up) / (up - 1 / up)
    price = spot * up ** np.arange(-steps, steps + 1, 2)
    value = np.maximum(strike - price, 0)
    while value.size > 1:
        price = price[:-1] * up
        value = np.maximum(np.exp(-rate * dt) * (p * value[1:] + (1 - p) * value[:-1]), strike - price)
    return value[0]
