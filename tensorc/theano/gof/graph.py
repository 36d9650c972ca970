"""The symbolic graph: variables, and the nodes that apply an operation to them.

An operation knows its result types and how to replay itself onto a trace. Nothing here recurses along the graph,
which may be thousands of nodes deep.
"""

from __future__ import annotations

import copy
import dataclasses
import itertools
import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from ...ir import Location, Value
from .._names import missing
from ..configparser import config

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LARGEST_LITERAL = 4096  # elements

clock = itertools.count()


class Above:
    """What a graph needs of the modules that are built on it. `tensor/__init__.py` supplies these."""

    as_variable: Callable[..., Any]
    like: Callable[..., Any]
    function: Callable[..., Any]
    add_test_values: Callable[..., Any]
    perform: Callable[..., Any]


class Variable:
    """A typed value: a leaf, or output number `index` of the node `owner`."""

    def __init__(self, type: Any, owner: Apply | None = None, index: int = 0, name: str | None = None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"a variable's name must be a string, not {name!r}")
        self.type, self.owner, self.index, self.name = type, owner, index, name
        self.tag = SimpleNamespace()

    def clone(self) -> Any:
        """A leaf of the same type and name."""
        new = self.type(self.name)
        new.tag = copy.copy(self.tag)
        return new

    def get_parents(self) -> list[Apply]:
        return [self.owner] if self.owner else []

    def eval(self, inputs_to_values: dict[Variable, Any] | None = None) -> Any:
        given = inputs_to_values or {}
        functions = self.__dict__.setdefault("_evaluators", {})
        if (key := tuple(given)) not in functions:
            functions[key] = Above.function(key, self)
        return functions[key](*given.values())

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name != "_evaluators"}

    def __repr__(self) -> str:
        return self.name or (f"{self.owner.op}.{self.index}" if self.owner else f"<{self.type}>")


class Constant(Variable):
    def __init__(self, type: Any, data: Any, name: str | None = None) -> None:
        super().__init__(type, name=name)
        self.data = type.filter(data)

    @property
    def value(self) -> Any:
        return self.data

    @property
    def is_small(self) -> bool:
        """Whether it is compiled in. A large one is passed like a shared variable."""
        return self.data.size <= _LARGEST_LITERAL

    def clone(self) -> Any:
        return copy.copy(self)

    def __repr__(self) -> str:
        text = " ".join(str(self.data).split())
        return self.name or f"TensorConstant{{{text if len(text) <= 24 else text[:10] + '..' + text[-10:]}}}"


@dataclasses.dataclass
class _Nodes:
    """A list that can be referred to weakly. A pickler's memo keeps it alive for as long as that pickler works."""

    nodes: list[Any]


_being_copied: weakref.WeakValueDictionary[int, _Nodes] = weakref.WeakValueDictionary()


class Apply:
    """One use of an operation. `location` is the line of the user's program that made it."""

    def __init__(
        self, op: Op, inputs: Sequence[Variable], outputs: Sequence[Variable], location: Location | None = None
    ) -> None:
        self.op = op
        self.inputs: list[Any] = list(inputs)
        self.outputs: list[Any] = list(outputs)
        self.location = location or _users_line()
        self.born = next(clock)
        for index, output in enumerate(outputs):
            output.owner, output.index = self, index

    @property
    def out(self) -> Any:
        (output,) = self.outputs
        return output

    def clone(self) -> Apply:
        return self.clone_with_new_inputs(self.inputs)

    def clone_with_new_inputs(self, inputs: Sequence[Variable], strict: bool = True) -> Apply:
        """The same operation on other inputs. Unless `strict`, their types may differ, and so may the outputs'."""
        if any(old.type != new.type for old, new in zip(self.inputs, inputs, strict=True)):
            if not strict:
                return self.op.make_node(*inputs)
            inputs = [old.type.filter_variable(new) for old, new in zip(self.inputs, inputs)]
        return Apply(self.op, inputs, [output.clone() for output in self.outputs], self.location)

    def __getstate__(self) -> dict[str, Any]:
        """The nodes behind this one go first, so that `pickle` and `deepcopy` stay shallow."""
        if id(self) in _being_copied:
            return vars(self)
        order = postorder(self.inputs, lambda v: () if id(v.owner) in _being_copied else _inputs_of(v))
        earlier = _Nodes([v.owner for v in order if v.owner and id(v.owner) not in _being_copied])
        _being_copied.update(dict.fromkeys(map(id, earlier.nodes), earlier))
        return {"earlier": earlier} | vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, born=next(clock))
        vars(self).pop("earlier", None)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.inputs))})"


