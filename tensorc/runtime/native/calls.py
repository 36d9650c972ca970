"""The state of a call in progress, and its dealings with the interpreter: the GIL, signals and host calls.

A call starts with the GIL and keeps it unless it turns out to be long, since getting it back from a busy thread can
take milliseconds.
"""

from __future__ import annotations

from ... import _system, abi
from .objects import Tuple, call_python
from .words import BYTES, Area, Atomic, Code, Field, Shared, Word, routine

SMALL_CLASSES = 53  # of blocks up to 1 MiB, which each thread keeps for itself
HOLD_GIL_NS = 500_000
SIGNALS_NS = 50_000_000
TURN_US = 100  # for a thread that waits for a generator to wake, since locks are not fair
SPINS_PER_YIELD = 256


class CallState(Word):
    """One thread's part in a call: the `call` of `abi.py`."""

    details = Area(abi.DETAILS)
    spent = Field()
    epoch = Field()  # how often the call has let its generators go
    root = Field()
    task = Field()
    first_failure = Field()  # while it runs `task` for the pool: the address of the lowest task that has failed
    spare = Area(SMALL_CLASSES)  # lists of the blocks that this thread has freed


class Root(CallState):
    """The calling thread's part, and what all the threads share."""

    owned = Area()  # the list of blocks to release at the end
    thread_state = Field()  # set once the GIL is released
    polled = Field()
    raised = Shared()
    exception = Area(3)
    host = Field()
    watch = Field()  # `Signature.watch`, or null
    held = Field()  # a list of the `Parts` of the generators that it has locked, or null
    generators = Field()


class Generators(Word):
    """`abi.GENERATORS_HEADER`, which `runtime/generators.py` fills."""

    parts = Field()  # a function from a generator to its `Parts`
    locked = Field()
    twister = Field()
    pcg = Field()
    gaussian = Field()


class Parts(Tuple):
    """Of a bit generator."""

    capsule = property(lambda self: self.items[0])
    lock = property(lambda self: self.items[1])
    acquire = property(lambda self: self.items[2])
    release = property(lambda self: self.items[3])


class Process(Word):
    main_thread = Field()


@routine
def now(f: Code) -> Word:
    return _system.HOST.nanoseconds(f)


@routine
def relax(f: Code, spins: Word) -> Word:
    """One round of a busy wait. Now and then it gives the core to whoever we may be waiting for, and says so."""
    _system.HOST.spin(f)
    f.ret_if((spins + 1) & (SPINS_PER_YIELD - 1), 0)
    _system.HOST.give_way(f)
    return f.word(1)


@routine
def acquire(f: Code, lock: Atomic) -> None:
    with f.repeat(lambda: lock.swap(1)) as spins:
        relax(f, spins)


@routine
def release_gil(f: Code, call: CallState) -> None:
    root = Root.at(call.root)
    with f.when((root == call) & (root.thread_state == 0)):
        root.thread_state = f.call("PyEval_SaveThread")


@routine
def hold_exception(f: Code, root: Root) -> None:
    """Move this thread's exception to the call, unless it has one."""
    with f.when(root.raised.swap(1) == 0):
        f.call("PyErr_Fetch", *[root.exception + k * BYTES for k in range(3)])
    f.call("PyErr_Clear")


@routine
def let_go(f: Code, call: CallState) -> None:
    """Unlock the generators that this thread has drawn from. It has the GIL."""
    root = Root.at(call.root)
    f.ret_if((root != call) | (root.held == 0))
    held, error = root.held, f.stack(3 * BYTES)
    root.held, root.epoch = 0, root.epoch + 1
    f.call("PyErr_Fetch", *[error + k * BYTES for k in range(3)])
    with f.each(f.call("PyList_Size", held)) as k:
        parts = Parts.at(f.call("PyList_GetItem", held, k))
        f.call("PySet_Discard", Generators.at(root.generators).locked, parts.lock)
        f.call("Py_DecRef", f.call("PyObject_CallNoArgs", parts.release))
    f.call("Py_DecRef", held)
    f.call("PyErr_Restore", *[error[k] for k in range(3)])


def status_of(f: Code, root: Root, otherwise: Word | int = abi.OK) -> Word:
    return f.select(root.raised.get(), abi.RAISED, otherwise)


@routine
def poll(f: Code, call: CallState) -> Word:
    root, call.spent = Root.at(call.root), 0
    with f.when(call.first_failure):
        f.ret_if(Atomic.at(call.first_failure).get() < call.task, abi.OVERTAKEN)
    with f.when((root == call) & (root.raised.get() == 0)):
        moment = now(f)
        with f.when(root.polled == 0):
            root.polled = moment
        with f.when(moment - root.polled > HOLD_GIL_NS):
            release_gil(f, root)
        with f.when(moment - root.polled > SIGNALS_NS):
            root.polled = moment
            is_main = _system.HOST.thread_id(f) == Process.at(f.static(Process)).main_thread
            has_drawn = root.held != 0
            with f.when(is_main | (root.watch != 0) | has_drawn):
                gil = f.call("PyGILState_Ensure")
                let_go(f, root)
                with f.when(f.call("PyErr_CheckSignals").int32):
                    hold_exception(f, root)
                with f.when(root.watch), f.when(call_python(f, root.watch)):
                    hold_exception(f, root)
                f.call("PyGILState_Release", gil)
            with f.when(has_drawn):
                _system.HOST.sleep(f, TURN_US)
    return status_of(f, root)


@routine
def host(f: Code, call: CallState, site: Word, slots: Word) -> Word:
    root = Root.at(call.root)
    gil = f.call("PyGILState_Ensure")
    let_go(f, call)
    with f.when(f.call("PyErr_Occurred") == 0):  # a ufunc's loop may have left one
        call_python(f, root.host, call, site, slots)
    with f.when(f.call("PyErr_Occurred")):
        hold_exception(f, root)
    f.call("PyGILState_Release", gil)
    return status_of(f, root)
