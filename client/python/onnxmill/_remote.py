"""Runs a job on a server, in Python alone."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import grpc
from google.protobuf.message import DecodeError

from onnxmill._connection import Connection
from onnxmill._download import Destination, Download
from onnxmill._errors import Error, broken_protocol, file_errors
from onnxmill._exchange import Exchange
from onnxmill._inputs import InputFile, find_inputs
from onnxmill._job import Job, Result, Server
from onnxmill._retry import with_retries
from onnxmill._samples import find_samples
from onnxmill._staging import staging_folder
from onnxmill._verification import check_verdict
from onnxmill.v1 import job_pb2
from onnxmill.v1.capabilities_pb2 import Capabilities
from onnxmill.v1.inspection_pb2 import Inspection
from onnxmill.v1.report_pb2 import Report
from onnxmill.v1.service_pb2 import GetCapabilitiesRequest

# Many times what a model with a million tensors needs.
_MAX_REPORT_BYTES = 256 << 20


def capabilities(server: Server, timeout: float | None) -> Capabilities:
    def call(connection: Connection) -> Capabilities:
        request = GetCapabilitiesRequest()
        try:
            response = connection.stub.GetCapabilities(request, **connection.call_options)
        except grpc.RpcError as failure:
            raise connection.explain(failure) from None
        found: Capabilities = response.capabilities
        return found

    return with_retries(call, server.access, server.retries, timeout)


def run(job: Job, server: Server) -> Result:
    task = job.start.task
    inputs = find_inputs(Path(job.source), may_lack_data=task == job_pb2.TASK_INSPECT)
    samples, warnings = find_samples(map(Path, job.samples))
    other = find_inputs(Path(job.target)) if task == job_pb2.TASK_COMPARE else []
    for file in other:
        is_model = file is other[0]
        file.message.role = (
            job_pb2.FILE_ROLE_OTHER_MODEL if is_model else job_pb2.FILE_ROLE_OTHER_DATA
        )
    uploads = inputs + other + samples

    def examine(connection: Connection) -> Result:
        result = _exchange(connection, job, uploads, None)
        for file in uploads:
            file.check_unchanged()
        for warning in warnings:
            result.report.verification.warnings.append(warning)
        return result

    if task != job_pb2.TASK_UNSPECIFIED:
        return with_retries(examine, server.access, server.retries, job.timeout)

    usual_limit = 16 * sum(file.message.size for file in inputs) + (4 << 30)
    limit = server.max_download_bytes or usual_limit
    destination = Destination(Path(job.target), job.start, inputs, limit)

    def convert(connection: Connection) -> Result:
        with staging_folder(Path(job.target)) as folder, Download(destination, folder) as download:
            result = _exchange(connection, job, uploads, download)
            if job.checksums:
                _add_checksums(result.report, inputs, samples, download)
            for file in uploads:
                file.check_unchanged()
            download.commit()
            result.report.warnings.extend(warnings)
            return result

    return with_retries(convert, server.access, server.retries, job.timeout)


def _exchange(
    connection: Connection, job: Job, uploads: Sequence[InputFile], download: Download | None
) -> Result:
    start, result = job.start, Result(Report(), Inspection())
    report = result.report
    try:
        with Exchange(connection, start, uploads) as exchange:
            _receive(exchange, job, download, result)
        if not report.ListFields() or (download and not report.ok):
            raise broken_protocol("it ended without a report")
        if len(report.variants) != len(start.variants):
            raise broken_protocol("its report has other variants than were asked for")
        if download and start.HasField("verify"):
            for each in [report, *report.variants]:
                check_verdict(each, start.verify)
    except Error as failure:
        start.scratch_bytes = max(start.scratch_bytes, connection.scratch_bytes)
        if report.HasField("verification"):
            report.ok = False
            failure.report = report
        raise
    report.sent_bytes = sum(file.message.size for file in uploads)
    report.received_bytes = download.bytes_done if download else 0
    return result


def _receive(exchange: Exchange, job: Job, download: Download | None, result: Result) -> None:
    report_bytes, inspection = 0, bytearray()
    for response in exchange:
        match response.WhichOneof("step"):
            case "progress":
                job.on_progress(response.progress)
            case "files" if download:
                if not exchange.is_uploaded:
                    raise broken_protocol("it sent an output before it had the input")
                download.add_files(response.files)
            case "chunk" if download:
                download.add_chunk(response.chunk)
                done, total = download.bytes_done, download.bytes_total
                stage = job_pb2.STAGE_DOWNLOADING
                job.on_progress(job_pb2.Progress(stage=stage, bytes_done=done, bytes_total=total))
            case "report":
                report_bytes += response.report.ByteSize()
                _add_part(response.report, result.report)
            case "inspection":
                inspection += response.inspection
        if report_bytes + len(inspection) > _MAX_REPORT_BYTES:
            raise broken_protocol("its report does not end")
    try:
        result.inspection.ParseFromString(bytes(inspection))
    except DecodeError:
        raise broken_protocol("its inspection cannot be read") from None


def _add_part(part: Report, report: Report) -> None:
    if not part.variant:
        report.MergeFrom(part)
    elif report.variants and report.variants[-1].variant == part.variant:
        report.variants[-1].MergeFrom(part)
    else:
        report.variants.append(part)


def _add_checksums(
    report: Report, inputs: Sequence[InputFile], samples: Sequence[InputFile], download: Download
) -> None:
    report.input.sha256.update({it.message.name: _sha256(it.path) for it in inputs})
    report.samples_sha256.update({it.message.name: _sha256(it.path) for it in samples})
    for result, files in zip([report, *report.variants], download.results(), strict=True):
        result.output.sha256.update({target.name: _sha256(staged) for staged, target in files})


def _sha256(path: Path) -> str:
    with file_errors("read", path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
