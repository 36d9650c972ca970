"""The command line: its grammar, and how mistakes are reported. `commands.py` does the work."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from .usage import UsageError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see '{self.prog} --help')\n")


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    top = _Parser(prog="tensorc", description="Inspect and run NumPy functions compiled by tensorc.")
    top.add_argument("--version", action="version", version=f"tensorc {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, takes_function: bool = True) -> _Parser:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(command=name)
        if takes_function:
            parser.add_argument("function", metavar="FUNC", help="file.py:name or module:name")
            kinds = "a spec such as 'f32[n,128]', a .npy file or a Python literal; name=ARG passes it by keyword"
            parser.add_argument("args", metavar="ARG", nargs="*", default=[], help=kinds)
        return parser

    dump = command("dump", "print a function's IR or generated code")
    dump.add_argument("--stage", metavar="NAME", help="a stage of the pipeline (default: fuse), all, llvm, asm or ptx")
    dump.add_argument("--diff", action="store_true", help="show what the stage changed, or each stage by default")
    command("explain", "print what fused, what was copied and why")
    graph = command("graph", "draw the dependence graph")
    graph.add_argument("--stage", metavar="NAME", default="fuse", help="a stage of the pipeline (default: fuse)")
    graph.add_argument("-o", "--output", metavar="FILE", help="a .dot, .svg or .png file (default: print the .dot)")
    opt = command("opt", "parse IR, run passes on it and print it", takes_function=False)
    opt.add_argument("file", metavar="FILE", help="a .tir file, or - for standard input")
    opt.add_argument("--passes", metavar="A,B", default="", help="the passes to run, or all (default: none)")
    run = command("run", "run a function; a spec stands for random data")
    run.add_argument("--check", action="store_true", help="compare results and arguments with plain NumPy's")
    run.add_argument("--time", action="store_true", help="time it against plain NumPy")
    run.add_argument("--profile", action="store_true", help="print the source with the time of each line")
    run.add_argument("-o", "--output", metavar="FILE", help="save the results and changed arguments as .npz")
    cache = command("cache", "show or empty the disk cache", takes_function=False)
    cache.add_argument("action", choices=["info", "clear"])
    command("info", "show the CPU, LLVM and GPU found", takes_function=False)
    return top, commands.choices


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    top, commands = _parsers()
    if not argv or argv[0] not in commands:
        return top.parse_args(argv)
    # The space keeps a literal such as -1e-3 from being taken for an option.
    return commands[argv[0]].parse_intermixed_args([re.sub(r"^(?=-[\d.])", " ", word) for word in argv[1:]])


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse(sys.argv[1:] if argv is None else argv)
    from . import commands

    if isinstance(sys.stdout, io.TextIOWrapper):
        # IR and graphs are files that programs read back. The rest is for a terminal, which may lack a character.
        is_a_file = options.command in ("dump", "opt", "graph") and not sys.stdout.isatty()
        sys.stdout.reconfigure(encoding="utf-8" if is_a_file else sys.stdout.encoding, errors="backslashreplace")
    try:
        getattr(commands, options.command)(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return 1
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(f"tensorc: {_describe(error)}", file=sys.stderr)
        return 1
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
