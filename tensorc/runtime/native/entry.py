"""The way in from Python: a `METH_FASTCALL` function that tries each version in turn.

Its `self` is `(on_miss, version, ...)`, and a version is `(table, constant, ...)`. The table is a `Header` and then
rows of words: the address of a step, the row's length, and the step's operands. Steps pass objects in `registers`
(constants below zero, then the arguments, then what steps make) and numbers in the `slots` of `abi.py`.

    x + y       has_type 0 ndarray; read_array 0 ...; has_type 1 ndarray; read_array 1 ...; run; make_array 2 ...

A step gives a status. Any but `OK` before the program has run means that the version does not apply.
"""

from __future__ import annotations

from collections.abc import Callable

from ... import abi
from . import heap
from .calls import Root, let_go
from .objects import ALIGNED, EQUALS, OWNS_DATA, WRITEABLE, Array, Bytes, Object, Scalar, Tuple, call_python
from .words import BYTES, Area, Code, Field, Number, Routine, Variable, Word, parameter_types, routine

MISS = abi.OTHER_VERSION
DENSE = -1  # in place of a stride's slot
MAX_RANK = 64
STEPS: list[Routine] = []


class Header(Word):
    positional = Field()
    keywords = Field()  # the register of the tuple of names
    registers = Field()  # how many, from zero up
    result = Field()
    arrays = Field()
    slot_bytes = Field()
    slots = Area(0)  # their first contents; the rows follow


class Span(Word):
    """The memory that an array input lies within."""

    low = Field()
    high = Field()
    written = Field()
    group = Field()
    array = Field()


class Frame(Root):
    registers = Field()
    slots = Field()
    spans = Field()
    span_count = Field()
    ran = Field()
    functions = Field()  # the tuple of the program's Python functions
    handler = Field()  # NumPy's name for our heap

    def slot(self, number: Word) -> Word:
        return self.slots + number * abi.SLOT

    def span(self, number: Word) -> Span:
        return Span.at(self.spans + number * Span.SIZE)

    def define(self, register: Word, made: Word) -> Word:
        """Keep a new reference, or null after an error, and give the status."""
        self.registers[register] = made
        return self.f.select(made, abi.OK, abi.RAISED)


class Rest(Word):
    """As a step's last parameter: the address of the operands that remain."""


class Register(Word):
    """As a step's parameter: the object in the register that the operand names."""


def as_step(body: Callable[..., Number | None]) -> Routine:
    def unpack(f: Code, frame: Frame, operands: Word) -> Number | None:
        def operand(k: int, kind: type[Word]) -> Word:
            if kind is Rest:
                return operands + k * BYTES
            return frame.registers[operands[k]] if kind is Register else operands[k]

        return body(f, frame, *[operand(k, kind) for k, kind in enumerate(parameter_types(body)[1:])])

    return Routine(f"tc_{body.__name__}", [Frame, Word], unpack)


def step(body: Callable[..., Number | None]) -> Routine:
    """A step of the main library."""
    STEPS.append(as_step(body))
    return STEPS[-1]


def holds(f: Code, condition: Word) -> Word:
    return f.select(condition, abi.OK, MISS)


# Objects


@step
def apply(f: Code, frame: Frame, made: Word, function: Word, a: Register, b: Register) -> Word:
    """A C function of one or two objects, such as `PyObject_GetItem`."""
    return frame.define(made, f.call(function, a, b))


@step
def pack(f: Code, frame: Frame, made: Word, new: Word, set_item: Word, count: Word, items: Rest) -> Word:
    container = f.call(new, count)
    with f.when(container), f.each(count) as k:
        item = frame.registers[items[k]]
        f.call("Py_IncRef", item)
        f.call(set_item, container, k, item)
    return frame.define(made, container)


# Guards


@step
def is_same(f: Code, frame: Frame, a: Register, b: Register) -> Word:
    return holds(f, a == b)


@step
def has_type(f: Code, frame: Frame, item: Register, expected: Register) -> Word:
    return holds(f, Object.at(item).type == expected)


@step
def has_length(f: Code, frame: Frame, item: Register, length: Word) -> Word:
    return holds(f, f.call("PyObject_Size", item) == length)


@step
def has_bits(f: Code, frame: Frame, a: Register, b: Register, size: Word) -> Word:
    return holds(f, f.call("memcmp", Scalar.at(a).value, Scalar.at(b).value, size).int32 == 0)


@step
def is_equal(f: Code, frame: Frame, a: Register, b: Register) -> Word:
    return holds(f, f.call("PyObject_RichCompareBool", a, b, EQUALS).int32 == 1)


@step
def answers(f: Code, frame: Frame, predicate: Word, a: Register, b: Register, expected: Word) -> Word:
    """A C predicate of two objects, such as `PyDict_Contains`."""
    return holds(f, f.call(predicate, a, b).int32 == expected)


