"""Theano's second kind of random stream. Here both kinds use one generator."""

from __future__ import annotations

from typing import Any

from .._names import missing
from ..tensor.shapes import as_length
from ..tensor.shared_randomstreams import RandomStreams

# The standard deviation of a standard normal that is cut off at -2 and 2.
_TRUNCATED_DEVIATION = 0.8796256610342398


class MRG_RandomStreams(RandomStreams):
    def __init__(self, seed: Any = 12345, use_cuda: Any = None) -> None:
        super().__init__(seed)

    def truncated_normal(self, size: Any, avg: Any = 0.0, std: Any = 1.0, **options: Any) -> Any:
        """`std` is the deviation after the truncation."""
        return self.normal(size, avg, std / _TRUNCATED_DEVIATION, truncate=True, **options)

    def choice(
        self, size: Any = 1, a: Any = None, replace: bool = True, p: Any = None, ndim: Any = None, dtype: Any = "int64"
    ) -> Any:
        """`size` classes for each row of the matrix `p`."""
        if replace or a is not None or p is None:
            raise NotImplementedError("MRG_RandomStreams.choice takes a matrix p, replace=False and no a")
        return self._without_replacement(p, as_length(size)).astype(dtype)

    def multinomial_wo_replacement(self, size: Any = None, n: Any = 1, pvals: Any = None, **options: Any) -> Any:
        return self.choice(n, None, False, pvals, **options)


__getattr__ = missing(__name__)
