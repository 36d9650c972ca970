"""LLVM IR as text to object code or assembly."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from .. import _system


@functools.cache
def machine(cpu: str = "", features: str = "", effort: int = 3) -> llvm.TargetMachine:
    _system.require_support()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(_system.HOST.triple())
    return target.create_target_machine(cpu, features, opt=effort, reloc="pic", codemodel="small")


@functools.cache
def _platform(target: llvm.TargetMachine) -> tuple[str, str]:
    """Asked once, since Ctrl-C can make llvmlite free such a string twice."""
    return target.triple, str(target.target_data)


def _unlocked(name: str) -> Any:
    """llvmlite lets one thread at a time into LLVM, which asks that only of each context and each machine."""
    function = getattr(ffi.lib, f"LLVMPY_{name}")
    return getattr(function, "_cfn", function)


def let_go_of_the_lock() -> None:
    """Ctrl-C may come just as llvmlite has taken it. This thread would keep it, and wait for a helper that needs it."""
    with contextlib.suppress(RuntimeError, AttributeError):  # it is not ours, or llvmlite has changed
        ffi.lib._lock._lock.release()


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


class Job:
    """One module. Only one thread may use a `target` at a time.

    A helper does no more than `run` it, since after each call into LLVM it may wait 5 ms for the GIL.
    """

    def __init__(self, text: str, target: llvm.TargetMachine, pipeline: str = "none", assembly: bool = False) -> None:
        # Types and constants live as long as their context, so each module gets its own.
        context, self._pipeline, self._assembly = llvm.create_context(), pipeline, assembly
        # llvmlite must not free them: the collector may take the context first, and Ctrl-C can make `close` run twice.
        context._owned = True
        self._module = llvm.parse_assembly(text, context)
        self._module._owned = True
        self._buffers: list[Any] = []
        self._close = weakref.finalize(self, _close, self._buffers, self._module, context)
        self._close.atexit = False
        self._module.triple, self._module.data_layout = _platform(target)
        self._module.verify()

    def run(self, target: llvm.TargetMachine) -> None:
        PIPELINES[self._pipeline](self._module, target)
        error = ctypes.c_char_p()  # closing an `OutputString` would be one more call
        buffer = _unlocked("TargetMachineEmitToMemory")(target, self._module, not self._assembly, ctypes.byref(error))
        if not buffer:
            raise RuntimeError(error.value)
        self._buffers.append(buffer)

    def result(self) -> Any:
        """Object code, or assembly text. It is the last use."""
        (buffer,) = self._buffers
        content = ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
        self._close()
        return content.decode() if self._assembly else content


def _close(buffers: list[Any], module: llvm.ModuleRef, context: llvm.ContextRef) -> None:
    for buffer in buffers:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    module._dispose()
    context._dispose()


def translate(text: str, target: llvm.TargetMachine, pipeline: str = "none", assembly: bool = False) -> Any:
    (job := Job(text, target, pipeline, assembly)).run(target)
    return job.result()
