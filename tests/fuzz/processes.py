"""Tries seeds in other processes, so that a crash or a hang is a finding and not the end of the run."""

import faulthandler
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

CRASHED = "this seed or one of the next few crashed or hung its process"


def watched(attempt, seed):
    faulthandler.enable()
    faulthandler.dump_traceback_later(300, exit=True)
    return attempt(seed)


def in_processes(attempt, seeds, jobs, start=None):
    """Each seed with `attempt(seed)`, or with `None` if a process died."""
    while seeds:
        with ProcessPoolExecutor(jobs, multiprocessing.get_context(start)) as pool:
            try:
                for result in pool.map(functools.partial(watched, attempt), seeds):
                    yield seeds[0], result
                    seeds = seeds[1:]
            except BrokenProcessPool:
                yield seeds[0], None
                seeds = seeds[1:]
