"""Where an attribute of an outside object is found, with a guard on each place that was searched.

    class Derived(Base): ...        "k" is absent from vars(item) and from vars(Derived),
    item.k                          and its source is vars(Base)["k"]

No property or other hook of the user's runs here, since it would miss what the program has changed so far.
"""

from __future__ import annotations

import abc
import itertools
import operator
import types
from typing import Any

from ...ir.signature import Attribute, Computed, Fixed, Item, Source
from ..calltime.introspection import IMMUTABLE_TYPE, field_names, has_attribute, holds_attributes, is_constant, is_users
from ..model.containers import MUTABLE
from ..model.python_trace import tracer
from ..model.slots import UNBOUND, Marker
from ..model.stand_ins import OutsideObject, type_of
from ..trace.raised import natively
from ..trace.refusals import unsupported
from .guards import ASKED, ask, guard

_BASES = Marker("BASES")  # among what has been read of a class
_DICT = Marker("DICT")  # among what has been read of an object: the source of its `__dict__`


def example_of(x: Any) -> Any:
    return x.example if isinstance(x, OutsideObject) else x


def peek(kind: type, name: str) -> Any:
    """What the class has now, with no guard."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), UNBOUND)


def lookup(kind: type, name: str, after: type | None = None) -> tuple[type | None, Any]:
    """The base class that has `name`, and what it has, not yet bound."""
    outside = tracer().outside
    guard_bases(kind)
    for base in kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__:
        if base.__flags__ & IMMUTABLE_TYPE or not is_users(base):
            found = vars(base).get(name, UNBOUND)
        else:
            found = outside.own_member(outside.fixed(base, base.__name__), name)
        if found is not UNBOUND:
            return base, found
    return None, UNBOUND


def guard_bases(kind: type) -> None:
    if not kind.__flags__ & IMMUTABLE_TYPE and len(kind.__mro__) > 2 and is_users(kind):
        owner = tracer().outside.fixed(kind, kind.__name__)
        if _BASES not in owner.read:
            owner.read[_BASES] = None
            guard(Attribute(owner.source, "__mro__"), "is", kind.__mro__)


def is_subclass(kind: type, other: Any) -> bool:
    guard_bases(kind)
    if isinstance(other, tuple):
        return any(is_subclass(kind, item) for item in other)
    has_hook = is_users(type(other)) and isinstance(peek(type(other), "__subclasscheck__"), types.FunctionType)
    if has_hook or (isinstance(other, abc.ABCMeta) and is_users(other) and other not in kind.__mro__):
        return ask(issubclass, kind, other)  # it may be registered later
    return natively(issubclass, kind, other)


def plain_default(owner: OutsideObject, name: str) -> Any:
    """What `owner` has from a class, unless that is a descriptor."""
    if not (isinstance(owner.example, type) or searches_as_usual(owner)):
        return UNBOUND
    found = lookup(owner.example if isinstance(owner.example, type) else type(owner.example), name)[1]
    return UNBOUND if hasattr(type(example_of(found)), "__get__") else found


def searches_as_usual(owner: OutsideObject) -> bool:
    """Whether no extension type has a say in finding its attributes."""
    kind: type = type(owner.example)
    return holds_attributes(kind) or issubclass(kind, MUTABLE)


def is_data_descriptor(x: Any) -> bool:
    return hasattr(type(x), "__set__") or hasattr(type(x), "__delete__")


def find_own(owner: OutsideObject, name: str) -> tuple[Source, Any] | None:
    """The source and the value of an attribute that the object or the class holds itself."""
    example, kind = owner.example, type(owner.example)
    if isinstance(example, type):
        return find_in(Fixed(vars(example)), vars(example), name)
    if not searches_as_usual(owner):
        return ask_for(owner, name)
    inherited = peek(kind, name)
    if is_data_descriptor(inherited) and hasattr(type(inherited), "__get__") and not _runs_users_code(inherited):
        return ask_for(owner, name)  # a slot
    if not kind.__dictoffset__:
        return None
    variables = object.__getattribute__(example, "__dict__")
    if name in variables and is_stored_plainly(owner, name):
        return Attribute(owner.source, name), variables[name]  # the quickest, and the same
    return find_in(_dict_of(owner), variables, name)


def setting(owner: OutsideObject, name: str) -> Any:
    """An attribute of a built-in container, which is compiled in."""
    value = getattr(owner.example, name)
    guard(Attribute(owner.source, name), "equal" if type(value) is int else "is", value)
    return value


def find_in(source: Source, variables: Any, name: str) -> tuple[Source, Any] | None:
    if name in variables:
        return Item(source, name), variables[name]
    guard(source, "absent", name)
    return None


def _runs_users_code(descriptor: Any) -> bool:
    return is_users(descriptor.fget if type(descriptor) is property else type(descriptor))


def is_stored_plainly(owner: OutsideObject, name: str) -> bool:
    """Whether `getattr` would run none of the user's code."""
    kind = type(owner.example)
    has_hook = hasattr(kind, "__getattr__") or isinstance(peek(kind, "__getattribute__"), types.FunctionType)
    is_bound = hasattr(type(peek(kind, name)), "__get__")
    return searches_as_usual(owner) and kind is not dict and not (has_hook or is_bound)


