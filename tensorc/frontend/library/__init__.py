"""NumPy, `math` and the numeric builtins, for traced values. Start at `dispatch.py`.

Each module registers plain functions under the originals that they stand for. `protocols.py` leads the operators and
subscripts of traced values here. A module that it does not need is among the `TOPICS` of `registry.py`.
"""

from ..._deferred import defer

defer(__name__, "selection times")

from . import protocols  # noqa: E402, F401
from .dispatch import implementation  # noqa: E402

__all__ = ["implementation"]
