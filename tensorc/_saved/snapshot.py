"""Cuts a signature loose from this process: what it reads from outside the arguments is replaced by its value now.

Item(Fixed(globals), "weights")   ->   Fixed(weights)
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from .._tracebacks import Described
from ..frontend.calltime import host_checks, host_runner, replay, views
from ..ir import errors
from ..ir import signature as sig
from .encoding import cannot_save


class _Snapshot:
    def __init__(self, bound: tuple[Any, ...]) -> None:
        self.bound = bound
        self.nodes: dict[Any, Any] = {}

    def of(self, node: Any, reading: bool = False) -> Any:
        """`reading` is for guards and inputs. Elsewhere a `Computed` has an effect, or makes a new object."""
        if not isinstance(node, sig.Result):
            return node
        if node not in self.nodes:
            self.nodes[node] = self._rewrite(node, reading)
        return self.nodes[node]

    def _rewrite(self, node: sig.Result, reading: bool) -> sig.Result:
        match node:
            case sig.Argument(position) if position < len(self.bound):
                return sig.Fixed(self.bound[position])
            case sig.Argument(position):
                return sig.Argument(position - len(self.bound))
            case sig.Item(owner, key):
                owner = self.of(owner, reading)
                return sig.Fixed(owner.value[key]) if isinstance(owner, sig.Fixed) else sig.Item(owner, key)
            case sig.Attribute(owner, name):
                owner = self.of(owner, reading)
                return (
                    sig.Fixed(getattr(owner.value, name))
                    if isinstance(owner, sig.Fixed)
                    else sig.Attribute(owner, name)
                )
            case sig.Computed(fn, args):
                args = tuple(self.of(arg, reading) for arg in args)
                values = [arg.value if isinstance(arg, sig.Fixed) else arg for arg in args]
                # A captured array may be written by the program, so what is made from one is made on every call.
                # So is what is made from nothing: the list that holds a generator of that call's own.
                if reading and values and not any(isinstance(value, sig.Result | np.ndarray) for value in values):
                    return sig.Fixed(fn(*values))
                return sig.Computed(fn, args)
            case sig.Container(kind, items):
                return sig.Container(kind, tuple(self.of(item, reading) for item in items))
        return node


def _is_captured(node: Any) -> bool:
    """Whether it owes nothing to the arguments."""
    if isinstance(node, sig.Computed):
        return all(map(_is_captured, node.args))
    if isinstance(node, sig.Item | sig.Attribute):
        return _is_captured(node.owner)
    return not isinstance(node, sig.Argument)


def _check_captured(step: sig.ArrayInput) -> None:
    if step.on_device:
        raise cannot_save("captures an array on the GPU", "pass it as an argument")
    # Each array is saved by itself, so those that share memory would no longer see each other's writes.
    if step.group is not None or (isinstance(step.source, sig.Computed) and step.source.fn is views.span):
        raise cannot_save("writes to a captured array that overlaps another", "pass the arrays as arguments")


def _with_errors_by_name(x: Any) -> Any:
    """A host call, in which the user's exception classes are looked up when they are raised."""
    match x:
        case Described():
            return str(x)
        case functools.partial():
            return functools.partial(x.func, *map(_with_errors_by_name, x.args), **x.keywords)
        case (host_runner.apply, [type() as kind], *arguments) if issubclass(kind, BaseException):
            base = next(base for base in kind.__mro__ if base.__module__ == "builtins")
            if kind is not base:
                message = str(host_runner.as_function(x)(())) if _is_constant(x) else None
                found = host_runner.error_class, [errors.register(kind)], [base], [message]
                return host_runner.apply, found, *arguments
        case tuple() if type(x) is tuple:
            return tuple(map(_with_errors_by_name, x))
    return x


def _is_constant(template: Any) -> bool:
    return all(map(_is_constant, template[1:])) if type(template) is tuple else type(template) is list


def _assigns_what_is_there(effect: sig.Computed) -> bool:
    """As `self.total += x` does, for an array of the class."""
    match effect:
        case sig.Computed(replay.set_attribute, (sig.Fixed(owner), name, sig.Fixed(value))):
            return getattr(owner, name, None) is value and isinstance(value, np.ndarray)
    return False


def snapshot(signature: sig.Signature, bound: tuple[Any, ...]) -> sig.Signature:
    """`bound` holds the leading arguments that become part of the program."""
    taken = _Snapshot(bound)
    steps = []
    for step in signature.steps:
        if isinstance(getattr(step.source, "fn", None), host_checks.Allowed):
            continue  # it is about objects of this process, and the host functions that can be saved are NumPy's
        step = dataclasses.replace(step, source=taken.of(step.source, reading=True))
        if isinstance(step, sig.Guard) and step.test == "same":
            step = dataclasses.replace(step, expected=taken.of(step.expected, reading=True))
            if _is_captured(step.source) and not _is_captured(step.expected):
                raise cannot_save(
                    "was lowered with an argument that it also captures", "lower it with a copy or a spec"
                )
        if isinstance(step, sig.ArrayInput) and _is_captured(step.source):
            _check_captured(step)
        if not (isinstance(step, sig.Guard) and _is_captured(step.source)):
            steps.append(step)

    effects = [effect for effect in map(taken.of, signature.effects) if not _assigns_what_is_there(effect)]
    for effect in effects:
        target = effect.args[0] if effect.args else None
        if not isinstance(target, sig.Argument | sig.Item | sig.Attribute | sig.Computed) and not isinstance(
            getattr(target, "value", target), np.ndarray
        ):
            raise cannot_save("changes a Python object outside its arguments", "keep that state in an array")
    hosts = [
        (_with_errors_by_name(fn), tuple(taken.of(source, reading=True) for source in sources))
        for fn, sources in signature.hosts
    ]
    positional = signature.positional - len(bound)
    return sig.Signature(positional, signature.keywords, steps, effects, taken.of(signature.result), hosts)
