"""The function that docs/tutorial.md follows through the compiler."""

import numpy as np

import tensorc


@tensorc.compile
def normalise(x):
    e = np.exp(x)
    e[:, 0] = 0
    return e / e.sum(axis=1, keepdims=True)
