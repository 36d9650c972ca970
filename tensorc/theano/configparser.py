"""`theano.config`: the defaults, then `~/.theanorc`, then `THEANO_FLAGS`.

Most flags tuned Theano's own compiler. They can be set and read, and change nothing.
"""

from __future__ import annotations

import configparser
import contextlib
import os
import re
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
_SECTIONS = ("blas", "dnn", "gcc", "gpuarray", "lib", "nvcc", "scan", "traceback", "unittests", "warn")
_ALLOWED = {
    "floatX": "float16|float32|float64",
    "device": r"cpu|(cuda|gpu)\d*",
    "on_unused_input": "raise|warn|ignore",
    "cast_policy": "custom",
}


class _Section:
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the theano.config flag {name} is not part of tensorc.theano")


class Config(_Section):
    def __init__(self, flags: dict[str, Any]) -> None:
        for name, value in (_DEFAULTS | {section: _Section() for section in _SECTIONS} | flags).items():
            section, _, option = name.partition(".")
            setattr(vars(self).setdefault(section, _Section()) if option else self, option or name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ALLOWED and not (isinstance(value, str) and re.fullmatch(_ALLOWED[name], value)):
            raise ValueError(f"theano.config.{name} cannot be {value!r}; it must match {_ALLOWED[name]}")
        super().__setattr__(name, value)


def _user_flags() -> dict[str, Any]:
    files = configparser.RawConfigParser(strict=False)
    files.optionxform = str  # type: ignore[assignment, method-assign]
    files.read([os.path.expanduser(path) for path in os.environ.get("THEANORC", "~/.theanorc").split(os.pathsep)])
    flags = dict(files["global"]) if files.has_section("global") else {}
    for item in os.environ.get("THEANO_FLAGS", "").split(","):
        name, equals, value = item.partition("=")
        if equals:
            flags[name.strip()] = value.strip().strip("'\"")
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
