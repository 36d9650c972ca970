"""Python that runs during a call, on real objects. Start at `host_runner.py`.

It knows nothing of tracing, and is all that a saved program may name: see `_stored_names.py` before moving a function.
"""
