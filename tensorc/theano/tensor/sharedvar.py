"""Every shared variable is a tensor, so these are all one class."""

from .._names import missing
from ..compile.sharedvalue import SharedVariable, shared

TensorSharedVariable = ScalarSharedVariable = SharedVariable
tensor_constructor = scalar_constructor = shared

__getattr__ = missing(__name__)
