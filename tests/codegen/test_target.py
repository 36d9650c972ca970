import llvmlite.binding as llvm
import pytest

from tensorc._llvm.target import cpu_target, host_target
from tensorc._system import HOST

pytestmark = pytest.mark.skipif(HOST.architecture != "x86_64", reason="these are names of x86 CPUs")


def test_the_default_is_this_machine(monkeypatch):
    monkeypatch.delenv("TENSORC_CPU", raising=False)
    assert host_target().cpu == llvm.get_host_cpu_name()


def test_an_older_cpu_has_narrow_vectors_and_no_fma(monkeypatch):
    monkeypatch.setenv("TENSORC_CPU", "x86-64-v2")
    target = host_target()
    assert (target.cpu, target.vector_bytes, target.registers, target.fma) == ("x86-64-v2", 16, 16, False)
    assert target.has("sse4.2")
    assert not target.has("avx")


def test_an_unknown_cpu_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv("TENSORC_CPU", "pentium-9")
    with pytest.raises(ValueError, match=r"TENSORC_CPU='pentium-9' is not a CPU.*x86-64-v2"):
        host_target()


def test_a_cpu_that_this_machine_cannot_run_is_refused(monkeypatch):
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: {"sse": True, "sse2": True, "avx2": False})
    with pytest.raises(ValueError, match=r"needs .*avx2.* which this machine lacks"):
        cpu_target.__wrapped__("x86-64-v3")
