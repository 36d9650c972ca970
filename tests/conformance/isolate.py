"""Runs a function in a process of its own, so that a crash or a hang fails one test and no more."""

import contextlib
import multiprocessing
import os
import signal
import traceback

# A fork of the test runner would inherit its threads and its compiled code. The fork server has neither, and it pays
# once for the slow imports.
CLEAN = multiprocessing.get_context("forkserver")
CLEAN.set_forkserver_preload(["numpy", "numpy.random", "networkx", "llvmlite.binding"])


class ChildFailed(AssertionError):
    """The function raised, crashed or ran out of time."""


def run_isolated(fn, *args, env=None, timeout=60):
    """Call the importable `fn` in a process that has not imported tensorc, with `env` added to its environment."""
    run_in_child(CLEAN, lead_group_and_call, (dict(os.environ, **env or {}), fn, args), timeout)


def run_in_fork(fn, *args):
    """Call `fn` in a fork of this process."""
    run_in_child(multiprocessing.get_context("fork"), fn, args, timeout=None)


def lead_group_and_call(environment, fn, args):
    os.setpgid(0, 0)  # so that a timeout ends this process's own forks too
    os.environ.clear()
    os.environ.update(environment)
    fn(*args)


def report_to(pipe, fn, args):
    try:
        fn(*args)
    except Exception:
        pipe.send(traceback.format_exc())
    else:
        pipe.send(None)


def run_in_child(context, fn, args, timeout):
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=report_to, args=(sender, fn, args))
    child.start()
    sender.close()
    try:
        failure = receiver.recv() if receiver.poll(timeout) else f"no answer in {timeout:g} s"
    except EOFError:
        child.join()
        code = child.exitcode
        failure = f"the process died: {signal.Signals(-code).name if code < 0 else f'exit status {code}'}"
    finally:
        receiver.close()
        if child.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.kill()
        child.join()
    if failure:
        raise ChildFailed(failure)
