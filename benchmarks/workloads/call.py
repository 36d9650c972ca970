"""The cost of calling a compiled function."""

from benchmarks.spec import Array, workload


@workload("call", lambda d: (d.normal(d.scaled(8)), d.normal(d.scaled(8))))
def tiny_add(x: Array, y: Array) -> Array:
    return x + y


tiny_add.port("numba")(tiny_add.fn)
