"""LLVM, as the runtime uses it: text to object code, and object code into this process."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import llvmlite.binding as llvm

from .locks import COMPILING

# A linker takes 150 kB, and keeps 9 kB for each library that it has ever loaded.
LIBRARIES_PER_LINKER = 32
_numbers = itertools.count()


@functools.cache
def machine(cpu: str = "", features: str = "", effort: int = 3) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=effort, reloc="pic", codemodel="small")


def _run(passes: llvm.ModulePassManager, module: llvm.ModuleRef, builder: llvm.PassBuilder) -> None:
    passes.run(module, builder)
    llvm.NewPassManager._dispose(passes)  # llvmlite's `close` never gets to it, which leaks 50 kB
    passes.detach()


def _optimise(module: llvm.ModuleRef, target: llvm.TargetMachine) -> None:
    """LLVM's scalar passes. The emitter has already vectorised and unrolled whatever gains by it."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(target, options)
    _run(builder.getModulePassManager(), module, builder)


def _promote_variables(module: llvm.ModuleRef, target: llvm.TargetMachine) -> None:
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    _run(passes, module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))


PIPELINES = {"none": lambda module, target: None, "variables": _promote_variables, "scalar": _optimise}


@contextlib.contextmanager
def ignoring_register_pressure() -> Iterator[None]:
    """To spare registers, LLVM puts independent chains one after another. Its only switch is for the whole process."""
    llvm.set_option("tensorc", "-misched-regpressure=false")
    try:
        yield
    finally:
        llvm.set_option("tensorc", "-misched-regpressure=true")


def translate(text: str, target: llvm.TargetMachine, pipeline: str = "none", assembly: bool = False) -> Any:
    """Object code, or assembly text, for a module of LLVM IR. Only one thread may use `target` at a time."""
    # Types and constants live as long as their context, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        PIPELINES[pipeline](module, target)
        return target.emit_assembly(module) if assembly else target.emit_object(module)


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> llvm.LLJIT:
    # JITLink keeps a library's sections together, which the small code model needs.
    return llvm.create_lljit_compiler(machine(), use_jit_link=True, suppress_errors=True)


def _unload(tracker: llvm.ResourceTracker, linker: llvm.LLJIT) -> None:
    """`linker` is here so that it outlives its libraries."""
    tracker.close()


class Linked:
    """Object code in this process, until this object is dropped. `addresses` has each export's."""

    def __init__(self, code: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        with COMPILING:
            number = next(_numbers)
            linker = _linker(number // LIBRARIES_PER_LINKER)
            tracker = builder.link(linker, f"tensorc{number}")
        self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
        weakref.finalize(self, _unload, tracker, linker).atexit = False
