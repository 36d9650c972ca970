"""Runs a case: its argument sets in order on one compiled function, then again with new random data."""

import contextlib
import ctypes
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

from tests.conformance.cases import CASES
from tests.conformance.inputs import reseed
from tests.conformance.isolate import run_in_fork, run_isolated
from tools.oracle.calls import Call, assert_same_call
from tools.oracle.compare import Mismatch, assert_same

THREADS = 4
LEAK_ROUNDS, LEAK_LIMIT = 200, 100 << 20


def run_case(check, name, env, timeout=60):
    """A case with a mode gets a new process: first calls race through the imports, and peak memory never falls."""
    run_isolated(check, name, env=env, timeout=timeout, fresh=CASES[name].mode is not None)


def check_with_tensorc(name):
    import tensorc  # not before this process has set its environment

    warnings.simplefilter("ignore")
    check_case(CASES[name], tensorc.compile)


def check_case(case, compile):
    session = Session(case, compile(case.fn))
    if case.mode == "threads":
        session.call_from_threads()
    session.call_each_set(0)
    if case.mode != "huge":
        session.call_each_set(1)  # warm caches meet new data
    if case.mode == "fork":
        run_in_fork(session.call_each_set, 2)
    if case.mode == "leak":
        session.check_for_leaks()
    session.check_earlier_results()


class Session:
    """The calls made to one compiled function."""

    def __init__(self, case, compiled):
        self.case, self.compiled = case, compiled
        self.results = []

    def prepare(self, index, seed):
        reseed(seed)
        made = self.case.sets[index]()
        return Call(tuple(made), getattr(made, "kwargs", {}), watch_arguments=self.case.mode != "huge")

    def oracle(self, index, seed):
        want = self.prepare(index, seed).run(self.case.fn)
        marked_bad = getattr(self.case.sets[index], "raises", False)
        assert (want.error is not None) == marked_bad, f"faulty case: on set {index} NumPy's error is {want.error!r}"
        return want

    def judge(self, label, got, want):
        with noting(label):
            assert_same_call(got, want, self.case.tol)
        self.results.append((label, got.result, want.result))

    def call_each_set(self, number):
        for index in range(len(self.case.sets)):
            seed = 1000 * number + index
            want = self.oracle(index, seed)
            self.judge(f"pass {number}, set {index}", self.prepare(index, seed).run(self.compiled), want)

    def call_from_threads(self):
        jobs = [(index, 10 * k + index) for k in range(8) for index in range(len(self.case.sets))]
        wants = [self.oracle(*job) for job in jobs]
        gots = [self.prepare(*job) for job in jobs]
        gate, share = threading.Barrier(THREADS), len(jobs) // THREADS

        def work(start):
            gate.wait()
            for got in gots[start : start + share]:
                got.run(self.compiled)

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(work, range(0, len(jobs), share)))
        for (index, _), got, want in zip(jobs, gots, wants):
            self.judge(f"a thread, set {index}", got, want)

    def check_for_leaks(self):
        start = peak_memory()
        for seed in range(LEAK_ROUNDS):
            for index in range(len(self.case.sets)):
                call = self.prepare(index, seed).run(self.compiled)
                call.error = None  # its traceback would keep the arguments alive
            if (grown := peak_memory() - start) > LEAK_LIMIT:
                raise Mismatch(f"memory grew by {grown >> 20} MiB in {seed + 1} rounds")

    def check_earlier_results(self):
        for label, got, want in self.results:
            assert_same(got, want, self.case.tol, f"after later calls, the result of {label}")


@contextlib.contextmanager
def noting(label):
    try:
        yield
    except Exception as error:
        error.add_note(f"in {label}")
        raise


def peak_memory():
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS, whose second word is the peak
        assert ctypes.windll.kernel32.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return counters[1]
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
