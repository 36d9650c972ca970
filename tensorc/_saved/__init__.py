"""Saved programs. The file is a zip archive with no machine code, source or pickle in it:

program.json    the format version, the options, and how arguments and results map onto the IR
program.tir     the traced IR
0.npy, ...      what it can read of the captured arrays, as they were when it was saved
"""

from __future__ import annotations

import inspect
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np

from .._cpython import as_a_compilation
from .._driver import ExampleCall, build_version
from .._files import replacing
from .._options import Options
from ..ir import Check, Function, LibraryCall, errors, routines
from ..ir import signature as sig
from ..ir.parser import parse
from ..ir.text import format_function
from ..runtime.locks import COMPILING
from ..runtime.native_library import building_meanwhile, library
from .archive import Archive, TooLarge
from .encoding import Decoder, Encoder, cannot_save
from .locations import Scrubber
from .snapshot import snapshot

FORMAT_VERSION = 1


def _argument_names(call: ExampleCall, signature: sig.Signature) -> list[str]:
    """A name for each argument as it was passed. Those that no keyword can give get their position."""
    parameters = list(inspect.signature(call.fn).parameters.values())[call.bound :]
    names = [p.name if p.kind is p.POSITIONAL_OR_KEYWORD else str(k) for k, p in enumerate(parameters)]
    named = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters)
    return [names[k] if k < named else str(k) for k in range(signature.positional)] + list(signature.keywords)


def _error_bases(function: Function) -> dict[str, str]:
    """For each of the user's own exception classes, the nearest class that exists everywhere."""
    names = {op.error for op in function.body.walk() if isinstance(op, Check) and "." in op.error}
    return {
        name: next(base.__name__ for base in errors.ERRORS[name].__mro__ if base.__module__ == "builtins")
        for name in sorted(names)
    }


def save(path: str | os.PathLike[str], call: ExampleCall) -> None:
    from .cropping import crop  # loading needs no passes

    traced = call.trace()  # again, since the IR must agree with what is captured now
    function, signature = crop(traced.function, snapshot(traced.signature, call.args[: call.bound]))
    for op in function.body.walk():
        if isinstance(op, LibraryCall) and routines.is_nameless(op.routine):
            raise cannot_save(f"calls the ufunc {routines.label(op.routine)}, which no module names", "call it outside")
    with replacing(path) as file:
        _write(file, function, signature, call.options, _argument_names(call, signature))


