"""A program for the GPU, loaded, and the Python that some calls to it need.

The native entry checks arguments as it does for the CPU. If there are NumPy's arrays or another library's among them,
a `Run` copies the former to the device and back, and keeps the streams of the latter in order with ours.
"""

from __future__ import annotations

import array
import ctypes
import itertools
import marshal
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ... import abi as host_abi
from ..._llvm.target import Target
from ...ir import abi_cuda
from ...ir import signature as sig
from .. import sites, versions
from ..executable import Executable, ObjectCode
from ..native.objects import memory_at
from ..native.words import Routine, Struct
from . import boards, native
from .context import Device, is_sparse
from .exchange import Loan
from .pool import Memory, native_function
from .shadows import Pointer, owners_of

_WORDS_PER_SLOT = host_abi.SLOT // 8
_Request = ctypes.c_int64 * native.REQUEST_WORDS


class DeviceCode(NamedTuple):
    """`abi_cuda.Compiled` with its host program as object code. It can be cached."""

    host: ObjectCode
    ptx: str
    kernels: tuple[str, ...]
    constants: tuple[bytes, ...]
    uses_board: bool

    @classmethod
    def build(cls, compiled: abi_cuda.Compiled, returned: int, target: Target) -> Self:
        host = ObjectCode.build(compiled.host, returned, target)
        return cls(host, compiled.ptx, tuple(compiled.kernels), tuple(compiled.constants), compiled.uses_board)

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
        super().__init__(code.host, {r.name.replace("gpu_", ""): self.routines[r.name] for r in native.FOR_PROGRAMS})
        self.device = device
        module = device.module(code.ptx) if code.kernels else None
        self._kernels = [module.kernel(name) for name in code.kernels] if module else []
        self._constants = [device.copy_of(np.frombuffer(content, np.uint8)) for content in code.constants]
        self._tables = _table([k.handle for k in self._kernels]), _table([c.address for c in self._constants])
        kernels, constants = (table.buffer_info()[0] for table in self._tables)
        self.program = Struct(native.Program, main=self.main, kernels=kernels, constants=constants)
        self.program["gpu"], self.program["uses_board"] = device.pool.gpu.address, code.uses_board
        self.main = self.routines[native.gpu_main.name]

    def fail(self, status: int, details_address: int) -> NoReturn:
        if status == host_abi.NO_MEMORY:
            raise self.device.pool.exhausted(int(memory_at(details_address, np.int64)))
        super().fail(status, details_address)


def _slot_words(address: int, count: int) -> np.ndarray:
    return memory_at(address, np.int64, [count, _WORDS_PER_SLOT])[:, 0]


