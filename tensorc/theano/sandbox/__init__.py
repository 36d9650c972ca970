"""The modules of Theano's sandbox that programs came to rely on."""

from .._names import missing
from . import cuda, rng_mrg

__all__ = ["cuda", "rng_mrg"]
__getattr__ = missing(__name__)
