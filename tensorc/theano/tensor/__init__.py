"""Symbolic tensors, and the functions on them."""

from .._names import missing as _missing
from . import elemwise, type
from .arrange import *
from .creation import *
from .extra_ops import *
from .products import *
from .reductions import *
from .shapes import *
from .sort import *
from .subtensor import *
from .type import TensorType, tensor
from .var import *

globals().update(type.constructors() | elemwise.functions())

# These need the names above, and two of them share their name with a module.
from ..gradient import Lop, Rop, consider_constant, grad, hessian, jacobian, verify_grad
from . import basic, nlinalg, nnet, opt, shared_randomstreams, sharedvar, signal, slinalg
from .reductions import var

float_dtypes = ["float16", "float32", "float64"]
complex_dtypes = ["complex64", "complex128"]
int_dtypes = ["int8", "int16", "int32", "int64"]
uint_dtypes = ["uint8", "uint16", "uint32", "uint64"]
integer_dtypes = int_dtypes + uint_dtypes
discrete_dtypes = ["bool", *integer_dtypes]
continuous_dtypes = float_dtypes + complex_dtypes
all_dtypes = discrete_dtypes + continuous_dtypes

__getattr__ = _missing(__name__)
