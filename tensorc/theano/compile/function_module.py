"""`theano.function`: a graph, the memory of its shared variables, and a compiled function that replays it.

The compiled function's arguments are the inputs, then the shared variables, then the large constants.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import pickle
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._function import Builtin
from ..._options import Options
from ..._updates import write_updates
from .. import _device, _traced
from .._names import missing
from .._traced import Array, Spec
from ..configparser import config
from ..gof.fg import FunctionGraph
from ..gof.graph import Constant, Variable, sources_first
from ..tensor.type import TensorType
from .io import In, Out
from .mode import Mode, get_mode
from .pfunc import as_update, iter_over_pairs, rebuild_collect_shared
from .sharedvalue import Container, SharedVariable

if TYPE_CHECKING:
    from ..._program import Program

PICKLE_FORMAT = 1


class UnusedInputError(Exception):
    """An input is not needed by any output or update."""


@dataclasses.dataclass
class FunctionMaker:
    """The outputs of `fgraph` are the function's, then a new value for each of its inputs that is `updated`."""

    fgraph: FunctionGraph
    inputs: list[In]
    outputs: list[Out]
    updated: list[int]
    mode: Mode


class Function:
    """What `theano.function` gives. It is compiled when it is first called."""

    trust_input = False
    profile = None

    def __init__(
        self, maker: FunctionMaker, containers: list[Container], shared: list[Any], keys: Any, name: str | None
    ) -> None:
        """`keys` is None to return the only output, `list` to return them all, or the keys of a dict."""
        self.maker, self.input_storage, self.name = maker, containers, name
        self._shared, self._keys = shared, keys
        self._explicit = [spec for spec in maker.inputs if not spec.implicit]
        self._state = containers[len(self._explicit) :]
        self._target = _device.target() or ("cuda" if any(c.on_device for c in containers) else None)
        self._packed = [
            (k, y.variable.type) for k, y in enumerate(maker.outputs) if type(y.variable.type) is not TensorType
        ]
        self._compiled = Builtin(_replayer(maker, name), Options(target=self._target))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        outputs, replaced = self._compiled(*self._arguments(args, kwargs))
        if self._target:
            outputs = [_device.to_host(output) for output in outputs]
        for k, kind in self._packed:
            outputs[k] = kind.export(outputs[k])
        for k, array in replaced:
            self.input_storage[k].keep(array)
        if self._keys is None:
            return outputs[0]
        return outputs if self._keys is list else dict(zip(self._keys, outputs))

    def _arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        if kwargs or len(args) != len(self._explicit):
            args = self._bind(args, kwargs)
        values = []
        try:
            for spec, given in zip(self._explicit, args):
                values.append(spec.variable.type.filter(given, spec.strict, spec.allow_downcast))
        except (TypeError, ValueError) as error:
            raise type(error)(f"Bad input argument {self._label(len(values))}: {error}") from None
        return values + [container.data for container in self._state]

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        if len(args) > len(self._explicit):
            raise TypeError(f"the function takes {len(self._explicit)} inputs, but got {len(args)}")
        given = dict(enumerate(args))
        for name, value in kwargs.items():
            places = [k for k, spec in enumerate(self._explicit) if spec.name == name]
            if len(places) != 1:
                raise TypeError(f"the function has {len(places) or 'no'} inputs named {name!r}")
            if places[0] in given:
                raise TypeError(f"Multiple values for input {self._label(places[0])}")
            given[places[0]] = value
        for k, container in enumerate(self.input_storage[: len(self._explicit)]):
            if k not in given and container.data is None:
                raise TypeError(f"Missing required input {self._label(k)}")
        return [given.get(k, self.input_storage[k].data) for k in range(len(self._explicit))]

    def _label(self, position: int) -> str:
        name = self._explicit[position].name
        return f"{name!r} (number {position})" if name else f"number {position}"

    def _container(self, key: Any) -> Container:
        if isinstance(key, SharedVariable) and key in self._shared:
            return key.container
        for k, spec in enumerate(self.maker.inputs):
            if key is spec.variable or key in (k, spec.name):
                return self.input_storage[k]
        raise KeyError(f"the function has no input or shared variable {key!r}")

    def __getitem__(self, key: Any) -> Any:
        """The default of an input, or the value of a shared variable, by name or number."""
        return self._container(key).data

    def __setitem__(self, key: Any, value: Any) -> None:
        self._container(key).set(value)

    def get_shared(self) -> list[Any]:
        return list(self._shared)

    def free(self) -> None:
        """A function keeps no temporaries between calls."""

    def copy(
        self, share_memory: bool = False, swap: Any = None, delete_updates: bool = False, name: str | None = None
    ) -> Function:
        """The same function, with the shared variables in `swap` exchanged for others, or without its updates."""
        swap, maker, count = dict(swap or {}), self.maker, len(self._explicit)
        for old, new in swap.items():
            if old not in self._shared or not isinstance(new, SharedVariable) or new.type != old.type:
                raise ValueError(f"swap must pair a shared variable of the function with one of its type, unlike {old}")
        if delete_updates:
            fgraph = FunctionGraph(maker.fgraph.inputs, maker.fgraph.outputs[: len(maker.outputs)])
            maker = dataclasses.replace(maker, fgraph=fgraph, updated=[])
        shared = [swap.get(variable, variable) for variable in self._shared]
        containers = [*copy.deepcopy(self.input_storage[:count]), *[variable.container for variable in shared]]
        return Function(
            maker, containers + self.input_storage[len(containers) :], shared, self._keys, name or self.name
        )

    @property
    def compilations(self) -> int:
        """How many versions have been built or loaded so far."""
        return self._compiled.compilations

    def lower(self, *args: Any, **kwargs: Any) -> Program:
        """The `tensorc.Program` for these inputs, or with none, for inputs of any size."""
        if args or kwargs:
            return self._compiled.lower(*self._arguments(args, kwargs))
        specs = [
            Spec(x.type.numpy_dtype, tuple(1 if one else f"n{k}_{j}" for j, one in enumerate(x.broadcastable)))
            for k, x in enumerate(self.maker.fgraph.inputs[: len(self._explicit)])
        ]
        return self._compiled.lower(*specs, *[container.data for container in self._state])

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.maker, self.input_storage, self._shared, self._keys, self.name
        # The version is checked before anything that it describes is read.
        return _blank, (PICKLE_FORMAT,), state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Function.__init__(self, *state)

    def __copy__(self) -> Function:
        return self.copy()


