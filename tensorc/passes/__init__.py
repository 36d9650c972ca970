"""The passes, each a function from IR to IR, and their order."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..ir import Function
from .arrays.infer_shapes import infer_shapes
from .arrays.inplace import make_inplace
from .arrays.simplify import simplify
from .loops.buffers import plan_buffers
from .loops.fuse import fuse
from .loops.if_conversion import convert_ifs
from .loops.parallelise import parallelise, peel_pivot
from .loops.reductions import fold_totals
from .loops.split_complex import split_complex
from .loops.steps import Scope, follow, together
from .lowering.algorithms import FOR_CPU, Algorithms
from .lowering.lower import lower


def finish_loops(function: Function, fastmath: bool = False) -> Function:
    scope = Scope(function := split_complex(function), fastmath)
    body = follow([together(convert_ifs, fold_totals, parallelise, peel_pivot)], scope)
    return plan_buffers(function.with_body(body))


PIPELINE: dict[str, Callable[[Function], Function]] = {
    # Sizes first: equal sizes make equal operations, and a loop without checks can run in parallel.
    "infer-shapes": infer_shapes,
    # Before `inplace`, since a dead read would force a copy.
    "simplify": simplify,
    "inplace": make_inplace,
    # From here on arrays are memory and arithmetic is on scalars.
    "lower": lower,
    "fuse": fuse,
    # What both back ends compile: real numbers only, every independent loop parallel, every array freed.
    "loops": finish_loops,
}


def run(traced: Function, algorithms: Algorithms = FOR_CPU, fastmath: bool = False) -> dict[str, Function]:
    """The function after each stage."""
    stages = {"traced": (function := traced)}
    steps = PIPELINE | {
        "lower": partial(lower, algorithms=algorithms),
        "loops": partial(finish_loops, fastmath=fastmath),
    }
    for name, step in steps.items():
        stages[name] = function = step(function)
    return stages
