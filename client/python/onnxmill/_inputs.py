"""The files that a job sends."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from onnxmill._errors import Error, error, file_errors, printable, quote
from onnxmill._scanner import external_locations
from onnxmill.v1 import job_pb2

_CHUNK_BYTES = 1 << 20
_PATH_MAX = 4096


class InputFile:
    """A regular file, as it was when the job began."""

    def __init__(self, name: str, path: Path, role: job_pb2.FileRole) -> None:
        with file_errors("open", path):
            status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise error("BAD_PATH", f"{quote(path)} is not a regular file.\nGive a file's path.")
        self.path = path.absolute()
        self.message = job_pb2.File(name=name, size=status.st_size, role=role)
        self.identity = (status.st_dev, status.st_ino)
        self._stamp = _stamp(status)

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        """The content, with offsets."""
        with file_errors("read", self.path), self.path.open("rb") as file:
            for offset in range(0, self.message.size, _CHUNK_BYTES):
                size = min(_CHUNK_BYTES, self.message.size - offset)
                if len(data := file.read(size)) < size:
                    raise self._changed()
                yield offset, data

    def check_unchanged(self) -> None:
        try:
            if _stamp(self.path.stat()) != self._stamp:
                raise self._changed()
        except OSError as cause:
            raise self._changed() from cause

    def _changed(self) -> Error:
        return error(
            "INPUT_CHANGED",
            f"{quote(self.message.name)} changed during the conversion.\n"
            "Try again once nothing writes to it.",
        )


def find_inputs(path: Path, *, may_lack_data: bool = False) -> list[InputFile]:
    """The model, then its data files."""
    model = InputFile(printable(path.name, _PATH_MAX), path, job_pb2.FILE_ROLE_MODEL)
    with file_errors("read", path), path.open("rb") as file:
        locations = external_locations(file, str(path))

    # The Hugging Face cache links a model and its data into another folder.
    folders = [path.parent.resolve(), path.resolve().parent, *_cache_stores(path.parent)]
    inputs = [model]
    for name in dict.fromkeys(map(_normalize, locations)):
        link = path.parent / name
        with file_errors("open", link):
            try:
                real = Path(os.path.realpath(link, strict=True))
            except (FileNotFoundError, NotADirectoryError):
                if may_lack_data:
                    continue
                raise error(
                    "MISSING_DATA_FILE",
                    f"the model keeps tensors in {quote(name)}, but {quote(link)} does not exist.\n"
                    "Copy or download the data file to there.",
                ) from None
        if not any(real.is_relative_to(folder) for folder in folders):
            raise error(
                "BAD_LOCATION",
                f"the data file {quote(name)} is a link to {quote(real)}, which leaves the model's "
                "folder.\nPut the file itself beside the model.",
            )
        inputs.append(InputFile(name, real, job_pb2.FILE_ROLE_DATA))
    return inputs


def _cache_stores(folder: Path) -> list[Path]:
    """HUB/REPO/snapshots/... links to HUB/REPO/blobs, and that perhaps to the shared HUB/blobs."""
    for snapshots in (folder.resolve() / "file").parents:
        store = snapshots.parent.parent / "blobs"
        if snapshots.name == "snapshots" and os.path.lexists(store / ".huggingface-shared-blobs"):
            return [snapshots.parent / "blobs", store]
    return []


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _normalize(location: bytes) -> str:
    text = location.decode(errors="replace")
    name = posixpath.normpath(text)
    if len(location) >= _PATH_MAX or "\0" in text or text.encode() != location:
        problem = "is not a usable file name"
    elif re.search("_ORT_(NATIVE_ENDIAN_)?MEM_ADDR_", text):
        problem = "is ONNX Runtime's tag for a memory address, not a file"
    elif re.match(r"/|[A-Za-z]:[/\\]", text):
        problem = "is an absolute path"
    elif name.split("/")[0] == "..":
        problem = "leaves the model's folder"
    elif posixpath.basename(text) in ("", ".", ".."):
        problem = "names no file"
    else:
        return name
    raise error(
        "BAD_LOCATION",
        f"the external data location {quote(text)} {problem}.\n"
        "Save the model again with its data in a file beside it or in a subfolder.",
    )