def _blank(version: int) -> Function:
    if version > PICKLE_FORMAT:
        raise pickle.UnpicklingError(
            f"this function was pickled in format {version}, and this tensorc reads up to format {PICKLE_FORMAT}"
        )
    return object.__new__(Function)


def _replayer(maker: FunctionMaker, name: str | None) -> Any:
    """What is traced. It returns the outputs, and the updates that it could not write in place."""
    count = len(maker.outputs)

    def replay(*arguments: Any) -> Any:
        results = maker.fgraph.replay([_traced.read(x) for x in arguments])
        updates = dict(zip(maker.updated, results[count:]))
        ours = {k: y for k, y in updates.items() if maker.inputs[k].implicit}
        replaced = {k: y for k, y in updates.items() if k not in ours} | write_updates(arguments, ours)
        return [Array.of(y) for y in results[:count]], [(k, Array.of(y)) for k, y in replaced.items()]

    # These names appear in the IR and in reports.
    names = [f"{_identifier(spec.name, 'x')}_{k}" for k, spec in enumerate(maker.inputs)]
    signature = inspect.Signature([inspect.Parameter(n, inspect.Parameter.POSITIONAL_ONLY) for n in names])
    replay.__signature__ = signature  # type: ignore[attr-defined]
    replay.__name__ = replay.__qualname__ = _identifier(name, "function")
    return replay


def _identifier(name: str | None, default: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name or default, flags=re.ASCII)


