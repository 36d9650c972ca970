"""`theano.gpuarray.dnn`, at its older path."""

from ..._names import missing
from ...gpuarray.dnn import dnn_available, dnn_conv, dnn_conv3d, dnn_pool

__all__ = ["dnn_available", "dnn_conv", "dnn_conv3d", "dnn_pool"]
__getattr__ = missing(__name__)
