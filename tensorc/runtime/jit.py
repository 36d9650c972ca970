"""LLVM, as the runtime uses it: text to object code, and object code into this process."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

from .locks import COMPILING

_names = itertools.count()  # LLJIT never takes a library's name twice


@functools.cache
def machine(cpu: str = "", features: str = "", effort: int = 3) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=effort, reloc="pic", codemodel="small")


@functools.cache
def _linker() -> llvm.LLJIT:
    # JITLink keeps a library's sections together, which the small code model needs.
    return llvm.create_lljit_compiler(machine(), use_jit_link=True, suppress_errors=True)


def _optimise(module: llvm.ModuleRef, target: llvm.TargetMachine) -> None:
    """LLVM's scalar passes. The emitter has already vectorised and unrolled whatever gains by it."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(target, options)
    builder.getModulePassManager().run(module, builder)


def _promote_variables(module: llvm.ModuleRef, target: llvm.TargetMachine) -> None:
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))


PIPELINES = {"none": lambda module, target: None, "variables": _promote_variables, "scalar": _optimise}


def translate(text: str, target: llvm.TargetMachine, pipeline: str = "none", assembly: bool = False) -> Any:
    """Object code, or assembly text, for a module of LLVM IR. Only one thread may use `target` at a time."""
    # Types and constants live as long as their context, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        PIPELINES[pipeline](module, target)
        return target.emit_assembly(module) if assembly else target.emit_object(module)


def link(code: bytes, imports: Mapping[str, int], exports: Iterable[str]) -> llvm.ResourceTracker:
    """Load object code. The result maps each export to its address, and unloads the code when it is dropped."""
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with COMPILING:
        return builder.link(_linker(), f"tensorc{next(_names)}")
