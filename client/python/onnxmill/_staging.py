"""Output that appears whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from onnxmill._errors import error, file_errors, quote
from onnxmill._locks import held, sole_committer

# The command line's names, so that each clears what the other left when it was killed.
_STAGING_PREFIX = ".onnxmill-partial-"
# Appears only once its folder is locked. So a folder that has it and is not locked is abandoned.
_MARKER = ".onnxmill-temporary"
# Never cleared: after a kill, it holds the only copy of the earlier output.
_REPLACED_PREFIX = "onnxmill-replaced-"
_ACL = "system.posix_acl_access"


@contextlib.contextmanager
def staging_folder(beside: Path) -> Iterator[Path]:
    """A hidden folder, from which files can be renamed to `beside` and its neighbours."""
    if not os.path.isdir(beside.parent):  # noqa: PTH112 (Path.is_dir can raise)
        raise error(
            "BAD_PATH",
            f"the output's folder {quote(beside.parent)} does not exist.\nCreate it first.",
        )
    _is_taken(beside)
    with temporary_folder(beside.parent, _STAGING_PREFIX) as folder:
        _check_takes_renames(folder)
        yield folder


@contextlib.contextmanager
def temporary_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """First removes those of that prefix that killed processes left."""
    with contextlib.ExitStack() as stack:
        with file_errors("write in", parent):
            for other in parent.glob(f"{prefix}??????/{_MARKER}"):
                with contextlib.suppress(OSError):
                    with held(other.parent):
                        other.unlink()
                    shutil.rmtree(other.parent)
            folder = _new_folder(parent, prefix)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with contextlib.suppress(OSError):  # Some file systems have no locks.
            stack.enter_context(held(folder))
            (folder / _MARKER).touch()
        yield folder


def commit(staged: Sequence[Path], targets: Sequence[Path]) -> None:
    """Both lists begin with the models. They move last, so none stands on the wrong weights."""
    with file_errors("write", targets[0]):
        if _replaced(targets):
            for path, target in zip(staged, targets, strict=True):
                # A power cut must not trade a good model for an unwritten one.
                with path.open("rb") as file:
                    os.fsync(file.fileno())
                # A private model's new weights are private too.
                _take_over_access(path, target if target.exists() else targets[0])
        if len(targets) == 1:
            staged[0].replace(targets[0])
            return
        with sole_committer(targets[0].parent):
            _move_all(staged, targets)


def _move_all(staged: Sequence[Path], targets: Sequence[Path]) -> None:
    replaced = _replaced(targets)
    aside = _new_folder(targets[0].parent, _REPLACED_PREFIX)
    moves = [(old, aside / old.name) for old in replaced]
    moves += reversed(list(zip(staged, targets, strict=True)))
    begun = []
    try:
        for origin, destination in moves:
            begun.append((origin, destination))
            origin.rename(destination)
    except BaseException:  # Ctrl-C too.
        # After one failure, going on could put the old model back on new weights.
        with file_errors("bring back the earlier output from", aside):
            for origin, destination in reversed(begun):
                if not os.path.lexists(origin):
                    destination.rename(origin)
        aside.rmdir()
        raise
    shutil.rmtree(aside, ignore_errors=True)


def _check_takes_renames(folder: Path) -> None:
    with file_errors("write in", folder.parent):
        (folder / "probe").touch()
        try:
            os.rename(folder / "probe", folder / "moved")  # noqa: PTH104
        except OSError as failure:
            if failure.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise error(
                "BAD_PATH",
                f"cannot rename a file in {quote(folder.parent)}: {failure.strerror}.\n"
                "The output's file system has to rename files, which a mounted object store does "
                "not. Write to a local folder, and copy the result.",
            ) from None


def _take_over_acl(file: Path, predecessor: Path) -> bool:
    """The file may have inherited one that its predecessor lacks. Whether the two now agree."""
    if not hasattr(os, "getxattr"):  # Only Linux has these.
        return True
    acl = None
    with contextlib.suppress(OSError):
        acl = os.getxattr(predecessor, _ACL)
    try:
        if acl:
            os.setxattr(file, _ACL, acl)
        else:
            os.removexattr(file, _ACL)
    except OSError as failure:
        return not acl and failure.errno in (errno.ENODATA, errno.ENOTSUP)
    return True


def _take_over_access(file: Path, predecessor: Path) -> None:
    """As far as we may. A group or an ACL that we cannot keep gets no more than anybody does."""
    with contextlib.suppress(OSError):
        old = predecessor.stat()
        has_acl = _take_over_acl(file, predecessor)
        for owner in (-1, old.st_uid):
            with contextlib.suppress(OSError):
                os.chown(file, owner, old.st_gid)
        mode = old.st_mode & 0o777
        is_kept = has_acl and file.stat().st_gid == old.st_gid
        file.chmod(mode if is_kept else mode & (0o707 | (mode & 7) << 3))


def _replaced(targets: Sequence[Path]) -> list[Path]:
    return [target for target in targets if _is_taken(target)]


def kind_of(path: Path) -> int | None:
    """Its S_IFMT, if it exists. One look, because another job may move it away between two."""
    try:
        return stat.S_IFMT(path.stat().st_mode)
    except OSError as failure:
        if failure.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def _is_taken(path: Path) -> bool:
    """Whether writing `path` replaces something. Only a file or a link to one may be replaced."""
    with file_errors("write", path):
        if kind_of(path) not in (None, stat.S_IFREG):
            raise error(
                "BAD_PATH",
                f"the output {quote(path)} is a folder or a device.\nGive a file's name.",
            )
    return os.path.lexists(path)


def _new_folder(parent: Path, prefix: str) -> Path:
    while True:
        folder = parent / (prefix + secrets.token_hex(3))
        with contextlib.suppress(FileExistsError):
            folder.mkdir(mode=0o700)
            return folder
