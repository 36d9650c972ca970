"""What type checkers must accept and reject. `make lint` checks it, and an `ignore` that is not needed fails."""

from typing import assert_type

import tensorc


@tensorc.compile
def scaled(x: float, *, gain: int = 2) -> float:
    return x * gain


class Model:
    @tensorc.compile
    def method(self, x: float) -> float:
        return x

    @classmethod
    @tensorc.compile(fastmath=True)
    def of_class(cls, x: float) -> float:
        return x

    @tensorc.compile
    @classmethod
    def of_class_inside(cls, x: float) -> float:
        return x

    @staticmethod
    @tensorc.compile
    def static(x: float) -> float:
        return x


def calls(model: Model) -> None:
    assert_type(scaled(1.0, gain=3), float)
    assert_type(model.method(1.0) + Model.method(model, 1.0), float)
    assert_type(model.of_class(1.0) + Model.of_class(1.0) + Model.of_class_inside(1.0), float)
    assert_type(model.static(1.0) + Model.static(1.0), float)
    assert_type(model.method.lower(1.0), tensorc.Program)
    scaled("one")  # type: ignore[arg-type]
    model.method("one")  # type: ignore[arg-type]
    Model.of_class("one")  # type: ignore[arg-type]
    model.static("one")  # type: ignore[arg-type]
