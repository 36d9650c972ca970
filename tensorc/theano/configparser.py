"""`theano.config`: the defaults, then `~/.theanorc`, then `THEANO_FLAGS`.

Most flags tuned Theano's own compiler. They can be set and read, and change nothing.
"""

from __future__ import annotations

import configparser
import contextlib
import os
import re
import shlex
import warnings
from collections.abc import Iterator
from typing import Any

from ._names import missing

_DEFAULTS: dict[str, Any] = {
    "floatX": "float64",
    "device": "cpu",
    "mode": "Mode",
    "optimizer": "fast_run",
    "on_unused_input": "raise",
    "allow_gc": True,
    "cast_policy": "custom",
    "compute_test_value": "off",
    "cxx": "",
    "exception_verbosity": "low",
    "linker": "cvm",
    "openmp": False,
    "optimizer_excluding": "",
    "optimizer_including": "",
    "profile": False,
    "warn_float64": "ignore",
}
_SPELLINGS = {name.lower(): name for name in _DEFAULTS}
_SECTIONS = ("blas", "dnn", "gcc", "gpuarray", "lib", "nvcc", "scan", "traceback", "unittests", "warn")
_ALLOWED = {
    "floatX": "float16|float32|float64",
    "device": r"cpu|(cuda|gpu)\d*",
    "on_unused_input": "raise|warn|ignore",
    "cast_policy": "custom",
    "compute_test_value": "off|ignore|warn|raise|pdb",
}


class _Section:
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the theano.config flag {name} is not part of tensorc.theano")


class Config(_Section):
    def __init__(self, flags: dict[str, Any]) -> None:
        for name, value in (_DEFAULTS | {section: _Section() for section in _SECTIONS} | flags).items():
            *sections, option = name.split(".")
            holder: Any = self
            for section in sections:
                holder = vars(holder).setdefault(section, _Section()) if isinstance(holder, _Section) else None
            if isinstance(holder, _Section):  # else its section has the name of a flag, as `[profile]` would
                setattr(holder, option, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "floatX" and value in ("16", "32", "64"):
            value = f"float{value}"
        if name in _ALLOWED and not (isinstance(value, str) and re.fullmatch(_ALLOWED[name], value)):
            raise ValueError(f"theano.config.{name} cannot be {value!r}; it must match {_ALLOWED[name]}")
        super().__setattr__(name, value)


def _flags_in_files() -> dict[str, str]:
    """A later file overrides an earlier one. The names of options have no case, but those of sections do."""
    files = configparser.ConfigParser(strict=False)
    for path in os.environ.get("THEANORC", "~/.theanorc").split(os.pathsep):
        with (
            contextlib.suppress(OSError),
            open(os.path.expanduser(path), encoding="utf-8-sig", errors="replace") as file,
        ):
            files.read_file(file)
    flags = {}
    for section in files.sections():
        for option in files[section]:
            try:
                value = files.get(section, option)
            except configparser.InterpolationError:  # a `%` that stands for itself
                value = files.get(section, option, raw=True)
            flags[_SPELLINGS.get(option, option) if section == "global" else f"{section}.{option}"] = value
    return flags


def _flags_in_environment() -> dict[str, str]:
    """These names do have case. Quotes work as in a shell, so a value may hold commas."""
    items = shlex.shlex(os.environ.get("THEANO_FLAGS", ""), posix=True)
    items.whitespace, items.whitespace_split = ",", True
    flags = {name.strip(): value.strip() for name, value in (item.split("=", 1) for item in items if "=" in item)}
    for name in flags:
        if (meant := _SPELLINGS.get(name.lower(), name)) != name:
            warnings.warn(f"THEANO_FLAGS has {name}, which is no flag; write {meant}", stacklevel=1)
    return flags


def _user_flags() -> dict[str, Any]:
    flags = _flags_in_files() | _flags_in_environment()
    return {name: {"True": True, "False": False}.get(value, value) for name, value in flags.items()}


config: Any = Config(_user_flags())


@contextlib.contextmanager
def change_flags(flags: Any = (), **more: Any) -> Iterator[None]:
    """Set flags within a `with` block or a decorated function."""
    flags = dict(flags, **more)
    before = {name: getattr(config, name, None) for name in flags}
    try:
        for name, value in flags.items():
            setattr(config, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(config, name, value)


__getattr__ = missing(__name__)
