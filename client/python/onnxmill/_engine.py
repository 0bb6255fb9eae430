"""Runs a job with the `onnxmill` program that came with the package. See call.proto."""

import contextlib
import os
import socket
import struct
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from google.protobuf import json_format

from onnxmill._access import StrPath
from onnxmill._errors import Error, encoded, error, file_errors, peer_error
from onnxmill._job import Job, Result, Server
from onnxmill._retry import log_retry
from onnxmill.call.v1 import call_pb2
from onnxmill.v1.capabilities_pb2 import Capabilities
from onnxmill.v1.inspection_pb2 import Inspection
from onnxmill.v1.job_pb2 import Progress
from onnxmill.v1.report_pb2 import Report

# Only the wheel for Linux has it.
PROGRAM = Path(__file__).with_name("engine") / "bin" / "onnxmill"

_LENGTH = struct.Struct("=I")


def is_installed() -> bool:
    return PROGRAM.exists()


def capabilities() -> Capabilities:
    command = [str(require()), "passes", "--json"]
    environment = {key: it for key, it in os.environ.items() if not key.startswith("ONNXMILL_")}
    with file_errors("run", PROGRAM):
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode != 0:
        raise error("INTERNAL_ERROR", done.stderr.removeprefix("error: "))
    return json_format.Parse(done.stdout, Capabilities())


def run(job: Job, server: Server | None) -> Result:
    call = call_pb2.Call(
        start=job.start,
        input=encoded(job.source),
        output=encoded(job.target),
        samples=map(encoded, job.samples),
        only=job.only,
        left_out=map(encoded, job.left_out),
        checksums=job.checksums,
        if_changed=job.if_changed,
        timeout_seconds=job.timeout,
        server=_to_message(server) if server else None,
        threads=job.threads,
        runtime=encoded(job.runtime or ""),
    )
    return _answer(call, job.on_progress)


def write_page(path: StrPath, report: Report, before: StrPath, after: StrPath) -> None:
    page = call_pb2.Page(path=encoded(path), report=report)
    _answer(call_pb2.Call(input=encoded(before), output=encoded(after), page=page), lambda _: None)


def fetch_raw_samples(url: str, folder: Path) -> None:
    """Of arrays, it copies nothing."""
    call = call_pb2.Call(
        fetch=call_pb2.FETCH_RAW_SAMPLES, input=encoded(url), output=encoded(folder)
    )
    _answer(call, lambda _: None)


def fetch_settings(model: StrPath, preprocessor: StrPath, folder: Path) -> None:
    call = call_pb2.Call(
        fetch=call_pb2.FETCH_SETTINGS,
        input=encoded(model),
        preprocessor=encoded(preprocessor),
        output=encoded(folder),
    )
    _answer(call, lambda _: None)


def _answer(call: call_pb2.Call, on_progress: Callable[[Progress], object]) -> Result:
    inspection = Inspection()
    with _started() as (channel, child):
        _send(channel, call.SerializeToString())
        for event in _events(channel):
            match event.WhichOneof("kind"):
                case "progress":
                    on_progress(event.progress)
                    _send(channel, b"")
                case "retry":
                    log_retry(_to_error(Report(error=event.retry.error)), event.retry.seconds)
                case "inspection":
                    inspection = event.inspection
                case "report" if event.report.HasField("error"):
                    raise _to_error(event.report)
                case "report":
                    return Result(event.report, inspection)
    raise error(
        "WORKER_CRASHED",
        f"the onnxmill program ended with status {child.returncode} before the job did.\n"
        "If nothing killed it, this is a bug in onnxmill: please report it.",
    )


def require() -> Path:
    """The program."""
    if is_installed():
        return PROGRAM
    raise error(
        "BAD_USAGE",
        "this is the pure package, which has no engine to run a job here.\nInstall the wheel for "
        "Linux on x86-64 that `make wheel` leaves in build/, or give server='HOST:PORT'.",
    )


@contextlib.contextmanager
def _started() -> Iterator[tuple[socket.socket, "subprocess.Popen[bytes]"]]:
    """Leaving the block cancels the job, and waits until the program has cleared up."""
    ours, theirs = socket.socketpair()
    with ours:
        ours.settimeout(None)  # Whatever the process's default is.
        with theirs, file_errors("run", PROGRAM):
            theirs.settimeout(None)
            child = subprocess.Popen(
                [require(), "call", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for Python to handle.
            )
        with child:
            try:
                yield ours, child
            finally:
                # Closing would not do: a process that was forked meanwhile has the socket too.
                ours.shutdown(socket.SHUT_RDWR)
                child.wait()


def _send(channel: socket.socket, message: bytes) -> None:
    with contextlib.suppress(ConnectionError):  # Reading then finds that the program has ended.
        channel.sendall(_LENGTH.pack(len(message)) + message)


def _events(channel: socket.socket) -> Iterator[call_pb2.Event]:
    with channel.makefile("rb") as stream, contextlib.suppress(ConnectionError):
        while len(head := stream.read(_LENGTH.size)) == _LENGTH.size:
            (size,) = _LENGTH.unpack(head)
            if len(body := stream.read(size)) == size:
                yield call_pb2.Event.FromString(body)


def _to_message(server: Server) -> call_pb2.Server:
    access = server.access
    return call_pb2.Server(
        address=access.address,
        tls=access.uses_tls,
        tls_ca=encoded(access.ca or ""),
        tls_cert=encoded(access.certificate or ""),
        tls_key=encoded(access.key or ""),
        tls_server_name=access.server_name,
        token=os.fsencode(access.token or ""),
        token_file=encoded(access.token_file or ""),
        allow_plaintext_token=access.allow_plaintext_token,
        retries=min(server.retries, (1 << 31) - 1),
        max_download_bytes=server.max_download_bytes,
    )


def _to_error(report: Report) -> Error:
    failure = peer_error(report.error.code, report.error.reason, report.error.message)
    failure.job_id = report.job_id
    failure.report = report if report.HasField("verification") or report.model else None
    return failure
