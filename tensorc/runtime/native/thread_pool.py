"""The one thread pool.

The caller posts a job, works on it too, and waits only for workers that joined in, so a sleeping or descheduled
worker delays nobody. Each thread starts on its own contiguous share of the tasks, the same on every call, which
finds that data still in its cache; then it helps with the others' shares. Every other job runs through its shares
backwards, and so begins with what the last one touched last. While the pool has a job, any other (from a second caller,
or nested) runs on its caller's thread.
"""

from __future__ import annotations

from ... import _system, abi
from . import MAX_THREADS, heap
from .calls import CallState, Process, Root, acquire, now, poll, relax, release_gil, status_of
from .words import BYTES, Area, Atomic, Code, Field, Shared, Variable, Word, routine

# Fork and join take under a microsecond while the workers spin, and 10 to 30 once they sleep.
SHARE_NS = 3_000
WAKE_NS = 100_000
SPIN_NS = 100_000
LONG_NS = 200_000  # work worth releasing the GIL for
FORWARDS_NS = 50_000_000  # work that gains nothing from a warm start, and that an early error should not wait for
CPU_SET_BYTES = 128


class Pool(Word):
    epoch = Shared()  # odd while a job is open
    task = Field()
    env = Field()
    count = Field()
    root = Field()
    backwards = Field()
    cpu = Field()  # the caller's
    threads = Field()
    first_failure = Shared()  # `count` if no task has failed
    working = Shared(8)
    busy = Shared(8)
    asleep = Shared(8)  # whether any worker is waiting on `condition`, or not yet started
    failure_lock = Shared()
    status = Field()
    details = Area(abi.DETAILS)
    started = Field()
    last_job = Field()  # when it ended
    mutex = Area(16)
    condition = Area(16)
    claimed = Area(8 * MAX_THREADS)  # the next task of each share, a cache line apart


def the_pool(f: Code) -> Pool:
    return Pool.at(f.static(Pool))


def share_start(pool: Pool, share: Word) -> Word:
    return (pool.count * share + pool.threads - 1) // pool.threads


def next_task(pool: Pool, share: Word) -> Atomic:
    return Atomic.at(pool.claimed + share * heap.LINE)


@routine
def record_failure(f: Code, call: CallState, task: Word, status: Word) -> None:
    pool = the_pool(f)
    acquire(f, pool.failure_lock)
    with f.when(task < pool.first_failure.get()):
        pool.first_failure.release(task)
        pool.status = status
        f.call("memcpy", pool.details, call.details, abi.DETAILS * BYTES)
    pool.failure_lock.release(0)


@routine
def run_share(f: Code, call: CallState, share: Word) -> None:
    pool = the_pool(f)
    start, stop, cursor = share_start(pool, share), share_start(pool, share + 1), next_task(pool, share)
    with f.repeat(lambda: cursor.get() < stop):
        turn = cursor.add(1)
        f.ret_if((turn >= stop) | Root.at(call.root).raised.get())
        call.task = task = f.select(pool.backwards, start + stop - 1 - turn, turn)
        # Tasks below a failure still run, so that the error reported is the one a single thread would meet.
        with f.when(task < pool.first_failure.get()), f.when(status := f.call(pool.task, call, pool.env, task)):
            record_failure(f, call, task, status)


@routine
def run_shares(f: Code, call: CallState, thread: Word) -> None:
    pool = the_pool(f)
    threads, call.first_failure = pool.threads, pool.first_failure
    with f.each(threads) as k:
        run_share(f, call, (thread + k) % threads)
    call.first_failure = 0


@routine
def await_change(f: Code, seen: Word) -> None:
    """Spin until the epoch moves on; sleep if that takes long. It may return early."""
    pool, deadline = the_pool(f), now(f) + SPIN_NS
    with f.repeat(lambda: pool.epoch.get() == seen) as spins, f.when(relax(f, spins)), f.when(now(f) > deadline):
        _system.HOST.lock(f, pool.mutex)
        pool.asleep.swap(1)
        with f.when(pool.epoch.get() == seen):
            _system.HOST.wait(f, pool.condition, pool.mutex)
        _system.HOST.unlock(f, pool.mutex)
        f.ret()


@routine
def leave_cpu(f: Code, cpu: Word) -> None:
    """Linux may wake a worker on its caller's CPU, and leave the two there for seconds while another idles."""
    allowed, others = f.stack(CPU_SET_BYTES), f.stack(CPU_SET_BYTES)
    f.ret_if((cpu < 0) | (cpu >= 8 * CPU_SET_BYTES) | f.call("sched_getaffinity", 0, CPU_SET_BYTES, allowed).int32)
    f.call("memcpy", others, allowed, CPU_SET_BYTES)
    others[cpu >> 6] = others[cpu >> 6] & (f.word(-1) - (f.word(1) << (cpu & 63)))
    with f.when(f.call("sched_setaffinity", 0, CPU_SET_BYTES, others).int32 == 0):
        f.call("sched_setaffinity", 0, CPU_SET_BYTES, allowed)


