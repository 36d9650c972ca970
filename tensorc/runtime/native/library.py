"""Which routines the library exports, and its object code."""

from __future__ import annotations

from ... import _system
from ..._llvm import translation
from ..._llvm.target import Target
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
    for name in module.definitions.keys() - {routine.name for routine in _HOT}:
        module.definitions[name] = module.definitions[name].replace(" nounwind {", " nounwind noinline optnone {", 1)
    return module


def exports() -> bytes:
    """A line of names for each use."""
    return "".join(" ".join(x.name for x in use) + "\n" for use in (FOR_PROGRAMS, _ALLOCATOR, _FOR_PYTHON)).encode()


def translated(module: Module, target: Target | None = None) -> bytes:
    """A line that names the imports, and then the code. With no `target`, it is for any CPU of this kind."""
    needed = (name for name in module.declarations if name not in module.definitions and "." not in name)
    imports = [name.removeprefix(_system.HOST.import_prefix) for name in needed]
    machine = translation.machine(target.cpu, target.features) if target else translation.machine(effort=1)
    return " ".join(imports).encode() + b"\n" + translation.translate(str(module), machine, "variables")