def function(
    inputs: Sequence[Any],
    outputs: Any = None,
    mode: Any = None,
    updates: Any = None,
    givens: Any = None,
    no_default_updates: Any = False,
    accept_inplace: bool = False,
    name: str | None = None,
    rebuild_strict: bool = True,
    allow_input_downcast: bool | None = None,
    profile: Any = None,
    on_unused_input: str | None = None,
) -> Function:
    """A callable from the values of `inputs` to those of `outputs`. Outputs and updates read the state before it."""
    from .._rewrites import rules

    if not isinstance(no_default_updates, bool | list):
        raise TypeError("no_default_updates is a bool or a list of shared variables")
    mode, givens = get_mode(mode), list(iter_over_pairs(givens or ()))
    specs = _input_specs(inputs, givens, allow_input_downcast)
    keys, listed = _output_list(outputs)
    stateful = [k for k, spec in enumerate(specs) if spec.update is not None]
    variables, results, (_, update_of, _, shared) = rebuild_collect_shared(
        [*listed, *[as_update(specs[k].variable, specs[k].update) for k in stateful]],
        [spec.variable for spec in specs],
        givens,
        updates,
        rebuild_strict,
        no_default_updates=no_default_updates,
    )
    computed = [y.variable if isinstance(y, Out) else y for y in results] + list(update_of.values())
    used = sources_first(computed, variables)
    _report_unused(variables, {*used, *[variables[k] for k in stateful]}, on_unused_input or config.on_unused_input)

    constants = [x for x in used if isinstance(x, Constant) and not x.is_small]
    fgraph = FunctionGraph([*variables, *shared, *constants], computed, rules(mode))
    containers = [*map(_default, specs), *[x.container for x in shared], *map(_holding, constants)]
    specs += [In(x, implicit=True, shared=x in shared) for x in (*shared, *constants)]
    place = {variable: k for k, variable in enumerate(shared, len(variables))}
    maker = FunctionMaker(
        fgraph,
        [dataclasses.replace(spec, variable=x, value=None, update=None) for spec, x in zip(specs, fgraph.inputs)],
        [Out(y) for y in fgraph.outputs[: len(listed)]],
        [*stateful, *[place[variable] for variable in update_of]],
        mode,
    )
    return Function(maker, containers, shared, keys, name)


def _input_specs(inputs: Any, givens: Sequence[Any], allow_downcast: bool | None) -> list[In]:
    if not isinstance(inputs, list | tuple):
        raise TypeError("the inputs of a function must be in a list, even if there is only one")
    specs = [
        dataclasses.replace(x, implicit=False) if isinstance(x, In) else In(x, allow_downcast=allow_downcast)
        for x in inputs
    ]
    seen, replaced = set(), {id(old) for old, _ in givens}
    for x in (spec.variable for spec in specs):
        if not isinstance(x, Variable) or isinstance(x, Constant):
            raise TypeError(f"an input must be a variable that is not constant, or an In, unlike {x!r}")
        if x in seen:
            raise UnusedInputError(f"{x} is in the list of inputs twice")
        if id(x) in replaced:
            raise RuntimeError(f"{x} is both an input and replaced through `givens`; use theano.clone")
        seen.add(x)
    return specs


def _output_list(outputs: Any) -> tuple[Any, list[Any]]:
    if isinstance(outputs, Mapping):
        return tuple(outputs), list(outputs.values())
    return (list, list(outputs or ())) if outputs is None or isinstance(outputs, list | tuple) else (None, [outputs])


def _report_unused(inputs: Sequence[Any], used: set[Any], action: str) -> None:
    if action not in ("raise", "warn", "ignore"):
        raise ValueError(f"on_unused_input is 'raise', 'warn' or 'ignore', not {action!r}")
    for k, x in enumerate(inputs):
        if x not in used and action != "ignore":
            message = f"input number {k}, {x}, is not used; pass on_unused_input='ignore' if that is intended"
            if action == "raise":
                raise UnusedInputError(message)
            warnings.warn(message, stacklevel=3)


def _default(spec: In) -> Container:
    given = getattr(spec.value, "container", spec.value)
    if isinstance(given, Container):
        return given
    container = Container(spec.variable.type, spec.strict, spec.allow_downcast)
    if given is not None:
        container.set(given)
    return container


def _holding(constant: Constant) -> Container:
    container = Container(constant.type)
    container.on_device = _device.target() == "cuda"
    container.keep(np.asarray(constant.data))
    return container


__getattr__ = missing(__name__)
