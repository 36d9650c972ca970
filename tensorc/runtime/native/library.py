"""Which routines the library exports, and its object code."""

from __future__ import annotations

import marshal

from ... import _system
from ..._llvm import translation
from ..._llvm.partition import split
from ..._llvm.writer import Module
from . import calls, entry, heap, thread_pool

# Extensions may call these too. What few programs need is one of those (`sites.py`), as a first call waits for this.
FOR_PROGRAMS = (
    heap.alloc, heap.free, heap.adopt, heap.add_owner, heap.zero_lazily, thread_pool.parallel, thread_pool.threads,
    calls.poll, calls.host, calls.release_gil,
)  # fmt: skip
_ALLOCATOR = (heap.array_malloc, heap.array_calloc, heap.array_realloc, heap.array_free)
_FOR_PYTHON = (*entry.STEPS, entry.enter, thread_pool.start, calls.now)

# A small call spends its time in these. The rest wait for Python, the system or another core, so LLVM may hurry.
_HOT = (
    entry.attempt, entry.read_array, entry.may_overlap_itself, entry.are_apart, entry.run, entry.make_array,
    heap.alloc, heap.free, heap.take, heap.give_back,
)  # fmt: skip


def source() -> Module:
    module = Module()
    for routine in (*FOR_PROGRAMS, *_ALLOCATOR, *_FOR_PYTHON):
        routine.define(module)
    return module


def imports(module: Module) -> list[str]:
    needed = (name for name in module.declarations if name not in module.definitions and "." not in name)
    return [name.removeprefix(_system.HOST.import_prefix) for name in needed]


def built(module: Module) -> bytes:
    """The names of the exports for each use, those of the imports, and code for any CPU of this kind."""
    exports = [[routine.name for routine in use] for use in (FOR_PROGRAMS, _ALLOCATOR, _FOR_PYTHON)]
    hot, cold = split(str(module), {routine.name for routine in _HOT})
    hot_code = translation.translate(hot, translation.machine(effort=1), "variables")
    cold_code = translation.translate(cold, translation.machine(effort=0), "variables")
    return marshal.dumps((*exports, imports(module), [hot_code, cold_code]))
