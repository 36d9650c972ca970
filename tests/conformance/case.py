"""A case is a function together with the argument sets it is called on, in order."""

from collections.abc import Callable
from dataclasses import dataclass

REGISTRY = {}


@dataclass(frozen=True)
class Case:
    fn: Callable
    sets: tuple[Callable, ...]
    tol: str | float = "close"
    mode: str | None = None

    @property
    def group(self):
        return self.fn.__module__.rpartition(".")[2]


def case(*sets, tol="close", mode=None):
    """Register a function with its argument sets: callables that return fresh tuples.

    `tol` is as in `assert_same`. `mode` is "threads" (the first calls come from four threads at once), "fork" (called
    again in a forked child), "leak" (memory must stay flat over many calls) or "huge" (one pass, and the arguments are
    not compared).
    """

    def register(fn):
        assert fn.__name__ not in REGISTRY, f"two cases are named {fn.__name__}"
        REGISTRY[fn.__name__] = Case(fn, sets, tol, mode)
        return fn

    return register


def bad(make):
    """Mark an argument set on which NumPy raises. NumPy still decides the type."""
    make.raises = True
    return make


def each(make, *values):
    """One argument set per value."""
    return [lambda v=v: make(v) for v in values]


class Arguments(tuple):
    """An argument set with keywords."""

    def __new__(cls, *args, **kwargs):
        self = super().__new__(cls, args)
        self.kwargs = kwargs
        return self
