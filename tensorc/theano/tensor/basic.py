"""Theano defined most of `theano.tensor` here."""

from typing import Any

from .. import tensor


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(tensor, name)
