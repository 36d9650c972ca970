"""Python that runs during a call, on real objects. Start at `host_runner.py`.

It knows nothing of tracing, and is all that a saved program may name: see `_stored_names.py` before moving a function.
"""

from ..._deferred import defer

defer(__name__, "containers diagnostics flag_checks host_checks host_runner library_results reachability replay")
