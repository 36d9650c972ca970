"""The decorator and what it returns. Importing tensorc loads little else; `_versions.py` does the work."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack, overload

from ._options import TARGETS, TEXTS, CompiledBase, CompiledMethodBase, Constructors, Options, OurFramesHidden
from .runtime.locks import COMPILING

if TYPE_CHECKING:
    from . import _hints as hints
    from ._profile import Profile
    from ._program import Program
    from ._versions import Versions

P = ParamSpec("P")
R = TypeVar("R")
_NOT_EDITED = tuple(os.path.dirname(file) + os.sep for file in (__file__, inspect.__file__))


def disabled() -> bool:
    return os.environ.get("TENSORC_DISABLE", "").strip().lower() not in ("", "0", "false", "no", "off")


def _of_the_function(name: str) -> property:
    """IPython's autoreload assigns these, to give a function its new code in place."""
    return property(lambda self: getattr(self.__wrapped__, name), lambda self, x: setattr(self.__wrapped__, name, x))


class CompiledFunction(CompiledBase, Generic[P, R]):
    """A function that is compiled on its first call with each kind of arguments."""

    # With `__call__` as a slot, each instance has its own, and a warm call reaches native code with no Python frame.
    # Autoreload replaces `__dict__`, so the function is not kept there.
    __slots__ = ("__call__", "__dict__", "__weakref__", "__wrapped__", "_options", "_versions")
    __call__: Callable[P, R]
    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str
    __code__, __closure__ = _of_the_function("__code__"), _of_the_function("__closure__")
    __defaults__, __kwdefaults__ = _of_the_function("__defaults__"), _of_the_function("__kwdefaults__")

    def __init__(self, fn: Callable[P, R], options: Options) -> None:
        self.__name__ = self.__qualname__ = type(fn).__name__  # for a callable that has no name
        functools.update_wrapper(self, fn)
        self._options = options
        self._versions: Versions | None = None
        self.__call__ = self._first_call

    def _first_call(self, /, *args: Any, **kwargs: Any) -> R:
        if disabled():
            return self.__wrapped__(*args, **kwargs)
        with OurFramesHidden():
            return self._compile_and_call(*args, **kwargs)

    def _compile_and_call(self, /, *args: Any, **kwargs: Any) -> R:
        return versions_of(self).on_miss(0, *args, **kwargs)

    @property
    def compilations(self) -> int:
        """How many versions have been built or loaded so far."""
        return self._versions.count if self._versions else 0

    def lower(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program for these arguments, without running it. An argument may be a `tensorc.spec`."""
        with OurFramesHidden():
            return _lower(self.__wrapped__, args, kwargs, self._options)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Make this call with timers. The result has the time of each source line, and prints as the source."""
        with OurFramesHidden():
            with COMPILING:
                from ._driver import ExampleCall
                from ._profile import profile

            return profile(ExampleCall(self.__wrapped__, args, kwargs, self._options))

    def __get__(self, instance: Any, owner: type | None = None) -> Self:
        if instance is None or type(self.__wrapped__) is not FunctionType:
            return self
        return CompiledMethod(self, instance)  # type: ignore[return-value]

    def __reduce__(self) -> tuple[Any, ...]:
        with COMPILING:
            from ._pickling import reduce

            return reduce(self)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<compiled function {self.__qualname__}>"


class CompiledMethod(CompiledMethodBase):
    """A compiled function bound to an object. Unlike Python's own methods, it binds `lower` and `profile` too."""

    __slots__ = ()
    func: CompiledFunction

    __func__ = property(lambda self: self.func)
    __self__ = property(lambda self: self.args[0])
    __doc__ = property(lambda self: self.func.__doc__)
    __wrapped__ = property(lambda self: MethodType(self.func.__wrapped__, self.args[0]))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.func, name)

    def lower(self, /, *args: Any, **kwargs: Any) -> Program:
        with OurFramesHidden():
            return _lower(self.func.__wrapped__, (*self.args, *args), kwargs, self.func._options, bound=1)

    profile = property(lambda self: functools.partial(self.func.profile, *self.args))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CompiledMethod) and self.func is other.func and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((self.func, id(self.__self__)))

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledMethod, (self.func, self.__self__)

    def __repr__(self) -> str:
        return f"<compiled method {self.func.__qualname__} of {self.__self__!r}>"


def versions_of(function: CompiledFunction) -> Versions:
    with COMPILING:
        from ._versions import Versions

        if function._versions is None:
            install = functools.partial(setattr, function, "__call__")
            function._versions = Versions(function.__wrapped__, function.__qualname__, function._options, install)
        return function._versions


