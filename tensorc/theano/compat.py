"""What Theano had for Python 2, and programs imported from it."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from io import BytesIO

from ._names import missing

PY3, izip, imap, ifilter = True, zip, map, filter

__all__ = ["PY3", "BytesIO", "Callable", "Iterable", "Mapping", "OrderedDict", "ifilter", "imap", "izip"]
__getattr__ = missing(__name__)
