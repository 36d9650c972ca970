"""Keras 2.2.4's models train, save and load. Only `make test-theano-libraries` collects this file."""

import os

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

os.environ["KERAS_BACKEND"] = "theano"
import keras
from keras import layers

MODELS = {
    "mlp": lambda: [layers.Dense(32, activation="relu", input_shape=(12,)), layers.Dropout(0.1)],
    "cnn": lambda: [
        layers.Conv2D(6, 3, padding="same", input_shape=(6, 6, 2)),
        layers.BatchNormalization(momentum=0.5),
        layers.Activation("relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
    ],
    "transposed": lambda: [
        layers.Conv3DTranspose(2, 3, strides=2, padding="same", input_shape=(2, 3, 3, 2)),
        layers.Flatten(),
    ],
    "dilated": lambda: [layers.Conv3D(6, 2, dilation_rate=2, input_shape=(4, 4, 5, 2)), layers.Flatten()],
    "lstm": lambda: [layers.Bidirectional(layers.LSTM(8), input_shape=(5, 3))],
}


@pytest.fixture(autouse=True)
def as_in_2018(monkeypatch):
    """Keras expects bytes where h5py 3 gives text."""
    read = h5py.AttributeManager.__getitem__

    def as_bytes(attributes, name):
        x = read(attributes, name)
        return x.encode() if isinstance(x, str) else x.astype(bytes) if x.dtype == object or not x.size else x

    monkeypatch.setattr(h5py.AttributeManager, "__getitem__", as_bytes)
    np.random.seed(0)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_saves_and_loads(name, tmp_path):
    model = keras.Sequential([*MODELS[name](), layers.Dense(3, activation="softmax")])
    labels = np.random.randint(3, size=500)
    x = (np.random.randn(3, *model.input_shape[1:])[labels] + np.random.randn(500, *model.input_shape[1:])).astype("f4")
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", ["accuracy"])
    before = model.get_weights()
    model.fit(x[:400], labels[:400], batch_size=20, epochs=5, verbose=0)
    assert model.evaluate(x[400:], labels[400:], verbose=0)[1] >= 0.9
    assert not any(map(np.array_equal, before, model.get_weights()))

    model.save(str(tmp_path / "model.h5"))
    loaded = keras.models.load_model(str(tmp_path / "model.h5"))
    assert_allclose(loaded.predict(x), model.predict(x), rtol=1e-6)
    assert np.isfinite(loaded.train_on_batch(x[:20], labels[:20])).all()


def test_a_bidirectional_lstm_and_its_gradient_are_those_of_numpy():
    def lstm(x, kernel, recurrent, bias):
        h = c = np.zeros((len(x), len(recurrent)))
        for row in x.swapaxes(0, 1):
            i, f, g, o = np.split(row @ kernel + h @ recurrent + bias, 4, axis=1)
            c = expit(f) * c + expit(i) * np.tanh(g)
            h = expit(o) * np.tanh(c)
        return h

    model = keras.Sequential([layers.Bidirectional(layers.LSTM(4, recurrent_activation="sigmoid"), input_shape=(5, 3))])
    x, weights = np.random.randn(6, 5, 3), model.get_weights()

    def both_ways(weights):
        return np.hstack([lstm(x, *weights[:3]), lstm(x[:, ::-1], *weights[3:])])

    gradients = keras.backend.gradients(model.output.sum(), model.weights)
    output, *gradients = keras.backend.function([model.input], [model.output, *gradients])([x])
    assert_allclose(output, both_ways(weights), atol=1e-6)
    steps = [1e-7 * np.random.randn(*w.shape) for w in weights]
    change = both_ways([w + step for w, step in zip(weights, steps)]).sum() - both_ways(weights).sum()
    assert_allclose(sum((g * step).sum() for g, step in zip(gradients, steps)), change, rtol=1e-4)
