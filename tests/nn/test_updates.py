"""What a layer updates in place has to be an array."""

import numpy as np
import pytest

import tensorc
from tensorc import nn, random

X = np.arange(6.0).reshape(3, 2)
UPDATES = {
    "running_mean": lambda given: nn.batch_norm(X, given, np.ones(2), training=True),
    "running_var": lambda given: nn.batch_norm(X, np.zeros(2), given, training=True),
    "embedding: weight": lambda given: nn.embedding(np.arange(1), [given], max_norm=1.0),
    "relu: input": lambda given: nn.relu(given, inplace=True),
    "dropout: input": lambda given: nn.dropout(given, inplace=True, key=random.key(0)),
}


@pytest.mark.parametrize("what", UPDATES)
@pytest.mark.parametrize("given", [[3.0, 4.0], (3.0, 4.0)], ids=["list", "tuple"])
def test_a_sequence_is_refused(what, given):
    for fn in (UPDATES[what], tensorc.compile(UPDATES[what])):
        with pytest.raises(TypeError, match=f"{what} is updated in place, so it must be an array"):
            fn(given)


def test_statistics_that_are_only_read_may_be_lists():
    np.testing.assert_allclose(nn.batch_norm(X, [1.0, 2.0], [4.0, 4.0], eps=0.0), (X - [1, 2]) / 2)
