"""Gradients as users see them. `passes/gradient` does the differentiating."""

from .checking import check_grad
from .custom import custom_vjp, stop_gradient
from .transforms import grad, value_and_grad, vjp

__all__ = ["check_grad", "custom_vjp", "grad", "stop_gradient", "value_and_grad", "vjp"]
