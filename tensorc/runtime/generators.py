"""What generated code assumes of NumPy's random generators. Each assumption is tried before it is first used.

Where a bit generator cannot be stepped inline, its own functions are called. Where a routine cannot be trusted, the
draw is a host call.
"""

from __future__ import annotations

import ctypes
import functools
import operator
import struct
import zlib
from typing import Any

import numpy as np

from .. import _system, abi
from ..ir import draws
from .native.objects import capsule_address, memory_at

# `calls.Parts`, and the bit generator, which must outlive a draw. It runs no Python code, since locks may be held.
_NAMES = (".capsule", ".lock", ".lock.acquire", ".lock.release", "")
_PARTS = operator.attrgetter(*(f"_bit_generator{name}" for name in _NAMES))
_SURPRISES = (AttributeError, KeyError, OSError, TypeError, ValueError)
_OF_POSITIONS = ("integers", "permutation", "sample", "weighted")
# The checksum of `_positions`, as NumPy 2.1 to 2.6 draw them. Unlike `RandomState`, `Generator` may change its stream.
_POSITIONS_CRC = 452249190

_locked: set[Any] = set()  # the locks that compiled calls hold


def _unlock_in_child() -> None:
    """Their holders are other threads, since a call holds no lock while Python runs on its own."""
    while _locked:
        _locked.pop()._at_fork_reinit()


_system.HOST.on_fork(after_in_child=_unlock_in_child)


def _bitgen(bits: Any) -> list[int]:
    """NumPy's `bitgen_t`: the address of the state, and then those of the functions."""
    return memory_at(capsule_address(bits.capsule, b"BitGenerator"), np.int64, [2]).tolist()


def _twister() -> int:
    """What tells an `MT19937`, if its state is as generated code has it, and otherwise 0."""
    state, function = _bitgen(bits := np.random.MT19937(0))
    bits.random_raw(3)
    key, position = bits.state["state"]["key"], bits.state["state"]["pos"]
    return function * (memory_at(state, np.uint32, [len(key) + 1]).tolist() == [*key, position])


def _pcg() -> int:
    """The same for `PCG64`, whose state has the address of its two numbers, and then the half word that it buffers."""
    state, function = _bitgen(bits := np.random.PCG64(0))
    before = bits.state["state"]
    np.random.Generator(bits).integers(9, dtype=np.uint32)
    address, *buffer = struct.unpack("qiI", ctypes.string_at(state, 16))
    if buffer != [1, bits.state["uinteger"]] or not id(bits) < address < id(bits) + type(bits).__basicsize__:
        return 0
    numbers = (before["state"] * abi.PCG_MULTIPLIER + before["inc"]) % 2**128, before["inc"]
    return function * (ctypes.string_at(address, 32) == b"".join(n.to_bytes(16, "little") for n in numbers))


def _gaussian() -> int:
    """Where in a `RandomState` is the flag that the next word is a spare Gaussian. Raises `ValueError` if nowhere."""
    generator = np.random.RandomState(0)
    generator.standard_normal()
    content = ctypes.string_at(id(generator), type(generator).__basicsize__)
    offset = content.index(struct.pack("d", generator.get_state(legacy=False)["gauss"])) - 8
    generator.standard_normal()
    after = ctypes.string_at(id(generator) + offset, 16)
    if (*struct.unpack_from("i", content, offset), *struct.unpack("i4xd", after)) != (1, 0, 0):
        raise ValueError
    return offset


def _ziggurat(name: str) -> list[int]:
    """For each layer, its scale, and a bound below which a magnitude is accepted at once.

    NumPy does not export its tables, so they are read off draws from an `SFC64`, whose next output can be chosen.
    """
    bits, (layer_at, magnitude_at, width) = np.random.SFC64(0), abi.ZIGGURATS[name]
    draw, state = getattr(np.random.Generator(bits), name), memory_at(_bitgen(bits)[0], np.uint64, [4])
    table = np.zeros(abi.LAYERS, [("scale", "f8"), ("bound", "i8")])

    def variate(layer: int, magnitude: int) -> tuple[float, int]:
        state[:] = magnitude << magnitude_at | layer << layer_at, 0, 0, 0
        return draw(), int(state[3])  # which counts the outputs

    if state.tolist() == bits.state["state"]["state"].tolist():
        scales, signs = [variate(layer, 1)[0] for layer in range(abi.LAYERS)], int(name == "standard_normal")
        for layer, scale in enumerate(scales):
            # A layer is safe as far as the one above it reaches. Should that be wrong, none of it is.
            bound = int(min(scales[layer - 1] / scale, 1) * (2**width - 2**20)) if scale > 0 else 0
            if variate(layer + abi.LAYERS * signs, bound) == ((-1) ** signs * bound * scale, 1):
                table[layer] = scale, bound
    return table.view("i8").tolist()


def _positions() -> int:
    generator: Any = np.random.default_rng(0)
    drawn = [generator.choice(n, 9) for n in (5, 2**31 + 1)] + [generator.choice(3, 9, p=[0.2, 0.3, 0.5])]
    drawn += [generator.choice(10_001, size, False, shuffle=size < 300) for size in (200, 201, 500, 501)]
    drawn += [generator.integers([3, 100, 2**31], dtype=dtype) for dtype in ("u4", "i8")]
    return zlib.crc32(np.concatenate([*drawn, generator.permutation(9)]).tobytes())


def _rounds_as_written(kind: Any) -> bool:
    """A NumPy that was built for FMA does not."""
    one, other = (kind(np.random.MT19937(0)) for _ in range(2))
    return bool((one.normal(0.1, 0.3, 64) == 0.1 + 0.3 * other.standard_normal(64)).all())


def _is_shared(name: str) -> bool:
    params = ([3, 50], [4, 60], [6, 70])[: len(draws.ROUTINES[name])]
    methods = (getattr(kind(np.random.MT19937(0)), name) for kind in (np.random.Generator, np.random.RandomState))
    return np.array_equal(*(method(*params, size=(64, 2)) for method in methods))


@functools.cache
def _functions() -> dict[str, int]:
    """Those of the C library are the ones that NumPy calls."""
    library = ctypes.CDLL(np.random._generator.__file__)
    return {name: ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0 for name in draws.FUNCTIONS}


@functools.cache
def is_native(routine: str, legacy: bool) -> bool:
    kind = np.random.RandomState if legacy else np.random.Generator
    try:
        table()
        others = {f"random_{name}" for name in draws.DISTRIBUTIONS if name != routine and name not in abi.ZIGGURATS}
        if not all(address or name in others for name, address in _functions().items()):
            return False
        _PARTS(kind(np.random.MT19937(0)))
        if routine in _OF_POSITIONS:
            return legacy or _positions() == _POSITIONS_CRC
        return _is_shared(routine) if legacy and routine in draws.SHARED else _rounds_as_written(kind)
    except _SURPRISES:
        return False


@functools.cache
def table() -> Any:
    """The words of a `GeneratorSite`."""
    header = {"parts": id(_PARTS), "locked": id(_locked), "twister": _twister(), "pcg": _pcg(), "gaussian": _gaussian()}
    words = [*map(header.__getitem__, abi.GENERATORS_HEADER), *_functions().values()]
    words += [word for name in abi.ZIGGURATS for word in _ziggurat(name)]
    return (ctypes.c_int64 * len(words))(*words)
