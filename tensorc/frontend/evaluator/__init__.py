"""Runs syntax trees over traced values. Start at `calls.py`, which leads to `statements.py` and `expressions.py`.

Evaluation is recursive, so these files import each other. They load in a working order only from `calls.py`.
"""

from ..._deferred import defer

defer(
    __name__,
    "cached_calls draws exceptions handlers host_calls methods numba_calls patterns probed_calls "
    "sourceless stepping vectorized",
)

from .calls import call  # noqa: E402

__all__ = ["call"]
