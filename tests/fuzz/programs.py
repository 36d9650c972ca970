"""A fuzzed program: its source, its arguments, and what plain NumPy makes of them."""

import copy
import itertools
import linecache
import re
import sys
from dataclasses import dataclass, replace

import numpy as np

from tensorc import inc_subtensor, set_subtensor
from tests.fuzz.machines import Machine

LARGEST = 256
MOST_ELEMENTS = 6000
MOST_STEPS = 20_000  # shrinking can leave a loop without an end


@dataclass(frozen=True)
class Program:
    """`arguments` are lines that make each parameter from the sizes `n` and `m`. Each call has its own sizes."""

    arguments: tuple[str, ...]
    body: tuple[str, ...]
    results: tuple[str, ...]
    sizes: tuple[tuple[int, int], ...]
    smooth: bool = False  # real data in float64, to differentiate
    exact: bool = False  # whether it was written so that the order of a sum cannot show
    machine: Machine = Machine()  # noqa: RUF009

    @property
    def parameters(self):
        return [line.partition(" = ")[0] for line in self.arguments]

    def source(self, returned=None):
        lines = [*self.body, f"return {returned or ''.join(f'{result}, ' for result in self.results)}"]
        return f"def f({', '.join(self.parameters)}):\n" + "".join(f"    {line}\n" for line in lines)

    def reading_first(self):
        """With each right side copied. NumPy forgets to when it assigns a row to a column that crosses it."""
        return replace(self, body=tuple(re.sub(r"^( *\w+\[[^=]*\]) = (.*)", r"\1 = copy(\2)", s) for s in self.body))

    def function(self, returned=None):
        text = self.source(returned)
        scope = {"np": np, "set_subtensor": set_subtensor, "inc_subtensor": inc_subtensor, "__name__": "fuzzed"}
        scope["copy"] = copy.copy
        name = "<draft>" if returned else f"<fuzzed {hash(text):x}>"
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        exec(compile(text, name, "exec"), scope)
        return scope["f"]

    def inputs(self, call):
        rng = np.random.default_rng(call)

        def data(dtype, *shape, special=False):
            if self.smooth:
                return rng.normal(size=shape)
            kind = np.dtype(dtype).kind
            x = rng.integers(0 if kind in "ub" else -4, 2 if kind == "b" else 5, shape).astype(dtype)
            if special:
                x[rng.random(shape) < 0.15] = rng.choice([np.nan, np.inf, -np.inf])
            return x + 1j * rng.integers(-2, 3, shape).astype(dtype) if kind == "c" else x

        scope = dict(zip("nm", self.sizes[call]), np=np, rng=rng, data=data)
        exec("\n".join(self.arguments), scope)
        return [scope[name] for name in self.parameters]

    def __str__(self):
        return "\n".join([f"# n, m = {self.sizes}; {self.machine}", *self.arguments, "", self.source()])


class Inexact(Exception):
    """A value has so many bits that the order of a sum could show, or the program is too large."""


def require_exact(value):
    if isinstance(value, np.ndarray | np.inexact | float) and np.asarray(value).dtype.kind in "fc":
        parts = np.stack([np.real(value), np.imag(value)]).astype(float)
        finite = parts[np.isfinite(parts)]
        if (abs(finite) > LARGEST).any() or (finite * 4 % 1).any():
            raise Inexact


def variables_after(program, call=0):
    """Run the body in NumPy. While all values stay short and exact, every correct compiler gives the same bits."""
    fn, args = program.function("locals()"), program.inputs(call)
    if program.exact:
        with np.errstate(all="ignore"):
            return fn(*args)
    steps = itertools.count()

    def watch(frame, event, arg):
        if frame.f_code is not fn.__code__:
            return None
        if next(steps) > MOST_STEPS:
            raise Inexact
        for value in frame.f_locals.values():
            if np.size(value) > MOST_ELEMENTS:
                raise Inexact
            if not program.smooth:
                require_exact(value)
            elif np.size(value) and not np.max(np.abs(value)) < LARGEST:
                raise Inexact
        return watch

    before = sys.gettrace()
    sys.settrace(watch)
    try:
        with np.errstate(all="ignore"):
            return fn(*args)
    finally:
        sys.settrace(before)
