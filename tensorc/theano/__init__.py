"""Theano 1.0's interface, compiled by tensorc.

    import tensorc.theano as theano
    import tensorc.theano.tensor as T

    x = T.vector()
    f = theano.function([x], T.grad((x**2).sum(), x))

A graph is built as in Theano (`gof/`, `tensor/`), and each node replays itself onto a trace when a function is
called (`compile/`). Optimisation, kernels and derivatives are tensorc's.
"""

from . import tensor  # first, since everything else is built on its variables  # noqa: I001
from . import _rewrites  # noqa: F401  (now, since a child forked during a later import would wait for it for ever)
from . import compat, compile, gof, gpuarray, gradient, ifelse, printing, sandbox, scalar, scan_module, sparse, tests
from . import updates
from ._names import install, missing as _missing
from .compile import In, Mode, OpFromGraph, Out, Param, as_op, function, shared
from .compile.pfunc import clone
from .configparser import change_flags, config
from .gof import Apply, Constant, Op, Variable
from .gradient import Lop, Rop, grad, subgraph_grad
from .printing import debugprint as dprint, pp, pprint
from .scan_module import foldl, foldr, map, reduce, scan
from .tensor import dot, get_scalar_constant_value
from .tensor.type import asarray as _asarray
from .updates import OrderedUpdates

__version__ = "1.0.5"  # of the interface, which libraries test
__all__ = [
    "Apply", "Constant", "In", "Lop", "Mode", "Op", "OpFromGraph", "OrderedUpdates", "Out", "Param", "Rop", "Variable",
    "_asarray", "as_op", "change_flags", "clone", "compat", "compile", "config", "dot", "dprint", "foldl", "foldr",
    "function", "get_scalar_constant_value", "gof", "gpuarray", "grad", "gradient", "ifelse", "install", "map", "pp",
    "pprint", "printing", "reduce", "sandbox", "scalar", "scan", "scan_module", "shared", "sparse", "subgraph_grad",
    "tensor", "tests", "updates",
]  # fmt: skip
__getattr__ = _missing(__name__)
