"""Train a classifier of handwritten digits, once compiled and once in plain NumPy.

Every function under the decorator is ordinary NumPy. The digits are the 1,797 scans that ship with scikit-learn.
"""

import argparse
from time import perf_counter
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits

import tensorc

CLASSES, HIDDEN, BATCH, TRAINING_IMAGES = 10, 64, 28, 1400


@tensorc.compile
def prepare(images, mean):
    """Subtract the mean, crop the nearly blank side columns, scale, pad, and reorder into 2x2 patches."""
    cropped = (images - mean)[:, :, 1:-1]
    scaled = cropped / np.sqrt((cropped * cropped).mean(axis=(1, 2), keepdims=True))
    n, height, width = scaled.shape
    padded = np.zeros((n, height + 2, width + 2), dtype=images.dtype)
    padded[:, 1:-1, 1:-1] = scaled
    patches = padded.reshape(n, height // 2 + 1, 2, width // 2 + 1, 2)
    return patches.transpose(0, 1, 3, 2, 4).reshape(n, -1)


@tensorc.compile
def one_hot(labels):
    out = np.zeros((len(labels), CLASSES), dtype=np.float32)
    out[np.arange(len(labels)), labels] = 1
    return out


def forward(params, x):
    w1, b1, w2, b2 = params
    hidden = np.tanh(x @ w1 + b1)
    return hidden, hidden @ w2 + b2


@tensorc.compile
def train_step(params, velocities, features, targets, rows, rate=0.05, momentum=0.9):
    """One step of gradient descent on the cross-entropy of some rows. It updates the model in place."""
    x = features[rows]
    hidden, logits = forward(params, x)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    error = (odds / odds.sum(axis=1, keepdims=True) - targets[rows]) / len(rows)
    back = (error @ params[2].T) * (1 - hidden * hidden)
    gradients = x.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)
    for param, velocity, gradient in zip(params, velocities, gradients):
        velocity *= momentum
        velocity -= rate * gradient
        param += velocity


@tensorc.compile
def predict(params, features):
    return forward(params, features)[1].argmax(axis=1)


class Outcome(NamedTuple):
    params: list[np.ndarray]
    predictions: np.ndarray  # for the held-out images
    seconds: float


def load():
    """The images and their labels, shuffled. Those after the first `TRAINING_IMAGES` are held out."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    return digits.images[order].astype(np.float32), digits.target[order]


def new_model(rng, inputs):
    def layer(n, m):
        return rng.standard_normal((n, m), dtype=np.float32) * n**-0.5, np.zeros(m, np.float32)

    return [*layer(inputs, HIDDEN), *layer(HIDDEN, CLASSES)]


def compiled(fn):
    return fn


def plain(fn):
    return fn.__wrapped__


def experiment(version, images, labels, epochs):
    """Prepare, train and predict, with the `compiled` or the `plain` version of each function."""
    rng = np.random.default_rng(1)
    start = perf_counter()
    features = version(prepare)(images, images[:TRAINING_IMAGES].mean(axis=0))
    targets = version(one_hot)(labels[:TRAINING_IMAGES])
    params = new_model(rng, features.shape[1])
    velocities = [np.zeros_like(param) for param in params]
    step = version(train_step)
    for _ in range(epochs):
        for rows in rng.permutation(TRAINING_IMAGES).reshape(-1, BATCH):
            step(params, velocities, features, targets, rows)
    predictions = version(predict)(params, features[TRAINING_IMAGES:])
    return Outcome(params, predictions, perf_counter() - start)


def print_reports(images, labels, params):
    arguments = images, images.mean(axis=0)
    print(f"What the compiler made of prepare:\n{prepare.lower(*arguments).explain()}\n")
    arguments = params, [np.zeros_like(p) for p in params], prepare(*arguments), one_hot(labels), np.arange(BATCH)
    print(f"What the compiler made of train_step:\n{train_step.lower(*arguments).explain()}\n")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=30, help="passes over the training images")
    parser.add_argument("--explain", action="store_true", help="also print what the compiler made of the functions")
    options = parser.parse_args(argv)
    epochs = options.epochs
    if epochs < 1:
        parser.error("--epochs must be at least 1")

    images, labels = load()
    held_out = labels[TRAINING_IMAGES:]
    print(f"Training on {TRAINING_IMAGES} handwritten digits for {epochs} epochs; {len(held_out)} are held out.\n")
    first = experiment(compiled, images, labels, epochs)
    ours = experiment(compiled, images, labels, epochs)
    numpys = experiment(plain, images, labels, epochs)
    if options.explain:
        print_reports(images, labels, ours.params)

    agreed = np.count_nonzero(ours.predictions == numpys.predictions)
    gap = max(np.abs(a - b).max() for a, b in zip(ours.params, numpys.params))
    print(f"Held-out accuracy     {np.mean(ours.predictions == held_out):.1%}")
    print(f"Agreement with NumPy  {agreed} of {len(held_out)} predictions; weights within {gap:.1e}")
    print(f"Plain NumPy           {1e3 * numpys.seconds:.1f} ms")
    print(f"tensorc               {1e3 * ours.seconds:.1f} ms ({1e3 * first.seconds:.0f} ms the first time)")
    print(f"Speed-up              {numpys.seconds / ours.seconds:.1f}x")


if __name__ == "__main__":
    main()
