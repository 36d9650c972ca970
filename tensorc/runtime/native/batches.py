"""Runs a routine's strided loop over a batch, on the thread pool if that pays. `abi.py` describes the words."""

from __future__ import annotations

from ... import abi
from . import thread_pool
from .calls import CallState, Root, hold_exception, host, poll, release_gil
from .words import BYTES, Code, Field, Variable, Word, routine

INVALID = 8  # NPY_FPE_INVALID
# A loop may plan and allocate each time it starts, so a task is long, and there are few of them.
TASK_NS, TASKS_PER_THREAD = 10_000, 4
POLL_NS = 4_000_000


class StridedLoop(Word):
    """The start of NumPy's `ufunc_call_info`. With no `function`, the routine is called through Python."""

    function = Field()
    context = Field()
    data = Field()


class Batch(Word):
    """`abi.BATCH_HEADER`."""

    arrays = Field()
    rank = Field()
    core_lengths = Field()
    work = Field()
    shared = Field()
    checked = Field()
    invalid = Field()

    @property
    def pointers(self) -> Word:
        return self + Batch.SIZE

    @property
    def lengths(self) -> Word:
        return self.pointers + self.arrays * BYTES

    def strides(self, axis: Word) -> Word:
        return self.lengths + (self.rank + self.core_lengths + axis * self.arrays) * BYTES


class Job(Word):
    loop = Field()
    batch = Field()
    items = Field()
    chunk = Field()


def least(f: Code, a: Word, b: Word) -> Word:
    return f.select(a < b, a, b)


@routine
def run_items(f: Code, call: CallState, loop: StridedLoop, batch: Batch, start: Word, stop: Word) -> Word:
    """A loop runs along the last axis of the batch, and may move the pointers that it is given."""
    arrays, last, first = batch.arrays, batch.rank - 1, Variable(f, start)
    pointers, lengths = f.stack(arrays * BYTES), f.stack((batch.core_lengths + 1) * BYTES)
    with f.each(batch.core_lengths + 1, start=1) as k:
        lengths[k] = batch.lengths[last + k]
    with f.repeat(lambda: first.get() < stop):
        rest = Variable(f, first.get())
        with f.each(arrays) as k:
            pointers[k] = batch.pointers[k]
        lengths[0] = batch.lengths[last]
        with f.each(batch.rank) as outward, f.when(rest.get()):
            position = rest.get() % batch.lengths[last - outward]
            rest.set(rest.get() // batch.lengths[last - outward])
            lengths[0] -= position * (outward == 0)
            with f.each(arrays) as k:
                pointers[k] += position * batch.strides(last - outward)[k]
        lengths[0] = least(f, lengths[0], stop - first.get())
        first.set(first.get() + lengths[0])
        with f.when(batch.checked):
            f.call("PyUFunc_getfperr")  # which clears the flags
        # Our own loops take `call` too, to reach the thread pool. C's ignore it.
        with f.when(f.call(loop.function, loop.context, pointers, lengths, batch.strides(last), loop.data, call).int32):
            f.ret(loop_failed(f, call))
        with f.when(batch.checked), f.when(f.call("PyUFunc_getfperr") & INVALID):
            batch.invalid = 1
    return f.word(abi.OK)


@routine
def loop_failed(f: Code, call: CallState) -> Word:
    gil = f.call("PyGILState_Ensure")
    with f.when(f.call("PyErr_Occurred") == 0):  # a worker keeps no exception, and a loop needs nothing but memory
        f.call("PyErr_NoMemory")
    hold_exception(f, Root.at(call.root))
    f.call("PyGILState_Release", gil)
    return f.word(abi.RAISED)


@routine
def run_chunk(f: Code, call: CallState, job: Job, number: Word) -> Word:
    start = number * job.chunk
    status = run_items(f, call, job.loop, job.batch, start, least(f, start + job.chunk, job.items))
    f.ret_if(status, status)
    return poll(f, call)


@routine
def run_batch(f: Code, call: CallState, loop: StridedLoop, site: Word, batch: Batch) -> Word:
    items = Variable(f, 1)
    with f.each(batch.rank) as axis:
        items.set(items.get() * batch.lengths[axis])
    f.ret_if(items.get() == 0, abi.OK)
    with f.when(loop.function == 0):
        f.ret(host(f, call, site, batch))
    with f.when(batch.work < 2 * TASK_NS):
        f.ret(run_items(f, call, loop, batch, 0, items.get()))
    threads = thread_pool.threads(f)
    shared = (batch.shared != 0) & (threads > 1)
    wanted = f.select(shared, least(f, batch.work // TASK_NS, threads * TASKS_PER_THREAD), 1) + batch.work // POLL_NS
    job = Job.at(f.stack(Job.SIZE))
    job.loop, job.batch, job.items, job.chunk = loop, batch, items.get(), (items.get() + wanted - 1) // wanted
    tasks = (job.items + job.chunk - 1) // job.chunk
    with f.when(shared):
        f.ret(thread_pool.parallel(f, call, run_chunk.address(f), job, tasks, batch.work, 0))
    with f.when(batch.work > thread_pool.LONG_NS):
        release_gil(f, call)
    with f.each(tasks) as number:
        status = run_chunk(f, call, job, number)
        f.ret_if(status, status)
    return f.word(abi.OK)
