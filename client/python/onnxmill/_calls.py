"""What the functions of the package share."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from google.protobuf.message import Message

from onnxmill import _engine, _protos
from onnxmill._access import StrPath
from onnxmill._client import Client
from onnxmill._converter import Converter
from onnxmill._errors import ConversionWarning, Error, error, file_errors, printable, quote
from onnxmill._progress import progress_bar
from onnxmill._staging import temporary_folder
from onnxmill.v1 import job_pb2
from onnxmill.v1.report_pb2 import Report

# A path, an onnx.ModelProto, or the bytes of one.
Source = StrPath | Message | bytes
OnProgress = Callable[[job_pb2.Progress], object]


@contextlib.contextmanager
def page(html: StrPath | None, before: Source, after: Source) -> Iterator[Report]:
    """Writes what is put into the report that it gives, or else the report of the error."""
    report = Report()
    if html is None:
        yield report
        return
    names = [it if isinstance(it, str | os.PathLike) else "a model" for it in (before, after)]
    _engine.write_page(html, report, *names)  # A wrong path should cost no work.
    try:
        yield report
    except Error as failure:
        report = failure.report or report
        raise
    except Exception as failure:
        report.error.message = printable(repr(failure), 1000)
        raise
    finally:
        _engine.write_page(html, report, *names)


def converter_for(
    server: str | Client | None, threads: int | None = None, runtime: StrPath | None = None
) -> Converter:
    if server is None:
        return Converter(threads=threads, runtime=runtime)
    if runtime is not None:
        raise error(
            "BAD_USAGE",
            "runtime is for a job that runs here, and a server runs its own.\n"
            "Drop server, or start the server with --runtime.",
        )
    return Client(server) if isinstance(server, str) else server


@contextlib.contextmanager
def calling(on_progress: OnProgress | None) -> Iterator[OnProgress]:
    """Gives what to do with progress, and sees to it that an error has a report."""
    try:
        with contextlib.nullcontext(on_progress) if on_progress else progress_bar() as show:
            yield show
    except Error as failure:
        report = failure.report = failure.report or Report()
        report.job_id = report.job_id or failure.job_id
        report.error.code, report.error.reason = failure.code, failure.reason
        report.error.message = failure.message
        raise


def model_folder() -> contextlib.AbstractContextManager[Path]:
    return temporary_folder(Path(tempfile.gettempdir()), "onnxmill-model-")


@contextlib.contextmanager
def as_file(model: Source) -> Iterator[StrPath]:
    if isinstance(model, str | os.PathLike):
        yield model
        return
    with model_folder() as folder:
        path = folder / "model.onnx"
        if isinstance(model, bytes | bytearray | memoryview):
            with file_errors("write", path):
                path.write_bytes(model)
        elif _protos.is_model(model):
            _protos.save(model, path)
        else:
            raise error(
                "BAD_USAGE",
                f"the model is of the type {type(model).__name__}.\n"
                "Give an onnx.ModelProto, its bytes or a path.",
            )
        try:
            yield path
        except Error as failure:
            if failure.reason != "MISSING_DATA_FILE" or os.fspath(folder) not in failure.message:
                raise
            raise error(
                failure.reason,
                "the model in memory keeps tensors in a data file, and does not say in which "
                "folder.\nLoad it with its external data, or give its path to onnxmill.convert.",
            ) from None


def warnings_of(report: Report) -> Iterator[str]:
    yield from report.warnings
    for variant in report.variants:
        for text in variant.warnings:
            if text not in report.warnings:
                yield f"variant {quote(variant.variant)}: {text}"


def warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(printable(text, 1100), ConversionWarning, stacklevel=3)
