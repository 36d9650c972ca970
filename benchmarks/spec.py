"""What a workload is, how a file of them is loaded, and how a result is checked."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Array = Any  # an array of whichever library is running the function
Args = tuple[Any, ...]
Fn = Callable[..., Any]

TOLERANCE = {"float32": 1e-4, "float64": 1e-10}


class Data:
    """Seeded random inputs, at a workload's own sizes or at others.

    `scale` multiplies the amount of data. `shift` is added to every size that is free to vary.
    """

    def __init__(self, seed: int, scale: float = 1.0, shift: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.scale, self.shift = scale, shift

    def free(self, size: int) -> int:
        """A size that may differ from call to call."""
        return size + self.shift

    def scaled(self, size: int, axes: int = 1) -> int:
        """A free size that follows the scale, which it shares between that many axes."""
        return self.free(max(1, round(size * self.scale ** (1 / axes))))

    def square(self, side: int) -> tuple[int, int]:
        return self.scaled(side, axes=2), self.scaled(side, axes=2)

    def normal(self, *shape: int, scale: float = 1.0, dtype: str = "float32") -> Array:
        return (scale * self.rng.standard_normal(shape)).astype(dtype)

    def uniform(self, low: float, high: float, *shape: int, dtype: str = "float32") -> Array:
        return self.rng.uniform(low, high, shape).astype(dtype)

    def integers(self, low: int, high: int, *shape: int) -> Array:
        return self.rng.integers(low, high, shape)

    def distinct(self, high: int, count: int) -> Array:
        return self.rng.choice(high, count, replace=False)

    def layer(self, *shape: int) -> tuple[Array, Array]:
        """Weight and bias of a dense or convolution layer, output channels first."""
        scale = float(np.prod(shape[1:])) ** -0.5
        return self.normal(*shape, scale=scale), self.normal(shape[0], scale=scale)


@dataclass
class Workload:
    family: str
    fn: Fn  # exactly what `tensorc.compile` is given
    inputs: Callable[[Data], Args]
    mutates: tuple[int, ...] = ()  # arguments changed in place; such a function returns None
    uses_nn: bool = False  # needs the injected `nn`, `value_and_grad`, `pullback` or `func`
    skip: tuple[str, ...] = ()  # peers with no sensible version
    ports: dict[str, list[Fn]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.fn.__name__

    def port(self, *peers: str) -> Callable[[Fn], Fn]:
        """Register a function those peers run instead of `fn`. Of several, the fastest counts."""

        def register(fn: Fn) -> Fn:
            for peer in peers:
                self.ports.setdefault(peer, []).append(fn)
            return fn

        return register


def workload(family: str, inputs: Callable[[Data], Args], **options: Any) -> Callable[[Fn], Workload]:
    return lambda fn: Workload(family, fn, inputs, **options)


def load(paths: list[Path]) -> dict[str, Workload]:
    found: dict[str, Workload] = {}
    for path in paths:
        spec = importlib.util.spec_from_file_location(f"workloads_{path.stem}", path)
        if spec is None or spec.loader is None:
            raise ValueError(f"{path} is not a Python file")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        found |= {w.name: w for w in vars(module).values() if isinstance(w, Workload)}
    return found


def tree_map(fn: Fn, tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: tree_map(fn, tree[key]) for key in sorted(tree)}
    if isinstance(tree, tuple | list):
        items = [tree_map(fn, item) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    return fn(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


class Mismatch(Exception):
    """A result differs from the reference."""


def check(results: list[Array], expected: list[Array]) -> None:
    """Require the same shapes and dtypes, and |error| <= tolerance * (|value| + RMS of the array)."""
    if len(results) != len(expected):
        raise Mismatch(f"{len(results)} results, expected {len(expected)}")
    for i, (got, want) in enumerate(zip(results, expected, strict=True)):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            raise Mismatch(f"result {i} is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}")
        allowed = TOLERANCE.get(want.dtype.name, 0) * (np.abs(want) + np.sqrt(np.mean(want * want)))
        wrong = np.count_nonzero(~(np.abs(got - want) <= allowed))
        if wrong:
            raise Mismatch(f"result {i}: {wrong} of {want.size} elements are out of tolerance")
