"""Runs a few lines of PTX as a kernel."""

import numpy as np

from tensorc.runtime import cuda

HEAD = """
.version 7.8
.target sm_70
.address_size 64
{before}
.visible .entry test({params})
{{
  .reg .pred %p<8>;
  .reg .b16 %h<8>;
  .reg .b32 %r<16>, %t, %b, %i;
  .reg .b64 %d<16>, %a<4>, %e<4>;
  mov.u32 %t, %tid.x;
  mov.u32 %b, %ctaid.x;
  mov.u32 %i, %ntid.x;
  mad.lo.u32 %i, %b, %i, %t;
"""


def source(body, itemsizes, before=""):
    """`%t` is the thread, `%b` its block and `%i` its place in the grid. `%aK` is array K, and `%eK` its item."""
    text = HEAD.format(before=before, params=", ".join(f".param .u64 p{k}" for k in range(len(itemsizes))))
    for k, size in enumerate(itemsizes):
        text += f"  ld.param.u64 %a{k}, [p{k}];\n  mad.wide.u32 %e{k}, %i, {size}, %a{k};\n"
    return f"{text}{body}\n  ret;\n}}\n"


class Unwritten:
    """An array that is allocated and not filled."""

    def __init__(self, length, dtype="u4"):
        self.array = np.empty(length, dtype)


def launch(body, *arrays, blocks=1, threads=64, before="", shared=0):
    """Gives the arrays as they are afterwards."""
    device = cuda.device()
    results = [x.array if isinstance(x, Unwritten) else x.copy() for x in arrays]
    memory = [device.allocate(result.nbytes) for result in results]
    for block, x in zip(memory, arrays):
        if not isinstance(x, Unwritten):
            device.upload(block.address, x)
    kernel = device.module(source(body, [result.itemsize for result in results], before)).kernel("test")
    kernel.launch(blocks, threads, [block.address for block in memory], shared)
    for block, result in zip(memory, results):
        device.download(result, block.address)
    return results
