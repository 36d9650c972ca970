"""All that differs by operating system. Nothing else asks which one this is.

A method that takes `f` writes native code, in the notation of `runtime/native/words.py`.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import platform
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import IO, Any, TypeAlias

Code: TypeAlias = Any
Word: TypeAlias = Any
_ARCHITECTURES = {"x86_64": "x86_64", "AMD64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64", "ARM64": "aarch64"}


class Posix:
    architectures: tuple[str, ...] = ("x86_64", "aarch64")
    cuda_driver = "libcuda.so.1"
    import_prefix = ""  # of the symbol of a pointer to another library's variable, if code must go through one
    moves_threads = False  # whether native code may ask for a thread's CPU, and change it
    monotonic_clock = getattr(time, "CLOCK_MONOTONIC", 0)

    def __init__(self, machine: str) -> None:
        self.architecture = _ARCHITECTURES.get(machine, machine)

    def triple(self) -> str:
        import llvmlite.binding as llvm

        return llvm.get_process_triple()

    # Python's side

    def on_fork(self, **hooks: Callable[[], Any]) -> None:
        os.register_at_fork(**hooks)

    def cpu_count(self) -> int:
        return os.cpu_count() or 1

    def start_elsewhere(self, thread: threading.Thread) -> None:
        """Start a thread, and move it off the caller's CPU, where the system may have put it."""
        thread.start()

    def preload(self, library: str) -> None:
        """Load a shared library without the GIL, which `ctypes.CDLL` would hold. It is only a hint."""

    def processor(self) -> object:
        """What tells this CPU from others, if that can be had without loading LLVM."""
        return None

    def caches(self) -> str:
        return os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")

    def is_private(self, file: IO[bytes]) -> bool:
        info = os.fstat(file.fileno())
        return info.st_uid == os.geteuid() and not info.st_mode & 0o022

    def c_symbol(self, name: str) -> Any:
        """A function or a variable of CPython's or of the C library's."""
        return ctypes.pythonapi[name]

    def code_memory(self, size: int) -> Any:
        """A buffer of whole pages, which `make_executable` can take."""
        return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)

    def make_executable(self, address: int, size: int) -> bool:
        return not self._call("mprotect", address, size, mmap.PROT_READ | mmap.PROT_EXEC)

    def _call(self, name: str, *args: int, result: Any = ctypes.c_uint32) -> int:
        address = ctypes.cast(self.c_symbol(name), ctypes.c_void_p).value
        return ctypes.PYFUNCTYPE(result, *[ctypes.c_uint64] * len(args))(address or 0)(*args)

    # Native code

    def nanoseconds(self, f: Code) -> Word:
        timespec = f.stack(16)
        f.call("clock_gettime", self.monotonic_clock, timespec)
        return timespec[0] * 10**9 + timespec[1]

    def spin(self, f: Code) -> None:
        if self.architecture == "x86_64":
            f.writer.call("void", "llvm.x86.sse2.pause")
        else:  # `yield` takes no time on most cores
            f.writer.module.declare("llvm.aarch64.isb", "void", ["i32"])
            f.writer.effect("void", "call void @llvm.aarch64.isb(i32 15)")

    def give_way(self, f: Code) -> None:
        f.call("sched_yield")

    def sleep(self, f: Code, microseconds: int) -> None:
        f.call("usleep", microseconds)

    def thread_id(self, f: Code) -> Word:
        """As `threading.get_ident` gives it."""
        return f.call("pthread_self")

    def start_thread(self, f: Code, function: Word, argument: Word) -> None:
        f.call("pthread_create", f.stack(8), 0, function, argument)

    def on_native_fork(self, f: Code, before: Word, in_parent: Word, in_child: Word) -> None:
        f.call("pthread_atfork", before, in_parent, in_child, 0)

    def initialise(self, f: Code, mutex: Word, condition: Word) -> None:
        """Each is 128 bytes of zeros."""
        f.call("pthread_mutex_init", mutex, 0)
        f.call("pthread_cond_init", condition, 0)

    def lock(self, f: Code, mutex: Word) -> None:
        f.call("pthread_mutex_lock", mutex)

    def unlock(self, f: Code, mutex: Word) -> None:
        f.call("pthread_mutex_unlock", mutex)

    def wait(self, f: Code, condition: Word, mutex: Word) -> None:
        f.call("pthread_cond_wait", condition, mutex)

    def wake_all(self, f: Code, condition: Word) -> None:
        f.call("pthread_cond_broadcast", condition)

    def allocate(self, f: Code, size: Word, alignment: Word) -> Word:
        """Null if there is no memory."""
        out = f.stack(8)
        return f.select(f.call("posix_memalign", out, alignment, size).int32, 0, out[0])

    def deallocate(self, f: Code, address: Word) -> None:
        f.call("free", address)

    def prefer_huge_pages(self, f: Code, address: Word, size: Word) -> None:
        pass

    def is_resident(self, f: Code, page: Word) -> Word:
        """1 if that is not known."""
        return f.word(1)

    def forget_pages(self, f: Code, address: Word, size: Word) -> Word:
        """Whether these whole pages from `allocate` now take no memory, and will be zeros when they are touched."""
        return f.word(0)


