"""The disk cache saves work, and nothing that happens to it changes an answer."""

import ast
import functools
import gc
import importlib.util
import os
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorc
from tensorc import nn, passes
from tensorc.runtime import cache
from tensorc.runtime.native_library import library
from tests.scripts import python, script

PACKAGE = Path(tensorc.__file__).parent
X = np.arange(5.0)
OFFSET = 1


def shift(x):
    return x[np.argmax(x) + OFFSET - 2] + x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    library()
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=["traced", "warm start"])
def compiles(folder, monkeypatch, request):
    """Calls `shift`, freshly decorated, and tells whether the passes ran."""
    runs, run = [], passes.run
    monkeypatch.setattr(passes, "run", lambda traced, **options: runs.append(traced) or run(traced, **options))

    def call(**options):
        runs.clear()
        f = tensorc.compile(functools.partial(shift) if request.param == "traced" else shift, **options)
        np.testing.assert_array_equal(f(X), shift(X))
        assert f.compilations == 1
        return bool(runs)

    return call


def test_a_hit_skips_the_compiler_and_keeps_the_errors(compiles, monkeypatch):
    assert [compiles(), compiles()] == [True, False]
    monkeypatch.setitem(globals(), "OFFSET", 7)
    for _ in range(2):
        with pytest.raises(IndexError, match=r"index 9 (.|\n)*test_cache.py"):
            tensorc.compile(shift)(X)


def test_whatever_changes_the_code_is_in_the_key(compiles, monkeypatch):
    assert compiles() and compiles(fastmath=True)
    monkeypatch.setitem(globals(), "OFFSET", 0)
    assert compiles()
    monkeypatch.setenv("TENSORC_CPU", "x86-64")
    assert compiles()
    monkeypatch.setattr(cache, "_compiler", lambda: b"another release")
    assert compiles() and not compiles()


def modules_imported_by(path):
    package = ".".join(("tensorc", *Path(path).parent.parts))
    for node in ast.walk(ast.parse((PACKAGE / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (
                f"{origin}.{alias.name}" if file_of(f"{origin}.{alias.name}") else origin for alias in node.names
            )


def file_of(module):
    top, _, path = module.replace(".", "/").partition("/")
    files = (f"{path}.py", f"{path}/__init__.py".lstrip("/")) if top == "tensorc" else ()
    return next((file for file in files if (PACKAGE / file).is_file()), None)


def test_the_hashed_files_import_no_others_that_shape_the_code():
    hashed = set(cache.compiler_files())
    imported = {file_of(name) for path in hashed if path.endswith(".py") for name in modules_imported_by(path)}
    outside = {path for path in imported - hashed if path and not path.startswith("frontend/")}  # it makes the IR
    assert outside == {
        "_options.py",  # their values are in the key
        "runtime/cuda/emulator/__init__.py",  # it stands in for the GPU
    }


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_all_that_runs_between_traced_ir_and_machine_code_is_hashed(target, monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    ran = set()

    def watching(name, build):
        gc.disable()  # or other tests' finalizers may run here
        sys.setprofile(lambda frame, event, arg: ran.add(frame.f_code.co_filename))
        try:
            return build()
        finally:
            sys.setprofile(None)
            gc.enable()

    def loss(w):
        return nn.gelu(w @ w.T).sum()

    library()
    tensorc.compile(shift, target=target)(X)  # imports, and the device, are no part of a build
    monkeypatch.setattr(cache, "fetch", watching)
    tensorc.compile(tensorc.grad(loss), target=target)(np.ones((3, 4)))
    ours = {Path(path).relative_to(PACKAGE).as_posix() for path in ran if Path(path).is_relative_to(PACKAGE)}
    assert {"_driver.py", "passes/__init__.py", "_llvm/translation.py"} <= ours <= set(cache.compiler_files())


@pytest.mark.parametrize(("path", "counts"), [("passes/loops/fuse.py", True), ("passes/gradient/rules.py", False)])
def test_an_edit_to_the_compiler_changes_the_key(path, counts, tmp_path, monkeypatch):
    shutil.copytree(PACKAGE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    monkeypatch.setattr(cache, "_compiler", cache._compiler.__wrapped__)
    monkeypatch.setattr(cache, "digest", cache.digest.__wrapped__)
    before = cache.key("a program")
    (tmp_path / path).write_bytes((PACKAGE / path).read_bytes() + b"#")
    assert (cache.key("a program") != before) == counts


def test_it_can_be_turned_off(compiles, folder):
    assert compiles(cache=False) and not folder.exists()
    assert compiles() and compiles(cache=False)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:]])
def test_a_damaged_entry_costs_one_recompile(compiles, folder, damage):
    compiles()
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_folder_that_cannot_be_made_costs_recompiles(compiles, folder):
    folder.write_text("a file")
    assert compiles() and compiles()


def test_entries_are_private_and_others_are_not_trusted(compiles, folder):
    compiles()
    entries = list(folder.iterdir())
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *entries)] == [0o700] + [0o600] * len(entries)
    for entry in entries:
        entry.chmod(0o666)
    assert compiles()


def test_the_entries_unused_for_longest_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 3500)
    monkeypatch.setattr(cache, "_CHECK_EVERY", 1)
    a, b, c, d = map(cache.key, "abcd")
    for age, name in enumerate([a, b, c]):
        cache.write(name, bytes(1000))
        os.utime(folder / (name + cache.SUFFIX), (age, age))
    (folder / "notes.txt").write_bytes(bytes(9000))
    cache.read(a)
    cache.write(d, bytes(1000))
    assert [cache.read(name) is not None for name in (a, b, c, d)] == [True, False, True, True]
    assert cache.shrink(0) == 3 and os.listdir(folder) == ["notes.txt"]


def test_processes_share_it_and_a_warm_one_loads_no_passes(tmp_path):
    path = script(
        tmp_path,
        """
        import multiprocessing, sys

        def work(_):
            result = tensorc.compile(lambda x: x @ x)(np.arange(4.0))
            return float(result), "tensorc.codegen_llvm.emit.cpu" in sys.modules

        with multiprocessing.get_context("fork").Pool(3) as pool:
            results, compiled = zip(*pool.map(work, range(3)))
        print(set(results), any(compiled), work(0))
        """,
    )
    assert python(path, TENSORC_CACHE_DIR=tmp_path / "cache") == "{14.0} True (14.0, False)\n"
    assert len(os.listdir(tmp_path / "cache")) == 3  # the runtime library, the function's code, and its warm start
