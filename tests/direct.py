"""Runs generated code on one item for each parameter, as `ir.interpret` runs IR. It is for testing back ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tensorc import abi
from tensorc._llvm.target import Target, host_target
from tensorc.ir import signature as sig
from tensorc.ir.core import Function, Value
from tensorc.ir.errors import GuardError
from tensorc.ir.interpreter import Frame
from tensorc.runtime.executable import Executable, ObjectCode
from tensorc.runtime.native.objects import memory_at
from tensorc.runtime.native_library import library
from tensorc.runtime.versions import version


def _input(function: Function, k: int, frame: Frame) -> sig.ScalarInput | sig.ArrayInput:
    param = function.params[k]
    if not param.rank:
        return sig.ScalarInput(sig.Argument(k), param.dtype.type, sig.Param(k))
    strides = frame.shape(function.strides[param]) if param in function.strides else None
    shape, order = frame.shape(param.shape), tuple(range(param.rank))
    return sig.ArrayInput(sig.Argument(k), param.dtype, shape, order, strides, param in function.writes, sig.Param(k))


def _result(k: int, value: Value) -> sig.Result:
    if not value.rank:
        return sig.ScalarResult(sig.Returned(k), value.dtype.type)
    # Its shape may depend on other results, so for now an empty array holds the memory.
    return sig.ArrayResult(sig.Returned(k), value.dtype, (0,), (0,))


def _refuse(*args: Any) -> NoReturn:
    raise GuardError("a guard failed, or the arguments' dtypes, shapes or strides are not the parameters'")


def execute(
    compiled: abi.Compiled,
    function: Function,
    args: Sequence[Any],
    hosts: Sequence[Callable[..., Any]] = (),
    target: Target | None = None,
) -> list[np.ndarray]:
    """Make `function`'s writes to `args`, and give what it returns.

    The size of a returned array may mention only parameters and returned scalars.
    """
    frame = Frame()
    frame.values = {p: arg if p.rank else p.dtype.type(arg) for p, arg in zip(function.params, args, strict=True)}
    signature = sig.Signature(len(args), (), [_input(function, k, frame) for k in range(len(args))])
    signature.hosts = [(fn, ()) for fn in hosts]
    signature.result = sig.Container(list, tuple(_result(k, value) for k, value in enumerate(function.returned)))
    code = ObjectCode.build(compiled, len(function.returned), target or host_target())
    results = library().entry(_refuse, version(signature, Executable(code)))(*frame.values.values())
    frame.values |= dict(zip(function.returned, results))
    return [
        memory_at(item.ctypes.data, value.dtype, frame.shape(value.shape)).copy() if value.rank else np.asarray(item)
        for value, item in zip(function.returned, results)
    ]
