"""Compressed sparse rows, and graphs stored that way."""

from typing import NamedTuple

import numpy as np

from benchmarks.kernels.kernel import kernel


class Csr(NamedTuple):
    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    def row(self, i):
        entries = slice(self.indptr[i], self.indptr[i + 1])
        return self.indices[entries], self.data[entries]


def random_csr(rng, n):
    """Up to six entries in a row; some rows are empty."""
    rows = [np.unique(rng.integers(0, n, count)) for count in rng.integers(0, 7, n)]
    indptr = np.cumsum([0] + [len(row) for row in rows])
    return Csr(indptr.astype(np.int32), np.concatenate(rows).astype(np.int32), rng.random(indptr[-1]))


@kernel(lambda rng, n: (random_csr(rng, n), rng.standard_normal((n, 16))), small=10, large=8000)
def sparse_times_dense(a, x):
    y = np.zeros((len(a.indptr) - 1, x.shape[1]))
    for i in range(len(y)):
        columns, values = a.row(i)
        if columns.size:
            y[i] = values @ x[columns]
    return y


@kernel(lambda rng, n: (*random_csr(rng, n), n), small=10, large=8000)
def sparse_transpose(indptr, indices, data, columns):
    starts = np.concatenate(([0], np.cumsum(np.bincount(indices, minlength=columns))))
    cursor = starts[:-1].copy()
    rows, values = np.empty_like(indices), np.empty_like(data)
    for i in range(len(indptr) - 1):
        for k in range(indptr[i], indptr[i + 1]):
            slot = cursor[indices[k]]
            rows[slot], values[slot] = i, data[k]
            cursor[indices[k]] += 1
    return starts, rows, values


@kernel(lambda rng, n: (random_csr(rng, n), random_csr(rng, n)), small=10, large=2500)
def sparse_times_sparse(a, b):
    n = len(a.indptr) - 1
    bound = np.diff(b.indptr)[a.indices].sum()
    indptr, indices, data = np.zeros(n + 1, np.int64), np.zeros(bound, np.int32), np.zeros(bound)
    slot_of, used = np.full(n, -1), 0
    for i in range(n):
        for k, left in zip(*a.row(i)):
            for j, right in zip(*b.row(k)):
                if slot_of[j] < indptr[i]:
                    slot_of[j], indices[used] = used, j
                    used += 1
                data[slot_of[j]] += left * right
        indptr[i + 1] = used
    return indptr, indices[:used], data[:used]


@kernel(lambda rng, n: (rng.integers(0, n, 6 * n), rng.integers(0, n, 6 * n), n), small=12, large=30_000, tol=1e-10)
def pagerank(sources, targets, pages, damping=0.85):
    degree = np.bincount(sources, minlength=pages)
    rank = np.ones(pages)
    while True:
        share = np.divide(rank, degree, out=np.zeros(pages), where=degree > 0)
        new = np.full(pages, 1 - damping + damping * rank[degree == 0].sum() / pages)
        np.add.at(new, targets, damping * share[sources])
        if np.allclose(new, rank, rtol=0, atol=1e-9):
            return new / pages
        rank = new


def graph_and_hub(rng, n):
    graph = random_csr(rng, n)
    return graph.indptr, graph.indices, int(np.diff(graph.indptr).argmax())


@kernel(graph_and_hub, small=15, large=20_000)
def breadth_first_search(indptr, indices, start):
    depth = -np.ones(len(indptr) - 1, dtype=np.int32)
    queue = np.empty(len(depth), dtype=np.int64)
    depth[start], queue[0] = 0, start
    head, tail = 0, 1
    while head != tail:
        node = queue[head]
        head += 1
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            if depth[neighbour] == -1:
                depth[neighbour] = depth[node] + 1
                queue[tail] = neighbour
                tail += 1
    return depth, queue[:tail]


def find_root(parent, node):
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel(lambda rng, n: (rng.integers(0, n, (4 * n, 2)), rng.random(4 * n), n), small=10, large=4000)
def minimum_spanning_forest(edges, lengths, nodes):
    parent = np.arange(nodes)
    kept = np.zeros(len(edges), dtype=bool)
    for e in np.argsort(lengths):
        u, v = edges[e]
        u, v = find_root(parent, u), find_root(parent, v)
        if u != v:
            parent[max(u, v)] = min(u, v)
            kept[e] = True
    return edges[kept], lengths[kept].sum()
