"""Warnings and log records of compiled code. They name the user's line, which no frame of Python is on."""

from __future__ import annotations

import collections
import warnings
from typing import Any

_SHOWN: dict[str, dict[Any, Any]] = collections.defaultdict(dict)  # by file, as `__warningregistry__` is by module


def warn(message: Any, category: type[Warning], file: str, line: int, module: str) -> None:
    warnings.warn_explicit(message, category, file, line, module, _SHOWN[file])


def log(logger: Any, level: int, file: str, line: int, function: str, message: Any, args: Any, extra: Any) -> None:
    logger.handle(logger.makeRecord(logger.name, level, file, line, message, args, None, function, extra))
