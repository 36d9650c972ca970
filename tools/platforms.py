"""Runs the tests for AArch64 under QEMU, or for Windows under Wine, on an x86-64 Debian machine.

The first run fetches that platform's Python and packages into `build/`. It needs `micromamba`, and Debian's
`qemu-user`, or `wine` and `wine64`.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = "3.12"
PACKAGES = ("numpy", "scipy", "llvmlite", "networkx", "pytest", "pytest-timeout", "hypothesis", "mpmath", "tqdm")
TESTS = (
    "tests/conformance/test_cases.py", "tests/codegen/test_math.py", "tests/numpy_api/test_library_calls.py",
    "tests/runtime/test_portability.py",
)  # fmt: skip
# Windows cannot fork, and QEMU 7.2 aborts when the fork of a threaded process starts a thread.
PYTEST = ("-m", "pytest", "-m", "", "-k", "not fork", "--timeout", "900", *TESTS)
FUZZ = ("-m", "tests.fuzz", "--count", "500", "--thorough-every", "100")  # the interpreters are the same everywhere

# As the interpreter's own name, it makes child processes start under QEMU too.
UNDER_QEMU = f"""#!/bin/sh
here=$(dirname "$0")
exec qemu-aarch64 -cpu neoverse-n1 -L "$here/../../usr/aarch64-linux-gnu" -0 "$0" "$here/python{PYTHON}" "$@"
"""


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    subprocess.run(command, cwd=cwd, check=True)


def install(home: Path, subdir: str, site: str, tags: list[str], *extra: str) -> None:
    run("micromamba", "create", "-qyp", home / "python", "--platform", subdir, "-c", "conda-forge", f"python={PYTHON}")
    options = ["--quiet", "--no-compile", "--upgrade", "--only-binary=:all:", "--python-version", PYTHON]
    options += [f"--platform={tag}" for tag in tags]
    run(sys.executable, "-m", "pip", "install", *options, "--target", home / "python" / site, *PACKAGES, *extra)


def aarch64(home: Path, is_new: bool) -> list[str]:
    python = home / "python/bin/under-qemu"
    if is_new:
        tags = [f"manylinux{version}_aarch64" for version in ("_2_28", "_2_27", "2014")]
        install(home, "linux-aarch64", f"lib/python{PYTHON}/site-packages", tags)
        run("apt-get", "download", *(f"{lib}-arm64-cross" for lib in ("libc6", "libstdc++6", "libgcc-s1")), cwd=home)
        for archive in home.glob("*.deb"):
            run("dpkg", "-x", archive, home)
        python.write_text(UNDER_QEMU)
        python.chmod(0o755)
    return [str(python)]


def windows(home: Path, is_new: bool) -> list[str]:
    os.environ.update(
        WINEPREFIX=str(home / "prefix"),
        WINEDEBUG="-all",
        WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe=;ucrtbase=n,b",  # Wine's own lacks a function that NumPy needs
        WINEPATH=f"Z:{home}/python/Library/bin".replace("/", "\\"),
        LC_ALL="C.UTF-8",  # for the accents in paths
    )
    if is_new:
        install(home, "win-64", "Lib/site-packages", ["win_amd64"], "colorama")
        (home / "python/DLLs/_wmi.pyd").unlink()  # `platform` would call a function that Wine 8 lacks
        run("wine", "winecfg", "-v", "win10")
    return ["wine", str(home / "python/python.exe")]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.platforms", description=__doc__)
    parser.add_argument("platform", choices=["aarch64", "windows"])
    parser.add_argument("args", nargs=argparse.REMAINDER, help="for that Python, in place of the tests and the fuzzer")
    options = parser.parse_args()
    set_up, emulator = (aarch64, "qemu-aarch64") if options.platform == "aarch64" else (windows, "wine")
    home = ROOT / "build" / options.platform
    is_new = not (home / "ready").exists()
    if missing := [name for name in (emulator, *["micromamba"] * is_new) if not shutil.which(name)]:
        parser.error(f"install {' and '.join(missing)} first")
    home.mkdir(parents=True, exist_ok=True)
    for name in ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE"):  # the first is slow there, the second meant for here
        os.environ.pop(name, None)
    python = set_up(home, is_new)
    (home / "ready").touch()
    runs = [options.args] if options.args else [PYTEST, FUZZ]
    return max(_relay([*python, *args]) for args in runs)


def _relay(command: list[str]) -> int:
    """Python under Wine cannot start on a terminal's or a file's descriptors, so it gets pipes."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0) as child:
        assert child.stdout
        while chunk := child.stdout.read(4096):
            os.write(1, chunk)
    return abs(child.returncode)


if __name__ == "__main__":
    sys.exit(main())
