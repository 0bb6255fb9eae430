"""A job as the engine and the pure client both take it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from onnxmill._access import Access
from onnxmill._urls import Place
from onnxmill.v1.inspection_pb2 import Inspection
from onnxmill.v1.job_pb2 import Progress
from onnxmill.v1.report_pb2 import Report
from onnxmill.v1.service_pb2 import Start


@dataclass(frozen=True)
class Server:
    access: Access
    retries: int
    max_download_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class Job:
    start: Start  # Without a list of files.
    source: Place
    target: Place = Path()  # The model to write, or to compare with.
    samples: Sequence[Place] = ()
    left_out: Sequence[Place] = ()  # Of a folder that is copied.
    only: Sequence[str] = ()
    checksums: bool = False
    if_changed: bool = False
    timeout: float | None = None
    threads: int = 0
    runtime: Path | None = None
    on_progress: Callable[[Progress], object] = lambda _: None


@dataclass(frozen=True)
class Result:
    report: Report
    inspection: Inspection
