"""Writes random NumPy programs. Each line is proposed blindly, and kept if NumPy can run the program with it."""

import dataclasses
import random
import re
import warnings

import numpy as np

from tests.fuzz.machines import Machine
from tests.fuzz.nests import NestWriter
from tests.fuzz.programs import Inexact, Program, variables_after

DTYPES = ["f8", "f8", "f4", "f4", "i8", "i8", "i4", "i2", "i1", "u1", "u4", "u8", "?", "c16"]
SHAPES = ["n", "n", "n, m", "n, m", "n, m", "m, n", "m", "n, n", "n, 1", "2, n, m", "n, m, 3"]
SIZES = [(5, 3), (4, 7), (3, 2), (6, 9), (2, 5), (17, 4), (3, 35), (1, 3), (4, 1), (37, 23), (0, 2)]
SLICES = [":", ":", "1:", ":-1", "::2", "1::2", "::-1", "1:-1", "2:", ":2", "-2:", ":-2", "-2::-2", "{k}:", ":{k}"]
SLICES += ["{k}:{k} + 2", "{k}::-1"]

# In a template, {a} and {b} are arrays, {e} an expression, {k} an int, {i} an index array, {c} a condition, {x} an
# axis, {d} a dtype and {v} a view. What is summed is only ever a variable or a product of two, so sums are exact.
VIEWS = """{v}; {v}; {v}; {a}.T; {a}[None]; {a}[..., None]; np.flip({a}, {x}); {a}.swapaxes(0, -1); {a}.ravel()
{a}.reshape(-1); {a}.reshape(len({a}), -1); {a}.reshape({a}.shape[::-1]); np.moveaxis({a}, 0, -1); {a}"""
SMOOTH = """{e} + {e}; {e} - {e}; {e} * {e}; {e} + {e}; {e} * 2; -{e}; {e} + 1; {e} - {k}; {e} * 0.5; abs({e})
np.maximum({e}, {e}); np.minimum({e}, 1); np.where({c}, {e}, {e}); np.where({c}, 0, {e}); np.clip({e}, -1, 2)
{a}.sum(); {v}.sum({x}); {a}.sum({x}, keepdims=True); {v}.max({x}); {a}.min({x}, keepdims=True); {a}.max()
({a} * {b}).sum({x}); {v} @ {v}; {a} @ {b}.T; {a}.T @ {b}; np.outer({a}, {b}); np.cumsum({v}, {x}); {a}.copy()
{a}[{i}]; {a}[..., {i}]; {a}[{i}, {i}]; {a}[{a} > 0]; {a}[{c}]; np.take({a}, {i}, {x}); np.roll({e}, {k}, {x})
np.concatenate([{e}, {e}], {x}); np.stack([{e}, {e}], {x}); np.pad({a}, 1); np.pad({a}, (0, 2), 'edge')
np.tile({a}, 2); np.repeat({a}, 2, {x}); np.diff({a}, axis={x}); np.sort({e}, {x}); np.triu({a}); np.zeros_like({a})
np.trace({a}); np.diagonal({a}).copy(); {a} - {a}.max({x}, keepdims=True); np.einsum('ij,kj->ik', {a}, {b})
np.full({a}.shape, {e}); np.lib.stride_tricks.sliding_window_view({a}, 2, {x}).sum(-1); np.convolve({a}, {b})"""
CURVED = "np.tanh({e}); np.sin({e}); np.exp(-{a} * {a}); {e} / (1 + {a} * {a}); np.sqrt(1 + {a}**2); {a}.mean({x})"
STEPPED = """{e} // 2; {e} % 3; {e} // {e}; {e} & {e}; {e} | 1; {e} ^ {e}; ~{e}; {e} << 1; {e} >> 1; {c}; np.sign({e})
{e}.astype({d}); {e}.astype({d}); np.floor({e}); {v}.argmax({x}); {a}.argmin(); ({c}).any({x}); ({c}).all()
({c}).sum({x}); np.count_nonzero({a}); np.nonzero({a})[0]; np.argsort({a}, {x}, kind='stable'); np.unique({a})
np.arange(len({a})); np.bincount(abs({i})); np.maximum.accumulate({a}, {x}); np.ones({k} + 1, {d}); {a}.real + 0
np.searchsorted(np.sort({a}), {b}); np.add.outer({a}, {b}); np.isnan({e}); {a}**2; np.conj({e})"""
WRITES = """{v} = {e}; {v} = {e}; {v} = {v}; {v} += {e}; {v} -= {v}; {v} *= 2; {v} = 1; {a} += {e}; {a}[{i}] = {e}
{a}[{i}] += {e}; {a}[{i}] = {b}[{i}]; {a}[..., {i}] = 2; {a}[{a} > 1] = 0; {a}[{c}] -= 1; np.add.at({a}, {i}, {e})
np.add.at({a}, {i}, {b}[{i}]); np.maximum.at({a}, {i}, {a}.dtype.type(1)); np.add({e}, {e}, out={v})
{a}[{k}] = {a}[{k} - 1] + {e}
np.subtract({a}, {e}, out={a}, where={c}); np.copyto({v}, {e}); {a}[1:] = {a}[:-1]; {a}[:-1] += {b}[1:]
{a}[1:-1] = {a}[2:] - {a}[:-2]; {a}[...] = {a}.T; {a}[{k}, {k}] += {e}; {a}[{k}], {b}[{k}] = {b}[{k}], {a}[{k}]"""
REBINDS = "{a} = {e}; {a} = {a} + {e}; {a}, {b} = {b}, {a}; {a} = {a}[1:]; {a} = {b}; {a} = {a}[::-1]; {a} = {v}"
CONDITIONS = "{e} > {e}; {a} > 0; {a} < {b}; {e} == 1; {v} <= 1; ({a} > 0) & ({b} != 2)"
TESTS = "{k} % 2; {k} > 1; {a}.sum() > 0; ({c}).any(); {a}.flat[0] > 0 and {k} < 3; not len({a}) > 3"
LOOPS = """range(len({a})); range(1, len({a})); range(len({a}) - 1, -1, -1); range({k}); range(3); range({k}, 4)
range(0, {a}.shape[-1], 2); range({a}.shape[-1] - 1)"""


