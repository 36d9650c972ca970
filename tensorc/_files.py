"""Writing a file so that a failure loses nothing."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Like `open(path, "wb")`, but an earlier file survives unless the new one is complete."""
    try:
        earlier = os.stat(path) if os.path.exists(path) else None
        is_stream = earlier is not None and not stat.S_ISREG(earlier.st_mode)  # a pipe or a device has nothing to lose
        with open(path, "wb") if is_stream else _beside(Path(os.path.realpath(path)), earlier) as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


@contextlib.contextmanager
def _beside(target: Path, earlier: os.stat_result | None) -> Iterator[BinaryIO]:
    if earlier and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    partial = target.with_name(f".tensorc-{secrets.token_hex(8)}.partial")
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if earlier else 0o666)
    try:
        with open(descriptor, "wb") as file:
            if earlier:
                _copy_permissions(target, earlier, partial)
            yield file
            file.flush()
            os.fsync(descriptor)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(target: Path, earlier: os.stat_result, partial: Path) -> None:
    for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.chown(partial, owner, group)
    if partial.stat().st_gid == earlier.st_gid:
        shutil.copystat(target, partial)  # with any access control list
    else:  # what one group was allowed is not for another
        partial.chmod(stat.S_IMODE(earlier.st_mode) & ~stat.S_IRWXG)
