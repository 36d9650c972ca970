"""Products of vectors, matrices and tensors.

Each is a sum over labelled axes of a product of two broadcast arrays, with the result's axes first and the summed
ones last. The schedule recognises matrix products in that form.
"""

from __future__ import annotations

import math
import string
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ...ir import BOOL, Index, Size, Value, sizes
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import common_shape, require_equal, stretched
from ..arrays.conversion import as_array, as_axes, as_dtype, convert, known, lift, result_type, strong
from ..arrays.scalars import as_int, at_least, at_most, is_integer, is_negative
from ..arrays.ufuncs import NUMPY, loop_dtypes
from ..trace.active import builder, current, require, same, shape_text
from ..trace.refusals import unsupported
from .common import accumulator, cast, detached, inexact, iota, require_cast, section, unwrapped, with_axes
from .contraction_order import Labels, Product
from .creation import zeros
from .output import as_output, checked, deliver
from .reductions import keeping
from .registry import implements, np
from .shapes import atleast_1d, broadcast_to, diagonal, moveaxis

# From about here a dot product for each result of a convolution beats a vector of results (`autocorrelation`).
LONG_KERNEL = 200


class Labelled(NamedTuple):
    """An array with a label for each axis."""

    array: Array
    labels: Labels


def _laid_out(term: Labelled, labels: Labels, lengths: dict[Hashable, Size]) -> Array:
    """The view of a term with one axis for each of `labels`."""
    coordinates = [stretched(labels.index(label), n, lengths[label]) for label, n in zip(term.labels, term.array.sizes)]
    return term.array.view_at(Index(tuple(coordinates), tuple(lengths[label] for label in labels)))


def contract(terms: Sequence[Labelled], kept: Labels, dtype: Any = None) -> Any:
    """Multiply one or two terms, and sum over the labels that are not `kept`. Their lengths must broadcast."""
    b = builder()
    dtype = result_type(*[term.array for term in terms]) if dtype is None else dtype
    lengths: dict[Hashable, Size] = {}
    for term in terms:
        for label, n in zip(term.labels, term.array.sizes):
            (lengths[label],) = common_shape([(lengths.get(label, 1),), (n,)])
    labels = [*kept, *[label for label in lengths if label not in kept]]
    times, plus = ("bitwise_and", "bitwise_or") if dtype == BOOL else ("multiply", "add")
    arrays = [cast(cast(term.array, dtype), accumulator(dtype)) for term in terms]
    factors = [_laid_out(Labelled(array, term.labels), labels, lengths).read() for array, term in zip(arrays, terms)]
    product = b.elementwise(times, *factors) if len(factors) == 2 else factors[0]
    return wrap(b.cast(b.reduce(plus, product, range(len(kept), len(labels))), dtype))


def _require_aligned(a: Array, b: Array, i: int, j: int) -> None:
    message = f"shapes {shape_text(a.sizes)} and {shape_text(b.sizes)} not aligned: {{}} (dim {i}) != {{}} (dim {j})"
    require_equal(a.sizes[i], b.sizes[j], message, *a.sizes, *b.sizes, a.sizes[i], b.sizes[j])


def _stacked(x1: Any, first: str, x2: Any, second: str, kept: str, out: Any, dtype: Any) -> Any:
    """A product over the last axes, which sums the label `k` and broadcasts the axes before."""
    a, b = as_array(x1), as_array(x2)
    if a.ndim < len(first) or b.ndim < len(second):
        raise ValueError(
            f"an operand does not have enough dimensions for the product (they have {a.ndim} and {b.ndim})"
        )
    own = [[*range(len(core) - x.ndim, 0), *core] for x, core in ((a, first), (b, second))]
    _require_aligned(a, b, own[0].index("k"), own[1].index("k"))
    batch = common_shape([a.sizes[: -len(first)], b.sizes[: -len(second)]])
    target = as_output(out)
    types = [a.dtype, b.dtype, None if target is None else target.dtype]
    dtype = as_dtype(loop_dtypes(np.matmul, types, None if dtype is None else as_dtype(dtype))[0])
    result = contract([Labelled(a, own[0]), Labelled(b, own[1])], [*range(-len(batch), 0), *kept], dtype)
    if target is not None and target.ndim >= result.ndim:  # the batch may be broadcast to that of `out`
        result = broadcast_to(result, target.sizes[: target.ndim - len(kept)] + result.sizes[len(batch) :])
    return deliver(result, out)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    rows, columns = "i" * (lift(x1).ndim > 1), "j" * (lift(x2).ndim > 1)
    return _stacked(x1, rows + "k", x2, "k" + columns, rows + columns, out, dtype)


