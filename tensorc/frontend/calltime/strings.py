"""Makes the strings that hold traced values, once those are known."""

from __future__ import annotations

from typing import Any


def concatenate(*parts: str) -> str:
    return "".join(parts)


def formatted(value: Any, conversion: int, spec: str) -> str:
    convert: Any = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(conversion)
    return format(convert(value) if convert else value, spec)


def joined(separator: str, items: list[str]) -> str:
    return separator.join(items)


def call_named(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return getattr(owner, name)(*args, **kwargs)
