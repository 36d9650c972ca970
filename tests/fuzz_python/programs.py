"""A fuzzed module: its definitions, the function `f` to compile, and a script that calls it."""

import ast
import linecache
import re
from dataclasses import dataclass

IMPORTS = """\
import abc, collections, contextlib, copy, dataclasses, enum, functools, itertools, math, numbers, operator, sys, types
import numpy as np
"""
HEADER = "def f(x, a, k, s, flag):"
NO_SOURCE = "# without source"

# In `meeting_floats`: an integer that is Python's or NumPy's by path is divided, so a float meets a float64.
QUOTIENT = "a quotient"


@dataclass(frozen=True)
class Program:
    """Each line of `script` is a call `f(...)`, or a statement that changes what `f` can see."""

    definitions: tuple[str, ...]
    body: tuple[str, ...]
    results: tuple[str, ...]
    script: tuple[str, ...]
    has_source: bool = True
    meeting_floats: tuple[str, ...] = ()  # the variables in which a Python number may meet a NumPy float

    def source(self):
        body = [*self.body, f"return [{', '.join(self.results)}]"]
        return "\n".join([*self.definitions, HEADER, *(f"    {line}" for line in body), ""])

    def load(self, transformer=None):
        """The globals of a fresh copy of the module."""
        text, scope = self.source(), {"__name__": "__main__"}
        name = f"<fuzzed {hash(text):x}>" if self.has_source else "<string>"
        if self.has_source:
            linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        exec(IMPORTS, scope)
        if transformer:
            scope["__watch__"] = transformer.watch
        code = ast.fix_missing_locations(transformer.visit(ast.parse(text))) if transformer else text
        exec(compile(code, name, "exec"), scope)
        return scope

    def __str__(self):
        return "\n".join([*[NO_SOURCE] * (not self.has_source), self.source(), *self.script, ""])

    @classmethod
    def parse(cls, text):
        """The inverse of `str`, but for `meeting_floats`."""
        module, _, script = text.strip().partition("\n\n")
        definitions, _, function = module.removeprefix(f"{NO_SOURCE}\n").partition(f"{HEADER}\n")
        *body, returned = (line[4:] for line in function.splitlines())
        results = re.findall(r"\w+", returned)[1:]
        parts = definitions.splitlines(), body, results, script.splitlines()
        return cls(*map(tuple, parts), has_source=not module.startswith(NO_SOURCE))
