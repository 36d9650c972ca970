"""Stores each of the programs that has no file yet."""

import contextlib
import os
import pickle
from pathlib import Path

import tensorc

FOLDER = Path(__file__).parent


def record(folder):
    # As a script, so that functions are pickled by value, and by a relative name, so that no file holds a folder.
    script = {"__name__": "__main__"}
    with contextlib.chdir(FOLDER):
        exec(compile(Path("programs.py").read_text(), "programs.py", "exec"), script)
        for name, (make, _) in script["PICKLED"].items():
            if not (path := folder / f"{name}.pickle").exists():
                path.write_bytes(pickle.dumps(make()))
        for name, (fn, arguments) in script["SAVED"].items():
            if not (path := folder / f"{name}.tensorc").exists():
                tensorc.compile(fn).lower(*arguments()).save(path)
        for name, (fn, arguments) in script["TRACED"].items():
            if not (path := folder / f"{name}.tir").exists():
                path.write_text(tensorc.compile(fn).lower(*arguments()).ir("traced"))


if __name__ == "__main__":
    os.environ["TENSORC_CUDA_EMULATOR"] = "1"
    record(FOLDER)
