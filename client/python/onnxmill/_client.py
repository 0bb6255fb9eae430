"""The package's entry point."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import grpc

from onnxmill._access import Access, StrPath
from onnxmill._chain import Pass, to_messages
from onnxmill._connection import Connection
from onnxmill._download import Destination, Download
from onnxmill._errors import Error, broken_protocol, error, quote
from onnxmill._exchange import Exchange
from onnxmill._inputs import InputFile, find_inputs
from onnxmill._retry import with_retries
from onnxmill._samples import find_samples
from onnxmill._staging import staging_folder
from onnxmill._streams import input_file, is_stream, output_file
from onnxmill._verification import Verify, check_verdict, to_request
from onnxmill.v1 import job_pb2
from onnxmill.v1.capabilities_pb2 import Capabilities
from onnxmill.v1.job_pb2 import Progress
from onnxmill.v1.report_pb2 import Report
from onnxmill.v1.service_pb2 import GetCapabilitiesRequest, Start
from onnxmill.v1.verification_pb2 import Trials

_LAYOUTS = {
    "auto": job_pb2.EXTERNAL_DATA_AUTO,
    "always": job_pb2.EXTERNAL_DATA_ALWAYS,
    "never": job_pb2.EXTERNAL_DATA_NEVER,
}
# Many times what a model with a million tensors needs.
_MAX_REPORT_BYTES = 256 << 20


class Client:
    """Calls an onnxmill server.

    Each call opens a connection of its own, so that calls spread over a service's replicas. There
    is nothing to close, and threads may share a client.

    Args:
        address: HOST:PORT, or any other target that gRPC takes.
        tls: Use TLS, as any of the tls_* arguments does.
        tls_ca: The PEM file of the authority to trust, in place of grpcio's list.
        tls_cert: A PEM certificate to show, for mutual TLS.
        tls_key: Its private key.
        tls_server_name: The name in the server's certificate, if it is not the address's host.
        token: A bearer token.
        token_file: A file that holds one. It wins, and is read for each connection.
        allow_plaintext_token: Without TLS, a token is otherwise sent only to loopback.
        retries: How often a call is made again after a lost connection or a damaged chunk. A busy
            server is asked until the timeout, or for 15 minutes without one. 0 turns both off.
        max_download_bytes: The most output to take. By default 16 times the input, and 4 GiB more.
    """

    def __init__(
        self,
        address: str,
        *,
        tls: bool = False,
        tls_ca: StrPath | None = None,
        tls_cert: StrPath | None = None,
        tls_key: StrPath | None = None,
        tls_server_name: str | None = None,
        token: str | None = None,
        token_file: StrPath | None = None,
        allow_plaintext_token: bool = False,
        retries: int = 5,
        max_download_bytes: int | None = None,
    ) -> None:
        if not address.strip() or re.match("(https?|grpcs?)://", address):
            raise error(
                "BAD_USAGE",
                f"the address is HOST:PORT, such as localhost:50051, not {quote(address)}.",
            )
        if retries < 0:
            raise error("BAD_USAGE", f"retries is {retries}.\nGive 0 or more.")
        self._access = Access(
            address=address,
            uses_tls=any([tls, tls_ca, tls_cert, tls_key, tls_server_name]),
            ca=tls_ca,
            certificate=tls_cert,
            key=tls_key,
            server_name=tls_server_name,
            token=token,
            token_file=token_file,
            allow_plaintext_token=allow_plaintext_token,
        )
        self._retries = retries
        self._max_download_bytes = max_download_bytes

    def convert(
        self,
        source: StrPath,
        target: StrPath,
        passes: str | Pass | Iterable[str | Pass] = (),
        *,
        external_data: Literal["auto", "always", "never"] = "auto",
        data_name: str | None = None,
        max_data_file_bytes: int | None = None,
        verify: bool | Verify = False,
        samples: StrPath | Iterable[StrPath] = (),
        dims: Mapping[str, int] | None = None,
        seed: int = 0,
        run_memory_bytes: int | None = None,
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Report:
        """Converts a model, and blocks until the output is in place.

        The output appears whole or not at all. Ctrl-C cancels the job.

        Args:
            source: The model file, or "-" for stdin. Its data files are found from it.
            target: The model file to write. Data files go beside it. "-", which is stdout, a pipe
                and a device take a model of one file.
            passes: Each a Pass, or text such as "convert_opset(version=17)". Without any, the job
                is a checked copy.
            external_data: "auto" keeps the input's layout, and goes external past 2 GiB.
            data_name: The data file's name. The default is the target's name and ".data".
            max_data_file_bytes: Splits the data between tensors into NAME, NAME_1, and so on.
            verify: Run both models in ONNX Runtime, and write the output only if they agree.
            samples: What to verify and calibrate on: .npz or .npy files, folders of NAME.npy or
                input_N.pb files, or folders of either. Without any, inputs are made up.
            dims: The sizes of dynamic dimensions in made-up inputs, by name.
            seed: For other made-up inputs.
            run_memory_bytes: A model that needs more is run in pieces. The default is half of
                what a worker may use, up to 4 GiB.
            timeout: In seconds, for the whole job with its waits, transfers and retries.
            on_progress: Called on the caller's thread. An exception from it cancels the job.

        Raises:
            Error: With the reason.
        """
        _check_timeout(timeout)
        if os.path.basename(target) in ("", ".", ".."):  # noqa: PTH119 (Path drops a last slash)
            raise error("BAD_PATH", f"the output {quote(target)} is a folder.\nGive a file's name.")
        if is_stream(target):
            if external_data == "always" or data_name or max_data_file_bytes:
                raise error(
                    "BAD_USAGE",
                    f"{quote(target)} takes one file, and no data file.\nName a file instead.",
                )
            external_data = "never"
        settings = _output_settings(
            Path(target).name, external_data, data_name, max_data_file_bytes
        )
        start = Start(
            passes=to_messages(passes),
            output=settings,
            verify=to_request(verify),
            trials=Trials(dims=dims, seed=seed, run_memory_bytes=run_memory_bytes),
        )
        paths = [samples] if isinstance(samples, str | os.PathLike) else samples
        with input_file(source) as given, output_file(target) as model:
            return self._convert(start, given, model, paths, timeout, on_progress)

    def _convert(
        self,
        start: Start,
        source: Path,
        model: Path,
        samples: Iterable[StrPath],
        timeout: float | None,
        on_progress: Callable[[Progress], object] | None,
    ) -> Report:
        inputs = find_inputs(source)
        sample_files, warnings = find_samples(map(Path, samples))
        uploads = inputs + sample_files
        usual_limit = 16 * sum(file.message.size for file in inputs) + (4 << 30)
        destination = Destination(
            model, start.output, inputs, self._max_download_bytes or usual_limit
        )

        def call(connection: Connection) -> Report:
            with staging_folder(model) as folder, Download(destination, folder) as download:
                report = _run(connection, start, uploads, download, on_progress or (lambda _: None))
                for file in uploads:
                    file.check_unchanged()
                download.commit()
                report.warnings.extend(warnings)
                return report

        return with_retries(call, self._access, self._retries, timeout)

    def capabilities(self, *, timeout: float | None = 30) -> Capabilities:
        """The server's version, its passes with their options, and its limits."""
        _check_timeout(timeout)

        def call(connection: Connection) -> Capabilities:
            request = GetCapabilitiesRequest()
            try:
                response = connection.stub.GetCapabilities(request, **connection.call_options)
            except grpc.RpcError as failure:
                raise connection.explain(failure) from None
            capabilities: Capabilities = response.capabilities
            return capabilities

        return with_retries(call, self._access, self._retries, timeout)


