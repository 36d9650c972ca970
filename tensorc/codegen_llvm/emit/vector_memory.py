"""Loads and stores of a vector of elements: consecutive, evenly spaced, or anywhere.

A mask, if there is one, is a vector of i1. Memory under a lane that is off is never touched.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..._llvm.writer import Val, Writer, const, const_vector, mangle, vector
from ..schedule.lanes import SHUFFLED_STRIDE


def _bytes(element: str) -> int:
    return {"float": 4, "double": 8}.get(element) or int(element[1:]) // 8


def _all_on(lanes: int) -> Val:
    return const(vector("i1", lanes), 1)


def _masked(f: Writer, kind: str, type: str, pointer: Val, mask: Val | None, stored: Val | None = None) -> Val:
    name = f"llvm.masked.{kind}.{mangle(type)}.{mangle(pointer.type)}"
    zero = Val(type, "zeroinitializer")
    args = [pointer, const("i32", _bytes(zero.element)), mask or _all_on(zero.lanes)]
    return f.call("void", name, stored, *args) if stored else f.call(type, name, *args, zero)


def _spread(f: Writer, mask: Val | None, lanes: int, step: int) -> Val:
    """The mask of the span that holds `lanes` elements, `step` apart."""
    span = range(lanes << (step - 1).bit_length())
    wanted = [k % step == 0 and k < lanes * step for k in span]
    if mask is None:
        return const_vector("i1", wanted)
    return f.shuffle(mask, const(mask.type, 0), [k // step if on else lanes for k, on in zip(span, wanted)])


def _reversed(f: Writer, x: Val) -> Val:
    return f.shuffle(x, None, range(x.lanes - 1, -1, -1))


def _pointers(f: Writer, first: Val, step: Val, element: str, lanes: int) -> Val:
    return f.offset(first, f.binary("mul", const_vector("i64", range(lanes)), f.splat(step, lanes)), element)


def load_spaced(f: Writer, element: str, lanes: int, first: Val, step: int | Val, mask: Val | None) -> Val:
    type = vector(element, lanes)
    if step == 1:
        return _masked(f, "load", type, first, mask) if mask else f.load(type, first, _bytes(element))
    if isinstance(step, int) and -SHUFFLED_STRIDE <= step < 0:
        last = f.offset(first, step * (lanes - 1), element)
        return _reversed(f, load_spaced(f, element, lanes, last, -step, mask and _reversed(f, mask)))
    if isinstance(step, int) and 0 < step <= SHUFFLED_STRIDE and not mask and lanes * _bytes(element) >= 128:
        # Masks are slow on memory that is not in cache. Each half reads the gaps that lie towards the other.
        half = lanes // 2 * step
        low, high = (load_spaced(f, element, half, f.offset(first, k, element), 1, None) for k in (0, half + 1 - step))
        return f.shuffle(low, high, [k * step + (step - 1) * (2 * k >= lanes) for k in range(lanes)])
    if isinstance(step, int) and 0 < step <= SHUFFLED_STRIDE:
        span = _spread(f, mask, lanes, step)
        return f.shuffle(
            _masked(f, "load", vector(element, span.lanes), first, span), None, range(0, lanes * step, step)
        )
    distance = step if isinstance(step, Val) else const("i64", step)
    if mask:
        return gather(f, element, _pointers(f, first, distance, element, lanes), mask)
    pointers = [first]
    while len(pointers) < lanes:
        pointers.append(f.offset(pointers[-1], distance, element))
    return _one_by_one(f, element, pointers)


def _one_by_one(f: Writer, element: str, pointers: Sequence[Val]) -> Val:
    """Single loads are quicker than a gather instruction, and the hardware fetches ahead of them."""
    result = Val(vector(element, len(pointers)), "poison")
    for lane, pointer in enumerate(pointers):
        result = f.insert(result, lane, f.load(element, pointer))
    return result


def store_spaced(f: Writer, x: Val, first: Val, step: int | Val, mask: Val | None) -> None:
    if step == 1 and mask:
        _masked(f, "store", x.type, first, mask, x)
    elif step == 1:
        f.store(x, first, _bytes(x.element))
    elif isinstance(step, int) and -SHUFFLED_STRIDE <= step < 0:
        last = f.offset(first, step * (x.lanes - 1), x.element)
        store_spaced(f, _reversed(f, x), last, -step, mask and _reversed(f, mask))
    elif isinstance(step, int) and 0 < step <= SHUFFLED_STRIDE:
        span = _spread(f, mask, x.lanes, step)
        # With copies in the gaps, LLVM never finishes combining this with the shuffle of a load.
        places = [x.lanes if k % step else min(k // step, x.lanes) for k in range(span.lanes)]
        wide = f.shuffle(x, const(x.type, 0), places)
        _masked(f, "store", wide.type, first, span, wide)
    elif mask or isinstance(step, Val):
        scatter(
            f, x, _pointers(f, first, step if isinstance(step, Val) else const("i64", step), x.element, x.lanes), mask
        )
    else:
        for lane in range(x.lanes):
            f.store(f.extract(x, lane), f.offset(first, lane * step, x.element))


def load_interleaved(f: Writer, element: str, lanes: int, first: Val, count: int, mask: Val | None) -> list[Val]:
    """The parts of `lanes` records, each of `count` elements."""
    whole = load_spaced(f, element, count * lanes, first, 1, mask and _repeated(f, mask, count))
    return [f.shuffle(whole, None, range(k, count * lanes, count)) for k in range(count)]


def _repeated(f: Writer, mask: Val, count: int) -> Val:
    return f.shuffle(mask, None, [k // count for k in range(count * mask.lanes)])


def store_interleaved(f: Writer, parts: Sequence[Val], first: Val, mask: Val | None) -> None:
    """Lane `k` of each part, and then lane `k + 1` of each."""
    count, lanes = len(parts), parts[0].lanes
    joined = [*parts, parts[0]][: count + count % 2]
    while len(joined) > 2:
        joined = [f.shuffle(a, b, range(2 * a.lanes)) for a, b in zip(joined[::2], joined[1::2])]
    woven = f.shuffle(joined[0], joined[1], [k % count * lanes + k // count for k in range(count * lanes)])
    store_spaced(f, woven, first, 1, mask and _repeated(f, mask, count))


def store_sparingly(f: Writer, x: Val, first: Val, mask: Val, prefix: int | None) -> None:
    """Consecutive elements, where masked stores are slow. A `prefix` says that just so many lanes are on."""
    if prefix is None:
        bits = f.pure(f"i{x.lanes}", f"bitcast {mask} to i{x.lanes}")

        def some() -> None:
            if _bytes(x.element) < 4:
                return _store_lanes(f, x, first, bits)
            store_spaced(f, x, first, 1, mask)

        f.choose(f.compare("eq", bits, -1), lambda: store_spaced(f, x, first, 1, None), some)
        return
    done = 0
    while done < prefix:
        count = 1 << (prefix - done).bit_length() - 1
        piece = f.shuffle(x, None, range(done, done + count)) if count > 1 else f.extract(x, done)
        store_spaced(f, piece, f.offset(first, done, x.element), 1, None)
        done += count


def _store_lanes(f: Writer, x: Val, first: Val, bits: Val) -> None:
    """Those whose `bits` are set. No instruction does this for narrow elements, and LLVM would branch on every lane."""
    spilt = f.alloca(x.lanes * _bytes(x.element))
    f.store(x, spilt, _bytes(x.element))
    with f.loop(0, None, [bits], proceed=lambda loop: f.compare("ne", loop.carried[0], 0)) as loop:
        (left,) = loop.carried
        lane = f.convert("trunc" if x.lanes > 64 else "zext", f.intrinsic("cttz", left, const("i1", 1)), "i64")
        f.store(f.load(x.element, f.offset(spilt, lane, x.element)), f.offset(first, lane, x.element))
        loop.next(f.binary("and", left, f.binary("sub", left, 1)))


def gather(f: Writer, element: str, pointers: Val, mask: Val | None) -> Val:
    if not mask and _bytes(element) == 8:  # `gather_columns`; narrower ones lose by it
        return _one_by_one(f, element, [f.extract(pointers, k) for k in range(pointers.lanes)])
    return _masked(f, "gather", vector(element, pointers.lanes), pointers, mask)


def scatter(f: Writer, x: Val, pointers: Val, mask: Val | None) -> None:
    _masked(f, "scatter", x.type, pointers, mask, x)
