"""Train LeNet on MNIST in Theano's style, and time a step against the same one through `tensorc.nn`.

Only the imports differ from a program for Theano. Run it from the project's root: `python -m examples.theano_lenet`.
"""

import argparse
import timeit

import numpy as np
from tqdm import tqdm

import tensorc.theano as theano
import tensorc.theano.tensor as T
from examples import lenet
from tensorc.theano.tensor.signal.pool import pool_2d


def build(initial):
    """The training and the predicting function."""
    layers = [[theano.shared(value) for value in layer] for layer in initial]
    images, labels, rate = T.ftensor4("images"), T.lvector("labels"), T.fscalar("rate")
    h = images
    for (w, b), border in zip(layers[:2], ("half", "valid")):
        h = T.nnet.conv2d(h, w, border_mode=border, filter_flip=False) + b.dimshuffle("x", 0, "x", "x")
        h = pool_2d(T.nnet.relu(h), (2, 2), ignore_border=True)
    h = h.flatten(2)
    for w, b in layers[2:4]:
        h = T.nnet.relu(T.dot(h, w.T) + b)
    odds = T.nnet.softmax(T.dot(h, layers[4][0].T) + layers[4][1])
    loss = T.nnet.categorical_crossentropy(odds, labels).mean()

    params, updates = [param for layer in layers for param in layer], []
    for param, gradient in zip(params, T.grad(loss, params)):
        velocity = theano.shared(np.zeros_like(param.get_value()))
        step = np.float32(0.9) * velocity - rate * gradient
        updates += [(velocity, step), (param, param + step)]
    return theano.function([images, labels, rate], loss, updates=updates), theano.function([images], odds.argmax(1))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    epochs = parser.parse_args(argv).epochs
    images, labels, test_images, test_labels = lenet.load()
    rng = np.random.default_rng(1)
    layers = lenet.new_layers(rng)
    train, predict = build(layers)
    for epoch in tqdm(range(epochs), unit="epoch"):
        for batch in lenet.batches(rng, images, labels):
            train(*batch, np.float32(0.03 * (1 - epoch / epochs)))
    print(f"Held-out accuracy {np.mean(predict(test_images) == test_labels):.1%}")

    batch, still = (images[: lenet.BATCH], labels[: lenet.BATCH]), np.float32(0)
    velocities = [tuple(map(np.zeros_like, layer)) for layer in layers]
    steps = [lambda: train(*batch, still), lambda: lenet.train_step(layers, velocities, *batch, still)]
    times = np.array([[timeit.timeit(step, number=10) for step in steps] for _ in range(15)]).min(axis=0) * 100
    print(f"One step takes {times[0]:.2f} ms, and {times[1]:.2f} ms through tensorc.nn")


if __name__ == "__main__":
    main()
