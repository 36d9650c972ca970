"""Runs Python in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]


def python(*args, stdin=None, **variables):
    """What it prints. It must succeed."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def script(folder, text):
    path = folder / "script.py"
    path.write_text("import numpy as np\nimport tensorc\n" + textwrap.dedent(text), encoding="utf-8")
    return path