class Op:
    """An operation. Ours are frozen dataclasses, so that equal ones compare equal. For a user's, see `op.py`."""

    is_loop = False
    moves_only = False  # it just selects, rearranges or adds up its inputs
    is_users = False
    takes_any = False  # type of variable, rather than only tensors
    default_output: int | None = None
    itypes: Sequence[Any] | None = None
    otypes: Sequence[Any] | None = None
    __props__: Sequence[str] | None = None

    def __init_subclass__(cls) -> None:
        if "is_users" not in vars(cls) and not cls.__module__.startswith("tensorc."):
            cls.is_users = cls.takes_any = True

    def _identity(self) -> Any:
        return id(self) if self.__props__ is None else (type(self), *[getattr(self, name) for name in self.__props__])

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def infer(self, *inputs: Any) -> Any:
        """The output's type, or a list of types."""
        if not self.is_users:
            return inputs[0].type
        if self.itypes is None or self.otypes is None:
            raise NotImplementedError(f"{self} needs either make_node, or itypes and otypes")
        if len(inputs) != len(self.itypes):
            raise ValueError(f"{self} takes {len(self.itypes)} inputs, but got {len(inputs)}")
        if (given := [x.type for x in inputs]) != list(self.itypes):
            raise TypeError(f"{self} takes inputs of the types {self.itypes}, not {given}")
        return list(self.otypes)

    def emit(self, *values: Any) -> Value:
        """The only output, on the running trace."""
        raise NotImplementedError

    def replay(self, values: Sequence[Value], wanted: Sequence[int]) -> list[Value]:
        """The outputs whose numbers are `wanted`."""
        return [self.emit(*values)]

    def reads(self, position: int) -> bool:
        """Whether the outputs depend on that input's contents, as far as `grad` is concerned."""
        return True

    def is_linear(self, positions: Sequence[int]) -> bool:
        """Whether the outputs are sure to be linear in those inputs, piece by piece."""
        return self.moves_only

    def widens(self, position: int) -> bool:
        """Whether that input's gradient is as wide as the output's, rather than of the input's own dtype."""
        return False

    def make_node(self, *inputs: Any) -> Apply:
        variables = [x if self.takes_any and isinstance(x, Variable) else Above.as_variable(x) for x in inputs]
        types = self.infer(*variables)
        return _tested(Apply(self, variables, [kind() for kind in (types if isinstance(types, list) else [types])]))

    def __call__(self, *inputs: Any, return_list: bool = False, **options: Any) -> Any:
        outputs = _tested(self.make_node(*inputs, **options)).outputs
        if self.default_output is not None:
            outputs = [outputs[self.default_output]]
        return outputs[0] if len(outputs) == 1 and not return_list else list(outputs)

    def __str__(self) -> str:
        names = [field.name for field in dataclasses.fields(self)] if dataclasses.is_dataclass(self) else self.__props__
        fields = [str(getattr(self, name)) for name in names or ()]
        return type(self).__name__ + (f"{{{', '.join(fields)}}}" if fields else "")


def _tested(node: Apply) -> Apply:
    if config.compute_test_value != "off":
        Above.add_test_values(node)
    return node


def _users_line() -> Location | None:
    frame: Any = sys._getframe(2)
    while frame and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame = frame.f_back
    return frame and Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _inputs_of(variable: Variable) -> Sequence[Variable]:
    return variable.owner.inputs if variable.owner else ()


def postorder(outputs: Iterable[Variable], sources: Callable[[Any], Sequence[Variable]] = _inputs_of) -> list[Any]:
    """Each variable that `outputs` are computed from, after its `sources`."""
    order: list[Variable] = []
    seen: set[Variable] = set()
    stack: list[tuple[Any, Any]] = [(None, iter(outputs))]
    while stack:
        for variable in stack[-1][1]:
            if variable not in seen:
                seen.add(variable)
                stack.append((variable, iter(sources(variable))))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def _sources_up_to(blockers: Collection[Variable] | None) -> Callable[[Any], Sequence[Variable]]:
    stop = set(blockers) if isinstance(blockers, list | tuple) else blockers or ()
    return lambda v: () if v in stop else _inputs_of(v)


