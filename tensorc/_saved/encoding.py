"""A signature as JSON. Strings, ints, bools and None stand for themselves; anything else is an index into a list of
objects, so that what was one object is still one.

    (2.5, "a")   ->   [1]   with the objects   [["scalar", "float", "0000000000000440"], ["tuple", [0], "a"]]

Functions and classes go by name, and only those of NumPy and Python's own that a signature can need. Ours go by their
keys in `_stored_names.py`.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _stored_names
from ..ir import UnsupportedError, errors
from ..ir import signature as sig

_PYTHON_SCALARS: dict[str, type] = {"float": float, "complex": complex}
_CONTAINERS: dict[str, type] = {"tuple": tuple, "list": list}
_NODES = {name: cls for name, cls in vars(sig).items() if isinstance(cls, type) and dataclasses.is_dataclass(cls)}
_PACKAGES = ("numpy.linalg", "numpy.fft", "numpy.random")
_NAMES = {
    "builtins": "bool int float complex str bytes tuple list dict set slice range type zip len print repr format",
    "_operator": "getitem setitem delitem add iadd mod imod eq contains",
    "collections": "OrderedDict",
    "numpy": "ndarray copyto asarray asanyarray array frombuffer",
    "numpy.exceptions": "AxisError",
}


def cannot_save(what: str, way_out: str) -> UnsupportedError:
    return UnsupportedError(f"cannot save a program that {what}; {way_out}, or pickle the compiled function")


def _named(module: str, name: str) -> Any:
    """The function or class, or None if a saved program may not mention it."""
    if (key := f"{module}.{name}") in _stored_names.IN_SAVED_PROGRAMS:
        return _stored_names.find(key)
    if (module, name) == ("builtins", "NoneType"):
        return type(None)
    if module == "builtins" and getattr(errors.ERRORS.get(name), "__module__", "") == module:
        return errors.ERRORS[name]
    if module == "numpy" and name in np.sctypeDict:
        return np.sctypeDict[name]
    in_package = any(f"{module}.".startswith(f"{package}.") for package in _PACKAGES)
    if not in_package and name not in _NAMES.get(module, "").split():
        return None
    found: Any = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if _name_of(found) == (module, name) else None


def _name_of(item: Any) -> tuple[str, str]:
    if key := _stored_names.key_of(item):
        module, _, name = key.rpartition(".")
        return module, name
    owner = getattr(item, "__objclass__", item)
    if getattr(item, "__self__", None) is np.random.mtrand._rand:
        return "numpy.random", item.__name__
    return getattr(owner, "__module__", None) or "", getattr(item, "__qualname__", "")


class Encoder:
    def __init__(self, edit_text: Callable[[str], str] = str) -> None:
        self._edit_text = edit_text
        self.objects: list[list[Any]] = []
        self.arrays: list[np.ndarray] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # it keeps each object alive, so that no id is used again

    def encode(self, item: Any) -> Any:
        if type(item) is str:
            return self._edit_text(item)
        if item is None or type(item) in (bool, int):
            return item
        if id(item) not in self._seen:
            self.objects.append(self._describe(item))
            self._seen[id(item)] = len(self.objects) - 1, item
        return [self._seen[id(item)][0]]

    def _describe(self, item: Any) -> list[Any]:
        kind = type(item)
        if kind in _CONTAINERS.values():
            return [kind.__name__, *map(self.encode, item)]
        if kind is dict:
            return ["dict", *map(self.encode, item.items())]
        if kind in _NODES.values():
            return [kind.__name__, *(self.encode(getattr(item, f.name)) for f in dataclasses.fields(item) if f.init)]
        if kind in _PYTHON_SCALARS.values() or isinstance(item, np.number | np.bool):
            return ["scalar", kind.__name__, np.array(item).tobytes().hex()]
        if isinstance(item, np.dtype) and item.kind in "biufc":
            return ["dtype", item.str]
        if kind is np.ndarray and item.dtype.kind in "biufc":
            self.arrays.append(item)
            unaligned = [] if item.flags.aligned else [item.ctypes.data % item.itemsize]
            return ["array", len(self.arrays) - 1, self.encode(item.strides), item.flags.writeable, *unaligned]
        if kind in (slice, range):
            return [kind.__name__, *map(self.encode, (item.start, item.stop, item.step))]
        if item is ...:
            return ["ellipsis"]
        if kind is functools.partial:
            return ["partial", *map(self.encode, (item.func, item.args, item.keywords))]
        if item is np.random.mtrand._rand:
            return ["np.random"]
        if kind is np.random.RandomState:
            return ["random state", self.encode(item.get_state(legacy=False))]
        if kind is np.random.Generator:
            return ["generator", self.encode(item.bit_generator.state)]
        if _named(*_name_of(item)) is item:
            return ["name", *_name_of(item)]
        if _named(*_name_of(kind)) is kind and dataclasses.is_dataclass(item):
            return ["record", *map(self.encode, (kind, *(getattr(item, f.name) for f in dataclasses.fields(item))))]
        what = getattr(item, "__qualname__", None) or f"a {kind.__name__} object"
        raise cannot_save(f"needs {what} when it runs", "use arrays, scalars, and tuples, lists and dicts of them")


def _scalar(name: str, content: str) -> Any:
    kind = _PYTHON_SCALARS.get(name) or np.sctypeDict[name]
    return kind(np.frombuffer(bytes.fromhex(content), kind)[0])


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    known = (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)
    bits: Any = {kind.__name__: kind for kind in known}[state["bit_generator"]]()
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


def _known_name(module: str, name: str) -> Any:
    if (found := _named(module, name)) is None:
        raise ValueError(f"it mentions {module}.{name}, which a saved program cannot use")
    return found


def _record(kind: Any, *fields: Any) -> Any:
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        raise ValueError(f"{kind!r} is not a kind of record")
    return kind(*fields)


class Decoder:
    def __init__(self, objects: list[list[Any]], read_array: Callable[..., np.ndarray]) -> None:
        makers: dict[str, Callable[..., Any]] = _NODES | {
            "tuple": lambda *items: items,
            "list": lambda *items: list(items),
            "dict": lambda *items: dict(items),
            "scalar": _scalar,
            "dtype": np.dtype,
            "array": read_array,
            "slice": slice,
            "range": range,
            "ellipsis": lambda: ...,
            "partial": lambda fn, args, keywords: functools.partial(fn, *args, **keywords),
            "generator": lambda state: np.random.Generator(_bit_generator(state)),
            "random state": _random_state,
            "np.random": lambda: np.random.mtrand._rand,
            "name": _known_name,
            "record": _record,
        }
        self._objects: list[Any] = []
        for kind, *parts in objects:
            self._objects.append(makers[kind](*map(self.decode, parts)))

    def decode(self, item: Any) -> Any:
        return self._objects[item[0]] if isinstance(item, list) else item
