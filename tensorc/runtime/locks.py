"""One thread at a time compiles, or imports a part of tensorc, and `fork` waits for it.

A child would otherwise inherit LLVM's locks, or those of a half-imported module, without their holder.
"""

import logging  # noqa: F401  (later hooks run first, and a thread that compiles may need the lock that logging's takes)
import threading

from .. import _system

COMPILING = threading.RLock()

_system.HOST.on_fork(before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release)
