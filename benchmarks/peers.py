"""One adapter per implementation. Each imports its library only when it is instantiated."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.spec import Args, Array, Fn, Workload, leaves, tree_map


class Impl:
    """Plain NumPy, and the defaults of the other adapters."""

    name = "numpy"
    package = "numpy"
    functional = False  # ports return new state instead of changing their arguments
    warm_up_shifts: tuple[int, ...] = ()  # calls at other sizes that come before any that is measured

    @property
    def library(self) -> str:
        """The name under which workloads register ports."""
        return self.name.removesuffix("-gpu")

    def names(self, w: Workload) -> dict[str, Any]:
        """The globals to bind in the workload's module."""
        return {}

    def candidates(self, w: Workload) -> list[Fn]:
        """The functions to time; the fastest counts."""
        return w.ports.get(self.library, [] if w.uses_nn else [w.fn])

    def compile(self, w: Workload, fn: Fn, args: Args) -> Fn:
        return fn

    def to_device(self, x: Array) -> Array:
        return x.copy(order="K")

    def to_numpy(self, x: Array) -> Array:
        return np.asarray(x)

    def stepper(self, w: Workload, compiled: Fn, args: list[Any]) -> Callable[[], Any]:
        """The call that is timed. It leaves the current state in `args`."""
        if not (self.functional and w.mutates):
            return functools.partial(compiled, *args)

        def step() -> None:
            for i, new in zip(w.mutates, compiled(*args), strict=True):
                args[i] = new

        return step


class Tensorc(Impl):
    name = package = "tensorc"

    def __init__(self) -> None:
        import tensorc

        self.tensorc = tensorc

    def names(self, w: Workload) -> dict[str, Any]:
        if not w.uses_nn:
            return {}
        import tensorc.nn

        def pullback(fn: Fn, args: Args, cotangent: Array) -> Args:
            # `fn` is traced twice: sharing the forward pass is the compiler's job.
            grad = tensorc.grad(lambda *a: (fn(*a) * cotangent).sum(), argnums=tuple(range(len(args))))
            return fn(*args), grad(*args)

        return {"nn": tensorc.nn, "value_and_grad": tensorc.value_and_grad, "pullback": pullback, "func": tensorc}

    def candidates(self, w: Workload) -> list[Fn]:
        return [w.fn]

    def compile(self, w: Workload, fn: Fn, args: Args) -> Fn:
        return self.tensorc.compile(fn)


class Symbolic(Tensorc):
    """tensorc once it has seen other sizes, and so no longer specialises on them."""

    name = "symbolic"
    warm_up_shifts = (1, 3)


class Numba(Impl):
    name = package = "numba"

    def __init__(self) -> None:
        import numba

        self.numba = numba

    def names(self, w: Workload) -> dict[str, Any]:
        return {"prange": self.numba.prange}

    def candidates(self, w: Workload) -> list[Fn]:
        return w.ports.get(self.library, [])

    def compile(self, w: Workload, fn: Fn, args: Args) -> Fn:
        parallel = "prange" in fn.__code__.co_names
        return self.numba.njit(fn, parallel=parallel, fastmath=True, error_model="numpy")


class Jax(Impl):
    name = package = "jax"
    functional = True

    def __init__(self) -> None:
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax = jax

    def names(self, w: Workload) -> dict[str, Any]:
        jax = self.jax

        def pullback(fn: Fn, args: Args, cotangent: Array) -> Args:
            y, vjp = jax.vjp(fn, *args)
            return y, vjp(cotangent)

        return {
            "np": jax.numpy,
            "jax": jax,
            "func": jax,
            "at": lambda x: x.at,
            "nn": _jax_nn(),
            "value_and_grad": jax.value_and_grad,
            "pullback": pullback,
        }

    def candidates(self, w: Workload) -> list[Fn]:
        return w.ports.get(self.library, [w.fn])

    def compile(self, w: Workload, fn: Fn, args: Args) -> Fn:
        jitted = self.jax.jit(fn, donate_argnums=w.mutates)

        def call(*args: Any) -> Any:
            first = result = jitted(*args)
            while isinstance(first, tuple | list):
                first = first[0]
            first.block_until_ready()  # the results of one call become ready together
            return result

        return call

    def to_device(self, x: Array) -> Array:
        return self.jax.numpy.array(x).block_until_ready()


