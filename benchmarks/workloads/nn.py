"""Neural-network layers and training steps: float32, NCHW in and out."""

from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.spec import Args, Array, Data, workload

if TYPE_CHECKING:  # bound at run time by the adapter that needs them
    import jax
    import torch

# Bound at run time by each adapter.
nn: Any = None  # the names and signatures of torch.nn.functional
value_and_grad: Any = None  # as in JAX
pullback: Any = None  # pullback(fn, args, cotangent) -> (fn(*args), the gradient for each of args)

Layers = list[tuple[Array, Array]]
LR = 0.1


@workload("nn", lambda d: (d.normal(*d.square(1024)), d.normal(*d.square(1024))))
def matmul(a: Array, b: Array) -> Array:
    return a @ b


def mlp_batch(d: Data) -> Args:
    n = d.scaled(128)
    return [d.layer(512, 784), d.layer(512, 512), d.layer(10, 512)], d.normal(n, 784), d.integers(0, 10, n)


@workload("nn", mlp_batch, uses_nn=True)
def mlp_step(params: Layers, x: Array, labels: Array) -> Args:
    def loss(params: Layers) -> Array:
        h = x
        for w, b in params[:-1]:
            h = nn.relu(nn.linear(h, w, b))
        return nn.cross_entropy(nn.linear(h, *params[-1]), labels)

    value, grads = value_and_grad(loss)(params)
    return value, [(w - LR * gw, b - LR * gb) for (w, b), (gw, gb) in zip(params, grads, strict=True)]


@mlp_step.port("numpy")
def mlp_step_numpy(params: Layers, x: Array, labels: Array) -> Args:
    inputs = [x]
    for w, b in params[:-1]:
        inputs.append(np.maximum(inputs[-1] @ w.T + b, 0))
    logits = inputs[-1] @ params[-1][0].T + params[-1][1]
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    picked = np.arange(len(x)), labels
    delta = np.exp(logits)
    delta[picked] -= 1
    delta *= LR / len(x)
    new = []
    for (w, b), h in zip(params[::-1], inputs[::-1], strict=True):
        new.append((w - delta.T @ h, b - delta.sum(axis=0)))
        if h is not x:
            delta = (delta @ w) * (h > 0)
    return -logits[picked].mean(), new[::-1]


