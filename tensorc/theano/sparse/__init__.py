"""Sparse matrices, and their products with dense ones."""

from .._names import missing
from . import basic  # noqa: F401
from .basic import *  # noqa: F403

__getattr__ = missing(__name__)
