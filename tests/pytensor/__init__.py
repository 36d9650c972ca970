"""These need the extra `pymc`, which holds Numba back, so they have an environment of their own: `make test-pymc`."""
