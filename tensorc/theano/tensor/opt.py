"""The parts of Theano's optimiser module that programs use to build graphs."""

from .._names import missing
from .shapes import Assert, MakeVector, make_vector

assert_ = assert_op = Assert()

__all__ = ["Assert", "MakeVector", "assert_", "assert_op", "make_vector"]
__getattr__ = missing(__name__)
