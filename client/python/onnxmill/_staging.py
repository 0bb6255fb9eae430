"""Output that appears whole or not at all."""

import contextlib
import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from onnxmill._errors import error, file_errors, quote

# The command line's names, so that each clears what the other left when it was killed.
_STAGING_PREFIX = ".onnxmill-partial-"
# Appears only once its folder is locked. So a folder that has it and is not locked is abandoned.
_MARKER = ".onnxmill-temporary"
# Never cleared: after a kill, it holds the only copy of the earlier output.
_REPLACED_PREFIX = "onnxmill-replaced-"


@contextlib.contextmanager
def staging_folder(beside: Path) -> Iterator[Path]:
    """A hidden folder, from which files can be renamed to `beside` and its neighbours."""
    if not os.path.isdir(beside.parent):  # noqa: PTH112 (Path.is_dir can raise)
        raise error(
            "BAD_PATH",
            f"the output's folder {quote(beside.parent)} does not exist.\nCreate it first.",
        )
    _is_taken(beside)
    with contextlib.ExitStack() as stack:
        with file_errors("write in", beside.parent):
            for other in beside.parent.glob(f"{_STAGING_PREFIX}??????/{_MARKER}"):
                with contextlib.suppress(OSError), _locked(other.parent):
                    shutil.rmtree(other.parent)
            folder = _new_folder(beside.parent, _STAGING_PREFIX)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with contextlib.suppress(OSError):  # Some file systems have no locks.
            stack.enter_context(_locked(folder))
            (folder / _MARKER).touch()
        yield folder


def commit(staged: Sequence[Path], targets: Sequence[Path]) -> None:
    """Both lists begin with the model. It moves last, so it never stands on the wrong weights."""
    replaced = [target for target in targets if _is_taken(target)]
    with file_errors("write", targets[0]):
        # A power cut must not trade a good model for an unwritten one.
        for path in staged if replaced else []:
            with path.open("rb") as file:
                os.fsync(file.fileno())
        if len(targets) == 1:
            staged[0].replace(targets[0])
            return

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


def _is_taken(path: Path) -> bool:
    """Whether writing `path` replaces something. Only a file or a link to one may be replaced."""
    with file_errors("write", path):
        if path.exists() and not path.is_file():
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


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
