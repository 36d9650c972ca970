"""Methods of the user's that Python itself calls while tracing: `__hash__` for a dict, `__repr__` for `"%r" % x`.

They run once, and unseen. That is the same as on every call if they assign only to `self`, and read only constants
from outside, which are then guarded. It is told from their instructions.
"""

from __future__ import annotations

import builtins
import dis
import itertools
import types
from typing import Any

from ...ir.signature import Attribute, Fixed
from ..calltime.introspection import is_constant, is_users, package_of
from ..model.concrete import is_generated
from ..model.python_trace import tracer
from ..trace.refusals import unsupported
from . import members
from .guards import guard

_PURE = {"builtins", "numpy", "math", "cmath", "operator", "_operator", "itertools", "functools", "textwrap", "enum"}
_IMPURE = {"print", "open", "input", "eval", "exec", "globals", "setattr", "random"}


def require_repeatable(kind: type, *names: str) -> None:
    if not is_repeatable(kind, *names):
        reason = f"{' or '.join(names[:2])} of {kind.__name__} cannot be compiled here, as it uses outside state"
        raise unsupported(reason, "pass that state to the object, or call the method yourself")


def is_repeatable(kind: type, *names: str) -> bool:
    """Whether the members of `kind` with these names may be used untraced."""
    walk, done = _Walk(kind, names), set[tuple[type, str]]()
    while pending := [pair for pair in itertools.product(walk.classes, walk.names) if pair not in done]:
        done.update(pending)
        for cls, name in pending:
            for base in filter(is_users, cls.__mro__):
                walk.read(base, name)
    return walk.is_pure


class _Walk:
    """Any attribute that the code names is looked for in every class that it names."""

    def __init__(self, kind: type, names: tuple[str, ...]) -> None:
        self.classes, self.names, self.is_pure = {kind: None}, dict.fromkeys(names), True
        self._functions: set[Any] = set()

    def read(self, holder: Any, name: str) -> None:
        outside = tracer().outside
        is_class = isinstance(holder, type)
        owner = outside.fixed(holder, holder.__name__) if is_class else outside.namespace(holder)
        variables = vars(holder) if is_class else holder
        outside.untraced_reads.add((owner, name))
        if found := members.find_in(Fixed(variables), variables, name):
            guard(found[0], "equal" if type(found[1]) in (int, float, str) else "is", found[1])
            self._visit(found[1])

    def _visit(self, x: Any) -> None:
        if isinstance(x, property | staticmethod | classmethod):
            self._visit(x.fget if isinstance(x, property) else x.__func__)
        elif isinstance(x, tuple):
            for item in x:
                self._visit(item)
        elif isinstance(x, type) and is_users(x):
            self.classes[x] = None
        elif isinstance(x, types.FunctionType) and is_users(x) and not is_generated(x):
            self._visit_function(x)
        elif isinstance(x, types.ModuleType) or callable(x):
            is_method = not isinstance(getattr(x, "__self__", builtins), types.ModuleType)
            is_written = isinstance(x, types.FunctionType) and is_generated(x)
            self.is_pure &= is_written or (package_of(x) in _PURE and not is_method)
        else:
            self.is_pure &= is_constant(x) or _is_a_slot(x)

    def _visit_function(self, fn: Any) -> None:
        if fn not in self._functions:
            self._functions.add(fn)
            guard(Attribute(Fixed(fn), "__code__"), "is", fn.__code__)
            self._visit(fn.__defaults__ or ())
            for cell in fn.__closure__ or ():
                guard(Attribute(Fixed(cell), "cell_contents"), "is", cell.cell_contents)
                self._visit(cell.cell_contents)
            self._visit_code(fn.__code__, fn)

    def _visit_code(self, code: types.CodeType, fn: Any) -> None:
        self.is_pure &= _IMPURE.isdisjoint(code.co_names)
        for before, step in itertools.pairwise(dis.get_instructions(code)):
            if step.opname == "LOAD_GLOBAL":
                self.read(fn.__globals__, step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
                self.names[step.argval] = None
            elif step.opname == "STORE_ATTR":
                self.is_pure &= "LOAD_FAST" in before.opname and "self" in before.argrepr
            elif step.opname in ("STORE_GLOBAL", "IMPORT_NAME"):
                self.is_pure = False
            elif step.opname == "STORE_DEREF":
                self.is_pure &= step.argval not in fn.__code__.co_freevars
            elif isinstance(step.argval, types.CodeType):
                self._visit_code(step.argval, fn)


def _is_a_slot(x: Any) -> bool:
    return isinstance(x, types.MemberDescriptorType | types.GetSetDescriptorType) or "tuplegetter" in type(x).__name__
