"""Compares a gradient with finite differences."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._function import builtin
from ..frontend import evaluator
from ..frontend.model.containers import flatten
from ..frontend.trace.active import running
from ..frontend.trace.refusals import unsupported
from .recording import Recording, is_inexact

# Up to this many elements, each is checked alone. A larger array is checked along random directions.
EVERY_ELEMENT = 32
DIRECTIONS = 4

Direction = tuple[str, np.ndarray]  # words for it, and the step for each element


def check_grad(
    fn: Callable[..., Any], *args: Any, eps: float | None = None, rtol: float | None = None, atol: float | None = None
) -> None:
    """Raise `AssertionError` unless the gradient of `fn` matches central differences, for every float in `args`.

    The result may be any container of arrays, and is weighted at random. `args` are left as they are. The step and
    the tolerances follow from the coarsest dtype.
    """
    if running():
        raise unsupported("check_grad cannot be compiled", "call it outside the compiled function")
    rng = np.random.default_rng(0)
    # Compiled for this check alone, so that their versions go with it.
    run, differentiate = builtin()(_run), builtin()(_differentiate)
    leaves = builtin()(_floats_in)(args)

    def outputs_at(floats: list[Any]) -> list[Any]:
        return run(fn, copy.deepcopy(args), [copy.copy(x) for x in floats])

    outputs = outputs_at(leaves)
    if not leaves or not outputs:
        raise TypeError("check_grad needs a function that takes floats and returns floats")
    precision = max(float(np.finfo(np.asarray(x).dtype).eps) for x in (*leaves, *outputs))
    step = precision ** (1 / 3) if eps is None else eps
    rtol = 4 * precision**0.4 if rtol is None else rtol
    weights = [_random_like(rng, y) for y in outputs]
    gradients = differentiate(fn, copy.deepcopy(args), weights)

    def directions(x: np.ndarray) -> Iterable[Direction]:
        if x.size <= EVERY_ELEMENT:
            return each_element(x)
        return [("along a random direction", _random_like(rng, x)) for _ in range(DIRECTIONS)]

    for slope in slopes(outputs_at, leaves, weights, gradients, step, directions):
        # Each output that moved is rounded anew, and the difference of two is divided by the step.
        noise = np.sqrt(sum((abs(w * y)[moved] ** 2).sum() for w, y, moved in zip(weights, outputs, slope.moved)))
        allowed = rtol * max(abs(slope.numeric), float(np.linalg.norm(slope.terms))) + (
            4 * precision * (noise + 1) / step if atol is None else atol
        )
        if not abs(slope.terms.sum() - slope.numeric) <= allowed:
            raise AssertionError(
                f"the gradient with respect to float argument {slope.argument}, {slope.label}, is "
                f"{slope.terms.sum():.8g}, but finite differences give {slope.numeric:.8g} "
                f"(allowed difference {allowed:.2g})"
            )


class Slope(NamedTuple):
    """That of the weighted sum of the outputs, along one direction in one argument."""

    argument: int
    label: str
    numeric: float
    terms: np.ndarray  # their sum is the slope according to the gradient
    taken: float  # how much of the step was left after rounding; both slopes have this factor
    moved: list[np.ndarray]  # which elements of each output changed


def slopes(
    outputs_at: Callable[[list[Any]], list[Any]],
    point: Sequence[Any],
    weights: Sequence[np.ndarray],
    gradients: Sequence[Any],
    step: float,
    directions: Callable[[np.ndarray], Iterable[Direction]],
) -> Iterator[Slope]:
    """Central differences around `point`, each beside what `gradients` predict."""
    for k, (x, gradient) in enumerate(zip(map(np.asarray, point), gradients)):
        for label, direction in directions(x):
            ends = [(x + sign * step * direction).astype(x.dtype) for sign in (1, -1)]
            moved = [outputs_at([*point[:k], _as(point[k], end), *point[k + 1 :]]) for end in ends]
            changes = [w * (_wide(a) - _wide(b)) for w, a, b in zip(weights, *moved)]
            numeric = sum(change.real.sum() for change in changes) / (2 * step)
            way = (_wide(ends[0]) - _wide(ends[1])) / (2 * step)
            taken = abs(way).max() / abs(direction).max()
            yield Slope(k, label, numeric, (_wide(gradient) * way).real, taken, [change != 0 for change in changes])


def each_element(x: np.ndarray) -> Iterator[Direction]:
    for at in np.ndindex(x.shape):
        for part in (1, 1j) if x.dtype.kind == "c" else (1,):
            unit = np.zeros_like(x)
            unit[at] = part
            yield f"at {at}", unit


def _wide(x: Any) -> np.ndarray:
    return np.asarray(x, np.result_type(x, np.float64))


def _as(model: Any, x: np.ndarray) -> Any:
    return np.asarray(x) if isinstance(model, np.ndarray) else type(model)(x)


def _random_like(rng: np.random.Generator, x: Any) -> np.ndarray:
    x = np.asarray(x)
    real, imag = rng.uniform(0.5, 1, (2, *x.shape)) * rng.choice([-1, 1], (2, *x.shape))
    return np.asarray(real + 1j * imag if x.dtype.kind == "c" else real, x.dtype)


def _on_floats(fn: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Callable[..., list[Any]], list[Any]]:
    """`fn` as a function from the floats in `args` to those in its result, and the former."""
    leaves, rebuild = flatten(args)

    def flat(*floats: Any) -> list[Any]:
        items = iter(floats)
        result = evaluator.call(fn, rebuild([next(items) if is_inexact(x) else x for x in leaves]), {})
        return list(filter(is_inexact, flatten(result)[0]))

    return flat, _floats_in(args)


def _floats_in(args: tuple[Any, ...]) -> list[Any]:
    return list(filter(is_inexact, flatten(args)[0]))


def _run(fn: Callable[..., Any], args: tuple[Any, ...], floats: list[Any]) -> list[Any]:
    return _on_floats(fn, args)[0](*floats)


def _differentiate(fn: Callable[..., Any], args: tuple[Any, ...], weights: list[np.ndarray]) -> tuple[Any, ...]:
    return Recording(*_on_floats(fn, args)).pullback(weights)
