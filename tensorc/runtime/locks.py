"""One thread compiles at a time, and `fork` waits for it: a child would inherit LLVM's locks without their holder."""

import os
import threading

COMPILING = threading.RLock()

os.register_at_fork(before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release)