def _lower(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options, bound: int = 0) -> Program:
    with COMPILING:
        from ._driver import ExampleCall
        from ._program import Program

        return Program(ExampleCall(fn, args, kwargs, options, bound))


def _keep_texts(x: Any, seen: set[str]) -> None:
    """Read the file of a function, and those of the modules and functions that it names, unless they are installed."""
    is_a_function = type(x) is FunctionType
    file = x.__code__.co_filename if is_a_function else vars(x).get("__file__") if type(x) is ModuleType else None
    if not file or file in seen or "-packages" in file or file.startswith(_NOT_EDITED):
        return
    seen.add(file)
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(file):
            with open(file, "rb") as opened:
                TEXTS.setdefault(file, {})[opened.read()] = None
    for name in x.__code__.co_names if is_a_function else ():
        _keep_texts(x.__globals__.get(name), seen)


def _check_static(fn: Callable[..., Any], static: tuple[str, ...]) -> None:
    parameters = inspect.signature(fn).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for name in static:
        if not isinstance(name, str):
            raise TypeError(f"static takes the names of arguments, not {name!r}")
        if name not in parameters and not takes_any:
            raise ValueError(f"static names {name!r}, but the function's arguments are: {', '.join(parameters)}")


@overload
def compile(fn: hints.TakesSelf[P, R], /, **options: Unpack[hints.Keywords]) -> hints.Method[P, R]: ...
@overload
def compile(fn: hints.TakesCls[P, R], /, **options: Unpack[hints.Keywords]) -> hints.ClassMethod[P, R]: ...
@overload
def compile(fn: Callable[P, R], /, **options: Unpack[hints.Keywords]) -> CompiledFunction[P, R]: ...
@overload
def compile(fn: None = None, /, **options: Unpack[hints.Keywords]) -> hints.Decorator: ...
def compile(
    fn: Any = None, /, *, target: Any = None, static: Iterable[str] = (), fastmath: bool = False, cache: bool = True
) -> Any:
    """Compile a NumPy function, lambda or method. Use it as a decorator, bare or with options.

    target    "cpu" or "cuda". By default `TENSORC_TARGET`, or else "cpu".
    static    The names of arguments whose values are compiled in.
    fastmath  Allow `a * b + c` to round once, division to become multiplication by a reciprocal, and a loop's
              sum or product to be taken in any order.
    cache     Keep machine code in the disk cache.
    """
    if target is not None and target not in TARGETS:
        raise ValueError(f"target must be 'cpu' or 'cuda', not {target!r}")
    names = (static,) if isinstance(static, str) or not isinstance(static, Iterable) else tuple(static)
    options = Options(target, names, bool(fastmath), bool(cache))

    def decorate(fn: Any) -> Any:
        if isinstance(fn, staticmethod | classmethod):
            return type(fn)(decorate(fn.__func__))
        if not callable(fn):
            raise TypeError(f"tensorc.compile takes a function, not {type(fn).__name__}; options go by keyword")
        if names:
            _check_static(fn, names)
        fn = fn.__wrapped__ if isinstance(fn, CompiledFunction | CompiledMethod) else fn
        _keep_texts(getattr(fn, "__func__", fn), set())
        return CompiledFunction(fn, options)

    vars(decorate)["__pandas_udf__"] = _PandasEngine(options)
    return decorate if fn is None else decorate(fn)


class _PandasEngine:
    """What `frame.apply(fn, raw=True, engine=tensorc.compile)` looks for."""

    def __init__(self, options: Options) -> None:
        self.apply, self.map = (functools.partial(self._call, name, options) for name in ("apply", "map"))

    @staticmethod
    def _call(name: str, options: Options, /, *args: Any, **kwargs: Any) -> Any:
        with COMPILING:
            from . import _pandas

        with OurFramesHidden():
            return getattr(_pandas, name)(options, *args, **kwargs)


vars(compile)["__pandas_udf__"] = _PandasEngine(Options())


class Builtin(CompiledFunction[P, R]):
    """A function of our own that is written for traced values, and compiles itself when given plain arrays.

    `TENSORC_DISABLE` does not apply to it, since it has no plain form.
    """

    __slots__ = ()

    def _first_call(self, /, *args: Any, **kwargs: Any) -> R:
        return self._compile_and_call(*args, **kwargs)


def builtin(*static: str) -> Callable[[Callable[P, R]], CompiledFunction[P, R]]:
    """The `static` arguments are compiled in when the function is called on plain arrays."""
    return lambda fn: Builtin(fn, Options(static=static))


Constructors.function, Constructors.builtin = CompiledFunction, Builtin
