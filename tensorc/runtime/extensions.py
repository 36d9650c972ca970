"""Native routines that few programs need. Each set is built, or found in the disk cache, when it is first used."""

from __future__ import annotations

import marshal
from collections.abc import Sequence

from .._llvm import translation
from .._llvm.target import Target
from .._llvm.writer import Module
from . import cache, linker
from .locks import COMPILING
from .native.library import FOR_PROGRAMS, imports
from .native.objects import c_address
from .native.words import Routine
from .native_library import immortal, library

_loaded: dict[tuple[str, Target | None], dict[str, int]] = {}


def load(name: str, exports: Sequence[Routine], target: Target | None = None) -> dict[str, int]:
    """The addresses of `exports`, by their names, for the life of the process. `name` must tell this set from others.

    They may call C's functions, CPython's, `NUMPY_API` and `FOR_PROGRAMS`. With no `target` they run on any CPU.
    """
    with COMPILING:
        if (name, target) not in _loaded:
            main, key, build = library(), cache.key(name, target), lambda: _build(exports, target)
            needed, code = marshal.loads(cache.fetch(key, build) if main.use_cache else build())
            addresses = {symbol: main.for_programs.get(symbol) or c_address(symbol) for symbol in needed}
            linked = immortal(linker.Linked(code, addresses, [routine.name for routine in exports]))
            _loaded[name, target] = linked.addresses
    return _loaded[name, target]


def _build(exports: Sequence[Routine], target: Target | None) -> bytes:
    module = Module()
    for routine in FOR_PROGRAMS:  # a second copy would have its own heap and its own threads
        module.declare(routine.name, "i64", ["i64"] * len(routine.params))
    for routine in exports:
        routine.define(module)
    assert module.definitions.keys().isdisjoint(["Heap", "Pool", "Process"]), "the main library's state was copied"
    machine = translation.machine(target.cpu, target.features) if target else translation.machine(effort=1)
    return marshal.dumps((imports(module), translation.translate(str(module), machine, "variables")))
