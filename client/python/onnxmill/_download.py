"""Receives a job's output, trusting nothing that the server says."""

import contextlib
import errno
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import google_crc32c

from onnxmill._errors import broken_protocol, error, file_errors, quote
from onnxmill._inputs import InputFile
from onnxmill._neighbours import check_spares_neighbours
from onnxmill._outputs import of_variant
from onnxmill._staging import commit
from onnxmill.v1 import job_pb2, transfer_pb2
from onnxmill.v1.service_pb2 import Start

_MAX_FILES = 1_000_000
_MAX_MODEL_BYTES = (1 << 31) - 1


class Destination:
    """The files that a job may write."""

    def __init__(
        self, model: Path, start: Start, inputs: Sequence[InputFile], max_bytes: int
    ) -> None:
        self.max_bytes = max_bytes
        self._model = model
        self._inputs = {file.identity for file in inputs}
        self._results = [
            start.output,
            *(of_variant(start.output, it.name) for it in start.variants),
        ]
        self.result_count = len(self._results)
        data = []
        for settings in self._results:
            # The job's own result may replace the model file: that is a conversion in place.
            kept = inputs[1:] if settings is self._results[0] else inputs
            _check_not_among(model.parent / settings.base_name, {it.identity for it in kept})
            layout = settings.external_data
            if layout == job_pb2.EXTERNAL_DATA_ALWAYS or (
                layout == job_pb2.EXTERNAL_DATA_AUTO and len(inputs) > 1
            ):
                _check_not_among(model.parent / settings.data_name, self._inputs)
                data.append(model.parent / settings.data_name)
        check_spares_neighbours([model.parent / it.base_name for it in self._results], data)

    def path_of(self, result: int, index: int, file: job_pb2.File) -> Path:
        """Where file number `index` of a result goes, if it is one that was asked for."""
        if result >= len(self._results):
            raise broken_protocol("it offers more models than were asked for")
        settings = self._results[result]
        if index == 0:
            if file.role != job_pb2.FILE_ROLE_MODEL or file.size > _MAX_MODEL_BYTES:
                raise broken_protocol("its list of files does not begin with a readable model")
            return self._model.parent / settings.base_name
        name = settings.data_name + (f"_{index - 1}" if index > 1 else "")
        if (
            file.name != name
            or settings.external_data == job_pb2.EXTERNAL_DATA_NEVER
            or index > (_MAX_FILES if settings.max_data_file_bytes else 1)
        ):
            raise broken_protocol(f"it offers {quote(file.name)}, which was not asked for")
        path = self._model.parent / name
        _check_not_among(path, self._inputs)
        return path


class Download(contextlib.AbstractContextManager["Download"]):
    """Writes one call's files into `folder`, with one open at a time."""

    def __init__(self, destination: Destination, folder: Path) -> None:
        self._destination = destination
        self._folder = folder
        self._targets: list[Path] = []
        self._sizes: list[int] = []
        self._models: list[int] = []  # Their places in those lists.
        self._is_listed = False
        self._index = self._offset = 0
        self._file: BinaryIO | None = None
        self.bytes_done = self.bytes_total = 0

    def __exit__(self, *failure: object) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # The job has failed already.
                self._file.close()

    def add_files(self, part: transfer_pb2.FileList) -> None:
        if self._is_listed:
            raise broken_protocol("it sent a second list of files")
        for file in part.files:
            if not self._models or file.role == job_pb2.FILE_ROLE_MODEL:
                self._models.append(len(self._targets))
            place = len(self._models) - 1, len(self._targets) - self._models[-1]
            self._targets.append(self._destination.path_of(*place, file))
            self._sizes.append(file.size)
            self.bytes_total += file.size
        if self.bytes_total > self._destination.max_bytes:
            raise error(
                "LIMIT_EXCEEDED",
                f"the server wants to send more than {self._destination.max_bytes} bytes.\n"
                "If that is to be expected, raise max_download_bytes.",
            )
        self._is_listed = not part.more
        if self._is_listed:
            self._open_next()

    def add_chunk(self, chunk: transfer_pb2.Chunk) -> None:
        data = chunk.data
        if (
            not self._file
            or (chunk.file, chunk.offset) != (self._index, self._offset)
            or len(data) > self._sizes[self._index] - self._offset
        ):
            raise broken_protocol("a chunk is out of order, or beyond its file")
        if not chunk.HasField("crc32c"):
            raise broken_protocol("a chunk has no checksum")
        target = self._targets[self._index]
        if google_crc32c.value(data) != chunk.crc32c:
            raise error(
                "CHECKSUM_MISMATCH",
                f"the chunk at offset {chunk.offset} of {quote(target.name)} does not match its "
                "CRC32C checksum.\nIt was damaged on the way: try again.",
            )
        with file_errors("write", target):
            self._file.write(data)
        self._offset += len(data)
        self.bytes_done += len(data)
        self._open_next()

    def results(self) -> list[list[tuple[Path, Path]]]:
        """For each result, where its files are and where they go. The model comes first."""
        if len(self._models) < self._destination.result_count or self._index < len(self._targets):
            raise broken_protocol("it ended before the output was complete")
        files = [(self._folder / str(i), target) for i, target in enumerate(self._targets)]
        return [files[a:b] for a, b in itertools.pairwise([*self._models, len(files)])]

    def commit(self) -> None:
        results = self.results()
        moves = [files[0] for files in results] + [it for files in results for it in files[1:]]
        targets = [target for _, target in moves]
        check_spares_neighbours(targets[: len(results)], targets[len(results) :])
        commit([staged for staged, _ in moves], targets)

    def _open_next(self) -> None:
        """Moves past complete files, up to the first that lacks bytes."""
        while self._index < len(self._targets):
            with file_errors("write", self._targets[self._index]):
                self._file = self._file or (self._folder / str(self._index)).open("wb")
                if self._offset < self._sizes[self._index]:
                    return
                self._file.close()
            self._file, self._index, self._offset = None, self._index + 1, 0


def _check_not_among(target: Path, identities: set[tuple[int, int]]) -> None:
    try:
        status = target.stat()
    except OSError as failure:
        if failure.errno == errno.ENAMETOOLONG:
            raise error(
                "BAD_PATH",
                f"the name {quote(target.name)} is too long.\nGive a shorter one, or data_name.",
            ) from None
        return
    if (status.st_dev, status.st_ino) in identities:
        raise error(
            "BAD_PATH",
            f"the output would overwrite {quote(target)}, which the input needs.\n"
            "Write to another name or folder, or give data_name.",
        )