def _jax_nn() -> SimpleNamespace:
    """The part of `torch.nn.functional` that workloads use, in JAX."""
    import jax
    import jax.numpy as jnp
    from jax import lax

    def conv(x: Array, w: Array, b: Array = None, stride: int = 1, padding: int = 0, groups: int = 1) -> Array:
        rank = x.ndim - 2
        y = lax.conv_general_dilated(x, w, [stride] * rank, [(padding, padding)] * rank, feature_group_count=groups)
        return y if b is None else y + b.reshape(-1, *[1] * rank)

    def pool(x: Array, init: float, op: Fn, size: int, stride: int | None, padding: int) -> Array:
        stride = stride or size
        pads = [(0, 0)] * 2 + [(padding, padding)] * 2
        return lax.reduce_window(x, init, op, (1, 1, size, size), (1, 1, stride, stride), pads)

    def max_pool2d(x: Array, size: int, stride: int | None = None, padding: int = 0) -> Array:
        n, c, h, w = x.shape
        if stride in (None, size) and not (padding or h % size or w % size):  # a much faster gradient
            return x.reshape(n, c, h // size, size, w // size, size).max(axis=(3, 5))
        return pool(x, -math.inf, lax.max, size, stride, padding)

    def avg_pool2d(x: Array, size: int, stride: int | None = None, padding: int = 0) -> Array:
        return pool(x, 0.0, lax.add, size, stride, padding) / size**2

    def batch_norm(x: Array, mean: None, var: None, w: Array, b: Array, training: bool) -> Array:
        return jax.nn.standardize(x, axis=(0, 2, 3), epsilon=1e-5) * w[:, None, None] + b[:, None, None]

    def cross_entropy(logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()

    return SimpleNamespace(
        conv2d=conv,
        conv3d=conv,
        max_pool2d=max_pool2d,
        avg_pool2d=avg_pool2d,
        batch_norm=batch_norm,
        cross_entropy=cross_entropy,
        relu=jax.nn.relu,
        linear=lambda x, w, b: x @ w.T + b,
    )


class Torch(Impl):
    name = package = "torch"

    def __init__(self) -> None:
        import torch

        self.torch = torch

    def names(self, w: Workload) -> dict[str, Any]:
        torch = self.torch

        def track(tree: Any) -> Any:
            return tree_map(lambda x: x.detach().requires_grad_(), tree)

        def pullback(fn: Fn, args: Args, cotangent: Array) -> Args:
            args = track(args)
            y = fn(*args)
            grads = iter(torch.autograd.grad(y, leaves(args), cotangent))
            return y.detach(), tree_map(lambda _: next(grads), args)

        def value_and_grad(fn: Fn) -> Fn:
            def call(params: Any) -> Args:
                value, (grads,) = pullback(fn, (params,), None)
                return value, grads

            return call

        modules = {"np": torch, "torch": torch, "nn": torch.nn.functional, "func": torch.func}
        return modules | {"value_and_grad": value_and_grad, "pullback": pullback}

    def candidates(self, w: Workload) -> list[Fn]:
        if self.library in w.ports or w.family != "nn":
            return w.ports.get(self.library, [w.fn])
        formats = {4: self.torch.channels_last, 5: self.torch.channels_last_3d}

        def convert(x: Array) -> Array:
            return x.to(memory_format=formats[x.ndim]) if x.ndim in formats else x

        def channels_last(*args: Any) -> Any:
            return tree_map(lambda y: y.contiguous(), w.fn(*tree_map(convert, args)))

        return [w.fn, channels_last]

    def to_device(self, x: Array) -> Array:
        return self.torch.from_numpy(x).clone()

    def to_numpy(self, x: Array) -> Array:
        return x.numpy()


class Inductor(Torch):
    name = "inductor"

    def names(self, w: Workload) -> dict[str, Any]:
        func = self.torch.func

        def pullback(fn: Fn, args: Args, cotangent: Array) -> Args:
            y, vjp = func.vjp(fn, *args)
            return y, vjp(cotangent)

        def value_and_grad(fn: Fn) -> Fn:
            return lambda params: func.grad_and_value(fn)(params)[::-1]

        return super().names(w) | {"value_and_grad": value_and_grad, "pullback": pullback}

    def candidates(self, w: Workload) -> list[Fn]:
        return w.ports.get(self.library, [w.fn])  # Inductor chooses layouts itself

    def compile(self, w: Workload, fn: Fn, args: Args) -> Fn:
        return self.torch.compile(fn, fullgraph=True, dynamic=False)


class Pytensor(Impl):
    name = package = "pytensor"
    functional = True

    def __init__(self) -> None:
        import pytensor.tensor

        self.pytensor = pytensor

    def names(self, w: Workload) -> dict[str, Any]:
        return {"np": self.pytensor.tensor, "pytensor": self.pytensor, "at": lambda x: x}

    def candidates(self, w: Workload) -> list[Fn]:
        return [] if w.family == "nn" or w.uses_nn else super().candidates(w)

    def compile(self, w: Workload, fn: Fn, args: Args) -> Fn:
        pytensor = self.pytensor
        double = any(x.dtype == np.float64 for x in args)
        with pytensor.config.change_flags(floatX="float64" if double else "float32"):
            symbols = [pytensor.tensor.tensor(dtype=x.dtype.name, shape=x.shape) for x in args]
            inputs = [pytensor.In(s, mutable=i in w.mutates) for i, s in enumerate(symbols)]
            outputs = tree_map(lambda y: pytensor.Out(y, borrow=bool(w.mutates)), fn(*symbols))
            return pytensor.function(inputs, outputs, trust_input=True)


class OnGpu(Impl):
    """A timed call ends when the GPU has finished it."""

    def wait(self) -> None:
        raise NotImplementedError

    def stepper(self, w: Workload, compiled: Fn, args: list[Any]) -> Callable[[], Any]:
        def step() -> Any:
            result = compiled(*args)
            self.wait()
            return result

        return step


class TensorcGpu(OnGpu, Tensorc):
    name = "tensorc-gpu"

    def wait(self) -> None:
        self.tensorc.cuda.synchronize()

    def to_device(self, x: Array) -> Array:
        return self.tensorc.cuda.to_device(x)


class SymbolicGpu(TensorcGpu, Symbolic):
    name = "symbolic-gpu"


class Cupy(OnGpu):
    name = package = "cupy"

    def __init__(self) -> None:
        import cupy

        self.cupy = cupy

    def names(self, w: Workload) -> dict[str, Any]:
        return {"np": self.cupy}

    def candidates(self, w: Workload) -> list[Fn]:
        return [] if w.family == "loops" else w.ports.get("numpy", [] if w.uses_nn else [w.fn])

    def wait(self) -> None:
        self.cupy.cuda.runtime.deviceSynchronize()

    def to_device(self, x: Array) -> Array:
        return self.cupy.array(x)

    def to_numpy(self, x: Array) -> Array:
        return self.cupy.asnumpy(x)


class TorchGpu(OnGpu, Torch):
    name = "torch-gpu"

    def __init__(self) -> None:
        super().__init__()
        self.torch.set_default_device("cuda")
        self.torch.backends.cudnn.allow_tf32 = False  # it would fail the check against the reference

    def wait(self) -> None:
        self.torch.cuda.synchronize()

    def to_device(self, x: Array) -> Array:
        return self.torch.from_numpy(x).cuda()

    def to_numpy(self, x: Array) -> Array:
        return x.cpu().numpy()


class InductorGpu(TorchGpu, Inductor):
    name = "inductor-gpu"


ON_CPU = {c.name: c for c in (Impl, Numba, Jax, Torch, Inductor, Pytensor, Tensorc)}
ON_GPU: dict[str, type[OnGpu]] = {c.name: c for c in (TensorcGpu, SymbolicGpu, Cupy, TorchGpu, InductorGpu)}
IMPLS: dict[str, type[Impl]] = {**ON_CPU, "symbolic": Symbolic, **ON_GPU}
OURS = ("tensorc", "symbolic", "tensorc-gpu", "symbolic-gpu")