def _run(
    connection: Connection,
    start: Start,
    inputs: Sequence[InputFile],
    download: Download,
    on_progress: Callable[[Progress], object],
) -> Report:
    report = Report()
    try:
        with Exchange(connection, start, inputs) as exchange:
            _receive(exchange, download, report, on_progress)
        if not report.ok:
            raise broken_protocol("it ended without a report")
        if start.HasField("verify"):
            check_verdict(report, start.verify)
    except Error as failure:
        start.scratch_bytes = max(start.scratch_bytes, connection.scratch_bytes)
        if report.HasField("verification"):
            report.ok = False
            failure.report = report
        raise
    return report


def _receive(
    exchange: Exchange,
    download: Download,
    report: Report,
    on_progress: Callable[[Progress], object],
) -> None:
    report_bytes = 0
    for response in exchange:
        match response.WhichOneof("step"):
            case "progress":
                on_progress(response.progress)
            case "files":
                if not exchange.is_uploaded:
                    raise broken_protocol("it sent an output before it had the input")
                download.add_files(response.files)
            case "chunk":
                download.add_chunk(response.chunk)
                done, total = download.bytes_done, download.bytes_total
                stage = job_pb2.STAGE_DOWNLOADING
                on_progress(Progress(stage=stage, bytes_done=done, bytes_total=total))
            case "report":
                report_bytes += response.report.ByteSize()
                if report_bytes > _MAX_REPORT_BYTES:
                    raise broken_protocol("its report does not end")
                report.MergeFrom(response.report)


def _check_timeout(timeout: float | None) -> None:
    if timeout is not None and not 0 < timeout <= 1e7:
        raise error("BAD_USAGE", f"timeout is {timeout}.\nGive up to 1e7 seconds, or None.")


def _output_settings(
    name: str, layout: str, data_name: str | None, max_data_file_bytes: int | None
) -> job_pb2.OutputSettings:
    if layout not in _LAYOUTS:
        raise error("BAD_USAGE", f'external_data is {layout!r}.\nGive "auto", "always" or "never".')
    if not 0 <= (max_data_file_bytes or 0) < 1 << 63:
        raise error("BAD_USAGE", f"max_data_file_bytes is {max_data_file_bytes}, which is no size.")
    data_name = data_name or f"{name}.data"
    for each in (name, data_name):
        if each in (".", "..") or re.search("[/\0\ud800-\udfff]", each):
            raise error(
                "BAD_USAGE", f"{quote(each)} must be a plain file name in UTF-8, without a folder."
            )
    if name == data_name or (max_data_file_bytes and name.startswith(f"{data_name}_")):
        raise error(
            "BAD_USAGE",
            f"the data name {quote(data_name)} would give a data file the model's own name.\n"
            "Choose another data_name.",
        )
    return job_pb2.OutputSettings(
        base_name=name,
        external_data=_LAYOUTS[layout],
        data_name=data_name,
        max_data_file_bytes=max_data_file_bytes,
    )
