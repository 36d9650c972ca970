"""An array compiler: unchanged NumPy functions become fused, vectorised, threaded native code.

    @tensorc.compile
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

Nothing but the decorator is loaded until it is needed.
"""

import importlib as _importlib
import typing as _typing

from ._function import CompiledFunction, compile
from .runtime.locks import COMPILING as _COMPILING

if _typing.TYPE_CHECKING:
    from . import cuda, nn, random, theano, tree
    from ._gradients import (
        check_grad,
        checkpoint,
        custom_jvp,
        custom_vjp,
        grad,
        hessian,
        jacfwd,
        jacobian,
        jacrev,
        jvp,
        stop_gradient,
        value_and_grad,
        vjp,
        vmap,
    )
    from ._program import Program
    from ._saved import load
    from .frontend.functional import inc_subtensor, set_subtensor
    from .frontend.hosts import host
    from .frontend.specs import spec
    from .ir.core import UnsupportedError

__version__ = "0.1.0"
__all__ = [
    "CompiledFunction", "Program", "UnsupportedError", "check_grad", "checkpoint", "compile", "cuda", "custom_jvp",
    "custom_vjp", "grad", "hessian", "host", "inc_subtensor", "jacfwd", "jacobian", "jacrev", "jvp", "load", "nn",
    "random", "set_subtensor", "spec", "stop_gradient", "theano", "tree", "value_and_grad", "vjp", "vmap",
]  # fmt: skip

# Pickles name a thing by its `__module__`, and only the public path will last.
compile.__module__ = CompiledFunction.__module__ = __name__

# The module that defines each lazy name. A public submodule, such as `nn`, is its own home.
_HOMES = {
    "Program": "_program",
    "UnsupportedError": "ir.core",
    "cuda": "cuda",
    "host": "frontend.hosts",
    "inc_subtensor": "frontend.functional",
    "load": "_saved",
    "nn": "nn",
    "random": "random",
    "set_subtensor": "frontend.functional",
    "spec": "frontend.specs",
    "theano": "theano",
    "tree": "tree",
    **dict.fromkeys(["check_grad", "checkpoint", "custom_jvp", "custom_vjp", "stop_gradient", "vmap"], "_gradients"),
    **dict.fromkeys(["grad", "value_and_grad", "vjp", "jvp", "jacfwd", "jacrev", "jacobian", "hessian"], "_gradients"),
}

if not _typing.TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tensorc' has no attribute {name!r}")
        with _COMPILING:
            home = _importlib.import_module(f".{_HOMES[name]}", __name__)
        found = globals()[name] = home if _HOMES[name] == name else getattr(home, name)
        if found is not home:
            found.__module__ = __name__
        return found

    def __dir__() -> list[str]:
        return sorted({*__all__, *_HOMES, "__version__"})
