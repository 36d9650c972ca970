"""All that a caller can see after a call, as a flat table from paths such as `config.rate` to plain values."""

import collections
import enum
import types

import numpy as np

PLAIN = (type(None), bool, int, float, complex, str)


def members(value):
    """The parts of an object, by the suffix that reaches each. None of the object's own code runs."""
    for kind in (list, tuple, collections.deque):
        if isinstance(value, kind):
            yield from ((f"[{i}]", item) for i, item in enumerate(kind.__iter__(value)))
    if isinstance(value, dict):
        kind = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
        for i, (key, item) in enumerate(kind.items(value)):
            is_address = type(key) is int and key > 2**32
            yield from ((f".key({i})", "an address" if is_address else key), (f".value({i})", item))
    elif isinstance(value, set):
        yield from ((f"[{i}]", item) for i, item in enumerate(sorted(value)))
    elif isinstance(value, types.FunctionType):
        yield ".__defaults__", value.__defaults__
        yield from zip((f".{name}" for name in value.__code__.co_freevars), map(contents, value.__closure__ or ()))
    for name in vars(type(value)).get("__slots__", ()):
        yield f".{name}", getattr(value, name, "unset")
    if type(value).__dictoffset__:
        attributes = vars(value) if isinstance(value, type) else object.__getattribute__(value, "__dict__")
        yield from ((f".{name}", item) for name, item in attributes.items() if not name.startswith(("__", "_abc")))


def contents(cell):
    try:
        return cell.cell_contents
    except ValueError:
        return "unset"


def is_library(value):
    if isinstance(value, types.ModuleType):
        return value.__spec__ is not None
    if isinstance(value, types.FunctionType):
        return value.__globals__["__name__"] != "__main__"
    return isinstance(value, enum.Enum | enum.EnumType) or (isinstance(value, type) and value.__module__ != "__main__")


def snapshot(roots):
    """A mutable object that is reached twice is recorded as its first path, so sharing is compared too."""
    table, first_paths = {}, {}

    def visit(path, value):
        if type(value) in PLAIN or isinstance(value, np.generic):
            table[path] = value
        elif is_library(value):
            table[path] = value.name if isinstance(value, enum.Enum) else value.__name__
        elif id(value) in first_paths and not isinstance(value, tuple):
            table[path] = f"the same object as {first_paths[id(value)]}"
        elif isinstance(value, np.ndarray):
            first_paths[id(value)], table[path] = path, f"an array of {value.dtype}{list(value.shape)}"
            table.update((f"{path}[{i}]", item) for i, item in enumerate(value.flat))
        else:
            first_paths[id(value)], table[path] = path, f"a {type(value).__name__}"
            if isinstance(value, int | float):
                table[f"{path}.real"] = value.real
            for suffix, member in members(value):
                visit(path + suffix, member)

    for name, value in roots.items():
        visit(name, value)
    return table