def _write(file: BinaryIO, function: Function, signature: sig.Signature, options: Options, names: list[str]) -> None:
    scrubber = Scrubber(function)
    encoder = Encoder(scrubber.text)
    description = {
        "format": FORMAT_VERSION,
        "target": options.target,
        "fastmath": options.fastmath,
        "arguments": names,
        "errors": _error_bases(function),
        "signature": encoder.encode(signature),
        "objects": encoder.objects,
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("program.json", json.dumps(description))
        archive.writestr("program.tir", format_function(scrubber.function(function)))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _describe(step: Any) -> str | None:
    match step:
        case sig.ArrayInput(dtype=dtype, shape=shape):
            lengths = [str(n) if isinstance(n, int) else f"n{n.number}" for n in shape]
            layout = (
                "strided" if step.strides else "C order" if list(step.order) == sorted(step.order) else "transposed"
            )
            return f"{dtype}[{', '.join(lengths)}] ({layout}{', written' if step.written else ''})"
        case sig.ScalarInput(type=kind) | sig.Guard(test="type", expected=kind):
            return kind.__name__
        case sig.Guard(test="equal" | "is"):
            return repr(step.expected)
    return None


def _describe_given(item: Any) -> str:
    if isinstance(item, np.ndarray):
        return f"{item.dtype}{list(item.shape)}" + ("" if item.flags.c_contiguous else " (not in C order)")
    return repr(item) if isinstance(item, int | float | str | None) else type(item).__name__


class LoadedProgram:
    """What `tensorc.load` gives. It takes the kind of arguments that the program was lowered with."""

    __slots__ = ("__call__", "__name__", "__weakref__", "_names", "_options", "_program", "compilations")

    def __init__(self, function: Function, signature: sig.Signature, description: dict[str, Any]) -> None:
        self._program = function, signature
        self._options = Options(target=description["target"], fastmath=description["fastmath"])
        self._names: list[str] = description["arguments"]
        self.__name__ = function.name
        self.compilations = 0
        self.__call__: Any = self._first_call

    def _first_call(self, /, *args: Any, **kwargs: Any) -> Any:
        with COMPILING:
            if not self.compilations:
                with building_meanwhile(self._options.cache):
                    version, _ = as_a_compilation(build_version, *self._program, self._options)
                self.__call__, self.compilations = library().entry(self._on_miss, version), 1
        return self(*args, **kwargs)

    def _on_miss(self, /, *args: Any, **kwargs: Any) -> Any:
        """The arguments may be right but passed in another way, by position or by keyword."""
        signature = self._program[1]
        given = dict(zip(self._names, args)) | kwargs
        same_way = (len(args), tuple(kwargs)) == (signature.positional, signature.keywords)
        if same_way or len(args) + len(kwargs) != len(self._names) or given.keys() != set(self._names):
            self._refuse(args, kwargs)
        positional = [given[name] for name in self._names[: signature.positional]]
        return self(*positional, **{name: given[name] for name in signature.keywords})

    def _refuse(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
        wanted = dict.fromkeys(self._names, "...")
        for step in self._program[1].steps:
            if isinstance(step.source, sig.Argument) and (text := _describe(step)):
                wanted[self._names[step.source.position]] = text
        given = [*map(_describe_given, args), *(f"{name}={_describe_given(item)}" for name, item in kwargs.items())]
        raise TypeError(
            f"the saved program {self.__name__} does not take these arguments\n"
            f"  It takes ({', '.join(f'{name}: {text}' for name, text in wanted.items())}).\n"
            f"  It was given ({', '.join(given)}).\n"
            "  Lower with tensorc.spec to leave sizes open. Arrays that it writes must not overlap others."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Written anew, since calls change the captured arrays and random generators.
        _write(file := io.BytesIO(), *self._program, self._options, self._names)
        return from_bytes, (file.getvalue(), self.__name__)

    def __repr__(self) -> str:
        return f"<saved program {self.__name__}>"


def _read(archive: Archive, description: dict[str, Any]) -> tuple[Function, sig.Signature]:
    for name, base in description["errors"].items():
        errors.ERRORS.setdefault(name, errors.ERRORS[base])
    signature = Decoder(description["objects"], archive.array).decode(description["signature"])
    return parse(archive.read("program.tir").decode()), signature


def from_bytes(saved: bytes, name: str) -> LoadedProgram:
    try:
        archive = Archive(saved)
        description = json.loads(archive.read("program.json"))
        if (version := description["format"]) <= FORMAT_VERSION:
            with COMPILING:  # the names in it may be of modules that are not imported yet
                return LoadedProgram(*_read(archive, description), description)
    except MemoryError:
        raise
    except TooLarge as error:
        raise ValueError(f"{name} is refused: {error}; if you trust it, zip it again without compression") from None
    except Exception as error:
        if not saved.startswith(b"PK") and not b"PK".startswith(saved):
            raise ValueError(f"{name} is not a program saved by tensorc") from None
        raise ValueError(f"{name} is truncated or damaged, or is not a program saved by tensorc: {error}") from None
    raise ValueError(
        f"{name} has format version {version}, but this tensorc reads only up to version {FORMAT_VERSION}; "
        "upgrade tensorc"
    )


def load(path: str | os.PathLike[str]) -> LoadedProgram:
    """A callable from a file that `Program.save` wrote. It compiles for this machine on its first call."""
    return from_bytes(Path(path).read_bytes(), os.fspath(path))
