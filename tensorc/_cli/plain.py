"""NumPy's side of a comparison: a process of its own, in which nothing is compiled.

It imports the user's module itself, so it has its own threads, open files and state. It ends before this process
imports that module, so the two never hold the same file, lock or port at once.
"""

from __future__ import annotations

import copy
import mmap
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from . import subscripts
from .invocation import Request
from .usage import UsageError


class Reply(NamedTuple):
    outcome: dict[str, Any]
    seconds: float
    failure: str = ""

    def checked(self) -> Reply:
        """Call it once the compiled side has run, which reports the mistakes that both meet."""
        if self.failure:
            raise UsageError(f"the compiled call succeeds, but {self.failure}")
        return self


def run_plain(request: Request) -> Reply:
    variables = os.environ | {"TENSORC_DISABLE": "1", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    python = [sys.executable, "-P", *["-O"] * sys.flags.optimize, "-c", f"from {__name__} import serve; serve()"]
    with tempfile.TemporaryDirectory() as folder:
        reply = Path(folder, "reply")
        message, quiet = pickle.dumps((request, reply, sys.argv)), subprocess.DEVNULL  # both sides print the same
        status = subprocess.run(python, input=message, stdout=quiet, stderr=quiet, env=variables).returncode
        if status or not reply.exists():
            return Reply({}, 0, f"the process that runs plain NumPy ended without a result (status {status})")
        with reply.open("rb") as file:
            return pickle.load(file)


class _PrivateMap(mmap.mmap):
    """Its writes do not reach the file, which the compiled side must find as this side did."""

    def __new__(cls, fileno: int, *args: Any, **kwargs: Any) -> Any:
        shared = kwargs.get("access", mmap.ACCESS_DEFAULT) in (mmap.ACCESS_DEFAULT, mmap.ACCESS_WRITE)
        if fileno != -1 and shared and len(args) < 2 and not kwargs.keys() & {"flags", "prot"}:
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if not caller.startswith("multiprocessing"):  # whose maps are how its processes talk
                kwargs["access"] = mmap.ACCESS_COPY
        return super().__new__(cls, fileno, *args, **kwargs)


def serve() -> None:
    request, path, sys.argv = pickle.load(sys.stdin.buffer)
    mmap.mmap = _PrivateMap  # type: ignore[misc]
    subscripts.install()
    try:
        call = request.invocation()
        untouched = call.copy() if request.time and request.check else call
        reply = Reply(call.outcome(call.run()[0]) if request.check else {}, 0)
        if request.time:  # more calls may change the arrays that the first one returned
            reply = Reply(copy.deepcopy(reply.outcome), untouched.best_time())
        with path.open("wb") as file:
            pickle.dump(reply, file, protocol=5)
    except Exception as error:
        path.write_bytes(pickle.dumps(Reply({}, 0, f"plain NumPy raises {type(error).__name__}: {error}")))
