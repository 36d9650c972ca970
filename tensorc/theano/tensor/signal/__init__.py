"""Pooling, and convolution without channels."""

from ..._names import missing
from . import conv, downsample, pool

__all__ = ["conv", "downsample", "pool"]
__getattr__ = missing(__name__)
