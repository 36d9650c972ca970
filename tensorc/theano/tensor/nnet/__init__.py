"""Layers, activations and losses."""

from ..._names import missing as _missing
from . import abstract_conv, bn, conv, conv3d2d, neighbours, nnet
from .abstract_conv import conv2d, conv2d_transpose, conv3d, separable_conv2d
from .bn import batch_normalization
from .nnet import *

__getattr__ = _missing(__name__)
