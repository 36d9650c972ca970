"""What differs by operating system, on this one; and the code for the others. `tools/platforms.py` runs those."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import tensorc
from tensorc import _system
from tensorc._llvm import partition, translation
from tensorc._llvm.target import AARCH64, Target
from tensorc.codegen_llvm.emit import cpu
from tensorc.codegen_llvm.schedule import recipe
from tensorc.ir.parser import parse
from tensorc.runtime import sites
from tensorc.runtime.native import library
from tests.scripts import python, script

OLDEST_X86 = Target("x86-64", "", 16, 16, fma=False)
PLATFORMS = {
    "Linux AArch64": (_system.Linux("aarch64"), "aarch64-unknown-linux-gnu", AARCH64, b"\x7fELF"),
    "Apple silicon": (_system.MacOS("arm64"), "arm64-apple-macosx14.0.0", AARCH64, b"\xcf\xfa\xed\xfe"),
    "Windows": (windows := _system.Windows("AMD64"), windows.triple(), OLDEST_X86, b"\x7fELF"),
}


def cross_compiled(fn, *specs, triple, target, assembly=False):
    loops = parse(tensorc.compile(fn).lower(*map(tensorc.spec, specs)).ir("loops"))
    compiled = cpu.generate(recipe.schedule(loops, target), target, False)
    return translation.translate(compiled.llvm, machine(triple, target), "variables", assembly)


def machine(triple, target, effort=3):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple).create_target_machine(target.cpu, target.features, effort, "pic", "small")


@pytest.mark.parametrize("name", PLATFORMS)
def test_the_runtime_and_a_program_compile_for(name, monkeypatch):
    def program(x, half):
        return np.exp(x - x.max(axis=1, keepdims=True)).sum(axis=0), np.floor(half), np.sort(x)

    system, triple, target, magic = PLATFORMS[name]
    tensorc.compile(lambda x: x + 1)(1)  # with this machine's own runtime
    monkeypatch.setattr(_system, "HOST", system)
    runtime = library.source()
    for routine in sites._ROUTINES.values():
        routine.define(runtime)
    for half in partition.split(str(runtime), ["tc_take", "tc_attempt"]):
        assert translation.translate(half, machine(triple, target, effort=0)).startswith(magic)
    assert ("pthread_create" in runtime.declarations) == (name != "Windows")
    assert ("madvise" in runtime.declarations) == name.startswith("Linux")
    assert cross_compiled(program, "f32[50, 60]", "f16[70]", triple=triple, target=target).startswith(magic)


def on_aarch64(fn, *specs):
    return cross_compiled(fn, *specs, triple=PLATFORMS["Linux AArch64"][1], target=AARCH64, assembly=True)


def test_aarch64_rounds_and_converts_by_instructions():
    text = on_aarch64(lambda x, h: (np.floor(x), np.maximum(x, 0), h + h), "f64[100]", "f16[100]")
    assert "frintm" in text and "fmax" in text and "fcvtl" in text


def test_a_product_on_aarch64_stays_in_its_registers():
    blocks = re.split(r"\n\.LBB\w+:", on_aarch64(lambda a, b: a @ b, "f32[512, 512]", "f32[512, 512]"))
    inner = max(blocks, key=lambda block: block.count("fmla")).partition("\tb.")[0]
    assert len(set(re.findall(r"fmla\s+(v\d+)", inner))) > 16 and "[sp" not in inner


def test_a_platform_that_cannot_work_says_so(monkeypatch):
    for system in (_system.Windows("ARM64"), _system.Linux("riscv64")):
        monkeypatch.setattr(_system, "HOST", system)
        with pytest.raises(RuntimeError, match=f"cannot generate code for {system.architecture}.*built for x86_64"):
            translation.machine.__wrapped__()


USER = """
    import multiprocessing, pathlib, sys

    @tensorc.compile
    def spread(x):
        return np.tanh(x @ x.T).sum(axis=1), np.maximum(0 * x[0], -0.0 * x[0])

    if __name__ == "__main__":
        x = np.random.default_rng(0).random((300, 200)) / 10
        results = [spread(x)]
        if sys.argv[1:]:
            spread.lower(x).save(path := pathlib.Path(__file__).with_name("modèle final.tensorc"))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                results += [tensorc.load(path)(x), pool.apply(spread, (x,))]
        sums, zeros = spread.__wrapped__(x)
        assert all(np.allclose(a, sums) and b.tobytes() == zeros.tobytes() for a, b in results)
        print("tensorc.codegen_llvm" in sys.modules)
"""


def test_threads_the_cache_saved_programs_and_commands_under_a_path_with_spaces_and_accents(tmp_path):
    (folder := tmp_path / "Zoë's données").mkdir()
    path, settings = script(folder, USER), {"TENSORC_CACHE_DIR": folder / "mémoire", "TENSORC_NUM_THREADS": 3}
    assert python(path, "everything", **settings) == "True\n"
    assert python(path, **settings) == "False\n"
    np.save(folder / "entrée 1.npy", np.ones((4, 3)))
    python("-m", "tensorc", "run", f"{path}:spread", folder / "entrée 1.npy", "--check", "-o", folder / "ré sultat.npz")
    np.testing.assert_allclose(np.load(folder / "ré sultat.npz")["result_0"], 4 * np.tanh(3))
