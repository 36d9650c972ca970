"""Calls a Python function on the program's values, and takes its results, with no Python between.

A large array that is `lent` is passed as a view. If the function has kept that, the view becomes a second owner of the
memory. A large result that nothing else holds is taken over, which is why NumPy allocates from our heap meanwhile.
"""

from __future__ import annotations

from ... import abi
from . import heap
from .calls import CallState, hold_exception, let_go, status_of
from .entry import MAX_RANK, Frame
from .objects import ALIGNED, OWNS_DATA, WRITEABLE, Array, Tuple
from .words import BYTES, Area, Code, Field, Variable, Word, routine

_DENSE = 0x1 | ALIGNED | 0x10 | 0x40  # NPY_ARRAY_C_CONTIGUOUS, FORCECAST and ENSUREARRAY


class Site(Word):
    """An `abi.HostSite`."""

    callee = Field()
    operands = Field()
    results = Field()
    makes_arrays = Field()
    items = Area(0)

    def item(self, k: Word) -> Item:
        return Item.at(self.items + k * Item.SIZE)


class Item(Word):
    """An operand or a result."""

    dtype = Field()
    item_size = Field()
    rank = Field()
    lent = Field()
    slot = Field()  # in bytes from the first


@routine
def as_object(f: Code, item: Item, slot: Word) -> Word:
    with f.when(item.rank == 0):
        f.ret(f.call("PyArray_Scalar", slot, item.dtype, 0))
    shape, size = f.stack(MAX_RANK * BYTES), Variable(f, item.item_size)
    with f.each(item.rank) as axis:
        shape[axis] = (slot + (axis + 1) * abi.SLOT)[0]
        size.set(size.get() * shape[axis])
    memory = f.select(item.lent & (size.get() > abi.STACK_ARRAY_BYTES), slot[0], 0)
    f.call("Py_IncRef", item.dtype)
    kind = f.extern("PyArray_Type")
    array = Array.at(f.call("PyArray_NewFromDescr", kind, item.dtype, item.rank, shape, 0, memory, 0, 0))
    with f.when((array != 0) & (memory == 0)):
        f.call("memcpy", array.data, slot[0], size.get())
        array.flags &= ~WRITEABLE
    return array


@routine
def outlast_the_call(f: Code, frame: Frame, view: Array) -> None:
    """The memory is an argument's, or else a block."""
    with f.each(frame.span_count) as k, f.when((frame.span(k).low <= view.data) & (view.data < frame.span(k).high)):
        view.base = frame.span(k).array
        f.ret(f.call("Py_IncRef", view.base))
    heap.add_owner(f, view.data - heap.LINE)
    view.memory_handler, view.flags = frame.handler, view.flags | OWNS_DATA
    f.call("Py_IncRef", frame.handler)


@routine
def take_result(f: Code, call: CallState, item: Item, given: Word, slot: Word) -> Word:
    """False after an exception. `given` is in a list that nothing else holds."""
    f.call("Py_IncRef", item.dtype)
    array = Array.at(f.call("PyArray_FromAny", given, item.dtype, 0, 0, _DENSE, 0))
    f.ret_if(array == 0)
    fits, size, memory = array.rank.int32 == item.rank, Variable(f, item.item_size), Variable(f, slot)
    with f.when(fits & (item.rank > 0)):
        with f.each(item.rank) as axis:
            (slot + (axis + 1) * abi.SLOT)[0] = array.shape[axis]
            size.set(size.get() * array.shape[axis])
        frame, block = Frame.at(call.root), heap.Block.at(array.data - heap.LINE)
        is_ours = ((array.flags & OWNS_DATA) != 0) & (array.memory_handler == frame.handler)
        with f.when(is_ours & (array == given) & (array.references == 2)), f.when((block.link | block.sharers) == 0):
            heap.adopt(f, block, frame.owned)
            slot[0], array.flags = array.data, array.flags & ~OWNS_DATA
            f.call("Py_DecRef", frame.handler)
            array.memory_handler = 0
            f.call("Py_DecRef", array)
            f.ret(1)
        slot[0] = heap.alloc(f, call, size.get())
        memory.set(slot[0])
    taken = fits & (memory.get() != 0)
    with f.when(taken):
        f.call("memcpy", memory.get(), array.data, size.get())
    f.call("Py_DecRef", array)
    with f.when(fits == 0):
        f.call("PyErr_SetString", f.extern("PyExc_ValueError")[0], f.text("a host call's result has another rank"))
    with f.when(memory.get() == 0):
        f.call("PyErr_NoMemory")
    return taken


@routine
def call_with_the_gil(f: Code, call: CallState, site: Site, args: Word, slots: Word) -> Word:
    """False after an exception."""
    root, usual = Frame.at(call.root), Variable(f, 0)
    with f.when(site.makes_arrays):
        usual.set(f.call("PyDataMem_SetHandler", root.handler))
        f.ret_if(usual.get() == 0)
    results = f.call("PyObject_Vectorcall", Tuple.at(root.functions).items[site.callee], args, site.operands, 0)
    with f.when(results == 0):
        hold_exception(f, root)
    with f.when(usual.get()):
        f.call("Py_DecRef", f.call("PyDataMem_SetHandler", usual.get()))
        f.call("Py_DecRef", usual.get())
    fine = Variable(f, results != 0)
    with f.each(site.results) as k, f.when(fine.get()):
        item, given = site.item(site.operands + k), f.call("PyList_GetItem", results, k)
        fine.set(0)
        with f.when(given):
            fine.set(take_result(f, call, item, given, slots + item.slot))
    f.call("Py_DecRef", results)
    return fine.get()


@routine
def call_host(f: Code, call: CallState, site: Site, slots: Word) -> Word:
    root, args = Frame.at(call.root), f.stack(site.operands * BYTES)
    gil = f.call("PyGILState_Ensure")
    fine = Variable(f, f.call("PyErr_Occurred") == 0)  # a ufunc's loop may have left one
    let_go(f, call)
    with f.each(site.operands) as k:
        args[k] = 0
        with f.when(fine.get()):
            args[k] = as_object(f, site.item(k), slots + site.item(k).slot)
            fine.set(args[k])
    with f.when(fine.get()):
        fine.set(call_with_the_gil(f, call, site, args, slots))
    with f.when(fine.get() == 0):
        hold_exception(f, root)
    with f.each(site.operands) as k, f.when(view := Array.at(args[k])):
        with f.when(site.item(k).rank), f.when((view.references > 1) & ((view.flags & OWNS_DATA) == 0)):
            outlast_the_call(f, root, view)
        f.call("Py_DecRef", view)
    f.call("PyGILState_Release", gil)
    return status_of(f, root)
