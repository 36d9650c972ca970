"""For type checkers; never imported. They use `__get__` for class and static methods too, so the decorator tells the
three kinds of method apart, by the name of the first parameter."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, Protocol, TypedDict, TypeVar, overload

if TYPE_CHECKING:
    from ._function import CompiledFunction

    P = ParamSpec("P")
    R = TypeVar("R")
    S = TypeVar("S", covariant=True)

    class Keywords(TypedDict, total=False):
        target: Literal["cpu", "cuda"] | None
        static: Iterable[str]
        fastmath: bool
        cache: bool

    class TakesSelf(Protocol[P, S]):
        def __call__(_, self: Any, *args: P.args, **kwargs: P.kwargs) -> S: ...

    class TakesCls(Protocol[P, S]):
        def __call__(_, cls: Any, *args: P.args, **kwargs: P.kwargs) -> S: ...

    class Method(CompiledFunction[..., R], Generic[P, R]):
        @overload  # type: ignore[override, no-overload-impl]
        def __get__(self, instance: None, owner: type | None = None) -> CompiledFunction[..., R]: ...
        @overload
        def __get__(self, instance: object, owner: type | None = None) -> CompiledFunction[P, R]: ...

    class ClassMethod(CompiledFunction[..., R], Generic[P, R]):
        def __get__(self, instance: object, owner: type | None = None) -> CompiledFunction[P, R]: ...  # type: ignore[override]

    class Decorator(Protocol):
        @overload
        def __call__(self, fn: TakesSelf[P, R], /) -> Method[P, R]: ...
        @overload
        def __call__(self, fn: TakesCls[P, R], /) -> ClassMethod[P, R]: ...
        @overload
        def __call__(self, fn: Callable[P, R], /) -> CompiledFunction[P, R]: ...
