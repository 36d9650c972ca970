"""What Theano offered to its users' tests."""

from .._names import missing
from . import unittest_tools

__all__ = ["unittest_tools"]
__getattr__ = missing(__name__)