def conv_inputs(d: Data, groups: int) -> Args:
    shape = d.scaled(16), 64, 32, 32
    return d.normal(*shape), *d.layer(64, 64 // groups, 3, 3), d.normal(*shape)


@workload("nn", lambda d: conv_inputs(d, groups=1), uses_nn=True)
def conv2d_grad(x: Array, w: Array, b: Array, cotangent: Array) -> Args:
    return pullback(lambda x, w, b: nn.conv2d(x, w, b, padding=1), (x, w, b), cotangent)


@workload("nn", lambda d: conv_inputs(d, groups=8), uses_nn=True)
def group_conv_grad(x: Array, w: Array, b: Array, cotangent: Array) -> Args:
    return pullback(lambda x, w, b: nn.conv2d(x, w, b, padding=1, groups=8), (x, w, b), cotangent)


def batch_norm_inputs(d: Data) -> Args:
    shape = d.scaled(32), 64, 32, 32
    return d.normal(*shape) + 1, d.normal(64), d.normal(64), d.normal(*shape)


@workload("nn", batch_norm_inputs, uses_nn=True)
def batch_norm_grad(x: Array, w: Array, b: Array, cotangent: Array) -> Args:
    return pullback(lambda x, w, b: nn.batch_norm(x, None, None, w, b, training=True), (x, w, b), cotangent)


def pool_inputs(d: Data) -> Args:
    n = d.scaled(8)
    x = d.rng.permutation(n * 64 * 56 * 56).astype("float32")  # no ties, so the gradient is unique
    return x.reshape(n, 64, 56, 56), d.normal(n, 64, 28, 28)


@workload("nn", pool_inputs, uses_nn=True)
def max_pool_grad(x: Array, cotangent: Array) -> Args:
    return pullback(lambda x: nn.max_pool2d(x, 3, stride=2, padding=1), (x,), cotangent)


def lenet_batch(d: Data) -> Args:
    shapes = (6, 1, 5, 5), (16, 6, 5, 5), (120, 400), (84, 120), (10, 84)
    n = d.scaled(64)
    return [d.layer(*shape) for shape in shapes], d.normal(n, 1, 32, 32), d.integers(0, 10, n)


@workload("nn", lenet_batch, uses_nn=True)
def lenet_step(params: Layers, x: Array, labels: Array) -> Args:
    def loss(params: Layers) -> Array:
        h = x
        for w, b in params[:2]:
            h = nn.max_pool2d(nn.relu(nn.conv2d(h, w, b)), 2)
        h = h.reshape(len(x), -1)
        for w, b in params[2:4]:
            h = nn.relu(nn.linear(h, w, b))
        return nn.cross_entropy(nn.linear(h, *params[4]), labels)

    value, grads = value_and_grad(loss)(params)
    return value, [(w - LR * gw, b - LR * gb) for (w, b), (gw, gb) in zip(params, grads, strict=True)]


@workload("nn", lambda d: (d.normal(d.scaled(2), 16, 16, 32, 32), *d.layer(32, 16, 3, 3, 3)), uses_nn=True)
def conv3d(x: Array, w: Array, b: Array) -> Array:
    return nn.conv3d(x, w, b, padding=1)


def sequences(d: Data) -> Args:
    steps, batch, features, hidden = 100, d.scaled(32), 64, 128
    params = [*d.layer(hidden, features), d.normal(hidden, hidden, scale=0.9 * hidden**-0.5)]
    return params, d.normal(steps, batch, features), d.normal(batch, hidden), d.normal(steps, batch, hidden)


@workload("nn", sequences, uses_nn=True, skip=("inductor",))  # Inductor would unroll all 100 steps
def rnn_backprop(params: list[Array], xs: Array, first: Array, targets: Array) -> Args:
    def loss(params: list[Array]) -> Array:
        w, b, u = params
        h, total = first, 0.0
        for t in range(len(xs)):
            h = np.tanh(xs[t] @ w.T + b + h @ u.T)
            total = total + ((h - targets[t]) ** 2).mean()
        return total

    return value_and_grad(loss)(params)


# The ports project the inputs of all steps in one product, outside the loop.
@rnn_backprop.port("jax")
def rnn_backprop_scan(params: list[Array], xs: Array, first: Array, targets: Array) -> Args:
    def loss(params: list[Array]) -> Array:
        w, b, u = params

        def step(h: Array, drive: Array) -> Args:
            h = np.tanh(drive + h @ u.T)
            return h, h

        _, states = jax.lax.scan(step, first, xs @ w.T + b)
        return ((states - targets) ** 2).mean() * len(xs)

    return value_and_grad(loss)(params)


@rnn_backprop.port("torch")
def rnn_backprop_torch(params: list[Array], xs: Array, first: Array, targets: Array) -> Args:
    def loss(params: list[Array]) -> Array:
        w, b, u = params
        # The kernel behind torch.nn.RNN: with biases, one layer, no dropout, training, one direction, time first.
        states, _ = torch.rnn_tanh(xs, first[None], [w, u, b, torch.zeros_like(b)], True, 1, 0.0, True, False, False)
        return nn.mse_loss(states, targets) * len(xs)

    return value_and_grad(loss)(params)


@rnn_backprop.port("numpy")
def rnn_backprop_numpy(params: list[Array], xs: Array, first: Array, targets: Array) -> Args:
    w, b, u = params
    inputs = xs.reshape(-1, xs.shape[-1])
    states = np.concatenate((first[None], (inputs @ w.T + b).reshape(targets.shape)))
    for t in range(len(xs)):
        np.tanh(states[t + 1] + states[t] @ u.T, out=states[t + 1])
    error, slope = states[1:] - targets, 1 - states[1:] ** 2
    delta = error * (2 / first.size)
    delta[-1] *= slope[-1]
    for t in range(len(xs) - 2, -1, -1):
        delta[t] = (delta[t] + delta[t + 1] @ u) * slope[t]
    rows = delta.reshape(-1, len(u))
    return (error * error).mean() * len(xs), [rows.T @ inputs, rows.sum(0), rows.T @ states[:-1].reshape(rows.shape)]
