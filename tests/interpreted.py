"""A `compile` with no back end: it traces, follows the signature in plain Python, and interprets the IR.

A program that is wrong here has a fault in the front end; one that is wrong only when compiled, further down.
"""

import copy
import functools
import itertools
import struct

import numpy as np

from tensorc.frontend.capture.inputs import History
from tensorc.frontend.tracing import trace
from tensorc.ir import interpret
from tensorc.ir import signature as sig
from tensorc.ir.errors import GuardError
from tensorc.runtime.native_library import thread_count


def as_declared(x, param):
    """In the last stage, a complex array has a last axis of two reals."""
    if not param.rank or x.dtype == param.dtype:
        return x
    return np.lib.stride_tricks.as_strided(x.real, (*x.shape, 2), (*x.strides, param.dtype.itemsize))


def is_equal(a, b):
    """As the runtime tests it, where `(1, 0.0)` is not `(True, -0.0)`."""
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(is_equal, a, b))
    return struct.pack("d", a) == struct.pack("d", b) if type(a) is float else a == b


class Call:
    """One attempt to apply one version."""

    def __init__(self, traced, passed):
        self.traced, self.passed = traced, passed
        self.found, self.params, self.returned = {}, {}, []

    def get(self, node):
        if not isinstance(node, sig.Result):
            return node
        if id(node) not in self.found:
            self.found[id(node)] = self.build(node)
        return self.found[id(node)]

    def build(self, node):
        match node:
            case sig.Argument(position):
                return self.passed[position]
            case sig.Fixed(value):
                return value
            case sig.Item(owner, key):
                return self.get(owner)[key]
            case sig.Attribute(owner, name):
                return getattr(self.get(owner), name)
            case sig.Computed(fn, args):
                return fn(*map(self.get, args))
            case sig.Container(kind, items):
                return kind(map(self.get, items))
            case sig.ScalarResult(value, kind):
                return kind(self.returned[value.number][()])
            case sig.ArrayResult(value, dtype, shape, order):
                shape = [n if isinstance(n, int) else int(self.returned[n.number]) for n in shape]
                data = self.returned[value.number].reshape([shape[k] for k in order])
                assert data.dtype == dtype
                return data.transpose(np.argsort(order)).copy(order="K") if shape else data
        return node

    def bind(self, wanted, actual):
        if isinstance(wanted, sig.Param):
            return self.params.setdefault(wanted.number, actual) == actual
        return wanted == actual

    def holds(self, step):
        value = self.get(step.source)
        match step:
            case sig.ScalarInput(_, kind, param):
                self.params[param.number] = value
                return type(value) is kind and (kind is not int or -(2**63) <= value < 2**63)
            case sig.ArrayInput():
                return self.accept_array(step, value)
        return {
            "is": lambda: value is step.expected,
            "equal": lambda: is_equal(value, step.expected),
            "type": lambda: type(value) is step.expected,
            "length": lambda: len(value) == step.expected,
            "keys": lambda: is_equal(tuple(value), tuple(step.expected)),
            "absent": lambda: step.expected not in value,
            "same": lambda: value is self.get(step.expected),
        }[step.test]()

    def accept_array(self, step, array):
        if type(array) is not np.ndarray or array.dtype != step.dtype or array.ndim != len(step.shape):
            return False
        if not array.flags.aligned or (step.written and not array.flags.writeable):
            return False
        if not all(map(self.bind, step.shape, array.shape)):
            return False
        stored = array.transpose(step.order)
        self.params[step.param.number] = stored if stored.ndim else stored[None]
        if step.strides is None:
            return stored.flags.c_contiguous
        if step.written and any(s == 0 and n > 1 for s, n in zip(array.strides, array.shape)):
            return False
        return all(
            s % array.itemsize == 0
            and (self.bind(wanted, s // array.itemsize) or (type(wanted) is int and (n == 1 or not array.size)))
            for wanted, s, n in zip(step.strides, array.strides, array.shape)
        )

    def applies(self):
        steps = self.traced.signature.steps
        try:
            if not all(map(self.holds, steps)):
                return False
        except (LookupError, AttributeError, TypeError, ValueError):
            return False
        arrays = [step for step in steps if isinstance(step, sig.ArrayInput)]
        return not any(
            (a.written or b.written)
            and (a.group is None or a.group != b.group)
            and np.may_share_memory(self.get(a.source), self.get(b.source))
            for a, b in itertools.combinations(arrays, 2)
        )

    def run(self, transform):
        signature = self.traced.signature
        hosts = [functools.partial(fn, *map(self.get, sources)) for fn, sources in signature.hosts]
        function = transform(self.traced.function)
        params = [as_declared(self.params[k], param) for k, param in enumerate(function.params)]
        returned = zip(interpret(function, params, hosts, thread_count()), self.traced.function.returned)
        self.returned = [x if x.dtype == was.dtype else x.view(was.dtype)[..., 0] for x, was in returned]
        for effect in signature.effects:
            self.get(effect)
        return self.get(signature.result)


class Interpreted:
    def __init__(self, fn, static=()):
        functools.update_wrapper(self, fn)
        self.static, self.history, self.versions = static, History(), []
        self.transform = lambda function: function

    def through(self, transform):
        """The same versions, with their IR transformed before it is interpreted."""
        twin = copy.copy(self)
        twin.transform = transform
        return twin

    @property
    def compilations(self):
        return len(self.versions)

    def __call__(self, /, *args, **kwargs):
        for traced in [*self.versions[::-1], None]:
            fresh = traced is None
            if fresh:
                traced = trace(self.__wrapped__, args, kwargs, self.static, self.history)
                self.versions.append(traced)
            call = Call(traced, (*args, *kwargs.values()))
            if (traced.signature.positional, traced.signature.keywords) == (
                len(args),
                tuple(kwargs),
            ) and call.applies():
                try:
                    return call.run(self.transform)
                except GuardError:
                    pass
        raise AssertionError("a version does not apply to the call that it was traced for")


compile = Interpreted
