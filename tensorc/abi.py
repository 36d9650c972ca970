"""The agreement between generated code and the runtime library.

A program is one function, `i64 tensorc_main(ptr call, ptr slots)`. `slots` has `SLOT` bytes for each parameter and
then for each returned value: a scalar as NumPy stores it, or an array's data pointer. A returned array is a
distinct block from `tc_alloc`. The result is a status, and `k > 0` means that `Compiled.failures[k - 1]` failed.

`call` belongs to the runtime, one for each thread at work on the call, but for its first `DETAILS` i64 words, where
a failed check leaves its details, the word `SPENT`, where loops count their work since the last poll, and the word
`EPOCH`. Generated code may use these, from any thread and with or without the GIL:

    ptr  tc_alloc(ptr call, i64 bytes)
        Memory aligned to 64 bytes, or null (also if `bytes` is negative). Whatever is neither freed nor
        returned is released when the call ends. Allocating what was just freed takes a few nanoseconds.
    void tc_free(ptr call, ptr memory)
    i64  tc_zero_lazily(ptr memory, i64 bytes)
        For at least `LAZY_BYTES` from `tc_alloc`. Gives 1 if they are now zeros, or 0 if the caller must clear them.
    i64  tc_parallel(ptr call, ptr task, ptr env, i64 count, i64 work, i64 in_order)
        `i64 task(ptr call, ptr env, i64 k)` for each `k` below `count`. `work` estimates the whole, in
        nanoseconds on one thread. Gives the status and details of the lowest task that failed. With `in_order`,
        that is so even if a higher task never ends.
    i64  tc_threads()
        The size of the pool. No result may depend on it.
    i64  tc_poll(ptr call)
        Long loops call it every 0.1 to 10 ms. It clears `SPENT`, lets other Python threads run, and notices
        Ctrl-C. The caller must return any status but `OK`.
    i64  tc_call_host(ptr call, ptr table, ptr slots)
        Runs a `HostSite`, whose `table` is the symbol `site_symbol(site)`. `slots` holds each operand and then each
        result; an array takes one slot for its pointer and one for each length. The operands are dense. The runtime
        fills in the results, an array as a block from `tc_alloc`.
    i64  tc_run_batch(ptr call, ptr table, i64 site, ptr words)
        Runs a `RoutineSite`. The i64 `words` are `BATCH_HEADER`; each array's pointer; the lengths of the batch's
        axes, of which there is at least one, and of the named core axes; for each of the batch's axes, every array's
        stride in bytes; and each array's strides along its core.
    i64  tc_host(ptr call, i64 site, ptr words)
        Has Python do either, for `Compiled.host_sites[site]`. That is the GPU's way.
    i64  tc_open_stream(ptr call, ptr table, i64 generator, i64 legacy, ptr words)
        Locks the random generator that is one of the hosts, and describes it in the `words` of `STREAM`. They hold
        for as long as `EPOCH` does not change. Only the calling thread may draw. `table` is a `GeneratorSite`'s.
    i64  tc_release_gil(ptr call)
        For long work that cannot poll.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:  # the library is built from this file while the IR is being imported
    from .ir.errors import Failure

MAIN = "tensorc_main"
SLOT = 16
DETAILS = 12
SPENT, EPOCH = DETAILS, DETAILS + 1
STACK_ARRAY_BYTES = 16 << 10  # a larger array is an argument, a constant or a block from `tc_alloc`
LAZY_BYTES = 32 << 20  # from here on, glibc always gives NumPy new pages

OK = 0
NO_MEMORY = -1  # the first detail is the number of bytes, or negative if that overflowed
RAISED = -2  # a host call or a signal handler raised, and the runtime holds the exception
OTHER_VERSION = -3  # a `Guard` check failed
OVERTAKEN = -4  # a lower task has failed, so this one's work is not needed


# The numbers of arrays, of the batch's axes and of named core axes; an estimate in nanoseconds; whether threads may
# share the batch; whether to look for the flag `invalid`; and, from the runtime, whether it was raised.
BATCH_HEADER = ("arrays", "rank", "core_lengths", "work", "shared", "checked", "invalid")

# NumPy's `bitgen_t`; the numbers of a `RandomState`'s `MT19937` or a `Generator`'s `PCG64`, or else null; and the flag
# that is followed by a spare Gaussian in the one, and by a spare half of an output in the other.
STREAM = ("bits", "state", "spare")
GENERATORS_HEADER = ("parts", "locked", "twister", "pcg", "gaussian")  # the runtime's own
LAYERS = 256
# Where in an output the layer and the magnitude start, and the bits of the magnitude.
ZIGGURATS = {"standard_normal": (0, 9, 52), "standard_exponential": (3, 11, 53)}
PCG_MULTIPLIER = 0x2360ED051FC65DA4_4385DF649FCCF645


def site_symbol(site: int) -> str:
    return f"tc_site_{site}"


class RoutineSite(NamedTuple):
    """The fields of a `StridedCall` that are known before it runs."""

    routine: str
    signature: str
    dtypes: tuple[str, ...]
    written: tuple[int, ...]


class HostSite(NamedTuple):
    callee: int
    operands: tuple[tuple[str, int], ...]  # dtype and rank
    results: tuple[tuple[str, int], ...]
    lent: tuple[int, ...] = ()


class GeneratorSite(NamedTuple):
    """Its table has `GENERATORS_HEADER`, `draws.FUNCTIONS`, and a scale and a bound for each ziggurat's `LAYERS`."""


Site: TypeAlias = HostSite | RoutineSite | GeneratorSite


class Compiled(NamedTuple):
    """A program in LLVM IR, and what the runtime must know to call it."""

    llvm: str
    params: int
    failures: tuple[Failure, ...]
    host_sites: tuple[Site, ...]
    # Vector kernels are written ready for instruction selection; scalar loops gain from LLVM's own passes.
    optimise: bool
    # Whether long formulas should stay interleaved across registers, even if that spills some.
    interleave: bool = False