# Inputs. A number goes to a slot as the pair `first, slot`: a first mention fills the slot, any other must match it.


def bind(f: Code, first: Word, slot: Word, number: Word) -> Word:
    slot[0] = f.select(first, number, slot[0])
    return slot[0] == number


@step
def read_int(f: Code, frame: Frame, item: Register, first: Word, slot: Word) -> Word:
    overflow = f.stack(BYTES)
    number = f.call("PyLong_AsLongLongAndOverflow", item, overflow)
    return holds(f, bind(f, first, frame.slot(slot), number) & (overflow[0].int32 == 0))


@step
def read_scalar(f: Code, frame: Frame, item: Register, size: Word, first: Word, slot: Word) -> Word:
    with f.when(first):
        f.call("memcpy", frame.slot(slot), Scalar.at(item).value, size)
        f.ret(abi.OK)
    return holds(f, f.call("memcmp", frame.slot(slot), Scalar.at(item).value, size).int32 == 0)


@routine
def may_overlap_itself(f: Code, array: Array, item_size: Word) -> Word:
    """False if each axis steps over everything that the axes with smaller strides reach."""
    rank, shape, strides = array.rank.int32, array.shape, array.strides
    with f.each(rank) as axis, f.when(shape[axis] > 1):
        reach = Variable(f, item_size)
        with f.each(rank) as other:
            inner = (other != axis) & (abs(strides[other]) <= abs(strides[axis]))
            reach.set(reach.get() + inner * abs(strides[other]) * (shape[other] - 1))
        f.ret_if(abs(strides[axis]) < reach.get(), 1)
    return f.word(0)


@step
def read_array(
    f: Code,
    frame: Frame,
    item: Register,
    dtype: Register,
    item_size: Word,
    written: Word,
    group: Word,
    first: Word,
    slot: Word,
    rank: Word,
    axes: Rest,
) -> Word:
    """`axes` has, from the innermost out, an axis's number and the pairs for its length and its stride."""
    array, flags = Array.at(item), written * WRITEABLE | ALIGNED
    f.ret_if((array.rank.int32 != rank) | ((array.flags & flags) != flags), MISS)
    with f.when(array.dtype != dtype):
        f.ret_if((f.call("PyArray_EquivTypes", array.dtype, dtype) & 0xFF) == 0, MISS)
    span, shift = frame.span(frame.span_count), item_size.log2
    span.low, span.high, span.written, span.group = array.data, array.data + item_size, written, group
    span.array = array
    dense_stride, strides_fit, strided = Variable(f, item_size), Variable(f, 1), Variable(f, 0)
    with f.each(rank) as k:
        axis, first_length, length_slot, first_stride, stride_slot = ((axes + k * 5 * BYTES)[n] for n in range(5))
        length, stride = array.shape[axis], array.strides[axis]
        f.ret_if(bind(f, first_length, frame.slot(length_slot), length) == 0, MISS)
        fits = Variable(f, stride == dense_stride.get())
        with f.when(stride_slot != DENSE):
            fits.set(bind(f, first_stride, frame.slot(stride_slot), stride >> shift) & ((stride & item_size - 1) == 0))
            strided.set(1)
        strides_fit.set(strides_fit.get() & (fits.get() | (length == 1)))
        dense_stride.set(dense_stride.get() * length)
        reach = stride * (length - 1)
        span.low += f.select(reach < 0, reach, 0)
        span.high += f.select(reach < 0, 0, reach)
    with f.when(dense_stride.get()):  # an empty array has no memory to get wrong
        f.ret_if(strides_fit.get() == 0, MISS)
        with f.when(written & strided.get()):
            f.ret_if(may_overlap_itself(f, array, item_size), MISS)
        frame.span_count += 1
    return holds(f, bind(f, first, frame.slot(slot), array.data))


@step
def are_apart(f: Code, frame: Frame) -> None:
    """No written array meets another outside its group. Each array is in its own group at least."""
    with f.each(frame.span_count) as i, f.when(frame.span(i).written), f.each(frame.span_count) as j:
        a, b = frame.span(i), frame.span(j)
        f.ret_if((a.low < b.high) & (b.low < a.high) & (a.group != b.group), MISS)


# The program and its results


@step
def set_watch(f: Code, frame: Frame, watch: Register) -> None:
    frame.watch = watch


@step
def set_functions(f: Code, frame: Frame, functions: Register, handler: Register) -> None:
    frame.functions, frame.handler = functions, handler


