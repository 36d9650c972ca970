"""A program for the GPU, loaded, and the state of one call to it.

The native entry checks arguments as it does for the CPU. A `Run` then copies NumPy's arrays to the device, serves the
program's requests, copies back what it wrote, and hands out the results.
"""

from __future__ import annotations

import array
import ctypes
import marshal
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..._llvm.target import Target
from ...ir import abi as host_abi
from ...ir import abi_cuda
from ...ir import signature as sig
from .. import sites, versions
from ..executable import Executable, ObjectCode
from ..native.objects import memory_at
from . import native
from .context import Device
from .pool import Memory
from .shadows import dense_strides, shadow_at

_WORDS_PER_SLOT = host_abi.SLOT // 8
_Request = ctypes.c_int64 * native.REQUEST_WORDS


class DeviceCode(NamedTuple):
    """`abi.Compiled` with its host program as object code. It can be cached."""

    host: ObjectCode
    ptx: str
    kernels: tuple[str, ...]
    constants: tuple[bytes, ...]

    @classmethod
    def build(cls, compiled: abi_cuda.Compiled, returned: int, target: Target) -> Self:
        host = ObjectCode.build(compiled.host, returned, target)
        return cls(host, compiled.ptx, tuple(compiled.kernels), tuple(compiled.constants))

    def to_bytes(self) -> bytes:
        return marshal.dumps((self.host.to_bytes(), *self[1:]))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        host, *rest = marshal.loads(content)
        return cls(ObjectCode.from_bytes(host), *rest)


def _table(words: Sequence[int]) -> array.array[int]:
    return array.array("Q", words)


class DeviceExecutable(Executable):
    def __init__(self, code: DeviceCode, device: Device, use_cache: bool = True) -> None:
        self.routines = native.addresses(use_cache)
        super().__init__(
            code.host, {"tc_" + r.name.rpartition("_")[2]: self.routines[r.name] for r in native.FOR_PROGRAMS}
        )
        self.device = device
        module = device.module(code.ptx) if code.kernels else None
        self._kernels = [module.kernel(name) for name in code.kernels] if module else []
        self._constants = [device.copy_of(np.frombuffer(content, np.uint8)) for content in code.constants]
        self._tables = _table([k.handle for k in self._kernels]), _table([c.address for c in self._constants])
        functions = map(device.driver.address, ("cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2", "cuLaunchKernel"))
        tables = [table.buffer_info()[0] for table in self._tables]
        self.program = _table([self.main, device.context, device.stream, *functions, *tables])  # a `native.KernelTable`
        self.main = self.routines[native.gpu_main.name]

    def _fetch(self, address: int, nbytes: int) -> np.ndarray:
        self.device.download(content := np.empty(nbytes, np.uint8), address)
        return content

    def call_host(self, hosts: Sequence[Callable[..., Any]], run: Run, number: int, slots: int) -> None:
        """`tc_host`. Arrays are copied both ways."""
        if isinstance(site := self.host_sites[number], host_abi.RoutineSite):
            for address, content in sites.call_routine(site, slots, self._fetch):
                self.device.upload(address, content)
            return
        assert isinstance(site, host_abi.HostSite)
        args = []
        for dtype, rank in site.operands:
            data, *shape = _slot_words(slots, 1 + rank).tolist()
            if rank:
                content = self._fetch(data, math.prod(shape) * np.dtype(dtype).itemsize)
                args.append(np.ndarray(shape, dtype, content.data.toreadonly()))
            else:
                args.append(memory_at(slots, dtype)[()])
            slots += host_abi.SLOT * (1 + rank)
        for (dtype, rank), given in zip(site.results, hosts[site.callee](*args), strict=True):
            if (item := np.asarray(given, dtype)).ndim != rank:
                raise ValueError("a host call's result has another rank")
            if rank:
                _slot_words(slots, 1 + rank)[:] = run.own(self.device.copy_of(item)), *item.shape
            else:
                memory_at(slots, dtype)[()] = item
            slots += host_abi.SLOT * (1 + rank)


def _slot_words(address: int, count: int) -> np.ndarray:
    return memory_at(address, np.uint64, [count, _WORDS_PER_SLOT])[:, 0]


class _Staged(NamedTuple):
    """The device's copy of all the memory that a NumPy array lies within, so that its strides hold there too."""

    array: np.ndarray
    low: int
    memory: Memory

    def copy_back(self, device: Device) -> None:
        array, size = self.array, self.memory.nbytes
        if size == array.nbytes:
            return device.download(memory_at(self.low, np.uint8, [size]), self.memory.address)
        span = np.empty(size, np.uint8)  # the gaps may belong to another argument
        device.download(span, self.memory.address)
        array[...] = np.ndarray(array.shape, array.dtype, span, array.ctypes.data - self.low, array.strides)


