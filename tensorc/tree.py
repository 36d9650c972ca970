"""Nested tuples, lists, dicts and plain objects, as the transformations see them. `None` holds no leaf."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._gradients.trees import parts_like
from .frontend.model.containers import adopt, take_apart
from .frontend.trace.active import running

__all__ = ["leaves", "map"]


def leaves(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> list[Any]:
    """In order. A dict's come in the order of its sorted keys, as in JAX."""
    parts = _parts(tree, is_leaf)
    if parts is None:
        return _made([] if tree is None and not (is_leaf and _call(is_leaf, tree)) else [tree])
    structure, items = parts
    if structure.type is dict:
        items = [item for _, item in sorted(zip(structure.keys, items), key=lambda pair: pair[0])]
    return _made([leaf for item in items for leaf in leaves(item, is_leaf)])


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: Callable[[Any], bool] | None = None) -> Any:
    """A tree like `tree`, of `f` for each leaf and for what the other trees have in its place."""
    parts = _parts(tree, is_leaf)
    if parts is None:
        return None if tree is None and not (is_leaf and _call(is_leaf, tree)) else _call(f, tree, *rest)
    structure, items = parts
    others = [parts_like(structure, other, "the trees") for other in rest]
    return _made(structure.build(*[map(f, *row, is_leaf=is_leaf) for row in zip(items, *others)]))


def _parts(tree: Any, is_leaf: Callable[[Any], bool] | None) -> Any:
    return None if is_leaf and _call(is_leaf, tree) else take_apart(tree)


def _call(fn: Callable[..., Any], *args: Any) -> Any:
    trace = running()
    return trace.call(fn, *args) if trace else fn(*args)


def _made(container: Any) -> Any:
    return adopt(container, deep=False) if running() else container
