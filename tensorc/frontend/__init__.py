"""Python and NumPy to IR.

`trace` evaluates a function's syntax tree over traced values (`statements.py`, `expressions.py`, `calls.py`).
Operations on arrays go to `library/`, branches and loops to `flow.py`, and whatever is read from outside the
function to `outside.py`.
"""

from .calls import call
from .containers import flatten
from .context import running
from .functional import inc_subtensor, set_subtensor
from .hosts import host
from .inputs import History
from .specs import Spec, spec
from .tracing import Traced, trace

__all__ = [
    "History", "Spec", "Traced", "call", "flatten", "host", "inc_subtensor", "running", "set_subtensor", "spec",
    "trace",
]  # fmt: skip