class Run:
    """One call. It owns all the device memory that the call takes, so an error leaks nothing."""

    __slots__ = ("_arrays", "_blocks", "_device", "_executable", "_hosts", "_inputs", "_returned", "_written")

    def __init__(
        self, executable: DeviceExecutable, inputs: Sequence[sig.ArrayInput], hosts: Any, *arrays: np.ndarray
    ) -> None:
        """`arrays` are those of the `inputs`, which are on the host."""
        self._executable, self._device, self._hosts = executable, executable.device, hosts
        self._inputs, self._arrays = inputs, arrays
        self._blocks: dict[int, Memory] = {}
        self._written: list[_Staged] = []
        self._returned: list[int] = []

    def __call__(self, call: int, site: int, slots: int) -> None:
        if site >= 0:
            return self._executable.call_host(self._hosts, self, site, slots)
        words = _Request.from_address(slots)
        words[0] = _SERVICES[site](self, *words) or 0

    def own(self, memory: Memory) -> int:
        self._blocks[memory.address] = memory
        return memory.address

    def result(self, wanted: sig.ArrayResult) -> np.ndarray:
        shape = [n if isinstance(n, int) else self._returned[n.number] for n in wanted.shape]
        memory = self._blocks.pop(self._returned[wanted.value.number])
        strides = dense_strides(shape, wanted.dtype.itemsize, wanted.order)
        if wanted.on_device:
            return shadow_at(memory.address, shape, strides, wanted.dtype, memory)
        made = np.ndarray(shape, wanted.dtype, strides=strides)
        self._device.download(made.transpose(wanted.order), memory.address)
        return made

    # Requests. Each is given three words, whether or not it needs them.

    def begin(self, slots: int, *_: int) -> None:
        for spec, given in zip(self._inputs, self._arrays):
            low, high = byte_bounds(given) if given.size else (given.ctypes.data,) * 2
            memory = self._device.copy_of(memory_at(low, np.uint8, [high - low]))
            slot = ctypes.c_int64.from_address(slots + spec.param.number * host_abi.SLOT)
            slot.value += self.own(memory) - low
            if spec.written and given.size:
                self._written.append(_Staged(given, low, memory))

    def end(self, slots: int, status: int, *_: int) -> None:
        """Writes stand after an error too, as they do on the CPU."""
        executable, blocks, written = self._executable, self._blocks, self._written
        self._blocks, self._written = {}, []
        if status == host_abi.OK:
            words = ctypes.c_int64 * (executable.returned * _WORDS_PER_SLOT)
            self._returned = words.from_address(slots + executable.params * host_abi.SLOT)[::_WORDS_PER_SLOT]
            self._blocks = blocks
        if status != host_abi.OTHER_VERSION:
            for staged in written:
                staged.copy_back(self._device)

    def refused(self, status: int, *_: int) -> None:
        self._device.refuse_forks()
        self._device.driver.check(status, "a launch")

    def allocate(self, size: int, *_: int) -> int:
        return self.own(self._device.allocate(size))

    def free(self, address: int, *_: int) -> None:
        if address:
            del self._blocks[address]

    def read(self, host: int, device: int, size: int) -> None:
        if size > 0:
            self._device.driver.call("cuMemcpyDtoH_v2", host, device, size)

    def fill(self, device: int, byte: int, size: int) -> None:
        if size > 0:
            self._device.driver.call("cuMemsetD8Async", device, byte % 256, size, self._device.stream)


_SERVICES: dict[int, Callable[..., int | None]] = {r.value: getattr(Run, r.name.lower()) for r in native.Request}


class _Table(versions.Table):
    executable: DeviceExecutable

    def __init__(self, signature: sig.Signature, executable: DeviceExecutable) -> None:
        super().__init__(signature, executable)
        self.call_state = 0  # the register of the `Run`

    def host_function(self, functions: list[int]) -> int:
        on_host = [spec for spec in self.arrays if not spec.on_device]
        known = self.constant(self.executable), self.constant(on_host), self.pack(tuple, functions)
        self.call_state = self.call(Run, *known, *[self.register(spec.source) for spec in on_host])
        self.add_row(self.executable.routines[native.gpu_choose.name], self.executable.program.buffer_info()[0])
        return self.call_state

    def make_array(self, wanted: sig.ArrayResult) -> int:
        return self.call(Run.result, self.call_state, self.constant(wanted))


def version(signature: sig.Signature, executable: DeviceExecutable) -> versions.Version:
    return _Table(signature, executable).follow(signature)
