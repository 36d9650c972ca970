"""What programs use of Theano's scalars: their rule for dtypes."""

from ._names import missing
from .tensor.type import upcast

__all__ = ["upcast"]
__getattr__ = missing(__name__)
