"""Leaves out of a saved program what it cannot read of the arrays that it captured.

    %table: f64[1000, 8]                          %table: f64[3, 1]
    subtensor %table, [2*i0 + 10, 5] over (3)     subtensor %table, [i0, 0] over (3)

Each axis is cut down to an evenly spaced run that has the positions read. What is still unread becomes zero.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir import Block, Function, Index, IRError, Loop, Op, Size, Subtensor, Type, Value, sizes
from ..ir import signature as sig
from ..ir.interpreter import SIZE_CALLS, Frame
from ..passes.arrays.simplify import simplify
from ..passes.rewrite import Rewriter
from .encoding import Encoder


def crop(function: Function, signature: sig.Signature) -> tuple[Function, sig.Signature]:
    function = simplify(function)  # it drops dead reads, and arrays that a loop only carries along
    reads, steps = _reads(function), list(signature.steps)
    counts = {op.index: op.count for op in function.body.walk() if isinstance(op, Loop)}
    runs: dict[Value, list[range]] = {}
    inputs = {
        number: (step, function.params[step.param.number], np.atleast_1d(array.transpose(step.order)))
        for number, (step, array) in _only_inputs(signature).items()
    }
    known = _Known(function, {param: stored for step, param, stored in inputs.values() if not step.written})
    for number, (step, param, stored) in inputs.items():
        indices = reads[param] if not step.written else [Index.identity(stored.shape)]
        runs[param], kept = _part_read(stored, [_positions(index, counts, known, stored.shape) for index in indices])
        kept.flags.writeable = step.written
        order = tuple(range(kept.ndim))
        steps[number] = dataclasses.replace(step, source=sig.Fixed(kept), shape=kept.shape, order=order, strides=None)
    return _Cropper(runs).run(function), dataclasses.replace(signature, steps=steps)


def _only_inputs(signature: sig.Signature) -> dict[int, tuple[sig.ArrayInput, np.ndarray]]:
    """By step, the captured arrays that only native code sees. One that is returned, say, must stay as it is."""
    captured = {
        number: (step, *found)
        for number, step in enumerate(signature.steps)
        if isinstance(step, sig.ArrayInput) and (found := _captured(step.source)) and found[0].size
    }
    others = [step for number, step in enumerate(signature.steps) if number not in captured]
    (encoder := Encoder()).encode(dataclasses.replace(signature, steps=others))
    mentioned = set(map(id, encoder.arrays))
    return {number: (step, given) for number, (step, array, given) in captured.items() if id(array) not in mentioned}


def _captured(source: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The user's array, and what native code is given for it. They differ for one that is byte-swapped, say."""
    match source:
        case sig.Fixed(array):
            return array, array
        case sig.Computed(fn, (inner, *options)) if found := _captured(inner):
            return found[0], fn(found[1], *options)
    return None


def _reads(function: Function) -> dict[Value, list[Index]]:
    found: dict[Value, list[Index]] = defaultdict(list)
    whole = list(function.body.results)
    for op in function.body.walk():
        if isinstance(op, Subtensor):
            found[op.x].append(op.index)
        whole += op.index.arrays if isinstance(op, Subtensor) else op.operands
        whole += [result for block in op.blocks for result in block.results]
    return found | {value: [Index.identity(value.shape)] for value in whole}


class _Known:
    """The values that follow from constants and captured arrays alone, such as a list of indices."""

    def __init__(self, function: Function, captured: dict[Value, np.ndarray]) -> None:
        pure = (op for op in function.body.walk() if not op.has_effect and not op.blocks)
        self._makers = {result: op for op in pure for result in op.results}
        self._frame = Frame((), 1)
        self._frame.values.update(captured)

    def get(self, value: Value) -> np.ndarray | None:
        pending = [value]
        while pending:
            if (op := self._makers.get(pending[-1])) is not None:
                block = Block(ops=[op])
                if inputs := [x for x in block.captures() if x in self._makers]:
                    pending += inputs
                    continue
                if all(x in self._frame.values for x in block.captures()):
                    with contextlib.suppress(IRError), np.errstate(all="ignore"):  # if a check guards it
                        self._frame.run(block, ())
                for result in op.results:
                    del self._makers[result]
            pending.pop()
        return self._frame.values.get(value)


def _positions(
    index: Index, counts: dict[Value, Size | None], known: _Known, shape: tuple[int, ...]
) -> list[np.ndarray]:
    """For each axis, the positions that `index` may name."""

    def along(coordinate: Size, length: int) -> np.ndarray:
        named = [s for s in sizes.symbols(coordinate) if isinstance(s, Value)]
        values = {s: x for s in named if (x := known.get(s)) is not None}
        # An index array lies along all the axes, which therefore come last.
        axes = sizes.symbols(*sizes.axes(len(index.shape))) if any(s.rank for s in values) else []
        symbols = [s for s in sizes.symbols(coordinate) if s not in values and s not in axes]
        symbols += sorted(axes, key=lambda axis: axis.number)
        ends: Any = [index.shape[s.number] if isinstance(s, sizes.Axis) else counts.get(s) for s in symbols]
        most = max([math.prod(shape), *map(np.size, values.values())])
        if not all(isinstance(end, int) and end >= 0 for end in ends) or math.prod(ends) > most:
            return np.arange(length)
        grid = dict(zip(symbols, np.indices(ends, sparse=True))) | values
        with np.errstate(all="ignore"):
            found = np.ravel(sizes.evaluate(coordinate, grid.get, lambda fn, *args: SIZE_CALLS[fn](*args)))
        return found[(found >= 0) & (found < length)]  # a check keeps the program from the rest

    return list(map(along, index.coordinates, shape))


def _part_read(array: np.ndarray, boxes: list[list[np.ndarray]]) -> tuple[list[range], np.ndarray]:
    boxes = [box for box in boxes if all(map(len, box))]
    if not boxes:
        return [range(1)] * array.ndim, np.zeros((1,) * array.ndim, array.dtype)
    runs = []
    for positions in map(np.concatenate, zip(*boxes)):
        first = int(positions.min())
        runs.append(range(first, int(positions.max()) + 1, int(np.gcd.reduce(positions - first)) or 1))
    read = np.zeros([len(run) for run in runs], bool)
    for box in boxes:
        read[np.ix_(*[_distinct((p - run.start) // run.step) for p, run in zip(box, runs)])] = True
    part = array[tuple(slice(run.start, run.stop, run.step) for run in runs)]
    return runs, np.ascontiguousarray(part if read.all() else np.where(read, part, array.dtype.type(0)))


def _distinct(positions: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(positions))


class _Cropper(Rewriter):
    def __init__(self, runs: dict[Value, list[range]]) -> None:
        super().__init__()
        self.runs = runs

    def run(self, function: Function) -> Function:
        for param, runs in self.runs.items():
            param.retype(Type(param.dtype, tuple(map(len, runs))))
        strides = {param: steps for param, steps in function.strides.items() if param not in self.runs}
        return super().run(dataclasses.replace(function, strides=strides))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Subtensor) or op.x not in self.runs:
            return self.copy(op)
        moved = [sizes.floordiv(c - run.start, run.step) for c, run in zip(op.index.coordinates, self.runs[op.x])]
        return self.emit(self.translate(op.replace(index=Index(tuple(moved), op.index.shape))), op)
