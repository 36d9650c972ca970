"""The disk cache: one file for each entry, named by a hash of everything that decides its content.

Entries are machine code, so they are read only if they belong to this user and nobody else can write them. Any
trouble (a damaged file, a full disk, a read-only folder) is a miss.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import llvmlite
import numpy as np

from .. import _system

LIMIT = 256 << 20
SUFFIX = ".tcache"
_DIGEST = 32
_PACKAGE = Path(__file__).parents[1]
# What turns traced IR into loaded code. The work of the rest is in the traced IR already, or in no program.
_COMPILER = (
    "_deferred.py", "_driver.py", "_system.py", "abi.py", "_targets.py", "_tracebacks.py",
    "_llvm", "codegen_llvm", "codegen_ptx", "ir", "passes", "runtime"
)  # fmt: skip
# What decides the trace of a call that has a fingerprint.
TRACER = ("_fingerprint.py", "_options.py", "_reasons.py", "_versions.py", "_warm_start.py", "frontend")
_EXCEPT = ("passes/gradient", "runtime/cuda/emulator")
# Listing the folder takes longer than writing to it, so the size is checked about once for this many bytes written.
_CHECK_EVERY = LIMIT // 64


def folder() -> Path:
    if chosen := os.environ.get("TENSORC_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return Path(_system.HOST.caches(), "tensorc")


def compiler_files(paths: Iterable[str] = _COMPILER) -> Iterator[str]:
    """The files that are hashed, relative to the package."""
    for path in paths:
        if path.endswith(".py"):
            yield path
        elif path not in _EXCEPT and not path.endswith("/__pycache__") and os.path.isdir(f"{_PACKAGE}/{path}"):
            yield from compiler_files(f"{path}/{name}" for name in sorted(os.listdir(f"{_PACKAGE}/{path}")))


@functools.cache
def digest(paths: tuple[str, ...]) -> bytes:
    found = hashlib.sha256()
    for path in compiler_files(paths):
        with open(f"{_PACKAGE}/{path}", "rb", buffering=0) as file:
            found.update(file.read())
    return found.digest()


@functools.cache
def _compiler() -> bytes:
    """What tells this compiler from any other: its own source, and what it runs on."""
    around = (sys.version, sys.platform, platform.machine(), llvmlite.__version__, np.__version__)
    return repr(around).encode() + digest(_COMPILER)


def key(*parts: object) -> str:
    return hashlib.sha256(_compiler() + repr(parts).encode()).hexdigest()


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def read(name: str) -> bytes | None:
    path = folder() / (name + SUFFIX)
    try:
        with path.open("rb") as file:
            if not _system.HOST.is_private(file):
                return None
            checksum, content = file.read(_DIGEST), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        path.touch()  # eviction goes by the time of last use
    return content if checksum == _checksum(name, content) else None


def write(name: str, content: bytes) -> None:
    """Readers see all of an entry or none of it, since it gets its name only once it is complete."""
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = folder() / (os.urandom(8).hex() + SUFFIX)  # eviction removes what a killed writer leaves
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, content) + content)
            os.replace(partial, folder() / (name + SUFFIX))
        except OSError:
            os.unlink(partial)
    if int(name, 16) % _CHECK_EVERY < len(content):
        shrink(LIMIT)


def fetch(name: str, build: Callable[[], bytes]) -> bytes:
    content = read(name)
    if content is None:
        content = build()
        write(name, content)
    return content


def entries() -> dict[Path, os.stat_result]:
    found = {}
    with contextlib.suppress(OSError):
        for path in folder().glob("*" + SUFFIX):
            with contextlib.suppress(OSError):  # another process may be evicting too
                found[path] = path.stat()
    return found


def shrink(limit: int) -> int:
    """Remove the entries unused for longest until the rest fit in `limit` bytes. Gives how many went."""
    total = removed = 0
    for path, info in sorted(entries().items(), key=lambda entry: -entry[1].st_mtime_ns):
        total += info.st_size
        if total > limit or not limit:
            with contextlib.suppress(OSError):
                path.unlink()
                removed += 1
    return removed
