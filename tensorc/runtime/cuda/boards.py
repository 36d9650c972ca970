"""Where kernels report to the host: a record of the first failure, and a mailbox in the host's own memory.

`ir/abi_cuda.py` has their layout. A call takes a board when it starts, and the next call finds it clean.
"""

from __future__ import annotations

import ctypes

import numpy as np

from ...ir import abi_cuda
from ..native.objects import memory_at
from ..native.words import BYTES, Struct
from ..native_library import immortal
from .context import Device
from .driver import Constant
from .native import Board


def new_board(device: Device) -> int:
    """The address of a `Board`, which lasts as long as the process."""
    inbox = device.get("cuMemHostAlloc", abi_cuda.MAILBOX_WORDS * BYTES, Constant.MEMHOSTALLOC_DEVICEMAP)
    board = Struct(
        Board,
        record=device.get("cuMemAlloc_v2", abi_cuda.RECORD_WORDS * BYTES),
        mailbox=device.get("cuMemHostGetDevicePointer_v2", inbox, 0),
        inbox=inbox,
        event=device.get("cuEventCreate", Constant.EVENT_DISABLE_TIMING),
    )
    _clean(device, board)
    return immortal(board).address


def take_failure(device: Device, address: int) -> list[int]:
    """The status of the check that failed, and then its details."""
    board, record = Struct(Board, at=address), np.empty(abi_cuda.RECORD_WORDS, np.uint64)
    device.download(record, board["record"])
    _clean(device, board)
    return record[1:].astype(f"u{abi_cuda.PIECE_BITS // 8}").view(np.int64).tolist()


def _clean(device: Device, board: Struct) -> None:
    device.call("cuMemsetD8Async", board["record"], 0xFF, abi_cuda.RECORD_WORDS * BYTES, device.stream)
    memory_at(board["inbox"], ctypes.c_int64, [abi_cuda.MAILBOX_WORDS])[abi_cuda.FAILED] = 0