class _Staged(NamedTuple):
    """The device's copy of a NumPy array: of its elements alone, or else of all the memory that they lie within."""

    array: np.ndarray
    memory: Memory
    low: int | None  # where that memory begins
    nbytes: int

    @classmethod
    def of(cls, device: Device, array: np.ndarray) -> Self:
        if array.flags.c_contiguous or is_sparse(array):
            return cls(array, device.copy_of(array), None, array.nbytes)
        low, high = byte_bounds(array)
        return cls(array, device.copy_of(memory_at(low, np.uint8, [high - low])), low, high - low)

    @property
    def address(self) -> int:
        return self.memory.address + (0 if self.low is None else self.array.ctypes.data - self.low)

    @property
    def strides(self) -> list[int]:
        """In elements."""
        shape, itemsize = self.array.shape, self.array.itemsize
        if self.low is None:
            return [math.prod(shape[k + 1 :]) for k in range(len(shape))]
        return [stride // itemsize for stride in self.array.strides]

    def copy_back(self, device: Device) -> None:
        array = self.array
        if self.low is None:
            return device.download(array, self.memory.address)
        span = np.empty(self.nbytes, np.uint8)  # the gaps may belong to another argument
        device.download(span, self.memory.address)
        array[...] = np.ndarray(array.shape, array.dtype, span, array.ctypes.data - self.low, array.strides)


class Run:
    """What one call asks of Python."""

    __slots__ = ("_arrays", "_call", "_device", "_executable", "_hosts", "_inputs", "_loans", "_staged")

    def __init__(
        self, executable: DeviceExecutable, inputs: Sequence[sig.ArrayInput], hosts: Any, *arrays: np.ndarray
    ) -> None:
        """`arrays` are those of the `inputs`."""
        self._executable, self._device, self._hosts = executable, executable.device, hosts
        self._inputs, self._arrays, self._call = inputs, arrays, 0
        self._staged: list[tuple[_Staged, bool]] = []  # each with whether it is written
        self._loans: list[tuple[Loan, bool]] = []

    def __call__(self, call: int, site: int, slots: int) -> None:
        if site >= 0:
            return self.call_host(self._executable.host_sites[site], slots)
        words = _Request.from_address(slots)
        words[0] = _SERVICES[site](self, *words) or 0

    def _fetch(self, address: int, nbytes: int) -> np.ndarray:
        self._device.download(content := np.empty(nbytes, np.uint8), address)
        return content

    def _put(self, array: np.ndarray) -> int:
        """In a block that the program may free or return."""
        if not (address := native_function(native.gpu_alloc)(self._call, array.nbytes)):
            raise self._device.pool.exhausted(array.nbytes)
        self._device.upload(address, array)
        return address

    def call_host(self, site: host_abi.Site, slots: int) -> None:
        """`tc_host`. Arrays are copied both ways."""
        if isinstance(site, host_abi.RoutineSite):
            for address, content in sites.call_routine(site, slots, self._fetch):
                self._device.upload(address, content)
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
        for (dtype, rank), given in zip(site.results, self._hosts[site.callee](*args), strict=True):
            if (item := np.asarray(given, dtype)).ndim != rank:
                raise ValueError("a host call's result has another rank")
            if rank:
                _slot_words(slots, 1 + rank)[:] = self._put(item), *item.shape
            else:
                memory_at(slots, dtype)[()] = item
            slots += host_abi.SLOT * (1 + rank)

    # Requests. Each is given two words, whether or not it needs them.

    def begin(self, call: int, slots: int) -> None:
        self._call, params = call, _slot_words(slots, self._executable.params)
        strides: list[int] = []
        for spec, given in zip(self._inputs, self._arrays):
            if spec.on_device:
                self._loans += [(owner, spec.written) for owner in owners_of(given) if isinstance(owner, Loan)]
                continue
            staged = _Staged.of(self._device, given.transpose(spec.order) if spec.order else given)
            self._staged.append((staged, spec.written))
            params[spec.param.number] = staged.address
            strides += staged.strides if abi_cuda.has_free_strides(spec) else ()
        params[len(params) - len(strides) :] = strides
        for loan, _ in self._loans:
            loan.before_use()

    def end(self, status: int, _: int) -> None:
        """Writes stand after an error too, as they do on the CPU."""
        for loan, written in self._loans:
            loan.after_use(written)
        staged, self._staged = self._staged, []
        for copy, written in staged:
            if written and status != host_abi.OTHER_VERSION:
                copy.copy_back(self._device)

    def refused(self, status: int, _: int) -> None:
        self._device.refuse_forks()
        self._device.driver.check(status, "a launch")

    def new_board(self, *_: int) -> int:
        return boards.new_board(self._device)

    def failed(self, call: int, _: int) -> int:
        status, *details = boards.take_failure(self._device, Struct(native.GpuCall, at=call)["board"])
        memory_at(call, np.int64, [host_abi.DETAILS])[:] = details
        return status


_SERVICES: dict[int, Callable[..., int | None]] = {r.value: getattr(Run, r.name.lower()) for r in native.Request}


def _on_host(device: Device, order: Sequence[int], shadow: np.ndarray) -> np.ndarray:
    made = np.ndarray(shadow.shape, shadow.dtype, strides=shadow.strides)
    device.download(made.transpose(order), shadow.ctypes.data)
    return made


class _Table(versions.Table):
    executable: DeviceExecutable

    def __init__(self, signature: sig.Signature, executable: DeviceExecutable) -> None:
        super().__init__(signature, executable)
        self.call_state = 0  # the register of the `GpuCall`
        strides = sum(len(step.shape) for step in signature.steps if abi_cuda.has_free_strides(step))
        self.bound.update(itertools.islice(reversed(range(executable.params)), strides))

    def address(self, step: Routine) -> int:
        return self.executable.routines.get(step.name) or super().address(step)

    def host_function(self, functions: list[int]) -> int:
        executable = self.executable
        executable.program["needs_python"] = bool(executable.host_sites) or not all(a.on_device for a in self.arrays)
        known = self.constant(executable), self.constant(self.arrays), self.pack(tuple, functions)
        args = self.pack(tuple, [*known, *[self.register(spec.source) for spec in self.arrays]])
        self.call_state = self.make(native.gpu_start, executable.program.address, self.constant(Pointer))
        return self.make(native.gpu_choose_run, self.constant(Run), args, self.constant(Run(executable, (), ())))

    def make_array(self, wanted: sig.ArrayResult) -> int:
        shadow = self.make(native.gpu_make_shadow, self.call_state, *self.array_operands(wanted))
        if wanted.on_device:
            return shadow
        return self.call(_on_host, self.constant(self.executable.device), self.constant(wanted.order), shadow)


def version(signature: sig.Signature, executable: DeviceExecutable) -> versions.Version:
    return _Table(signature, executable).follow(signature)
