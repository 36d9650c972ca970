"""Runs a function in another process, so that a crash or a hang fails one test and no more.

Starting the compiler costs more than most tests, so a worker is kept until a call fails or needs another environment.
"""

import atexit
import contextlib
import functools
import gc
import multiprocessing.util
import os
import pickle
import signal
import traceback

# A fork of the test runner would inherit its threads and its compiled code. The fork server has neither, and it pays
# once for the slow imports.
CAN_FORK = hasattr(os, "fork")
CLEAN = multiprocessing.get_context("forkserver" if CAN_FORK else "spawn")
if CAN_FORK:
    CLEAN.set_forkserver_preload(["numpy", "numpy.random", "networkx", "llvmlite.binding"])
# Nothing remembers these from one call to the next.
READ_AT_EACH_USE = ("PYTEST_CURRENT_TEST", "TENSORC_CACHE_DIR")

_idle = {}  # at most one worker, by its environment


class ChildFailed(AssertionError):
    """The function raised, crashed or ran out of time."""


def run_isolated(fn, *args, env=None, timeout=60, fresh=False):
    """Call the importable `fn` in a process that had `env` added to its environment before it imported tensorc.

    With `fresh`, that process makes no other call.
    """
    environment = os.environ | (env or {})
    key = frozenset(item for item in environment.items() if item[0] not in READ_AT_EACH_USE)
    worker = (not fresh and _idle.pop(key, None)) or Child(CLEAN, functools.partial(serve, fresh))
    try:
        worker.pipe.send((environment, pickle.dumps(functools.partial(fn, *args))))
        worker.wait(timeout)
    except BaseException:
        worker.end()
        raise
    if fresh:
        worker.end()
    else:
        end_idle_worker()
        _idle[key] = worker


@atexit.register  # after multiprocessing's own hook, and so run before that waits for the children
def end_idle_worker():
    while _idle:
        _idle.popitem()[1].end()


def run_in_fork(fn, *args):
    """Call `fn` in a fork of this process."""
    child = Child(multiprocessing.get_context("fork"), lambda pipe: report_to(pipe, lambda: fn(*args)))
    try:
        child.wait(timeout=None)
    finally:
        child.end()


def settle_garbage():
    """For a process that runs hundreds of tests, before each. What a test leaves, such as modules, stays for good."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(3000, 100, 100)


def with_stack_room(call):
    """CPython keeps frames in chunks of 16 kB, and maps and unmaps one whenever a call crosses the end of the last.

    A compiler does that all the time. This frame claims just over half of a chunk of 1 MB, and leaves it the rest.
    """
    return call()


with_stack_room.__code__ = with_stack_room.__code__.replace(co_stacksize=1 << 16)


def serve(fresh, pipe):
    if CAN_FORK:
        os.setpgid(0, 0)  # so that a timeout ends this process's own forks too
    with contextlib.suppress(EOFError):
        while True:
            if not fresh:
                settle_garbage()
            environment, call = pipe.recv()
            os.environ.clear()
            os.environ.update(environment)
            report_to(pipe, lambda: pickle.loads(call)())  # loading imports its module, which may import tensorc


def report_to(pipe, call):
    try:
        with_stack_room(call)
    except Exception:
        pipe.send(traceback.format_exc())
    else:
        pipe.send(None)


class Child:
    """A process that runs `main(pipe)`, and answers each request with a traceback or None."""

    def __init__(self, context, main):
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=main, args=(theirs,))
        self.process.start()
        theirs.close()

    def wait(self, timeout):
        try:
            failure = self.pipe.recv() if self.pipe.poll(timeout) else f"no answer in {timeout:g} s"
        except (EOFError, ConnectionError):
            self.process.join()
            code = self.process.exitcode
            failure = f"the process died: {signal.Signals(-code).name if code < 0 else f'exit status {code}'}"
        if failure:
            raise ChildFailed(failure)

    def end(self):
        if self.process.is_alive():
            if CAN_FORK:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
        self.process.join()
        self.pipe.close()
