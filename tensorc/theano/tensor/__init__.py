"""Symbolic tensors, and the functions on them."""

from .._names import missing as _missing
from ..gof.graph import Above as _Above
from ..gof.graph import Apply, Constant, Op, Variable
from ..gof.op import add_test_values as _add_test_values
from ..gof.op import perform as _perform
from . import _methods, arrange, elemwise, type
from .arrange import *
from .creation import *
from .extra_ops import *
from .products import *
from .reductions import *
from .shapes import *
from .sort import *
from .subtensor import *
from .type import (
    TensorType,
    all_dtypes,
    complex_dtypes,
    continuous_dtypes,
    discrete_dtypes,
    float_dtypes,
    int_dtypes,
    integer_dtypes,
    tensor,
    uint_dtypes,
)
from .var import *
from .var import TensorConstant, TensorVariable, as_tensor_variable

globals().update(type.constructors() | elemwise.functions())

# What the lower modules need of the higher ones, so that they do not import them.
_methods.install()
TensorType.Variable, TensorType.Constant = TensorVariable, TensorConstant
_Above.as_variable, _Above.like = as_tensor_variable, arrange.like
_Above.add_test_values, _Above.perform = _add_test_values, _perform

# These need the names above, and two of them share their name with a module.
from ..compile.function_module import function as _function
from ..gradient import Lop, Rop, consider_constant, grad, hessian, jacobian, verify_grad
from . import basic, fft, nlinalg, nnet, opt, shared_randomstreams, sharedvar, signal, slinalg, xlogx
from .reductions import var

_Above.function = _function
__getattr__ = _missing(__name__)
