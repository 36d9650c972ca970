"""A traced function, to look at or to save. Each stage is worked out when it is first asked for."""

from __future__ import annotations

import html
import os
import shutil
import subprocess
from typing import TYPE_CHECKING, Any

from . import _targets, passes
from ._driver import ExampleCall
from .ir import Function
from .ir.text import format_function
from .runtime.locks import COMPILING

if TYPE_CHECKING:
    from .passes.report import Report

STAGES = ("traced", *passes.PIPELINE, "schedule")


def render(dot: str, format: str) -> bytes | None:
    """A picture of a graph, or None if Graphviz is not installed."""
    program = shutil.which("dot")
    if program is None:
        return None
    return subprocess.run([program, f"-T{format}"], input=dot.encode(), capture_output=True, check=True).stdout


class Program:
    """What `f.lower(...)` gives: one version of a compiled function, at every stage from IR to machine code."""

    __module__ = "tensorc"

    def __init__(self, call: ExampleCall) -> None:
        self._call, self._options, self._traced = call, call.options, call.trace()
        self._backend = _targets.backend(call.options, self._traced.signature)
        self._compiled: dict[str, Function] = {}

    @property
    def _stages(self) -> dict[str, Function]:
        with COMPILING:
            self._compiled = self._compiled or self._backend.stages(self._traced.function)
        return self._compiled

    def _stage(self, name: str) -> Function:
        if name not in STAGES:
            raise ValueError(f"no stage is named {name!r}; the stages are: {', '.join(STAGES)}")
        with COMPILING:
            if name == "schedule" and name not in self._stages:
                self._stages[name] = self._backend.schedule(self._stages["loops"])
        return self._traced.function if name == "traced" else self._stages[name]

    @property
    def stages(self) -> list[str]:
        """The names of the stages, in order."""
        return list(STAGES)

    def ir(self, stage: str = "fuse") -> str:
        """The IR after `stage`, as text that `tensorc opt` reads."""
        return format_function(self._stage(stage))

    def llvm(self) -> str:
        """The generated LLVM IR."""
        with COMPILING:
            return self._backend.llvm(self._stage("schedule"))

    def asm(self) -> str:
        """The generated assembly: the CPU's, or PTX for the `cuda` target."""
        with COMPILING:
            return self._backend.assembly(self._stage("schedule"))

    def ptx(self, arch: str = "sm_80") -> str:
        """The generated PTX. It needs no GPU."""
        with COMPILING:
            backend = _targets.Cuda(self._options, self._traced.signature)
            return backend.assembly(backend.schedule(backend.stages(self._traced.function)["loops"]), arch)

    def dot(self, stage: str = "fuse") -> str:
        """The dependence graph after `stage`, in Graphviz's language."""
        with COMPILING:
            from .passes.drawing import dot

            return dot(self._stage(stage))

    def explain(self) -> Report:
        """What fused, what was copied and why, and what this version is specialised on."""
        with COMPILING:
            from .codegen_llvm.schedule.line_costs import nanoseconds_by_line
            from .passes.remarks import listening
            from .passes.report import explain

            traced, backend, work = self._traced, self._backend, None
            with listening() as remarks:
                stages = backend.stages(traced.function)
                if isinstance(backend, _targets.Cpu):
                    work = nanoseconds_by_line(backend.schedule(stages["loops"]).body.ops, backend.target)
            return explain(stages, traced.specialised_on, traced.promotions, backend.is_native, work, remarks)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the traced IR and the present values of what it captured, for `tensorc.load`."""
        with COMPILING:
            from ._saved import save

            save(path, self._call)

    def __repr__(self) -> str:
        return f"<tensorc.Program {self._traced.function.name}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"{self!r}\n{self.explain()}")

    def _repr_html_(self) -> str:
        picture = render(self.dot(), "svg")
        if picture is None:
            graph = f"<p>Install Graphviz to see this as a graph.</p><pre>{html.escape(self.ir())}</pre>"
        else:
            graph = picture[picture.index(b"<svg") :].decode()
        return f'<div class="tex2jax_ignore mathjax_ignore"><pre>{html.escape(str(self.explain()))}</pre>{graph}</div>'
