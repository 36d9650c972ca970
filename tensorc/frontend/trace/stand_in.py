"""The base of every value that stands for a Python object without being it, other than arrays and numbers."""

from __future__ import annotations

from typing import Any, NoReturn

from .refusals import unsupported


class StandIn:
    """Whatever a subclass does not implement is refused, so real code cannot take it for the object itself."""

    python_type: Any  # that of the object
    members: tuple[str, ...] = ()  # the attributes that it has just as the object does

    def refuse(self, use: str) -> NoReturn:
        raise unsupported(f"a {self.python_type.__name__} cannot be {use} here", "do that outside, or in tensorc.host")

    def attribute(self, name: str) -> Any:
        """An attribute that the object has."""
        return getattr(self, name) if name in self.members else self.refuse(f"asked for `.{name}`")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        reason = f"a {self.python_type.__name__} cannot be used as an array in compiled code"
        raise unsupported(reason, "convert it outside, with np.asarray or .to_numpy()")

    def __bool__(self) -> bool:
        return True  # for the compiler's own code; the program's tests go through `python_ops.truth`


def _refusing(use: str) -> Any:
    return lambda self, *args: self.refuse(use)


_ARITHMETIC = "add sub mul truediv floordiv mod divmod pow matmul lshift rshift and or xor".split()  # noqa: SIM905
for _use, _names in {
    "looped over": ["iter", "reversed", "contains", "len"],
    "indexed": ["getitem", "setitem", "delitem"],
    "turned into text": ["str", "format"],
    "put in order": ["lt", "le", "gt", "ge"],
    "used as a number": ["index", "int", "float", "complex", "round", "neg", "pos", "abs", "invert"],
    "used in arithmetic": [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)],
}.items():
    for _name in _names:
        setattr(StandIn, f"__{_name}__", _refusing(_use))
