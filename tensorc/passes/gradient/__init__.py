"""Differentiation, from array IR to array IR. `forward.py` derives forward mode from the rules of reverse mode:

    %y = exp %x                        %gy = subtensor %gs, [] over (%n)
    %s = reduce add, %y, (0)    ->     %gx = multiply %gy, %y

`sweep.py` walks the operations backwards and asks `rules.py` and `derivatives.py` what each passes on. The result is
ordinary IR, so it can be differentiated again. What a loop or a branch must remember is the job of `primals.py`,
`keeping.py` and `tapes.py`. `widening.py` first turns loops of products into array operations. `modes.py` spares
some loops their tapes. Library calls have tangent rules, in `linear_algebra.py`.
"""

from . import checkpoints, library_calls  # noqa: F401 (they add to `rules.pass_back`)
from .activity import NoGradient
from .forward import push_forward
from .modes import gradient

__all__ = ["NoGradient", "gradient", "push_forward"]
