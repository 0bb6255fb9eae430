"""The locks that jobs take in a folder that they share. The command line takes the same."""

import contextlib
import errno
import fcntl
import itertools
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from onnxmill._errors import error, quote

_GONE = (errno.ENOENT, errno.ESTALE)


@contextlib.contextmanager
def held(folder: Path) -> Iterator[None]:
    """Marks a temporary folder as in use. Raises OSError if it is already."""
    # A lock on a folder holds on one mount only, and that on a file on all.
    with _opened(folder / ".onnxmill-lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


@contextlib.contextmanager
def sole_committer(folder: Path) -> Iterator[None]:
    """Waits until no other job commits to `folder`, on any machine that mounts it."""
    path = folder / ".onnxmill-commit"
    with contextlib.ExitStack() as stack:
        for races in itertools.count():
            try:
                if _lock(stack.enter_context(_opened(path)), path):
                    break
            except OSError as failure:  # Another job has just made it, or just removed it.
                if failure.errno not in (*_GONE, errno.EACCES, errno.EEXIST) or races > 1000:
                    raise
                time.sleep(0.002)
            stack.close()
        stack.callback(path.unlink, missing_ok=True)
        yield


def _lock(descriptor: int, path: Path) -> bool:
    """False if the last holder removed the file while we waited for it."""
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, 0o666)  # For the jobs of other users.
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError as failure:
        if failure.errno in _GONE:
            return False
        raise error(
            "BAD_PATH",
            f"cannot lock {quote(path)}: {failure.strerror}.\nAn output of several files needs a "
            "file system with locks. Write to a local folder, and copy the result.",
        ) from failure
    # A mount caches which file a name stands for, but not its content from one open to the next.
    token = secrets.token_bytes(8)
    os.pwrite(descriptor, token, 0)
    os.close(os.dup(descriptor))
    return path.read_bytes() == token


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
