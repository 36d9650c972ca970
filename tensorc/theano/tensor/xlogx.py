"""`x * log(y)`, which is 0 where `x` is."""

from typing import Any

from .._names import missing
from .elemwise import Elemwise

xlogy0 = Elemwise("xlogy0")


def xlogx(x: Any) -> Any:
    return xlogy0(x, x)


__getattr__ = missing(__name__)
