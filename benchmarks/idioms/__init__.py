"""Short idioms, as a yardstick for "the decorator never makes code slower".

`everyday` and `further` were each written before tensorc was timed on any of it. Do not rewrite an idiom to suit the
compiler, and do not drop one because it loses.
"""

from benchmarks.idioms import corners, everyday, further
from benchmarks.idioms.idiom import IDIOMS

__all__ = ["IDIOMS", "corners", "everyday", "further"]
