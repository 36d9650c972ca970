"""One function for each command."""

from __future__ import annotations

import difflib
import platform
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import llvmlite
import llvmlite.binding
import numpy as np

from .. import __version__, passes
from .._llvm.target import host_target
from .._program import STAGES, Program, render
from ..codegen_llvm.schedule.recipe import schedule
from ..ir import IRError
from ..ir.parser import MAX_CHARACTERS, parse
from ..ir.text import format_function
from ..ir.verify import verify
from ..runtime import cache as disk_cache
from ..runtime import cuda
from ..runtime.native_library import thread_count
from . import running
from .arguments import find_function, parse_arguments
from .output import Output
from .usage import UsageError

_CODE = ("llvm", "asm", "ptx")


def _lower(options: Namespace) -> Program:
    function = find_function(options.function)
    args, kwargs = parse_arguments(function, options.args)
    return function.lower(*args, **kwargs)


def _check_choice(what: str, name: str, choices: list[str]) -> None:
    if name not in choices:
        raise UsageError(f"no {what} is named {name!r}; choose from {', '.join(choices)}")


def _changes(program: Program, stage: str) -> str:
    before = program.stages[program.stages.index(stage) - 1]
    old, new = (program.ir(name).splitlines(keepends=True) for name in (before, stage))
    return "".join(difflib.unified_diff(old, new, before, stage)) or "// no change\n"


def dump(options: Namespace) -> None:
    stage = options.stage or ("all" if options.diff else "fuse")
    _check_choice("stage", stage, [*STAGES, "all", *_CODE])
    if options.diff and stage in _CODE:
        raise UsageError(f"--diff compares stages of the IR, which {stage} is not")
    program = _lower(options)
    if stage in _CODE:
        print(getattr(program, stage)(), end="")
        return
    for name in program.stages if stage == "all" else [stage]:
        text = _changes(program, name) if options.diff and name != "traced" else program.ir(name)
        print(f"// ---- {name} ----\n{text}\n" if stage == "all" else text, end="")


def explain(options: Namespace) -> None:
    print(_lower(options).explain())


def graph(options: Namespace) -> None:
    _check_choice("stage", options.stage, [*STAGES])
    format = Path(options.output or "-.dot").suffix.lower().removeprefix(".")
    if format not in ("dot", "svg", "png"):
        raise UsageError(f"the output must end in .dot, .svg or .png, which {options.output} does not")
    with Output(options.output) as output:
        dot = _lower(options).dot(options.stage)
        if not options.output:
            print(dot)
            return
        content = dot.encode() if format == "dot" else _picture(dot, format)
        with output.open() as file:
            file.write(content)


def _picture(dot: str, format: str) -> bytes:
    try:
        content = render(dot, format)
    except subprocess.CalledProcessError as error:
        raise UsageError(f"Graphviz failed: {error.stderr.decode(errors='replace').strip()}") from None
    if content is None:
        raise UsageError(f"drawing a .{format} needs Graphviz's `dot` program; install it, or write a .dot file")
    return content


def run(options: Namespace) -> None:
    running.run(options)


def _read_ir(name: str) -> str:
    with open(sys.stdin.fileno() if name == "-" else name, encoding="utf-8-sig", closefd=name != "-") as file:
        return file.read(MAX_CHARACTERS + 1)


def opt(options: Namespace) -> None:
    order, steps = list(passes.PIPELINE), passes.PIPELINE | {"schedule": lambda loops: schedule(loops, host_target())}
    on_arrays = order[: order.index("lower") + 1]
    names = [name.strip() for name in options.passes.split(",") if name.strip()]
    for name in names:
        _check_choice("pass", name, [*steps, "all"])
    try:
        function = parse(_read_ir(options.file))
    except (IRError, UnicodeDecodeError) as error:
        raise UsageError(f"{options.file}: {error}") from None
    if "all" in names:
        rest = order[len(on_arrays) :] if function.lowered else order
        names = rest + ["schedule"] * ("schedule" in names)
    done: list[str] = []
    for name in names:
        if function.scheduled:
            raise UsageError(f"{name} cannot run, for by then this IR is scheduled; start from the stage `loops`")
        if function.lowered and name in on_arrays:
            raise UsageError(f"{name} works on arrays, but by then this IR is lowered to loops")
        # Loops come from lowering, which relies on the writes being in place.
        needed = [] if function.lowered or name in on_arrays[:-1] else ["inplace", "lower"]
        needed += ["loops"] * (name == "schedule" and bool(needed or done))
        for step in [*(n for n in needed if n not in (*done, name)), name]:
            function = steps[step](function)
            verify(function)
            done.append(step)
    print(format_function(function), end="")


def _cache_summary() -> str:
    sizes = [info.st_size for info in disk_cache.entries().values()]
    return f"{disk_cache.folder()}: {len(sizes)} entries, {sum(sizes) / 2**20:.1f} of {disk_cache.LIMIT >> 20} MiB"


def cache(options: Namespace) -> None:
    if options.action == "info":
        print(_cache_summary())
        return
    print(f"removed {disk_cache.shrink(0)} entries from {disk_cache.folder()}")
    if left := disk_cache.entries():
        raise UsageError(f"{len(left)} entries could not be removed")


def info(options: Namespace) -> None:
    target = host_target()
    facts = {
        "tensorc": __version__,
        "Python": f"{platform.python_version()}, NumPy {np.__version__}",
        "LLVM": f"{'.'.join(map(str, llvmlite.binding.llvm_version_info))}, llvmlite {llvmlite.__version__}",
        "CPU": f"{target.cpu}, {target.vector_bytes * 8}-bit vectors, {'' if target.fma else 'no '}FMA",
        "threads": thread_count(),
        "GPU": cuda.describe(),
        "cache": _cache_summary(),
    }
    for name, fact in facts.items():
        print(f"{name:8} {fact}")