class Linux(Posix):
    moves_threads = True

    def cpu_count(self) -> int:
        return len(os.sched_getaffinity(0))

    def start_elsewhere(self, thread: threading.Thread) -> None:
        """OpenBLAS's threads spin for a while after NumPy's import, so Linux takes no other CPU for idle."""
        current_cpu = self.c_symbol("sched_getcpu")  # which would have to wait for the thread's `preload`
        thread.start()
        with contextlib.suppress(OSError):  # it has ended, or there is no other CPU
            allowed = os.sched_getaffinity(number := thread.native_id or 0)
            os.sched_setaffinity(number, allowed - {current_cpu()})
            os.sched_setaffinity(number, allowed)

    def preload(self, library: str) -> None:
        ctypes.CDLL(None).dlopen(os.fsencode(library), os.RTLD_NOW)

    def processor(self) -> object:
        wanted, found = (b"vendor_id", b"cpu family", b"model", b"stepping", b"flags"), []
        try:
            with open("/proc/cpuinfo", "rb") as file:
                while line := file.readline().strip():
                    found += [line] * line.startswith(wanted)
        except OSError:
            return None
        return found if any(line.startswith(b"flags") for line in found) else None

    def c_symbol(self, name: str) -> Any:
        if name == "pthread_atfork" and hasattr(ctypes.pythonapi, "__register_atfork"):
            name = "__register_atfork"  # glibc links the usual name statically
        return ctypes.pythonapi[name]

    def prefer_huge_pages(self, f: Code, address: Word, size: Word) -> None:
        f.call("madvise", address, size, getattr(mmap, "MADV_HUGEPAGE", 14))

    def is_resident(self, f: Code, page: Word) -> Word:
        flags = f.stack(8)
        flags[0] = 1
        f.call("mincore", page, 1, flags)
        return flags[0] & 1

    def forget_pages(self, f: Code, address: Word, size: Word) -> Word:
        return f.call("madvise", address, size, getattr(mmap, "MADV_DONTNEED", 4)).int32 == 0


class MacOS(Posix):
    def caches(self) -> str:
        return os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/Library/Caches")


