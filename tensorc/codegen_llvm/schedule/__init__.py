"""Which transformations the CPU applies, and how each loop then runs. Start at `recipe.py`."""

from ..._deferred import defer

defer(__name__, "index_set_splitting privatisation read_ahead scalar_replacement skewing time_tiling versioning")