def _dict_of(owner: OutsideObject) -> Source:
    return owner.read.setdefault(_DICT, _attribute(owner, "__dict__"))


def _attribute(owner: OutsideObject, name: str) -> Source:
    if searches_as_usual(owner) and isinstance(peek(type(owner.example), "__getattribute__"), types.FunctionType):
        return Computed(object.__getattribute__, (owner.source, name))
    return Attribute(owner.source, name)


def ask_for(owner: OutsideObject, name: str) -> tuple[Source, Any] | None:
    source = _attribute(owner, name)
    try:
        return source, (source.fn if isinstance(source, Computed) else getattr)(owner.example, name)
    except (AttributeError, ValueError):  # an empty cell raises the second
        guard(Computed(has_attribute, (owner.source, name)), "is", False)
        return None


# An object's `__dict__`, or a module's, may be in the program as a dict too.


def refuse_two_names(owner: OutsideObject, is_namespace: bool, dicts: list[OutsideObject]) -> None:
    """Refuse a change as an attribute to what is used as an item, and the other way round."""
    if not (is_namespace or type(owner.example).__dictoffset__) or isinstance(owner.example, type):
        return
    read = {name for name in owner.read if type(name) is str}
    for other in dicts:
        keys = {*(edit.args[0] for edit in other.edits if edit.name == "__setitem__" and type(edit.args[0]) is str)}
        changes_any = any(edit.name != "__setitem__" or type(edit.args[0]) is not str for edit in other.edits)
        reads_any = other.contents is not None or ASKED in other.read or () in other.read
        clashes = [name for name in read if changes_any or name in keys]
        clashes += [name for name in owner.changed if reads_any or name in keys or (name,) in other.read]
        variables = owner if is_namespace else OutsideObject(_dict_of(owner), vars(owner.example), "", "")
        if clashes and ask(operator.is_, variables, other):
            # Reading an attribute by name does see the items that were assigned before.
            sees_items = not is_namespace and searches_as_usual(owner) and field_names not in owner.read
            if clashes := [name for name in clashes if name in owner.changed or not sees_items]:
                raise _two_names(owner.name_of(min(clashes)), f"an item of `{other.name or 'globals()'}`")


def refuse_shared_attributes(owners: list[OutsideObject]) -> None:
    """Refuse a change to what the program also uses through another object with the same `__dict__`."""
    by_dict: dict[int, list[OutsideObject]] = {}
    for owner in owners:
        if type(owner.example).__dictoffset__ and holds_attributes(type_of(owner)) and not is_constant(owner.example):
            by_dict.setdefault(id(object.__getattribute__(owner.example, "__dict__")), []).append(owner)
    for a, b in (pair for sharing in by_dict.values() for pair in itertools.permutations(sharing, 2)):
        for name in (name for name in a.changed if name in b.read or name in b.changed):
            raise _two_names(a.name_of(name), f"`{b.name_of(name)}`")


def _two_names(name: str, other: str) -> Exception:
    return unsupported(f"`{name}` is changed, and is also used as {other}", "use one of the two spellings throughout")
