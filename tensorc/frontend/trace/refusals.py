"""The errors with which tracing refuses a program, or asks for another attempt."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NoReturn

from ...ir import UnsupportedError, Value

# An attribute of a refusal: the functions of libraries that it arose in, innermost first.
INSIDE = "_tensorc_inside"


def unsupported(reason: str, way_out: str) -> UnsupportedError:
    return UnsupportedError(f"{reason}; {way_out}")


def refuse(reason: str, way_out: str) -> NoReturn:
    """For our own code that is evaluated, in which a `raise` would be the program's."""
    raise unsupported(reason, way_out)


class UnknownOption(UnsupportedError):
    """Our version of a function lacks a keyword. It has done nothing yet, so the original can take its place."""


class NeedsValue(UnsupportedError):
    """Tracing needs a value that is known only at run time. Unrolling the loop that it comes from may help."""

    def __init__(self, symbols: Sequence[Value], why: str) -> None:
        super().__init__(
            f"{why} must be known when compiling, but depends on data; "
            "pass it as an argument and name that in `static`, or use np.where"
        )
        self.symbols, self.why = tuple(symbols), why

    def __reduce__(self) -> tuple[Any, ...]:
        return UnsupportedError, self.args


class NeedsUnrolling(NeedsValue):
    """Something cannot be done in a region. `sites` are regions to do without; `symbols` point to more of them."""

    def __init__(self, reason: str, way_out: str, symbols: Sequence[Value] = (), sites: Iterable[Hashable] = ()):
        super().__init__(symbols, reason)
        self.args = unsupported(reason, way_out).args
        self.sites = tuple(sites)


def too_large(what: str, limit: int) -> Exception:
    return unsupported(
        f"the program has more than {limit} {what} after unrolling and inlining",
        "loop over ranges or arrays, which do not unroll, or compile it in parts",
    )
