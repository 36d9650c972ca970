"""What an H100 would be asked to do: enough blocks to fill it, and few waits. No kernel runs here."""

import numpy as np
import pytest

from benchmarks import run, spec
from benchmarks.peers import Tensorc
from tests.cuda.assembler import assemble
from tests.cuda.recorder import shaped

MULTIPROCESSORS = 132
WORKLOADS = spec.load([run.WORKLOADS / f"{family}.py" for family in ("fuse", "update", "nn")])
SAMPLE = ("column_stats", "sparse_adam", "ctc_forward", "matmul", "rnn_backprop")


class Shapes(spec.Data):
    def normal(self, *shape, scale=1.0, dtype="float32"):
        return shaped(*shape, dtype=dtype)

    def uniform(self, low, high, *shape, dtype="float32"):
        return shaped(*shape, dtype=dtype)


@pytest.mark.parametrize("sizes", ["pinned", "open"])
@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.long] * (n not in SAMPLE)) for n in WORKLOADS])
def test_a_workload_fills_the_device_and_waits_at_most_once(name, sizes, driver):
    workload = WORKLOADS[name]
    workload.fn.__globals__.update(Tensorc().names(workload))
    earlier = [workload.inputs(Shapes(0, 1, shift)) for shift in (1, 3)] if sizes == "open" else []
    driver.dry_run(workload.fn, *earlier, workload.inputs(Shapes(0, 10)))
    assert max(driver.blocks) >= MULTIPROCESSORS and driver.waits <= 1
    assert assemble(driver.texts[-1], "sm_90") == 0


def count(counts, items):
    for k in range(len(items)):
        counts[items[k]] += 1


def lengths(seeds):
    out = np.zeros_like(seeds)
    for i in range(len(seeds)):
        n, steps = seeds[i], 0
        while n > 1:
            n, steps = n // 2, 2 * steps + 1  # a Python int, which is checked for overflow
        out[i] = steps
    return out


# Each with the least number of blocks for its widest launch.
WORK = {
    "gram": (lambda a: a.T @ a, [shaped(1 << 20, 64)], 500),
    "long rows": (lambda x: x.sum(1), [shaped(4, 1 << 24)], 1000),
    "few columns": (lambda x: x.max(0), [shaped(1 << 24, 4)], 500),
    "scan down columns": (lambda x: x.cumsum(0), [shaped(1 << 24, 4)], 1000),
    "complex scan": (lambda x: x.cumsum(), [shaped(1 << 26, dtype="c8")], 1000),
    "modest product": (lambda a: a @ a, [shaped(1024, 1024)], 256),
    "counting": (count, [shaped(100, dtype="i8"), shaped(1 << 22, dtype="i8")], 1000),
    "checked loop": (lengths, [shaped(1 << 22, dtype="i8")], 1000),
}


@pytest.mark.parametrize("sizes", ["pinned", "open"])
@pytest.mark.parametrize(("fn", "args", "blocks"), WORK.values(), ids=WORK)
def test_ordinary_work_is_shared_out(fn, args, blocks, sizes, driver):
    earlier = [[shaped(*[n] * x.ndim, dtype=x.dtype) for x in args] for n in (40, 50)] if sizes == "open" else []
    driver.mailbox_reads = 1  # so that the host is told that all indices are in bounds
    driver.dry_run(fn, *earlier, args)
    assert max(driver.blocks) >= blocks


def test_a_large_product_of_open_size_gets_the_large_tile(driver):
    driver.dry_run(lambda a: a @ a, *[[shaped(n, n)] for n in (40, 50, 4096)])
    assert driver.blocks == [(4096 // 128) ** 2]


def test_a_total_that_a_loop_carries_stays_on_the_device(driver):
    def run_steps(x, labels):
        loss, correct = 0.0, 0
        for t in range(len(x)):
            loss += (x[t] ** 2).sum()
            correct += (x[t] > labels).sum()
        return loss, correct

    driver.dry_run(run_steps, [shaped(100, 1 << 16), shaped(1 << 16)])
    assert driver.waits == 1 and len(driver.blocks) > 100
