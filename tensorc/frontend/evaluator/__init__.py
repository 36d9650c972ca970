"""Runs syntax trees over traced values. Start at `calls.py`, which leads to `statements.py` and `expressions.py`.

Evaluation is recursive, so these files import each other. They load in a working order only from `calls.py`.
"""

import sys

from ..._deferred import defer

defer(
    __name__,
    "cached_calls draws exceptions handlers host_calls methods numba_calls patterns probed_calls "
    "sourceless stepping vectorized",
)

try:
    from .calls import call
except BaseException:  # after Ctrl-C, the files that had loaded would go on using the half that had not
    for _name in [name for name in sys.modules if name.startswith(f"{__name__}.")]:
        del sys.modules[_name]
    raise

__all__ = ["call"]
