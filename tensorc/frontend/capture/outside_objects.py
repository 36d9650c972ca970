"""Everything that the function reads from outside, or changes there: arguments, globals, cells and attributes.

Each thing read gets a source, which finds it again at call time, and guards for whatever was assumed of it.
Mutable objects stay behind an `OutsideObject`, so nothing can be read from them unguarded. Changes to them are kept
aside (`changes.py`), and become effects that follow each run.
"""

from __future__ import annotations

import builtins
import collections
import functools
import operator
import sys
import types
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._options import CompiledMethodBase
from ...ir import Location
from ...ir.signature import Attribute, Computed, Fixed, Item, Source
from ..arrays.composite import Composite
from ..calltime import replay
from ..calltime.introspection import are_distinct, field_names, is_constant, is_our_file, is_ours, is_users, package_of
from ..calltime.strings import call_named
from ..calltime.structures import Structure
from ..library.registry import is_implemented
from ..model.concrete import has_own_rules
from ..model.containers import MUTABLE
from ..model.python_trace import tracer
from ..model.slots import UNBOUND
from ..model.stand_ins import Method, OutsideObject, bound
from ..specs import Spec
from ..trace.refusals import unsupported
from . import changes, members, untraced
from .guards import ask, guard
from .inputs import CAPTURED, STATIC
from .stop_flags import StopFlags

if TYPE_CHECKING:
    from .host_sharing import Sharer

_BY_VALUE = (str, bytes, np.dtype)
_COMPOSITES = (np.ndarray, np.recarray, np.datetime64, np.timedelta64)
_METHODS = (types.MethodType, types.BuiltinMethodType, CompiledMethodBase)


