"""Plain NumPy as the judge of a compiled call. The tests and the benchmarks share it."""
