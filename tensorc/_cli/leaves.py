"""What a call gave, as named arrays and scalars that can be printed, saved and compared.

{"loss": 0.5, "state": (w, b)}   ->   result_loss, result_state_0, result_state_1
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..frontend.model.containers import take_apart

# Relative to an array's largest finite element, by bytes in a real number: sums may be reordered.
TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-10}
CHUNK = 1 << 20  # elements handled at once, so that temporaries stay small beside large arrays
_PYTHON_NUMBERS = (bool, int, float, complex)


class Text(str):
    """Stands for something that is neither data nor a container of data, such as a function."""

    __repr__ = str.__str__


def _walk(name: str, item: Any, within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(item, np.random.Generator):
        item = item.bit_generator.state
    if item is None or type(item) in (*_PYTHON_NUMBERS, str, bytes) or isinstance(item, np.ndarray | np.generic):
        yield name, item
    elif id(item) in within:
        yield name, Text("...")
    elif (parts := take_apart(sorted(item, key=repr) if isinstance(item, set | frozenset) else item)) is None:
        yield name, Text(repr(item))
    else:
        structure, items = parts
        for key, part in zip(range(structure.keys) if isinstance(structure.keys, int) else structure.keys, items):
            yield from _walk(f"{name}_{key}", part, (*within, id(item)))


def leaves(*roots: tuple[str, Any]) -> dict[str, Any]:
    """A name that is taken gets a number, as in `result_a_b.2`."""
    found: dict[str, Any] = {}
    for root in roots:
        for path, leaf in _walk(*root):
            name = stem = path.replace("\0", "_")  # a zip archive's names end there
            count = 1
            while name in found:
                name = f"{stem}.{(count := count + 1)}"
            found[name] = leaf
    return found


def as_array(leaf: Any) -> np.ndarray:
    """An array that needs no pickle. An int beyond 64 bits becomes its digits."""
    array = np.asarray(leaf)
    return array.astype(str) if array.dtype.hasobject else array


def chunks(array: np.ndarray) -> Iterable[np.ndarray]:
    """The elements in order. The parts of a dense array are views of it."""
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return (flat[start : start + CHUNK] for start in range(0, array.size, CHUNK))


def digest(leaf: Any) -> bytes:
    array = as_array(leaf)
    made = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    for chunk in chunks(array):
        made.update(chunk.tobytes())
    return made.digest()


def describe(leaf: Any) -> str:
    if not isinstance(leaf, np.ndarray):
        return repr(leaf)
    return f"{leaf.dtype}{list(leaf.shape)}\n{np.array2string(leaf, threshold=60)}"


def difference(got: Any, want: Any) -> str | None:
    if type(want) in _PYTHON_NUMBERS and isinstance(got, np.generic) and got.item() == want:
        return None  # the contract lets a NumPy scalar stand for Python's number
    got, want = as_array(got), as_array(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"it is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    pairs = zip(chunks(got), chunks(want))
    if want.dtype.kind in "fc":
        largest = max((np.abs(part[np.isfinite(part)]).max(initial=0) for part in chunks(want)), default=0)
        tolerance = TOLERANCES[want.real.itemsize] * largest
        parts = [~np.isclose(a, b, rtol=0, atol=tolerance, equal_nan=True) for a, b in pairs]
    else:
        parts = [a != b for a, b in pairs]
    if not any(part.any() for part in parts):
        return None
    wrong = np.concatenate(parts)
    at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), want.shape))
    return f"{wrong.sum()} of {wrong.size} elements differ; at {at} it is {got[at]}, not {want[at]}"
