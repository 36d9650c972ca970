"""Draws from NumPy's random generators.

%x = draw 1, "Generator.normal", (%s), routine="normal", generator=0, params=(%zero, %s), valid=%positive
"""

from __future__ import annotations

import numpy as np

from .control import HostCall
from .core import BOOL, F64, I64, Type, Value, op, require


def _taking(dtypes: tuple[np.dtype, ...], names: str) -> dict[str, tuple[np.dtype, ...]]:
    return dict.fromkeys(names.split(), dtypes)


# With the dtypes of their parameters. NumPy exports each as the C function `random_<name>`.
DISTRIBUTIONS = {
    **_taking((), "standard_uniform standard_normal standard_exponential standard_cauchy"),
    **_taking((), "standard_uniform_f standard_normal_f standard_exponential_f"),
    **_taking((F64,), "exponential standard_gamma chisquare standard_t pareto weibull power rayleigh"),
    **_taking((F64,), "poisson geometric zipf logseries"),
    **_taking((F64, F64), "uniform normal lognormal gamma beta f laplace gumbel logistic vonmises wald"),
    **_taking((F64, F64), "noncentral_chisquare negative_binomial"),
    **_taking((F64, F64, F64), "triangular noncentral_f"),
    "binomial": (I64, F64),
    "hypergeometric": (I64, I64, I64),
}
ROUTINES = DISTRIBUTIONS | {
    "integers": (I64, I64),  # the least, and how much greater one may be; scalars, if the result is narrow
    "permutation": (I64,),  # of the positions below a length
    "sample": (I64, BOOL),  # positions below a length that all differ, and whether they are shuffled
    "weighted": (F64,),  # positions in an array of probabilities
}
# `RandomState` keeps older algorithms, which NumPy does not export. These are the ones that it shares with `Generator`.
SHARED = ("poisson", "laplace", "gumbel", "logistic", "triangular")
LEGACY = (
    *SHARED, "standard_uniform", "uniform", "standard_normal", "normal", "lognormal", "standard_exponential",
    "exponential", "standard_gamma", "gamma", "chisquare", "standard_t", "beta", "binomial", "integers", "permutation",
    "sample", "weighted",
)  # fmt: skip
# The C functions that generated code calls, in the order of an `abi.GeneratorSite`'s table.
FUNCTIONS = (
    "log", "exp", "pow", "random_bounded_uint64",
    *(f"random_bounded_{name}_fill" for name in ("bool", "uint8", "uint16", "uint64")),
    *(f"random_{name}" for name in DISTRIBUTIONS),
)  # fmt: skip


@op
class Draw(HostCall):
    """A host call of a generator's method, which generated code can make without Python if its arguments are `valid`.

    It then runs one of `ROUTINES` on the generator that is the program's `generator`-th host, and a `RandomState` if
    it is `legacy`. The `params` of a distribution are scalars, or have the result's shape. NumPy itself is left to
    raise the errors.
    """

    routine: str = ""
    generator: int = 0
    legacy: bool = False
    params: tuple[Value, ...] = ()
    valid: Value | None = None

    def infer(self) -> None:
        require(self.routine in (LEGACY if self.legacy else ROUTINES), f"no draw is named {self.routine}")
        require(tuple(x.dtype for x in self.params) == ROUTINES[self.routine], "the parameters do not fit the draw")
        require(self.valid is None or self.valid.type == Type(BOOL), "the condition must be a bool scalar")

    @property
    def kind(self) -> tuple[str, bool]:
        return self.routine, self.legacy

    def as_host_call(self) -> HostCall:
        call = HostCall(*self.fields[: len(HostCall.field_names)])
        call.location = self.location
        return call