@step
def run(f: Code, frame: Frame, main: Word, fail: Register, host: Register) -> Word:
    frame.root, frame.host = frame, host
    status = f.call(main, frame, frame.slots)
    with f.when(frame.thread_state):
        f.call("PyEval_RestoreThread", frame.thread_state)
    let_go(f, frame)
    f.ret_if(status == MISS, MISS)
    frame.ran = 1
    with f.when(frame.raised.get()):
        f.call("PyErr_Restore", *[frame.exception[k] for k in range(3)])
        f.ret(abi.RAISED)
    f.ret_if(f.call("PyErr_Occurred"), abi.RAISED)  # a ufunc's loop may leave one, and go on
    with f.when(status):
        call_python(f, fail, status, frame.details)
    return status


@step
def make_scalar(f: Code, frame: Frame, made: Word, dtype: Register, slot: Word) -> Word:
    return frame.define(made, f.call("PyArray_Scalar", frame.slot(slot), dtype, 0))


def array_in_slot(f: Code, frame: Frame, dtype: Word, item_size: Word, slot: Word, axes: Word) -> Array:
    """`axes` has the rank and then, from the innermost out, each axis's number and the slot of its length."""
    shape, strides, stride = f.stack(MAX_RANK * BYTES), f.stack(MAX_RANK * BYTES), Variable(f, item_size)
    with f.each(axes[0]) as k:
        axis, length = axes[k * 2 + 1], frame.slot(axes[k * 2 + 2])[0]
        shape[axis], strides[axis] = length, stride.get()
        stride.set(stride.get() * length)
    f.call("Py_IncRef", dtype)
    described = f.extern("PyArray_Type"), dtype, axes[0], shape, strides
    return Array.at(f.call("PyArray_NewFromDescr", *described, frame.slot(slot)[0], WRITEABLE, 0))


@step
def make_array(
    f: Code, frame: Frame, made: Word, handler: Register, dtype: Register, item_size: Word, slot: Word, axes: Rest
) -> Word:
    array = array_in_slot(f, frame, dtype, item_size, slot, axes)
    with f.when(array):
        heap.disown(f, array.data - heap.LINE)
        f.call("Py_IncRef", handler)
        array.memory_handler = handler
        array.flags |= OWNS_DATA
    return frame.define(made, array)


@routine
def attempt(f: Code, version: Tuple, args: Word, positional: Word, keywords: Tuple, result: Word) -> Word:
    """True if the version applied. Then `result[0]` is what to return, or null with an exception set."""
    header = Header.at(Bytes.at(version.items[0]).content)
    f.ret_if(header.positional != positional)
    names = Tuple.at(version.items[version.length + header.keywords])
    f.ret_if((keywords == 0) & (names.length != 0))
    with f.when(keywords):
        f.ret_if(f.call("PyObject_RichCompareBool", keywords, names, EQUALS).int32 != 1)

    frame, passed, constant_bytes = Frame.at(f.stack(Frame.SIZE)), positional + names.length, version.length * BYTES
    f.call("memset", frame, 0, Frame.SIZE)
    registers = f.stack(constant_bytes + header.registers * BYTES) + constant_bytes
    f.call("memcpy", registers - constant_bytes, version.items, constant_bytes)
    with f.each(passed) as k:
        registers[k] = args[k]
    with f.each(header.registers, start=passed) as k:
        registers[k] = 0
    frame.registers, frame.spans, frame.slots = (
        registers,
        f.stack(header.arrays * Span.SIZE),
        f.stack(header.slot_bytes),
    )
    f.call("memcpy", frame.slots, header.slots, header.slot_bytes)

    row, status = Variable(f, header.slots + header.slot_bytes), Variable(f, abi.OK)
    with f.repeat(lambda: (status.get() == abi.OK) & (row.get()[0] != 0)):
        status.set(f.call(row.get()[0], frame, row.get() + 2 * BYTES))
        row.set(row.get() + row.get()[1] * BYTES)

    result[0] = 0
    with f.when(status.get() == abi.OK):
        result[0] = registers[header.result]
        f.call("Py_IncRef", result[0])
    with f.each(header.registers, start=passed) as k:
        f.call("Py_DecRef", registers[k])
    with f.repeat(lambda: frame.owned[0]):
        heap.release(f, frame.owned[0], 1)
    f.ret_if(frame.ran, 1)
    # What cannot be read is a miss, but Ctrl-C is not.
    with f.when(f.call("PyErr_Occurred")):
        f.ret_if(f.call("PyErr_ExceptionMatches", f.extern("PyExc_Exception")[0]).int32 == 0, 1)
        f.call("PyErr_Clear")
    return f.word(0)


@routine
def enter(f: Code, versions: Tuple, args: Word, positional: Word, keywords: Word) -> Word:
    result = f.stack(BYTES)
    with (
        f.each(versions.length, start=1) as k,
        f.when(attempt(f, versions.items[k], args, positional, keywords, result)),
    ):
        f.ret(result[0])
    return f.call("PyObject_Vectorcall", versions.items[0], args, positional, keywords)
