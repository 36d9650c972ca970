"""Transformations as users see them. `passes/gradient` differentiates, and `passes/batching.py` maps."""

from .checking import check_grad
from .checkpointing import checkpoint
from .custom import custom_jvp, custom_vjp, stop_gradient
from .jacobians import hessian, jacfwd, jacobian, jacrev, jvp
from .mapping import vmap
from .transforms import grad, value_and_grad, vjp

__all__ = [
    "check_grad", "checkpoint", "custom_jvp", "custom_vjp", "grad", "hessian", "jacfwd", "jacobian", "jacrev", "jvp",
    "stop_gradient", "value_and_grad", "vjp", "vmap",
]  # fmt: skip
