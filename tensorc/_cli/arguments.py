"""From the words FUNC and ARG to a compiled function and what to call it with."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .._function import CompiledFunction, CompiledMethod, compile
from ..frontend import specs
from .leaves import chunks
from .usage import UsageError

SYMBOLIC_SIZE = 100  # what `run` takes a named size to be


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_from_file"
    spec: Any = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import(where: str) -> ModuleType:
    is_file = where.lower().endswith(".py")
    sys.path.insert(0, str(Path(where).resolve().parent if is_file else Path.cwd()))
    try:
        return _import_file(Path(where)) if is_file else importlib.import_module(where)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        at = f" at line {lines[0]}" if lines else ""
        raise UsageError(f"cannot import {where}{at}: {type(error).__name__}: {error}") from None


def find_function(text: str) -> Any:
    where, _, name = text.rpartition(":")
    if not where or not name:
        raise UsageError(f"FUNC must be file.py:name or module:name, not {text!r}")
    found: Any = _import(where)
    for part in name.split("."):
        if not hasattr(found, part):
            raise UsageError(f"{where} has nothing named {name!r}")
        found = getattr(found, part)
    if not callable(found):
        raise UsageError(f"{text} is not a function")
    return found if isinstance(found, CompiledFunction | CompiledMethod) else compile(found)


def _argument(text: str) -> Any:
    if text.lower().endswith(".npy"):
        with open(text, "rb") as file:
            try:
                return np.lib.format.read_array(file, allow_pickle=False)
            except (ValueError, EOFError) as error:
                raise UsageError(f"cannot read {text}: {error}") from None
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        pass
    try:
        return specs.spec(text)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{text!r} is not a .npy file, a Python literal or a spec: {error}") from None


def parse_arguments(function: Any, words: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = [], {}
    for word in map(str.strip, words):
        if (named := re.fullmatch(r"(\w+)=(.+)", word)) and not Path(word).is_file():
            kwargs[named[1]] = _argument(named[2])
        else:
            args.append(_argument(word))
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"{function.__name__}({', '.join(signature.parameters)}): {error}") from None
    return args, kwargs


def with_random_data(args: list[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Replace each spec. Integers are small enough to index any argument's first axis."""
    generator = np.random.default_rng(0)

    def shape(item: Any) -> list[int]:
        return [SYMBOLIC_SIZE if isinstance(n, str) else n for n in getattr(item, "shape", ())]

    bound = min([127, *(max(n, 1) for item in (*args, *kwargs.values()) for n in shape(item)[:1])])

    def draw(kind: str, count: int) -> np.ndarray:
        if kind in "biu":
            return generator.integers(2 if kind == "b" else bound, size=count)
        return generator.standard_normal(2 * count).view(complex) if kind == "c" else generator.standard_normal(count)

    def fill(item: Any) -> Any:
        if not isinstance(item, specs.Spec):
            return item
        data = np.empty(shape(item), item.dtype)
        for part in chunks(data):
            part[:] = draw(item.dtype.kind, len(part))
        return data if item.shape else data[()]

    return [fill(item) for item in args], {name: fill(item) for name, item in kwargs.items()}