class Outside:
    def __init__(self) -> None:
        self._objects: dict[int, OutsideObject] = {}
        self._arrays: dict[int, tuple[Any, Source, Any]] = {}
        self._owners: dict[int, OutsideObject] = {}  # by the id of their contents
        self._copies: dict[int, tuple[Source, Any]] = {}
        # By id: what the program sees of a tuple, a slice, a string or a float, and the source and value of each load.
        self._values: dict[int, list[tuple[Any, Source, Any]]] = {}
        self._namespaces: set[OutsideObject] = set()
        self._lent: dict[OutsideObject, Location | None] = {}
        self.sharers: list[Sharer] = []
        self.flags = StopFlags()
        self.copies: dict[int, Any] = {}  # by id, the stand-ins of the containers that live at run time
        self.defaults: dict[int, tuple[Any, Any]] = {}  # by id: each container made for a missing key, and a first copy
        self.addition: tuple[Any, Any] | None = None  # while `+=` or `-=` assigns: the old value and the new
        self.starts: dict[Any, Any] = {}  # the first number in each slot that the program only adds to
        self.untraced_reads: set[tuple[OutsideObject, str]] = set()  # see `untraced.py`
        self.views: dict[int, list[dict[str, Any]]] = {}  # by the id of an object: what `vars` has given for it
        self.writes = 0  # how many changes the program has made
        self.reads: list[tuple[OutsideObject, str]] | None = None  # of members that are data, while someone listens

    def load(self, source: Source, value: Any, name: str, mode: str = CAPTURED) -> Any:
        """What the program sees of `value`, which is found at `source`."""
        seen = self._load(source, value, name, mode)
        if isinstance(seen, tuple | slice | str | bytes | float):
            loads = self._values[id(seen)] = self._values.setdefault(id(value), [])
            loads.append((seen, source, value))
        return seen

    def as_first_loaded(self, x: Any) -> Any:
        """For `is`. Values that cannot change are otherwise guarded only as equal, and each load of a tuple is new."""
        loads = self._values.get(id(x), [])
        for _, source, _ in loads[1:]:
            guard(source, "same", loads[0][1])
        return loads[0][0] if loads else x

    def source_of(self, x: tuple[Any, ...]) -> Source | None:
        return next((source for seen, source, _ in self._values.get(id(x), ()) if seen is x), None)

    def are_one(self, a: Any, b: Any) -> bool:
        """`a is b`, for such values."""
        if not isinstance(a, tuple | slice) and repr(a) != repr(b):
            return False
        a, b = self.as_first_loaded(a), self.as_first_loaded(b)
        loads = [self._values[id(x)][0] for x in (a, b) if id(x) in self._values]
        if a is not b and len(loads) == 2:
            self.guard_distinct(loads[0][1], loads[1][1])
        elif loads and not isinstance(a, tuple | slice):  # the other may be a literal, or a library's constant
            guard(loads[0][1], "is", loads[0][2])
        return a is b

    def _load(self, source: Source, value: Any, name: str, mode: str) -> Any:
        kind, inputs = type(value), tracer().inputs
        if kind in weakref.ProxyTypes and isinstance(value.__repr__, _METHODS + (types.MethodWrapperType,)):
            guard(source, "type", kind)
            return self.load(Attribute(Attribute(source, "__repr__"), "__self__"), value.__repr__.__self__, name, mode)
        if kind in _COMPOSITES and (value.dtype.kind in "mM" or value.dtype.names):
            return self._composite(source, value, name, mode)
        if isinstance(value, np.ndarray) or inputs.is_on_device(value):
            return self._array(source, value, name, mode)
        if isinstance(value, Spec) and mode != CAPTURED:
            return inputs.described(source, value, name)
        if kind in (bool, int, float, complex) or isinstance(value, np.number | np.bool_):
            return inputs.number(source, value, name, mode)
        if kind is bytes and mode != STATIC and name not in tracer().growth.spelt:
            tracer().growth.afresh.setdefault(name, False)
        elif isinstance(value, _BY_VALUE) and not is_users(kind):
            guard(source, "equal", value)
            inputs.specialised_on.append(f"{name} = {value!r}")
            return value
        if kind is range:  # `==` ignores whatever the items do not show
            guard(Computed(repr, (source,)), "equal", repr(value))
            guard(source, "type", range)
            inputs.specialised_on.append(f"{name} = {value!r}")
            return value
        if isinstance(value, tuple | slice) and kind.__module__ != "sys":
            return self._immutable(source, value, name, mode)
        if isinstance(value, _METHODS) and not is_constant(value.__self__) and not _is_an_extension(value):
            return self._method(source, value, name, mode)
        if isinstance(value, _METHODS):  # these are made anew at each lookup
            guard(source, "equal", value)
            return value
        if kind is types.FunctionType and is_users(value) and not is_implemented(value):
            return self._function(source, value, name)
        if (
            (is_constant(value) and kind is not bytes)
            or is_ours(value)
            or _is_library_object(value)
            or is_implemented(value)
        ):
            guard(source, "is", value)
            return value
        if id(value) in self.copies:
            guard(source, "same", self.copies[id(value)].source)
            return self.copies[id(value)]
        guard(source, "type", kind)
        found = self.stand_in(source, value, name, mode)
        if kind.__module__.startswith("numba.typed"):
            tracer().grow_outside(found, ())
        return found

    def _array(self, source: Source, value: np.ndarray, name: str, mode: str) -> Any:
        if id(value) in self._arrays:
            guard(source, "same", self._arrays[id(value)][1])
        else:
            self._arrays[id(value)] = value, source, tracer().inputs.array(source, value, name, mode)
        return self._arrays[id(value)][2]

    def _composite(self, source: Source, value: Any, name: str, mode: str) -> Composite:
        guard(source, "type", type(value))
        guard(Attribute(source, "dtype"), "equal", value.dtype)
        if value.dtype.names:
            usable = [field for field in value.dtype.names if value.dtype[field].base.kind not in "OSUT"]
            fields = {x: self.load(Item(source, x), value[x], f"{name}[{x!r}]", mode) for x in usable}
            parts = [*map(fields.get, value.dtype.names)]
        else:
            ticks = np.dtype(np.int64).newbyteorder(value.dtype.byteorder)
            parts = [self.load(Computed(call_named, (source, "view", (ticks,), {})), value.view(ticks), name, mode)]
        made = Composite(value.dtype, parts, type(value))
        tracer().inputs.sources[id(made)] = made, source
        return made

    def _immutable(self, source: Source, value: Any, name: str, mode: str) -> Any:
        guard(source, "type", type(value))
        if isinstance(value, slice):
            parts = ("start", "stop", "step")
            return slice(*[self.load(Attribute(source, p), getattr(value, p), f"{name}.{p}", mode) for p in parts])
        if has_own_rules(value):
            if (type(value).__iter__, type(value).__len__) != (tuple.__iter__, tuple.__len__):
                raise unsupported(f"`{name}` is a tuple with its own __iter__ or __len__", "pass a plain tuple")
            source = Computed(tuple, (source,))
        guard(source, "length", len(value))
        items = [self.load(Item(source, k), item, f"{name}[{k}]", mode) for k, item in enumerate(value)]
        made = Structure(type(value), len(value)).build(*items)
        if type(value).__dictoffset__:  # a subclass, whose instances may have attributes too
            guard(variables := Attribute(source, "__dict__"), "keys", tuple(vars(value)))
            vars(made).update({k: self.load(Item(variables, k), x, f"{name}.{k}") for k, x in vars(value).items()})
        return made

    def _method(self, source: Source, value: Any, name: str, mode: str) -> Any:
        owner = self.load(Attribute(source, "__self__"), value.__self__, name.rpartition(".")[0] or name, mode)
        function = getattr(value, "__func__", None)
        if function is not None and (is_users(function) or is_ours(function)):
            return types.MethodType(self.load(Attribute(source, "__func__"), function, name), owner)
        guard(Attribute(source, "__name__"), "equal", value.__name__)
        return Method(owner, value.__name__)

    def _function(self, source: Source, fn: Any, name: str) -> OutsideObject:
        is_new = id(fn) not in self._objects
        # Inner functions and lambdas are often made anew for each call, so for them the code is what counts.
        if fn.__code__.co_qualname.endswith("<lambda>") or "<locals>" in fn.__code__.co_qualname:
            if not isinstance(source, Fixed):
                guard(Attribute(source, "__globals__"), "is", fn.__globals__)
        else:
            guard(source, "is", fn)
            source = Fixed(fn)
        if is_new:
            guard(Attribute(source, "__code__"), "is", fn.__code__)  # a notebook's autoreload replaces it
        return self.stand_in(source, fn, name)

    def stand_in(self, source: Source, value: Any, name: str, mode: str = CAPTURED) -> OutsideObject:
        found = self._objects.setdefault(id(value), OutsideObject(source, value, name, mode))
        if found.source is not source and not (isinstance(source, Fixed) and isinstance(found.source, Fixed)):
            guard(source, "same", found.source)
        return found

    def fixed(self, value: Any, name: str) -> OutsideObject:
        """An object that is the same in every call."""
        if isinstance(value, types.ModuleType):
            return self.namespace(vars(value), name)
        return self.stand_in(Fixed(value), value, name)

    def namespace(self, variables: dict[str, Any], name: str = "") -> OutsideObject:
        """A module's globals. They are members, like the attributes of other objects."""
        made = self.stand_in(Fixed(variables), variables, name)
        self._namespaces.add(made)
        return made

    def imported(self, name: str) -> None:
        """Guard what `import name` has just found."""
        while name:
            if name in sys.modules and is_users(sys.modules[name]):
                guard(Item(Fixed(sys.modules), name), "is", sys.modules[name])
            name = name.rpartition(".")[0]

    def cell(self, fn: OutsideObject, name: str) -> OutsideObject:
        position = fn.example.__code__.co_freevars.index(name)
        if ("cell", position) not in fn.read:
            cell = fn.example.__closure__[position]
            found = Fixed(cell) if isinstance(fn.source, Fixed) else Item(Attribute(fn.source, "__closure__"), position)
            fn.read["cell", position] = self.stand_in(found, cell, name)
        return fn.read["cell", position]

    # Members

    def member(self, owner: OutsideObject, name: str) -> Any:
        """A global, or an attribute that needs no binding, or UNBOUND."""
        found = self.own_member(owner, name)
        return members.plain_default(owner, name) if found is UNBOUND and owner not in self._namespaces else found

    def own_member(self, owner: OutsideObject, name: str) -> Any:
        if name not in owner.changed and name not in owner.read:
            is_global, mode = owner in self._namespaces, STATIC if owner.mode == STATIC else CAPTURED
            found = members.find_in(owner.source, owner.example, name) if is_global else members.find_own(owner, name)
            owner.read[name] = UNBOUND if found is None else self.load(*found, owner.name_of(name), mode)
        value = owner.changed[name] if name in owner.changed else owner.read[name]
        self.flags.note_member(owner, name, value)
        is_code = callable(members.example_of(value)) or type(value) is types.ModuleType
        if self.reads is not None and not (is_code or value is UNBOUND):
            self.reads.append((owner, name))
        return value

    def computed_member(self, owner: OutsideObject, name: str) -> Any:
        """An attribute that a library works out, or UNBOUND. Python is asked for it before each call."""
        if ("computed", name) not in owner.read:
            found = members.ask_for(owner, name)
            owner.read["computed", name] = UNBOUND if found is None else self.load(*found, owner.name_of(name))
        return owner.read["computed", name]

    def as_a_dict(self, owner: OutsideObject) -> OutsideObject | None:
        """The object's `__dict__`, if the program has changed it as a dict."""
        variables = members.searches_as_usual(owner) and getattr(owner.example, "__dict__", None)
        found = self._objects.get(id(variables))
        if found is None or not changes.has_changed_items(found):
            return None
        guard(Attribute(owner.source, "__dict__"), "same", found.source)
        return found

    def global_value(self, namespace: OutsideObject, name: str) -> Any:
        ours = is_our_file(str(namespace.example.get("__file__")))  # our own globals need no guards
        value = namespace.example.get(name, UNBOUND)
        if not (ours or (str(namespace.example.get("__name__")).startswith("numpy.") and is_fixed_in_numpy(value))):
            value = self.member(namespace, name)
        if value is UNBOUND and not hasattr(builtins, name):
            raise NameError(f"name '{name}' is not defined")
        return getattr(builtins, name) if value is UNBOUND else bound(value, name, NameError)

    def fields(self, owner: OutsideObject) -> dict[str, Any]:
        if field_names not in owner.read:
            owner.read[field_names] = None
            guard(Computed(field_names, (owner.source,)), "equal", field_names(owner.example))
        names = dict.fromkeys([*field_names(owner.example), *owner.changed])
        return {name: value for name in names if (value := self.member(owner, name)) is not UNBOUND}

    # Lists, dicts and sets

    def _stored(self, owner: OutsideObject) -> tuple[Source, Any]:
        """Where to read the items. The methods of the user's subclass are traced, so they must not run here too."""
        if not has_own_rules(owner):
            return owner.source, owner.example
        if id(owner) not in self._copies:
            self._copies[id(owner)] = Computed(replay.as_built_in, (owner.source,)), replay.as_built_in(owner.example)
        return self._copies[id(owner)]

    def item(self, owner: OutsideObject, key: Any) -> Any:
        """An item that the example has."""
        if (key,) not in owner.read:
            whole, example = self._stored(owner)
            source = Item(whole, key)
            owner.read[key,] = self.load(source, example[key], f"{owner.name}[{key!r}]", owner.mode)
            owner.sources[id(owner.read[key,])] = source
        self.flags.note_item(owner, key, owner.read[key,])
        return owner.read[key,]

    def length(self, owner: OutsideObject) -> int:
        if () not in owner.read:
            source, example = self._stored(owner)
            owner.read[()] = len(example)
            guard(source, "length", len(example))
        return owner.read[()]

    def contents(self, owner: OutsideObject) -> Any:
        """A container with everything that `owner` holds. From now on, changes are made to it."""
        if owner.contents is None:
            example, base = owner.example, replay.builtin_base(owner.example)
            source, stored = self._stored(owner)
            if isinstance(example, set):
                guard(Computed(tuple, (source,)), "equal", tuple(stored))
                structure, items = Structure(set, 0), list(stored)
                if not all(map(is_constant, items)):
                    raise unsupported(f"`{owner.name}` is a set of objects", "use a list")
            elif isinstance(example, dict):
                guard(source if type(stored) is dict else Computed(dict, (source,)), "keys", tuple(stored))
                factory = (
                    members.setting(owner, "default_factory") if isinstance(example, collections.defaultdict) else None
                )
                structure = Structure(base, tuple(stored), factory)
                items = [self.item(owner, key) for key in stored]
            else:
                structure = Structure(base, 0, members.setting(owner, "maxlen") if base is collections.deque else None)
                items = [self.item(owner, k) for k in range(self.length(owner))]
            owner.contents = structure.build(*items)
            self._owners[id(owner.contents)] = owner
            changes.catch_up(owner)
        return owner.contents

    def owner_of(self, x: Any) -> OutsideObject | None:
        """The outside container that `x` stands for. Library code hands on the contents in its place."""
        if isinstance(x, OutsideObject):
            return x if isinstance(x.example, MUTABLE) else None
        return self._owners.get(id(x))

    def can_show(self, kind: type, *names: str) -> bool:
        """Whether text may be made of its instances while tracing."""
        return untraced.is_repeatable(kind, "__str__", "__repr__", "__format__", *names)

    def lend(self, owner: OutsideObject) -> None:
        """Let a host call have the object itself. What the program changes in it must not be waiting for the run."""
        self._lent[owner] = tracer().builder.location

    def guard_distinct(self, a: Source, b: Source) -> None:
        guard(Computed(operator.is_, (a, b)), "is", False)

    # After tracing

    def effects(self, export: Callable[[Any], Any]) -> list[Computed]:
        found: list[tuple[int, Computed]] = []
        changed: list[OutsideObject] = []
        # Exporting a value may read more, but changes nothing.
        for owner in self.objects:
            own = list(changes.effects(owner, owner in self._namespaces, export))
            if own and owner in self._lent:
                tracer().builder.location = self._lent[owner]
                reason = f"`{owner.name}` is changed by compiled code and also given to a host call"
                raise unsupported(reason, "pass the host call the values that it needs")
            if own:
                changed.append(owner)
            found += own
        self._guard_distinct(changed)
        dicts = [owner for owner in self.objects if isinstance(owner.example, dict)]
        for owner in self.objects:
            members.refuse_two_names(owner, owner in self._namespaces, [x for x in dicts if owner.changed or x.edits])
        members.refuse_shared_attributes(self.objects)
        if stale := [owner.name_of(name) for owner, name in self.untraced_reads if name in owner.changed]:
            reason = f"`{min(stale)}` is changed, and is also read by a method that Python calls itself, like __repr__"
            raise unsupported(reason, "call the method yourself")
        return [effect for _, effect in sorted(found, key=operator.itemgetter(0))]

    @property
    def objects(self) -> list[OutsideObject]:
        return list(self._objects.values())

    @property
    def packages(self) -> frozenset[str]:
        """Those whose code or globals the program uses. SciPy's keep no state of the user's, and are vast."""
        return frozenset(str(x.example.get("__name__")).partition(".")[0] for x in self._namespaces) - {"scipy"}

    @property
    def written_on_device(self) -> list[tuple[Any, str]]:
        inputs = tracer().inputs
        written = [(value, x.storage) for value, _, x in self._arrays.values() if x.storage.written]
        return [(value, inputs.arrays[storage].param.name) for value, storage in written if inputs.is_on_device(value)]

    def _guard_distinct(self, changed: list[OutsideObject]) -> None:
        """A later call might pass a changed object twice, and then reads through the other name would be stale."""
        for kind in dict.fromkeys(type(owner.example) for owner in changed):
            alike = dict.fromkeys(x for x in (*changed, *self._objects.values()) if type(x.example) is kind)
            if len(alike) > 1 and not all(isinstance(x.source, Fixed) for x in alike):
                ask(are_distinct, *alike)


def is_fixed_in_numpy(value: Any) -> bool:
    """Whether a global or a default of NumPy's own code needs no guard. NumPy is taken not to be patched."""
    return value is UNBOUND or is_constant(value) or (callable(value) and package_of(value) == "numpy")


def _is_an_extension(method: Any) -> bool:
    """A function made by pybind11 is a method of a capsule, and only its module tells it from a real one."""
    return type(method) is types.BuiltinMethodType and method.__module__ is not None


def _is_library_object(value: Any) -> bool:
    """Functions, and NumPy's objects that act like them, have no state to guard."""
    if isinstance(value, types.FunctionType | types.MethodDescriptorType | types.WrapperDescriptorType):
        return True
    if isinstance(value, tuple):  # `sys.float_info`, say
        return True
    if isinstance(value, functools._lru_cache_wrapper | operator.itemgetter | operator.attrgetter):
        return True
    module = str(getattr(type(value), "__module__", ""))
    acts_like_one = callable(value) and hasattr(value, "__name__")  # a polynomial has no name, and can be changed
    return (acts_like_one and package_of(value) == "numpy") or module.endswith("_index_tricks_impl")
