"""Random calls of every layer, for comparing with PyTorch and with finite differences.

A function here takes a generator and gives the layer's arguments. Its float arrays are differentiated.
"""

import functools

import numpy as np


def pick(rng, *options):
    return options[rng.integers(len(options))]


def ints(rng, low, high, count=None):
    """From `low` to `high` inclusive."""
    return int(rng.integers(low, high + 1)) if count is None else tuple(rng.integers(low, high + 1, count).tolist())


def maybe(rng, x):
    return pick(rng, x, x, None)


def conv(rank, rng):
    groups, outputs, inputs = pick(rng, 1, 1, 2, 3), pick(rng, 1, 2, 5), ints(rng, 1, 3)
    kernel, stride, dilation = ints(rng, 1, 4 - rank // 3, rank), ints(rng, 1, 3, rank), ints(rng, 1, 2, rank)
    padding = ints(rng, 0, 3, rank)
    if rng.random() < 0.3:
        stride, padding = 1, pick(rng, "same", "valid", padding)
    lengths = [(k - 1) * d + 1 + ints(rng, 0, 9 // rank) for k, d in zip(kernel, dilation)]
    x = rng.normal(size=(*pick(rng, [2], [2], [1], []), groups * inputs, *lengths))
    w, b = rng.normal(size=(groups * outputs, inputs, *kernel)), rng.normal(size=groups * outputs)
    return dict(input=x, weight=w, bias=maybe(rng, b), stride=stride, padding=padding, dilation=dilation, groups=groups)


def conv_transpose2d(rng):
    groups, outputs, inputs = ints(rng, 1, 2), ints(rng, 1, 3), ints(rng, 1, 3)
    stride = ints(rng, 1, 3, 2)
    return dict(
        input=rng.normal(size=(*pick(rng, [2], []), groups * inputs, *ints(rng, 3, 5, 2))),
        weight=rng.normal(size=(groups * inputs, outputs, *ints(rng, 1, 4, 2))),
        bias=maybe(rng, rng.normal(size=groups * outputs)),
        stride=stride,
        padding=ints(rng, 0, 1, 2),
        output_padding=tuple(ints(rng, 0, s - 1) for s in stride),
        groups=groups,
        dilation=ints(rng, 1, 3, 2),
    )


def pool(rank, rng):
    kernel = ints(rng, 1, 5 - rank // 2, rank)
    return dict(
        input=rng.normal(size=(*pick(rng, [2], []), 2, *(2 * k + ints(rng, 0, 3) for k in kernel))),
        kernel_size=kernel,
        stride=maybe(rng, ints(rng, 1, 3, rank)),
        padding=tuple(ints(rng, 0, k // 2) for k in kernel),
        ceil_mode=pick(rng, False, True),
    )


def max_pool(rank, rng):
    return pool(rank, rng) | dict(dilation=ints(rng, 1, 2, rank))


def avg_pool(rank, rng):
    divisor = dict(divisor_override=pick(rng, None, None, 3)) if rank > 1 else {}
    return pool(rank, rng) | dict(count_include_pad=pick(rng, False, True)) | divisor


def adaptive_avg_pool2d(rng):
    size = pick(rng, 1, 3, (None, 2), ints(rng, 1, 9, 2))
    return dict(input=rng.normal(size=(2, 2, *ints(rng, 1, 8, 2))), output_size=size)


def batch_norm(rng):
    x = 2 + rng.normal(size=(ints(rng, 3, 4), 3, *ints(rng, 1, 5, ints(rng, 0, 3))))
    w, b = (maybe(rng, rng.normal(size=3)) for _ in range(2))
    return dict(input=x, running_mean=None, running_var=None, weight=w, bias=b, training=True, eps=pick(rng, 1e-5, 0.1))


def layer_norm(rng):
    shape = ints(rng, 3, 6, ints(rng, 1, 2))
    w, b = (maybe(rng, rng.normal(size=shape)) for _ in range(2))
    return dict(
        input=rng.normal(size=ints(rng, 1, 3, ints(rng, 0, 2)) + shape), normalized_shape=shape, weight=w, bias=b
    )


def local_response_norm(rng):
    x = rng.normal(size=(2, 5, *ints(rng, 1, 4, ints(rng, 1, 2))))
    return dict(input=x, size=ints(rng, 1, 6), alpha=0.5, beta=pick(rng, 0.75, 0.5), k=2.0)


def linear(rng):
    x = rng.normal(size=(*ints(rng, 1, 4, ints(rng, 0, 2)), 7))
    return dict(input=x, weight=rng.normal(size=(5, 7)), bias=maybe(rng, rng.normal(size=5)))


def embedding(rng):
    return dict(input=rng.integers(0, 5, ints(rng, 2, 4, ints(rng, 0, 2))), weight=rng.normal(size=(5, 3)))


def pad(rng):
    rank, mode = ints(rng, 1, 3), pick(rng, "constant", "reflect", "replicate", "circular")
    x = rng.normal(size=(2, 2, *ints(rng, 4, 5, rank)))
    return dict(input=x, pad=ints(rng, -1, 3, 2 * rank), mode=mode, value=1.5 if mode == "constant" else None)


def activation(rng):
    return dict(input=3 * rng.normal(size=ints(rng, 1, 9, ints(rng, 1, 3))))


def softmax(rng):
    call = activation(rng)
    return call | dict(dim=ints(rng, -call["input"].ndim, call["input"].ndim - 1))


def cross_entropy(rng):
    shape = pick(rng, (4,), (6, 4), (6, 4), (3, 4, 2, 3))
    axis = min(len(shape) - 1, 1)
    call = dict(input=3 * rng.normal(size=shape), reduction=pick(rng, "mean", "sum", "none"))
    call |= dict(label_smoothing=pick(rng, 0.0, 0.2), weight=maybe(rng, 0.5 + rng.random(4)))
    if rng.random() < 0.3:
        return call | dict(target=rng.random(shape))
    target = rng.integers(0, 4, shape[:axis] + shape[axis + 1 :])
    return call | dict(target=target, ignore_index=pick(rng, -100, 2) if axis else -100)


def ctc_loss(rng):
    lengths, blank = rng.integers(0, 4, 3), pick(rng, 0, 3)
    targets = (rng.integers(1, 4, (3, 3)) + blank) % 4
    x = rng.normal(size=(8, 3, 4))
    return dict(
        log_probs=x - np.log(np.exp(x).sum(-1, keepdims=True)),
        targets=pick(rng, targets, np.concatenate([row[:n] for row, n in zip(targets, lengths)])),
        input_lengths=rng.integers(5, 9, 3),
        target_lengths=lengths,
        blank=blank,
        reduction=pick(rng, "mean", "sum", "none"),
    )


SETTINGS = {
    **{f"{kind.__name__}{n}d": functools.partial(kind, n) for kind in (conv, max_pool, avg_pool) for n in (1, 2, 3)},
    **{fn.__name__: fn for fn in (conv_transpose2d, adaptive_avg_pool2d, batch_norm, layer_norm, local_response_norm)},
    **{fn.__name__: fn for fn in (linear, embedding, pad, softmax, cross_entropy, ctc_loss)},
    "log_softmax": softmax,
    "relu": activation,
    "sigmoid": activation,
    "gelu": lambda rng: activation(rng) | dict(approximate=pick(rng, "none", "tanh")),
    "softplus": lambda rng: activation(rng) | dict(beta=pick(rng, 1.0, 2.0), threshold=pick(rng, 20.0, 3.0)),
}


def draw(name, seed):
    """The float arrays of a call by name, and its other arguments."""
    call = SETTINGS[name](np.random.default_rng([seed, *name.encode()]))
    floats = {key: x for key, x in call.items() if isinstance(x, np.ndarray) and x.dtype.kind == "f"}
    return floats, {key: x for key, x in call.items() if key not in floats}


def draw_for_torch(name, seed):
    floats, options = draw(name, seed)
    if name == "cross_entropy" and "weight" in floats:  # PyTorch has no gradient for class weights
        options["weight"] = floats.pop("weight")
    return floats, options


def cotangent(shape):
    return np.random.default_rng(0).normal(size=shape)[()]


def apply(functions, name, floats, options):
    """PyTorch's gradient of the CTC loss is only right once it has passed through a log-softmax."""
    if name == "ctc_loss":
        floats = {key: functions.log_softmax(x, -1) for key, x in floats.items()}
    return getattr(functions, name)(**floats, **options)


# Calls that chance would not draw. Those in `FIXED_CALLS` take a library's functions, and what makes its arrays.


def embedding_options():
    rng = np.random.default_rng(0)
    ids, table = rng.integers(0, 4, (3, 5)), rng.normal(size=(6, 3))
    return {"weight": table}, dict(input=ids, padding_idx=-4, scale_grad_by_freq=True)


def embedding_max_norm(functions, array):
    floats, options = embedding_options()
    table = array(floats["weight"])
    return {"y": functions.embedding(array(options["input"]), table, max_norm=1.0), "table": table}


def running_statistics(shape, functions, array):
    rng = np.random.default_rng(0)
    call = dict(input=rng.normal(size=shape), running_mean=rng.normal(size=3), running_var=rng.random(3))
    call, seen = {key: array(x) for key, x in call.items()}, {}
    for mode, training in (("training", True), ("inference", False)):
        seen[f"y after {mode}"] = functions.batch_norm(**call, training=training)
        seen |= {f"{key} after {mode}": 1 * x for key, x in call.items()}
    return seen


def max_pool_indices(functions, array):
    x = np.random.default_rng(0).choice([-np.inf, -np.inf, 0, 1], (2, 3, 7, 9))
    x[0, 0] = -np.inf
    return dict(zip(("y", "indices"), functions.max_pool2d(array(x), 3, 2, 1, return_indices=True), strict=True))


FIXED_CALLS = {
    "embedding_max_norm": embedding_max_norm,
    "running_statistics_2d": functools.partial(running_statistics, (5, 3)),
    "running_statistics_4d": functools.partial(running_statistics, (2, 3, 4, 5)),
    "max_pool_indices": max_pool_indices,
}
