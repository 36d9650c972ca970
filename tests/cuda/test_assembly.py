"""What NVIDIA's own tools say of our PTX and of our binding."""

import ctypes
import re

import pytest

import tensorc
from benchmarks import run, spec
from benchmarks.peers import Tensorc
from tensorc.runtime.cuda import driver
from tests.cuda.assembler import ARCHITECTURES, assemble, nvidia_file

WORKLOADS = spec.load([run.WORKLOADS / f"{family}.py" for family in run.FAMILIES])
# The size of each parameter type that is no pointer.
WIDTHS = {"int": 4, "unsigned int": 4, "unsigned char": 1, "size_t": 8, "CUdevice": 4, "CUdeviceptr": 8}
WIDTHS |= dict.fromkeys(["CUresult", "CUdevice_attribute", "CUpointer_attribute", "CUjit_option"], 4)
WIDTHS |= dict.fromkeys(["CUcontext", "CUmodule", "CUfunction", "CUstream", "CUevent"], 8)


@pytest.fixture(scope="module")
def header():
    return re.sub(r"/\*.*?\*/", "", nvidia_file("cuda_runtime", "include/cuda.h").read_text(), flags=re.DOTALL)


# A sample of each family, with the tiles that are likeliest to spill.
SAMPLE = ("softmax", "scatter_add", "heat_steps", "matmul", "conv2d_grad")


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.long] * (n not in SAMPLE)) for n in WORKLOADS])
def test_benchmark_kernels_assemble_without_spills(name):
    workload = WORKLOADS[name]
    workload.fn.__globals__.update(Tensorc().names(workload))
    ptx = tensorc.compile(workload.fn).lower(*workload.inputs(spec.Data(0))).ptx("sm_75")
    assert ".entry" in ptx and ptx.count(".maxntid") == ptx.count(".entry")
    assert [assemble(ptx, arch) for arch in ("sm_75", *ARCHITECTURES)] == [0, 0, 0, 0]


def test_the_assembler_refuses_bad_text():
    with pytest.raises(AssertionError, match="error"):
        assemble(".version 7.8\n.target sm_75\n.address_size 64\n.entry k() { frobnicate; }", "sm_75")


@pytest.mark.parametrize("name", driver.SIGNATURES)
def test_signature_matches_the_header(name, header):
    bare = name.removesuffix("_v2")
    renamed = re.search(rf"#define {bare}\s+(?:__CUDA_API_PT\w+\()?(\w+)", header)
    assert (renamed[1] if renamed else bare) == name, "the header binds another version"
    declared = re.search(rf"CUresult CUDAAPI {bare}\(([^)]*)\)", header)[1]
    params = (
        [] if declared == "void" else [re.sub(r"\bconst |\w+$", "", p.strip()).strip() for p in declared.split(",")]
    )
    assert len(params) == len(driver.SIGNATURES[name])
    for theirs, ours in zip(params, driver.SIGNATURES[name]):
        assert ctypes.sizeof(ours) == (8 if "*" in theirs else WIDTHS[theirs]), theirs
        if issubclass(ours, ctypes._Pointer):
            pointee = theirs.removesuffix("*").strip()
            assert ctypes.sizeof(ours._type_) == (8 if "*" in pointee else WIDTHS[pointee]), theirs


def test_constants_match_the_header(header):
    for prefix, table in (("CUDA_ERROR_", driver.Status), ("CU_", driver.Constant)):
        for name, value in table.__members__.items():
            assert int(re.search(rf"\b{prefix}{name}[\s=]+(\d\w*)", header)[1], 0) == value, name
