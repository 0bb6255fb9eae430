"""Lets a model come from stdin and go to stdout, a pipe or a device, by way of a file."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from onnxmill._access import StrPath
from onnxmill._errors import error, file_errors, quote
from onnxmill._scanner import external_locations
from onnxmill._staging import kind_of, temporary_folder
from onnxmill._urls import Place, is_url, place_of

_MAX_MODEL_BYTES = (1 << 31) - 1
_MOST_LINKS = 40


def is_stream(target: StrPath) -> bool:
    """Whether it is written to in order, and never replaced."""
    if isinstance(place_of(target), str):
        return False
    if _descriptor(target, 1) is not None:
        return True
    with file_errors("write", Path(target)):
        return kind_of(Path(target)) not in (None, stat.S_IFREG, stat.S_IFDIR)


@contextlib.contextmanager
def input_file(source: StrPath) -> Iterator[Place]:
    """`source` itself, or for "-" and a descriptor a copy of what it gives."""
    if (descriptor := _descriptor(source, 0)) is None:
        yield place_of(source)
        return
    with _temporary("stdin") as copy:
        with (
            file_errors("read", Path(source)),
            _open(descriptor, "rb") as stream,
            copy.open("wb") as file,
        ):
            while block := stream.read(1 << 20):
                if file.tell() + len(block) > _MAX_MODEL_BYTES:
                    raise error(
                        "NOT_A_MODEL",
                        f"{quote(source)} has more than the 2 GiB that a model file can.",
                    )
                file.write(block)
        with copy.open("rb") as written:
            if external_locations(written, os.fspath(source)):
                raise error(
                    "MISSING_DATA_FILE",
                    f"the model on {quote(source)} keeps tensors in a data file.\n"
                    "Save both files in one folder, and name the model.",
                )
        yield copy


@contextlib.contextmanager
def output_file(target: StrPath) -> Iterator[Place]:
    """`target` itself, or for a stream a file that is sent there if the block succeeds."""
    if not is_stream(target):
        yield place_of(target) if is_url(target) else Path(target).absolute()
        return
    descriptor = _descriptor(target, 1)
    with contextlib.ExitStack() as stack:
        with file_errors("write", Path(target)):
            stream = stack.enter_context(
                _open(Path(target) if descriptor is None else descriptor, "wb")
            )
        staged = stack.enter_context(_temporary("model.onnx"))
        yield staged
        with file_errors("write", Path(target)), stream, staged.open("rb") as file:
            shutil.copyfileobj(file, stream)


def _descriptor(path: StrPath, dash: int) -> int | None:
    """The number of our own descriptor that `path` stands for, as /dev/stdout and /dev/fd/3 do."""
    if path == "-":
        return dash
    with contextlib.suppress(OSError, ValueError):
        step = Path(path).absolute()
        for _ in range(_MOST_LINKS):
            if step.name.isdecimal() and step.parent.samefile("/dev/fd"):
                return int(step.name)
            step = step.parent / step.readlink()
    return None


@contextlib.contextmanager
def _open(place: Path | int, mode: str) -> Iterator[BinaryIO]:
    with open(place, mode, closefd=isinstance(place, Path)) as stream:
        if stream.isatty():
            raise error(
                "BAD_USAGE", "a terminal cannot carry a model.\nUse a pipe, or name a file."
            )
        yield cast("BinaryIO", stream)


@contextlib.contextmanager
def _temporary(name: str) -> Iterator[Path]:
    with temporary_folder(Path(tempfile.gettempdir()), "onnxmill-pipe-") as folder:
        yield folder / name
