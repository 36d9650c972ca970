"""`checkpoint`, which trades time for the memory of a gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..frontend import evaluator
from ..frontend.arrays.array import Array
from ..frontend.arrays.scalars import Scalar
from ..frontend.model.containers import adopt, flatten
from ..frontend.model.stand_ins import describe
from ..frontend.trace.active import builder, current, running
from ..ir import Block, Builder, Checkpoint, ExternalCall, Op, Value


class checkpoint:
    """`fun`, of which a gradient keeps the inputs alone. It runs `fun` again when it needs the rest.

    `prevent_cse` and `static_argnums` are JAX's, and change nothing here.
    """

    def __init__(self, fun: Callable[..., Any], *, prevent_cse: bool = True, static_argnums: Any = ()) -> None:
        if not callable(fun):
            raise TypeError(f"checkpoint takes a function, not {describe(fun)}")
        functools.update_wrapper(self, fun, updated=())
        self.fun = fun

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not running():
            return self.fun(*args, **kwargs)
        if not current().gradient_order:
            return evaluator.call(self.fun, args, kwargs)
        b = builder()
        marker = b.block.ops[-1] if b.block.ops else None
        result = evaluator.call(self.fun, args, kwargs)
        ops = b.block.ops[b.block.ops.index(marker) + 1 if marker else 0 :]
        # What calls the host, or draws random numbers, runs once. Its results are kept.
        ops = [op for op in ops if not any(isinstance(inner, ExternalCall) for inner in Block(ops=[op]).walk())]
        made = {value for op in ops for value in op.results if value.dtype.kind in "fc"}
        leaves, rebuild = flatten(result, _is_opaque)
        arrays = [x for x in (*leaves, *flatten((args, kwargs), _is_opaque)[0]) if isinstance(x, Array)]
        values = [*(x.storage.held for x in arrays), *(x.read() for x in leaves if isinstance(x, Scalar))]
        outputs = tuple(dict.fromkeys(value for value in values if value in made))
        marked = dict(zip(outputs, b.add(Checkpoint(outputs, _again(ops, outputs))) if outputs else ()))
        for x in arrays:
            x.storage.put(marked.get(x.storage.held, x.storage.held))
        if not any(isinstance(x, Scalar) and x.read() in marked for x in leaves):
            return result
        return adopt(
            rebuild([Scalar(marked.get(x.read(), x.read()), x.weak) if isinstance(x, Scalar) else x for x in leaves])
        )


def _is_opaque(x: Any) -> bool:
    """Objects and run-time containers stay as they are. A gradient goes through them without the saving."""
    return not isinstance(x, tuple | list | dict)


def _again(ops: list[Op], outputs: tuple[Value, ...]) -> Block:
    from ..passes.analysis.graph import needed_for
    from ..passes.rewrite import Rewriter

    copier = Rewriter(Builder())
    copier.b.block.results = copier.body(Block((), needed_for(outputs, ops), outputs))
    return copier.b.block