class Windows(Posix):
    """It gets ELF objects with its own calling convention, since llvmlite has no linker there that keeps code close."""

    architectures = ("x86_64",)
    cuda_driver = "nvcuda.dll"
    import_prefix = "__imp_"  # LLVM uses no GOT for this triple

    def triple(self) -> str:
        return "x86_64-pc-windows-msvc-elf"

    def on_fork(self, **hooks: Callable[[], Any]) -> None:
        pass

    def caches(self) -> str:
        return os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local")

    def is_private(self, file: IO[bytes]) -> bool:
        """Whether it has the owner that this process gives its files. The folder decides who else may write it."""
        import msvcrt

        owner, descriptor, length, at = ctypes.c_uint64(), ctypes.c_uint64(), ctypes.c_uint32(), ctypes.addressof
        handle, of_a_file, the_owner = msvcrt.get_osfhandle(file.fileno()), 1, 1  # type: ignore[attr-defined]
        if self._call("GetSecurityInfo", handle, of_a_file, the_owner, at(owner), 0, 0, 0, at(descriptor)):
            return False
        ours, our_token, user_and_default_owner = (ctypes.c_uint64 * 32)(), 2**64 - 4, (1, 4)
        found = any(
            self._call("GetTokenInformation", our_token, kind, at(ours), ctypes.sizeof(ours), at(length))
            and self._call("EqualSid", ours[0], owner.value)
            for kind in user_and_default_owner
        )
        self._call("LocalFree", descriptor.value)
        return found

    @functools.cached_property
    def _libraries(self) -> list[ctypes.CDLL]:
        return [ctypes.pythonapi, *map(ctypes.CDLL, ("ucrtbase", "kernel32", "ntdll", "advapi32"))]

    def c_symbol(self, name: str) -> Any:
        return next((library for library in self._libraries if hasattr(library, name)), ctypes.pythonapi)[name]

    def code_memory(self, size: int) -> Any:
        reserve_and_commit, read_write, release = 0x3000, 0x04, 0x8000
        if not (address := self._call("VirtualAlloc", 0, size, reserve_and_commit, read_write, result=ctypes.c_uint64)):
            raise MemoryError("there is no memory for compiled code")
        memory = (ctypes.c_ubyte * size).from_address(address)
        weakref.finalize(memory, self._call, "VirtualFree", address, 0, release).atexit = False
        return memory

    def make_executable(self, address: int, size: int) -> bool:
        execute_and_read, before, this_process = 0x20, ctypes.c_uint32(), 2**64 - 1
        done = self._call("VirtualProtect", address, size, execute_and_read, ctypes.addressof(before))
        self._call("FlushInstructionCache", this_process, address, size)
        return bool(done)

    def nanoseconds(self, f: Code) -> Word:
        ticks, rate = f.stack(8), f.stack(8)
        f.call("QueryPerformanceCounter", ticks)
        f.call("QueryPerformanceFrequency", rate)
        return ticks[0] // rate[0] * 10**9 + ticks[0] % rate[0] * 10**9 // rate[0]

    def give_way(self, f: Code) -> None:
        f.call("SwitchToThread")

    def sleep(self, f: Code, microseconds: int) -> None:
        f.call("Sleep", -(-microseconds // 1000))

    def thread_id(self, f: Code) -> Word:
        return f.call("GetCurrentThreadId") & 0xFFFFFFFF

    def start_thread(self, f: Code, function: Word, argument: Word) -> None:
        stack, only_reserved = 8 << 20, 0x10000  # as much as a thread gets on Linux
        with f.when(thread := f.call("CreateThread", 0, stack, function, argument, only_reserved, 0)):
            f.call("CloseHandle", thread)

    def on_native_fork(self, f: Code, before: Word, in_parent: Word, in_child: Word) -> None:
        pass

    def initialise(self, f: Code, mutex: Word, condition: Word) -> None:
        pass

    def lock(self, f: Code, mutex: Word) -> None:
        f.call("AcquireSRWLockExclusive", mutex)

    def unlock(self, f: Code, mutex: Word) -> None:
        f.call("ReleaseSRWLockExclusive", mutex)

    def wait(self, f: Code, condition: Word, mutex: Word) -> None:
        for_ever = 0xFFFFFFFF
        f.call("SleepConditionVariableSRW", condition, mutex, for_ever, 0)

    def wake_all(self, f: Code, condition: Word) -> None:
        f.call("WakeAllConditionVariable", condition)

    def allocate(self, f: Code, size: Word, alignment: Word) -> Word:
        return f.call("_aligned_malloc", size, alignment)

    def deallocate(self, f: Code, address: Word) -> None:
        f.call("_aligned_free", address)


_SYSTEMS = {"linux": Linux, "darwin": MacOS, "win32": Windows}
# On Windows, `platform` names the hardware, even where an x86-64 Python runs on an Arm.
HOST = _SYSTEMS.get(sys.platform, Posix)("AMD64" if "(AMD64)" in sys.version else platform.machine())


def require_support() -> None:
    if HOST.architecture not in HOST.architectures:
        raise RuntimeError(
            f"tensorc cannot generate code for {HOST.architecture} on {sys.platform}. "
            f"Here it needs a Python that is built for {' or '.join(HOST.architectures)}."
        )