def _conjugate(x: Any) -> Array:
    array = as_array(x)
    return np.conj(array) if array.dtype.kind == "c" else array


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, out: Any = None, *, axis: Any = -1, dtype: Any = None) -> Any:
    return _stacked(moveaxis(_conjugate(x1), axis, -1), "k", moveaxis(x2, axis, -1), "k", "", out, dtype)


@implements(getattr(np, "matvec", None))
def matvec(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    return _stacked(x1, "ik", x2, "k", "i", out, dtype)


@implements(getattr(np, "vecmat", None))
def vecmat(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    return _stacked(_conjugate(x1), "k", x2, "kj", "j", out, dtype)


def _sum_over(a: Array, b: Array, ours: Sequence[int], theirs: Sequence[int]) -> Any:
    for i, j in zip(ours, theirs):
        _require_aligned(a, b, i, j)
    labels = [ours[theirs.index(k)] if k in theirs else a.ndim + k for k in range(b.ndim)]
    kept = [label for label in (*range(a.ndim), *labels) if label not in ours]
    return contract([Labelled(a, range(a.ndim)), Labelled(b, labels)], kept)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = strong(a), strong(b)
    if not (a.ndim and b.ndim) and (result_type(a, b).char not in "fdFD" or max(a.ndim, b.ndim) > 2):
        return np.multiply(a, b, out=out)
    result = _sum_over(a, b, [a.ndim - 1], [max(b.ndim - 2, 0)]) if a.ndim and b.ndim else a * b
    if out is None:
        return result
    if checked(out).declared_dtype != result.dtype or layout.has_gaps(out):
        raise ValueError("output array is not acceptable (must have the right datatype, and be a C-Array)")
    return unwrapped(deliver(result, out))


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = strong(a), strong(b)
    return _sum_over(a, b, [a.ndim - 1], [b.ndim - 1]) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    a, b = _conjugate(a), as_array(b)
    if a.sizes != b.sizes:
        a, b = layout.flat(a), layout.flat(b)
    return _sum_over(a, b, range(a.ndim), range(b.ndim))


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = as_array(a), as_array(b)
    if is_integer(axes):
        count = as_int(axes, "the number of axes")
        axes = range(-count, 0), range(count)
    ours, theirs = as_axes(axes[0], a.ndim), as_axes(axes[1], b.ndim)
    if len(ours) != len(theirs):
        raise ValueError("shape-mismatch for sum")
    return as_array(_sum_over(a, b, ours, theirs))


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Array:
    return np.multiply(layout.flat(as_array(a))[:, None], layout.flat(as_array(b)), out=out)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    rank = max(a.ndim, b.ndim)
    a, b = (with_axes(x, range(rank - x.ndim)) for x in (a, b))
    blocks = with_axes(a, range(1, 2 * rank, 2)) * with_axes(b, range(0, 2 * rank, 2))
    return detached(layout.reshaped(blocks, tuple(n * m for n, m in zip(a.sizes, b.sizes)))) if rank else blocks


@implements(np.cross)
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    return _cross(a, b, (axisa, axisb, axisc) if axis is None else (axis,) * 3, takes_pairs=NUMPY < (2, 5))


@implements(np.linalg.cross)
def spatial_cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return _cross(x1, x2, (axis,) * 3, takes_pairs=False)


def _cross(a: Any, b: Any, axes: Sequence[Any], takes_pairs: bool) -> Any:
    vectors = [moveaxis(a, axes[0], 0), moveaxis(b, axes[1], 0)]
    planar = [takes_pairs and current().speculate(*same(x.sizes[0], 2)) for x in vectors]
    for x, flat in zip(vectors, planar):
        require_equal(x.sizes[0], 3 - flat, "a cross product needs 3 components, not {}", x.sizes[0])
    dtype = result_type(*vectors)
    u, v = (
        [cast(x[k], dtype) if k < 3 - flat else dtype.type(0) for k in range(3)] for x, flat in zip(vectors, planar)
    )
    parts = [u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)]
    return as_array(parts[2]) if all(planar) else np.stack(parts, axes[2])


@implements(np.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def _likely_lengths(terms: Sequence[Labelled]) -> dict[Hashable, int]:
    lengths: dict[Hashable, int] = {}
    for term in terms:
        for label, n in zip(term.labels, term.array.sizes):
            lengths[label] = max(lengths.get(label, 1), current().hint(n) or 100)
    return lengths


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    chain = list(map(as_array, arrays))
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(chain) > 2 and any(x.ndim not in (2, 2 - (k in (0, len(chain) - 1))) for k, x in enumerate(chain)):
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    # A vector at either end lacks its outer axis.
    terms = [Labelled(x, [k, k + 1][-x.ndim :] if k == 0 else [k, k + 1][: x.ndim]) for k, x in enumerate(chain)]
    whole = Product([0, len(chain)], _likely_lengths(terms), is_chain=True)
    while len(terms) > 2:
        step = whole.next_step([term.labels for term in terms])
        terms = step.applied(terms, Labelled(dot(terms[step.first].array, terms[step.second].array), step.labels))
    return dot(terms[0].array, terms[1].array, out)


# einsum


def _subscripts(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and arrays of either form of call."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]

    def letters(numbers: Any) -> str:
        alphabet = string.ascii_uppercase + string.ascii_lowercase
        return "".join("..." if number is ... else alphabet[number] for number in numbers)

    paired = len(operands) // 2 * 2
    inputs = ",".join(map(letters, operands[1:paired:2]))
    return inputs + "".join("->" + letters(output) for output in operands[paired:]), operands[:paired:2]


def _labels(text: str, spare: int) -> list[Hashable]:
    """Letters, with the `spare` axes of an ellipsis numbered from the right."""
    before, ellipsis, after = text.partition("...")
    if not all(letter in string.ascii_letters for letter in before + after):
        raise ValueError(f"invalid subscript in einstein sum subscripts string {text!r}, subscripts must be letters")
    if spare < 0 or (spare and not ellipsis):
        raise ValueError(f"the einstein sum subscripts {text!r} do not match the number of dimensions")
    return [*before, *range(-spare, 0), *after]


def _term(text: str, operand: Any) -> Labelled:
    array = as_array(operand)
    labels = _labels(text, array.ndim - len(text.replace("...", "")))
    lengths: dict[Hashable, Size] = {}
    for label, n in zip(labels, array.sizes):
        message = f"dimensions for collapsing index '{label}' don't match ({{}} != {{}})"
        require_equal(lengths.setdefault(label, n), n, message)
    return Labelled(_laid_out(Labelled(array, labels), list(lengths), lengths), list(lengths))


@implements(np.einsum)
def einsum(
    *operands: Any, out: Any = None, optimize: Any = False, dtype: Any = None, casting: Any = "safe", order: Any = "K"
) -> Any:
    subscripts, arrays = _subscripts(operands)
    inputs, arrow, output = subscripts.partition("->")
    if inputs.count(",") + 1 != len(arrays):
        raise ValueError(f"the subscripts {subscripts!r} do not describe {len(arrays)} operand(s)")
    terms = [_term(text, array) for text, array in zip(inputs.split(","), arrays)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    kept = _labels(output, max(sum(type(label) is int for label in term.labels) for term in terms))
    if len(set(kept)) < len(kept) or not set(kept) <= {label for term in terms for label in term.labels}:
        raise ValueError(f"the output subscripts {output!r} must each appear once, and in an input")
    if len(terms) == 1 and len(kept) == len(terms[0].labels) and out is None:
        return unwrapped(terms[0].array.transposed([terms[0].labels.index(label) for label in kept]))
    layout.order_letter(order, "K")
    dtype = _einsum_dtype([term.array for term in terms], out, optimize, dtype, casting)
    whole = Product(kept, _likely_lengths(terms))
    while len(terms) > 2:
        step = whole.next_step([term.labels for term in terms])
        product = contract([terms[step.first], terms[step.second]], step.labels, dtype)
        terms = step.applied(terms, Labelled(as_array(product), step.labels))
    result = contract(terms, kept, dtype)
    if result.ndim > 1:
        result.storage.order_known = False
    return deliver(result, out, casting)


def _einsum_dtype(arrays: list[Array], out: Any, optimize: Any, asked: Any, casting: Any) -> np.dtype:
    """The output is one more operand, which is read as well as written."""
    operands = arrays if out is None else [*arrays, checked(out)]
    dtype = result_type(*operands) if asked is None else as_dtype(asked)
    if (
        optimize is not False
        and len(arrays) > 1
        and {dtype, *[x.dtype for x in operands[len(arrays) :]]} != {result_type(*arrays)}
    ):
        reason = "with `optimize=`, what einsum does with another dtype for its result depends on NumPy's path"
        raise unsupported(reason, "cast the operands, or leave `optimize` out")
    for x in operands:
        require_cast(x.dtype, dtype, casting)
    return dtype


# Convolution


def _sliding_dots(a: Value, weights: Value, offset: Size, count: Size) -> Array:
    """Each result takes just the terms that lie within `a`."""
    b = builder()

    def one(i: Size, out: Value) -> list[Value]:
        first = sizes.maximum(-offset - i, 0)
        length = sizes.maximum(sizes.minimum(a.shape[0] - offset - i, weights.shape[0]) - first, 0)
        pairs = (a, first + offset + i), (weights, first)
        terms = [b.subtensor(x, Index((start + sizes.axis(0),), (length,))) for x, start in pairs]
        return [b.set_subtensor(out, Index((i,)), b.reduce("add", b.elementwise("multiply", *terms), [0]), unique=True)]

    return Array.of(b.loop(count, [b.empty(a.dtype, (count,))], one)[0])


def _convolve(a: Any, v: Any, mode: str, correlating: bool) -> Array:
    a, v = atleast_1d(a), atleast_1d(v)
    if a.ndim > 1 or v.ndim > 1:
        raise ValueError("object too deep for desired array")
    (n,), (m,) = a.sizes, v.sizes
    require([n - 1, m - 1], ValueError, "the arrays cannot be empty (their lengths are {} and {})", n, m)
    v = _conjugate(v)[::-1] if correlating else v
    short, long = at_most(n, m), at_least(n, m)
    parts = {
        "full": (0, n + m - 1),
        "same": ((short - 1 + correlating * is_negative(n - m)) // 2, long),
        "valid": (short - 1, long - short + 1),
    }
    if mode not in parts:
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    start, count = parts[mode][0], current().named(parts[mode][1])
    # The result is the same either way round; the work is less if the second is the shorter.
    if (current().hint(m - n) or 0) > 0:
        a, v, n, m = v, a, m, n
    if (current().hint(m) or 0) >= LONG_KERNEL and (dtype := np.result_type(a.dtype, v.dtype)).char in "fdFD":
        return _sliding_dots(convert(a, dtype), convert(v[::-1].copy(), dtype), start - (m - 1), count)
    source, shape = sizes.axis(0) + start - (m - 1) + sizes.axis(1), (count, m)
    if mode == "valid" and current().proves(n - m):
        return contract([Labelled(a.view_at(Index((source,), shape)), "ik"), Labelled(v[::-1], "k")], "i")
    padded = zeros(n + 2 * (m - 1), a.dtype)
    section(padded, 0, m - 1, n).write(a.read())
    windows, weights = padded.view_at(Index((source + m - 1,), shape)), Labelled(v[::-1], "k")
    if v.dtype.kind in "fc":
        # The padding must not meet an infinite weight.
        inside = (iota(source, shape) >= 0) & (iota(source, shape) < n)
        weights = Labelled(np.where(inside, v[::-1], 0), "ik")
    return contract([Labelled(windows, "ik"), weights], "i")


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    return _convolve(a, v, mode, correlating=False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    return _convolve(a, v, mode, correlating=True)


# Norms


def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _vector_norm(x: Array, ord: Any, axes: tuple[int, ...]) -> Any:
    if ord is None or ord == 2:
        return np.sqrt(squared_magnitude(x).sum(axes))
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if math.isinf(ord):
        return abs(x).max(axes, initial=0) if ord > 0 else abs(x).min(axes)
    if ord == 0:
        return (x != 0).sum(axes, x.real.dtype)
    return (abs(x) ** ord).sum(axes) ** (1 / ord)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    array, ord = inexact(as_array(x)), known(ord, "the order of a norm")
    axes = as_axes(axis, array.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        result = _vector_norm(array, ord, axes)
    elif len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    elif ord in (None, "fro", "f"):
        result = _vector_norm(array, 2, axes)
    elif ord in (1, -1, math.inf, -math.inf):
        sums = abs(array).sum(axes[abs(ord) != 1], keepdims=True)
        result = sums.max(axes, initial=0) if ord > 0 else sums.min(axes)
    elif ord in (2, -2, "nuc"):
        values = np.linalg.svd(moveaxis(array, axes, (-2, -1)), compute_uv=False)
        result = values.sum(-1) if ord == "nuc" else values.max(-1, initial=0) if ord > 0 else values.min(-1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    return keeping(result, axes, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    array = inexact(as_array(x))
    axes = as_axes(axis, array.ndim)
    return keeping(_vector_norm(array, known(ord, "the order of a norm"), axes), axes, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
