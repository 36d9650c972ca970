"""The places where a program calls out of generated code: the native routine for each, and what that is told."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import abi
from ..ir import routines
from . import extensions, generators, strided_loops
from .native import batches, host_calls, streams
from .native.objects import memory_at

_ROUTINES = {
    abi.HostSite: host_calls.call_host,
    abi.RoutineSite: batches.run_batch,
    abi.GeneratorSite: streams.open_stream,
}


def table(site: abi.Site) -> Any:
    """A `StridedLoop`, or the words of a `host_calls.Site`. NumPy's own dtypes are never freed."""
    if isinstance(site, abi.GeneratorSite):
        return generators.table()
    if isinstance(site, abi.RoutineSite):
        return strided_loops.find(site.routine, site.signature, tuple(map(np.dtype, site.dtypes)))
    kinds = [(np.dtype(name), rank) for name, rank in (*site.operands, *site.results)]
    slots = itertools.accumulate([abi.SLOT * (1 + rank) for _, rank in kinds], initial=0)
    words = [site.callee, len(site.operands), len(site.results), any(rank for _, rank in site.results)]
    for k, ((dtype, rank), slot) in enumerate(zip(kinds, slots)):
        words += [id(np.dtype(dtype.type)), dtype.itemsize, rank, k in site.lent, slot]
    return (ctypes.c_int64 * len(words))(*words)


def imports(sites: Sequence[abi.Site]) -> dict[str, int]:
    """The native routines that these sites call."""
    needed = {_ROUTINES[type(site)] for site in sites}
    return {routine.name: extensions.load(routine.name, [routine])[routine.name] for routine in needed}


def call_routine(site: Any, address: int, borrow: Callable[[int, int], np.ndarray]) -> list[tuple[int, np.ndarray]]:
    """`tc_run_batch` in Python. `borrow` gives so many bytes at an address. Returns those that were written."""
    cores, header = routines.cores(site.signature), memory_at(address, np.int64, [len(abi.BATCH_HEADER)])
    count, rank, named = header[:3].tolist()
    parts = count, rank, named, rank * count, sum(map(len, cores.all))
    words = iter(memory_at(address + header.nbytes, np.int64, [sum(parts)]).tolist())
    pointers, batch, lengths, outer, inner = (list(itertools.islice(words, size)) for size in parts)
    length_of, core_strides, arrays, spans = dict(zip(cores.names, lengths)), iter(inner), [], []
    for k, (pointer, dtype, core) in enumerate(zip(pointers, map(np.dtype, site.dtypes), cores.all)):
        shape = [*batch, *map(length_of.__getitem__, core)]
        strides = [*outer[k::count], *itertools.islice(core_strides, len(core))]
        reaches = [(n - 1) * stride for n, stride in zip(shape, strides)] * all(shape)
        before, size = -sum(min(r, 0) for r in reaches), (sum(map(abs, reaches)) + dtype.itemsize) * all(shape)
        spans.append((pointer - before, borrow(pointer - before, size)))
        arrays.append(np.ndarray(shape, dtype, spans[-1][1], before, strides if size else None))
    header[abi.BATCH_HEADER.index("invalid")] = routines.run(site.routine, arrays)
    return [spans[k] for k in site.written]