@routine
def worker(f: Code, thread: Word) -> None:
    pool, call = the_pool(f), CallState.at(f.stack(CallState.SIZE))
    f.call("memset", call, 0, CallState.SIZE)
    with f.repeat():
        epoch = pool.epoch.get()
        if _system.HOST.moves_threads:
            with f.when(f.call("sched_getcpu").int32 == pool.cpu):
                leave_cpu(f, pool.cpu)
        with f.when(epoch & 1):
            pool.working.add(1)
            # If the job is still open after we are counted, its caller will wait for us.
            with f.when(pool.epoch.get() == epoch):
                call.root = pool.root
                run_shares(f, call, thread)
                heap.give_back_spares(f, call)
            pool.working.add(-1)
        await_change(f, epoch)


@routine
def wake(f: Code) -> None:
    pool = the_pool(f)
    _system.HOST.lock(f, pool.mutex)
    pool.asleep.swap(0)
    _system.HOST.unlock(f, pool.mutex)
    _system.HOST.wake_all(f, pool.condition)
    # If the system refuses a thread, the others take its share.
    with f.each(pool.threads, start=pool.started) as thread:
        _system.HOST.start_thread(f, worker.address(f), thread)
    pool.started = pool.threads


@routine
def run_together(f: Code, call: CallState, task: Word, env: Word, count: Word, work: Word, in_order: Word) -> Word:
    pool = the_pool(f)
    pool.task, pool.env, pool.count, pool.root = task, env, count, call.root
    # Forwards, the caller starts no task before all lower ones have started.
    pool.backwards = (pool.backwards == 0) & (in_order == 0) & (work < FORWARDS_NS)
    if _system.HOST.moves_threads:
        pool.cpu = f.call("sched_getcpu").int32
    pool.first_failure.release(count)
    with f.each(pool.threads) as share:
        next_task(pool, share).release(share_start(pool, share))
    pool.epoch.add(1)
    # Waking does not pay for one short job, but it does for a run of them.
    with f.when(pool.asleep.get()), f.when((work > WAKE_NS) | (now(f) - pool.last_job < SPIN_NS)):
        wake(f)
    run_shares(f, call, 0)
    pool.epoch.add(1)
    with f.repeat(pool.working.get) as spins, f.when(relax(f, spins)):
        poll(f, call)
    with f.when(pool.asleep.get()):
        pool.last_job = now(f)
    status = Variable(f, abi.OK)
    with f.when(pool.first_failure.get() < count):
        status.set(pool.status)
        f.call("memcpy", call.details, pool.details, abi.DETAILS * BYTES)
    pool.busy.release(0)
    return status_of(f, Root.at(call.root), status.get())


@routine
def parallel(f: Code, call: CallState, task: Word, env: Word, count: Word, work: Word, in_order: Word) -> Word:
    pool = the_pool(f)
    with f.when(work > LONG_NS):
        release_gil(f, call)
    with f.when((count > 1) & (work > SHARE_NS) & (pool.threads > 1)), f.when(pool.busy.swap(1) == 0):
        f.ret(run_together(f, call, task, env, count, work, in_order))
    with f.each(count) as k:
        status = f.call(task, call, env, k)
        f.ret_if(status, status)
    return f.word(abi.OK)


@routine
def threads(f: Code) -> Word:
    return the_pool(f).threads


@routine
def reset(f: Code, threads: Word, main_thread: Word) -> None:
    pool = the_pool(f)
    f.call("memset", pool, 0, Pool.SIZE)
    _system.HOST.initialise(f, pool.mutex, pool.condition)
    pool.threads, pool.started = threads, 1
    pool.asleep.release(1)
    Process.at(f.static(Process)).main_thread = main_thread


@routine
def before_fork(f: Code) -> None:
    acquire(f, heap.the_heap(f).lock)


@routine
def after_fork(f: Code) -> None:
    heap.the_heap(f).lock.release(0)


@routine
def after_fork_in_child(f: Code) -> None:
    """Only the forking thread is left."""
    after_fork(f)
    reset(f, the_pool(f).threads, _system.HOST.thread_id(f))


@routine
def start(f: Code, threads: Word, main_thread: Word) -> None:
    reset(f, threads, main_thread)
    _system.HOST.on_native_fork(f, before_fork.address(f), after_fork.address(f), after_fork_in_child.address(f))