def options(*tables):
    return [template.strip() for table in tables for template in re.split("[;\n]", table)]


class Writer:
    def __init__(self, seed, smooth=False):
        self.random = r = random.Random(seed)
        self.smooth = r.random() < 0.15 or smooth
        self.special = not self.smooth and r.random() < 0.1
        self.expressions = options(SMOOTH, VIEWS, CURVED if self.smooth else STEPPED)
        dtypes = r.sample(DTYPES, r.choice([1, 1, 2]))
        arguments = ["k = int(rng.integers(3))", "idx = rng.integers(-min(n, m), max(min(n, m), 1), n)"]
        arguments += [
            self.argument(name, r.choice(dtypes), "abc"[:k]) for k, name in enumerate("abc"[: r.randint(1, 3)])
        ]
        sizes = [r.choice(SIZES[:7] + SIZES[-2:-1]), *r.sample(SIZES, r.choice([0, 0, 0, 0, 1, 1, 2]))]
        machine = Machine.draw(seed, lowered=True) if seed % 2 else Machine()
        self.program = Program(tuple(arguments), (), (), tuple(sizes), self.smooth, machine=machine)
        self.variables = variables_after(self.program)
        self.names, self.ints, self.count = self.program.parameters[2:], ["k", "0", "1", "-1"], 0

    def argument(self, name, dtype, earlier):
        r, shape = self.random, self.random.choice(SHAPES)
        if earlier and not self.smooth and r.random() < 0.15:
            return f"{name} = {r.choice(earlier)}{r.choice(['', '[::-1]', '.T', '[1:]', '[..., :-1]'])}"
        special = ", special=True" * (self.special and dtype[0] == "f")
        plain = f"data('{dtype}', {shape}{special})"
        layouts = [plain] * 4 + [
            f"np.asfortranarray({plain})",
            f"{plain}[::-1]",
            f"np.repeat({plain}, 2, -1)[..., ::2]",
        ]
        return f"{name} = {r.choice(layouts)}"

    def fill(self, template, depth=0):
        r = self.random
        same = {"a": r.choice(self.names), "b": r.choice(self.names)}

        def view():
            name = same["a"] if r.random() < 0.5 else r.choice(self.names)
            count = r.randint(1, max(np.ndim(self.variables.get(name, 0)), 1))
            return f"{name}[{', '.join(self.fill(r.choice([*SLICES, *['{k}'] * 7])) for _ in range(count))}]"

        def expression():
            if depth > 1 or r.random() < 0.6:
                return r.choice([view(), *same.values()])
            return f"({self.fill(r.choice(self.expressions), depth + 1)})"

        makers = {
            "v": view,
            "e": expression,
            "k": lambda: r.choice(self.ints),
            "i": lambda: r.choice(["idx", "idx", "idx[::-1]", "idx % 2", "np.array([1, 0, 1])", "idx[:, None]"]),
            "c": lambda: self.fill(r.choice(options(CONDITIONS)), depth + 1),
            "x": lambda: r.choice(["0", "-1", "1"]),
            "d": lambda: repr(r.choice(["f8", "f4", "c16"] if self.special else ["f8", "f4", "i8", "i4", "?"])),
        }
        return re.sub(r"\{(\w)\}", lambda found: same.get(found[1]) or makers[found[1]](), template)

    def accept(self, lines, keeping=()):
        """Add the lines if the program still runs, and the variables in `keeping` keep their dtypes and ranks."""
        longer = dataclasses.replace(self.program, body=(*self.program.body, *lines))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                variables = variables_after(longer)
        except (
            Inexact,
            ArithmeticError,
            AttributeError,
            LookupError,
            MemoryError,
            NameError,
            TypeError,
            ValueError,
            Warning,
        ):
            return False

        def kind(x):
            return type(x), getattr(x, "dtype", None), np.ndim(x)

        if any(kind(variables.get(name)) != kind(self.variables.get(name)) for name in keeping):
            return False
        if any(np.ndim(x) > 4 for x in variables.values()):
            return False
        self.program, self.variables = longer, variables
        return True

    def statement(self, indent, in_loop):
        r = self.random
        for _ in range(12):
            choice, name = r.random(), f"t{self.count}"
            if choice < 0.17 and len(indent) < 8:
                return self.region(indent, in_loop)
            if choice < 0.26 and in_loop:
                lines = [f"if {self.fill(r.choice(options(TESTS)))}:", f"    {r.choice(['break', 'continue'])}"]
            elif choice < (0.88 if indent else 0.55):
                lines = [self.fill(r.choice(options(REBINDS if indent and r.random() < 0.3 else WRITES)))]
            else:
                lines = [f"{name} = {self.fill(r.choice(self.expressions))}"]
            if self.accept([indent + line for line in lines], keeping=self.names):
                if lines[0].startswith(name + " =") and name in self.variables:
                    self.names.append(name)
                self.count += 1
                return None

    def region(self, indent, in_loop):
        r, inner, counter = self.random, indent + "    ", f"i{self.count}"
        self.count += 1
        test = self.fill(r.choice(options(TESTS)))
        loop = [f"for {counter} in {self.fill(r.choice(options(LOOPS)))}:", "    pass"]
        until = [f"{counter} = 0", f"while {counter} < 3 and ({test}):", f"    {counter} += 1"]
        opening = r.choice([loop, loop, loop, until, [f"if {test}:", "    pass"], [f"if {test}:", "    pass"]])
        if not self.accept([indent + line for line in opening]):
            return
        is_loop, names, ints = not opening[0].startswith("if"), self.names, self.ints
        for part in range(1 if is_loop else r.randint(1, 2)):
            if part:
                self.accept([indent + "else:", inner + "pass"])
            self.names, self.ints = list(names), ints + [counter] * (5 * is_loop) + [f"{counter} - 1"] * is_loop
            for _ in range(r.choice([1, 1, 2, 3])):
                self.statement(inner, in_loop or is_loop)
        self.names, self.ints = names, ints

    def write(self):
        for _ in range(self.random.randint(2, 5)):
            self.statement("", in_loop=False)
        results = {self.names[-1], *self.random.sample(self.names, min(len(self.names), self.random.randint(1, 3)))}
        return dataclasses.replace(self.program, results=tuple(sorted(results)))


def write_program(seed):
    """Two in three are loop nests."""
    return (NestWriter if seed % 3 else Writer)(seed).write()
