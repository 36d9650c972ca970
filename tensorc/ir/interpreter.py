"""Runs any stage of a program with NumPy. It is the oracle for the passes, never a way to run users' code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import sizes
from .core import Block, Function, Index, Value, require
from .sizes import Shape, Size

SIZE_CALLS: dict[str, Callable[..., Any]] = {
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "min": np.minimum,
    "max": np.maximum,
    "negative": lambda a: np.less(a, 0).astype(np.int64),
}


class Frame:
    """The values of one run. It also tests what the IR only promises: shapes, and positions in bounds."""

    def __init__(self, hosts: Sequence[Callable[..., Any]] = (), threads: int = 1) -> None:
        self.values: dict[Value, np.ndarray] = {}
        self.strides: Mapping[Value, Shape] = {}  # of the parameters that are not dense
        self.hosts, self.threads = hosts, threads

    def __getitem__(self, value: Value) -> np.ndarray:
        return self.values[value]

    def _compute(self, size: Size, grid: Sequence[np.ndarray] = ()) -> Any:
        def leaf(symbol: Any) -> Any:
            return grid[symbol.number] if isinstance(symbol, sizes.Axis) else self.values[symbol]

        return sizes.evaluate(size, leaf, lambda fn, *args: SIZE_CALLS[fn](*args))

    def size(self, size: Size) -> int:
        return int(self._compute(size))

    def shape(self, shape: Shape) -> tuple[int, ...]:
        return tuple(map(self.size, shape))

    def positions(self, index: Index, within: tuple[int, ...] = ()) -> tuple[np.ndarray, ...]:
        """One array for each coordinate."""
        shape = self.shape(index.shape)
        grid = np.indices(shape, sparse=True)
        found = tuple(np.broadcast_to(np.int64(self._compute(c, grid)), shape) for c in index.coordinates)
        for coordinate, length in zip(found, within):
            require(not coordinate.size or 0 <= coordinate.min() <= coordinate.max() < length, "index out of bounds")
        return found

    def element(self, array: Value, position: Shape) -> tuple[int, ...]:
        found = self.shape(position)
        require(all(0 <= i < n for i, n in zip(found, self[array].shape)), "access out of bounds")
        return found

    def at_offsets(self, array: Value, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
        """The positions of the elements that lie so many elements from the first."""
        shape, strides = self[array].shape, self.shape(self.strides.get(array) or sizes.row_major_strides(array.shape))
        everywhere = np.tensordot(strides, np.indices(shape), 1).ravel()
        require(np.isin(offsets, everywhere).all(), "access out of bounds")
        order = everywhere.argsort()
        return np.unravel_index(order[np.searchsorted(everywhere, offsets, sorter=order)], shape)

    def _bind(self, names: Sequence[Value], data: Sequence[Any]) -> None:
        for name, item in zip(names, data, strict=True):
            self.values[name] = np.asarray(item, name.dtype)
        for name in names:
            if self.values[name].shape != self.shape(name.shape):
                require(False, f"{name} has shape {self.values[name].shape}, not {self.shape(name.shape)}")

    def run(self, block: Block, args: Sequence[Any]) -> tuple[np.ndarray, ...]:
        self._bind(block.params, args)
        for op in block.ops:
            data = op.evaluate(self)
            self._bind(op.results, data if isinstance(data, tuple) else (data,))
        return tuple(self.values[r] for r in block.results)


def interpret(
    function: Function, args: Sequence[Any], hosts: Sequence[Callable[..., Any]] = (), threads: int = 1
) -> list[np.ndarray]:
    """Run `function` on one item for each parameter, make its writes, and give what it returns."""
    frame = Frame(hosts, threads)
    frame.strides = function.strides
    with np.errstate(all="ignore"):
        results = [np.array(r, order="C") for r in frame.run(function.body, args)]
    count = len(function.returned)
    for param, final in zip(function.writes, results[count:]):
        frame[param][...] = final
    return results[:count]
