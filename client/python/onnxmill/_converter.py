"""Turns a caller's arguments into a job, and has it run."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from onnxmill import _engine, _remote
from onnxmill._access import StrPath
from onnxmill._batches import SamplePaths, Samples, sample_paths
from onnxmill._chain import Chain, split_variants, to_messages
from onnxmill._errors import error, quote
from onnxmill._job import Job, Result, Server
from onnxmill._outputs import check_variant_name, output_settings
from onnxmill._raw.settings import Numbers, Preparation
from onnxmill._streams import input_file, is_stream, output_file
from onnxmill._urls import Place, is_url
from onnxmill._verification import Verify, to_request
from onnxmill.v1.job_pb2 import TASK_INSPECT, Progress, Variant
from onnxmill.v1.report_pb2 import Report
from onnxmill.v1.service_pb2 import Start
from onnxmill.v1.verification_pb2 import Trials

Patterns = str | Sequence[str]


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
        preprocessor: StrPath | None = None,
        image_mean: Numbers = None,
        image_std: Numbers = None,
        only: Patterns = (),
        dims: Mapping[str, int] | None = None,
        seed: int = 0,
        run_memory_bytes: int | None = None,
        variants: Mapping[str, Chain] | None = None,
        checksums: bool = False,
        if_changed: bool = False,
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Report:
        """Converts a model, and blocks until the output is in place.

        The output appears whole or not at all. Ctrl-C cancels the job.

        Args:
            source: The model file, or "-" for stdin. Its data files are found from it. Or the
                folder of an export, or a URL of either. Those take the wheel with the engine.
            target: The model file or the folder to write. Data files go beside a model. "-", which
                is stdout, a pipe and a device take a model of one file.
            passes: Each a Pass, text such as "convert_opset(version=17)", or "@" and a chain file
                or a recipe. Without any, the job is a checked copy.
            external_data: "auto" keeps the input's layout, and goes external past 2 GiB.
            data_name: The data file's name. The default is the target's name and ".data".
            max_data_file_bytes: Splits the data between tensors into NAME, NAME_1, and so on.
            verify: Run both models in ONNX Runtime, and write the output only if they agree. By
                default, a lossy chain and a job with samples are verified. False turns that off.
            samples: What to verify and calibrate on: files of photos, text, sound or arrays,
                folders of them, arrays, dicts of arrays by input name, or pairs (x, y). An iterator
                is read once. Without any, inputs are made up.
            preprocessor: For a lone model, the folder whose preprocessor_config.json or
                tokenizer.json prepares photos, text or sound.
            image_mean: Without that, what to take from each channel of a photo, from 0 to 1.
            image_std: And what to divide it by.
            only: The models of a folder to convert, in which * stands for any text.
            dims: The sizes of dynamic dimensions in made-up inputs, by name.
            seed: For other made-up inputs.
            run_memory_bytes: A model that needs more is run in pieces. The default is half of
                what a worker may use, up to 4 GiB.
            variants: Further results by name, each with the passes that follow `passes`. With
                {"fp16": "to_float16"}, model.onnx gets model_fp16.onnx beside it.
            checksums: Put the SHA-256 of each file into the report.
            if_changed: Do nothing if this same request has written the output, and return that
                job's report.
            timeout: In seconds, for the whole job with its waits, transfers and retries.
            on_progress: Called on the caller's thread. An exception from it cancels the job.

        Raises:
            Error: With the reason.
        """
        chain, in_chain = split_variants(passes)
        is_folder = os.path.isdir(source)  # noqa: PTH112 (Path raises for some names)
        if is_folder and is_stream(target):
            raise error("BAD_USAGE", "a pipe takes one model, and the input is a folder.")
        may_be_folder = is_folder or is_url(source)
        if if_changed and (source == "-" or is_stream(target)):
            raise error("BAD_USAGE", "if_changed goes by the versions of files, and takes no pipe.")
        if not may_be_folder and os.path.basename(target) in ("", ".", ".."):  # noqa: PTH119
            raise error("BAD_PATH", f"the output {quote(target)} is a folder.\nGive a file's name.")
        if is_stream(target):
            if (
                external_data == "always"
                or data_name
                or max_data_file_bytes
                or variants
                or in_chain
            ):
                raise error(
                    "BAD_USAGE",
                    f"{quote(target)} takes one file, and no data file or variant.\n"
                    "Name a file instead.",
                )
            external_data = "never"
        start = Start(
            passes=chain,
            variants=[
                Variant(name=check_variant_name(name), passes=to_messages(own))
                for name, own in (variants or {}).items()
            ]
            + in_chain,
            verify=to_request(verify),
            no_verify=verify is not None and not verify,
            trials=Trials(dims=dims, seed=seed, run_memory_bytes=run_memory_bytes),
        )
        check_timeout(timeout)
        with (
            input_file(source) as given,
            output_file(target) as model,
            self._samples(samples, given, preprocessor, image_mean, image_std) as paths,
        ):
            start.output.CopyFrom(
                output_settings(
                    "model.onnx" if may_be_folder else Path(model).name,
                    external_data,
                    data_name,
                    max_data_file_bytes,
                )
            )
            if may_be_folder and not data_name:
                start.output.ClearField("data_name")
            return self._run(
                start, given, model, paths, timeout, on_progress, checksums, only, if_changed
            ).report

    def _samples(
        self,
        samples: Samples,
        model: Place,
        preprocessor: StrPath | None,
        mean: Numbers,
        std: Numbers,
    ) -> contextlib.AbstractContextManager[list[Place]]:
        self._require_engine(model)  # Before an iterator of samples is used up.
        inspector = Converter() if _engine.is_installed() else self
        return sample_paths(
            samples,
            model,
            Preparation.of(model, preprocessor, mean, std),
            lambda: inspector._run(Start(task=TASK_INSPECT), model, Path()).inspection,
        )

    def _require_engine(self, model: Place, *others: Place) -> None:
        if not self._server:
            _engine.require()
        if any(map(is_url, (model, *others))) and not _engine.is_installed():
            raise error(
                "BAD_PATH",
                "a path is a URL, and the pure package reads and writes only files and pipes.\n"
                "Install the wheel that has the engine.",
            )
        if os.path.isdir(model) and not _engine.is_installed():  # noqa: PTH112
            raise error(
                "BAD_PATH",
                f"{quote(model)} is a folder, and the pure package takes one model at a time.\n"
                "Name a model, or install the wheel that has the engine.",
            )

    def _run(
        self,
        start: Start,
        source: Place,
        target: Place,
        samples: Sequence[Place] = (),
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
        checksums: bool = False,
        only: Patterns = (),
        if_changed: bool = False,
    ) -> Result:
        check_timeout(timeout)
        self._require_engine(source, target)
        job = Job(
            start=start,
            source=source,
            target=target,
            samples=samples,
            only=[only] if isinstance(only, str) else only,
            left_out=samples.sources if isinstance(samples, SamplePaths) else (),
            checksums=checksums,
            if_changed=if_changed,
            timeout=timeout,
            threads=self._threads,
            runtime=self._runtime,
            on_progress=on_progress or (lambda _: None),
        )
        if self._server and not _engine.is_installed():
            if only:
                raise error("BAD_USAGE", "`only` chooses among the models of a folder.")
            if if_changed:
                raise error("BAD_USAGE", "if_changed takes the wheel that has the engine.")
            return _remote.run(job, self._server)
        return _engine.run(job, self._server)


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not 0 < timeout <= 1e7:
        raise error("BAD_USAGE", f"timeout is {timeout}.\nGive up to 1e7 seconds, or None.")
