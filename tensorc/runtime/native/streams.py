"""Opens a random generator to generated code, under the generator's own lock.

Taking a lock costs ten draws, so a call keeps each one that it takes. It lets them all go before it runs any Python,
before it waits for another, now and then in a long run, and at its end. So it can be part of no deadlock.
"""

from __future__ import annotations

from .calls import Generators, Parts, hold_exception, let_go, status_of
from .entry import Frame
from .objects import Object, Tuple
from .words import BYTES, Code, Field, Variable, Word, routine


class Stream(Word):
    """`abi.STREAM`."""

    bits = Field()
    state = Field()
    spare = Field()


@routine
def hold(f: Code, root: Frame, parts: Parts) -> Word:
    """False after an exception. Two generators may have one lock, which need not be reentrant."""
    with f.when(root.held):
        f.ret_if(f.call("PySequence_Contains", root.held, parts).int32 == 1, 1)
    false = f.extern("_Py_FalseStruct")
    answer = Variable(f, f.call("PyObject_CallOneArg", parts.acquire, false))
    with f.when(answer.get() == false):
        f.call("Py_DecRef", false)
        let_go(f, root)
        answer.set(f.call("PyObject_CallNoArgs", parts.acquire))
    f.ret_if(answer.get() == 0)
    f.call("Py_DecRef", answer.get())
    with f.when(root.held == 0):
        root.held = f.call("PyList_New", 0)
    with f.when(root.held), f.when(f.call("PyList_Append", root.held, parts).int32 == 0):
        f.ret(f.call("PySet_Add", Generators.at(root.generators).locked, parts.lock).int32 == 0)
    f.call("Py_DecRef", f.call("PyObject_CallNoArgs", parts.release))
    return f.word(0)


@routine
def open_stream(f: Code, root: Frame, known: Generators, number: Word, legacy: Word, stream: Stream) -> Word:
    gil, root.generators = f.call("PyGILState_Ensure"), known
    found = Variable(f, Tuple.at(root.functions).items[number])
    with f.when(Object.at(found.get()).type == f.extern("PyList_Type")):
        found.set(f.call("PyList_GetItem", found.get(), 0))
    generator = found.get()
    with f.when(generator), f.when(parts := Parts.at(f.call("PyObject_CallOneArg", known.parts, generator))):
        bits = f.call("PyCapsule_GetPointer", parts.capsule, f.text("BitGenerator"))
        with f.when(bits), f.when(hold(f, root, parts)):
            state, kind = bits[0], bits[1]
            stream.bits, stream.state, stream.spare = (
                bits,
                state * legacy * (kind == known.twister),
                generator + known.gaussian,
            )
            with f.when((legacy == 0) & (kind == known.pcg)):
                stream.state, stream.spare = state[0], state + BYTES
        f.call("Py_DecRef", parts)
    with f.when(f.call("PyErr_Occurred")):
        hold_exception(f, root)
    f.call("PyGILState_Release", gil)
    return status_of(f, root)
