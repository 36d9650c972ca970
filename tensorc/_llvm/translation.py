"""LLVM IR as text to object code or assembly."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from .. import _system
from .background import in_background
from .partition import LEAST_SPLIT, Part
from .target import Target


@functools.cache
def machine(cpu: str = "", features: str = "", effort: int = 3) -> llvm.TargetMachine:
    _system.require_support()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(_system.HOST.triple())
    return target.create_target_machine(cpu, features, opt=effort, reloc="pic", codemodel="small")


def _unlocked(name: str) -> Any:
    """llvmlite lets one thread at a time into LLVM, which asks that only of each context and each machine."""
    function = getattr(ffi.lib, f"LLVMPY_{name}")
    return getattr(function, "_cfn", function)


def _run(passes: llvm.ModulePassManager, module: llvm.ModuleRef, builder: llvm.PassBuilder) -> None:
    _unlocked("RunNewModulePassManager")(passes, module, builder)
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


def _no_passes(module: llvm.ModuleRef, target: llvm.TargetMachine) -> None:
    pass


PIPELINES = {"cold": _no_passes, "none": _no_passes, "variables": _promote_variables, "scalar": _optimise}


@contextlib.contextmanager
def ignoring_register_pressure() -> Iterator[None]:
    """To spare registers, LLVM puts independent chains one after another. Its only switch is for the whole process."""
    llvm.set_option("tensorc", "-misched-regpressure=false")
    try:
        yield
    finally:
        llvm.set_option("tensorc", "-misched-regpressure=true")


def _emit(module: llvm.ModuleRef, target: llvm.TargetMachine, assembly: bool) -> Any:
    with ffi.OutputString() as error:
        if not (buffer := _unlocked("TargetMachineEmitToMemory")(target, module, not assembly, error)):
            raise RuntimeError(str(error))
    content = ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return content.decode() if assembly else content


def translate(text: str, target: llvm.TargetMachine, pipeline: str = "none", assembly: bool = False) -> Any:
    """Object code, or assembly text, for a module of LLVM IR. Only one thread may use `target` at a time."""
    # Types and constants live as long as their context, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        PIPELINES[pipeline](module, target)
        return _emit(module, target, assembly)


def translate_all(parts: Sequence[Part], target: Target, threads: int, assembly: bool = False) -> list[Any]:
    pending, results = collections.deque(enumerate(parts)), {}

    def work(*first: tuple[int, Part]) -> None:
        with _own_machines() as own, contextlib.suppress(IndexError):
            for number, part in itertools.chain(first, iter(pending.popleft, None)):
                made = own(target.cpu, target.features, 0 if part.pipeline == "cold" else 3)
                results[number] = translate(part.text, made, part.pipeline, assembly)

    sizable = sum(part.text.count("\n") >= LEAST_SPLIT // 2 for part in parts)
    costliest = [pending.popleft()] if pending else []  # for this thread, as a helper may have to share its CPU
    waits = [in_background(work) for _ in range(min(threads, sizable) - 1)]
    try:
        work(*costliest)
    finally:
        pending.clear()
        for wait in waits:
            wait()
    return [results[number] for number in range(len(parts))]


_idle_machines: list[Callable[..., llvm.TargetMachine]] = []


@contextlib.contextmanager
def _own_machines() -> Iterator[Callable[..., llvm.TargetMachine]]:
    """A `machine` for one thread. After Ctrl-C, a helper may still be at work when the next program comes."""
    try:
        own = _idle_machines.pop()
    except IndexError:
        own = functools.cache(machine.__wrapped__)
    try:
        yield own
    finally:
        _idle_machines.append(own)
