"""Turns a caller's arguments into a job, and has it run."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from onnxmill import _engine, _remote
from onnxmill._access import StrPath
from onnxmill._batches import Samples, sample_paths
from onnxmill._chain import Chain, to_messages
from onnxmill._errors import error, quote
from onnxmill._job import Job, Result, Server
from onnxmill._outputs import check_variant_name, output_settings
from onnxmill._streams import input_file, is_stream, output_file
from onnxmill._verification import Verify, to_request
from onnxmill.v1.job_pb2 import Progress, Variant
from onnxmill.v1.report_pb2 import Report
from onnxmill.v1.service_pb2 import Start
from onnxmill.v1.verification_pb2 import Trials


class Converter:
    """Runs jobs on a server, or without one here."""

    def __init__(
        self,
        server: Server | None = None,
        threads: int | None = None,
        runtime: StrPath | None = None,
    ) -> None:
        if threads is not None and not 1 <= threads <= 64:
            raise error("BAD_USAGE", f"threads is {threads}.\nGive 1 to 64, or None.")
        self._server = server
        self._threads = threads or 0
        self._runtime = None if runtime is None else Path(runtime)

    def convert(
        self,
        source: StrPath,
        target: StrPath,
        passes: Chain = (),
        *,
        external_data: Literal["auto", "always", "never"] = "auto",
        data_name: str | None = None,
        max_data_file_bytes: int | None = None,
        verify: bool | Verify | None = None,
        samples: Samples = (),
        dims: Mapping[str, int] | None = None,
        seed: int = 0,
        run_memory_bytes: int | None = None,
        variants: Mapping[str, Chain] | None = None,
        checksums: bool = False,
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Report:
        """Converts a model, and blocks until the output is in place.

        The output appears whole or not at all. Ctrl-C cancels the job.

        Args:
            source: The model file, or "-" for stdin. Its data files are found from it.
            target: The model file to write. Data files go beside it. "-", which is stdout, a pipe
                and a device take a model of one file.
            passes: Each a Pass, text such as "convert_opset(version=17)", or "@" and a chain file
                or a recipe. Without any, the job is a checked copy.
            external_data: "auto" keeps the input's layout, and goes external past 2 GiB.
            data_name: The data file's name. The default is the target's name and ".data".
            max_data_file_bytes: Splits the data between tensors into NAME, NAME_1, and so on.
            verify: Run both models in ONNX Runtime, and write the output only if they agree. By
                default, a lossy chain and a job with samples are verified. False turns that off.
            samples: What to verify and calibrate on: .npz or .npy files, folders of NAME.npy or
                input_N.pb files, folders of either, or dicts of arrays by input name. An iterator
                is read once. Without any, inputs are made up.
            dims: The sizes of dynamic dimensions in made-up inputs, by name.
            seed: For other made-up inputs.
            run_memory_bytes: A model that needs more is run in pieces. The default is half of
                what a worker may use, up to 4 GiB.
            variants: Further results by name, each with the passes that follow `passes`. With
                {"fp16": "to_float16"}, model.onnx gets model_fp16.onnx beside it.
            checksums: Put the SHA-256 of each file into the report.
            timeout: In seconds, for the whole job with its waits, transfers and retries.
            on_progress: Called on the caller's thread. An exception from it cancels the job.

        Raises:
            Error: With the reason.
        """
        if os.path.basename(target) in ("", ".", ".."):  # noqa: PTH119 (Path drops a last slash)
            raise error("BAD_PATH", f"the output {quote(target)} is a folder.\nGive a file's name.")
        if is_stream(target):
            if external_data == "always" or data_name or max_data_file_bytes or variants:
                raise error(
                    "BAD_USAGE",
                    f"{quote(target)} takes one file, and no data file or variant.\n"
                    "Name a file instead.",
                )
            external_data = "never"
        start = Start(
            passes=to_messages(passes),
            variants=[
                Variant(name=check_variant_name(name), passes=to_messages(chain))
                for name, chain in (variants or {}).items()
            ],
            verify=to_request(verify),
            no_verify=verify is not None and not verify,
            trials=Trials(dims=dims, seed=seed, run_memory_bytes=run_memory_bytes),
        )
        with input_file(source) as given, output_file(target) as model:
            start.output.CopyFrom(
                output_settings(model.name, external_data, data_name, max_data_file_bytes)
            )
            return self._run(start, given, model, samples, timeout, on_progress, checksums).report

    def _run(
        self,
        start: Start,
        source: Path,
        target: Path,
        samples: Samples,
        timeout: float | None,
        on_progress: Callable[[Progress], object] | None,
        checksums: bool = False,
    ) -> Result:
        check_timeout(timeout)
        if not self._server:
            _engine.require()  # Before an iterator of samples is used up.
        with sample_paths(samples) as paths:
            job = Job(
                start=start,
                source=source,
                target=target,
                samples=paths,
                checksums=checksums,
                timeout=timeout,
                threads=self._threads,
                runtime=self._runtime,
                on_progress=on_progress or (lambda _: None),
            )
            if self._server and not _engine.is_installed():
                return _remote.run(job, self._server)
            return _engine.run(job, self._server)


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not 0 < timeout <= 1e7:
        raise error("BAD_USAGE", f"timeout is {timeout}.\nGive up to 1e7 seconds, or None.")