def sources_first(outputs: Iterable[Variable], blockers: Collection[Variable] | None = None) -> list[Any]:
    """`outputs` and all that they are computed from, in an order to compute them in. The search ends at `blockers`."""
    return postorder(outputs, _sources_up_to(blockers))


# Programs rely on the orders of the next three: Lasagne's files list parameters in that of `inputs`.


def ancestors(variable_list: Iterable[Variable], blockers: Collection[Variable] | None = None) -> list[Any]:
    """Depth first, from the last of the list to its first: a variable, and then its inputs from left to right."""
    sources, pending = _sources_up_to(blockers), list(variable_list)
    found: dict[Variable, None] = {}
    while pending:
        if (variable := pending.pop()) not in found:
            found[variable] = None
            pending += reversed(sources(variable))
    return list(found)


def inputs(variable_list: Iterable[Variable], blockers: Collection[Variable] | None = None) -> list[Any]:
    return [v for v in ancestors(variable_list, blockers) if v.owner is None]


def io_toposort(inputs: Collection[Variable], outputs: Iterable[Variable]) -> list[Apply]:
    """The nodes between `inputs` and `outputs`, each after those of its inputs, which are taken from right to left."""
    stop = set(inputs)
    order = postorder(outputs, lambda v: () if v in stop else _inputs_of(v)[::-1])
    return list(dict.fromkeys(v.owner for v in order if v.owner and v not in stop))


def made_since(time: int, output: Variable) -> list[Apply]:
    """The nodes behind `output` that were made after `clock` gave `time`."""

    def is_new(v: Variable) -> bool:
        return v.owner is not None and v.owner.born > time

    return [v.owner for v in postorder([output], lambda v: _inputs_of(v) if is_new(v) else ()) if is_new(v)]


def first_match(rules: Iterable[Callable[[Any], Any]], variable: Any) -> Any:
    """What the first rule that applies gives instead of `variable`, with its type and its line; or None."""
    start = next(clock)
    new = next(filter(None, (rule(variable) for rule in rules)), None)
    if new is not None:
        new = Above.like(new, variable)
        for node in made_since(start, new):
            node.location = variable.owner.location
    return new


def rebuild(
    outputs: Sequence[Variable],
    clones: dict[Any, Any],
    leaf: Callable[[Any], Variable] = lambda variable: variable,
    strict: bool = True,
) -> list[Any]:
    """Copy the graph of `outputs`, except what is in `clones` already, and record each copy there."""
    for variable in sources_first(outputs, clones):
        if variable in clones:
            continue
        if (node := variable.owner) is None:
            clones[variable] = leaf(variable)
            continue
        clones[node] = node.clone_with_new_inputs([clones[x] for x in node.inputs], strict)
        for old, new in zip(node.outputs, clones[node].outputs):
            clones.setdefault(old, new)
    return [clones[output] for output in outputs]


def equal_computations(
    xs: Sequence[Any], ys: Sequence[Any], in_xs: Sequence[Any] | None = None, in_ys: Sequence[Any] | None = None
) -> bool:
    """Whether each of `xs` is built as its partner in `ys` is, taking each of `in_xs` for its partner in `in_ys`."""
    settled = set(zip(in_xs or (), in_ys or (), strict=True))
    pending = list(zip(xs, ys, strict=True))
    while pending:
        x, y = pair = pending.pop()
        if x.type != y.type:
            return False
        if x is y or pair in settled:
            continue
        settled.add(pair)
        if isinstance(x, Constant) and isinstance(y, Constant):
            if (x.data.shape, x.data.tobytes()) != (y.data.shape, y.data.tobytes()):
                return False
        elif (
            x.owner
            and y.owner
            and (x.owner.op, x.index, len(x.owner.inputs)) == (y.owner.op, y.index, len(y.owner.inputs))
        ):
            pending += zip(x.owner.inputs, y.owner.inputs)
        else:
            return False
    return True


def is_same_graph(var1: Variable, var2: Variable, givens: Any = None, debug: bool = False) -> bool:
    """Whether both are built alike, once the replacements in `givens` are made in each."""
    first, second = rebuild([var1, var2], dict(givens or ()))
    return equal_computations([first], [second])


__getattr__ = missing(__name__)
