"""The GPU back end: the loop IR as kernels in PTX, and a host program that launches them."""

from .emit.host import generate
from .schedule.algorithms import FOR_GPU

__all__ = ["FOR_GPU", "generate"]
