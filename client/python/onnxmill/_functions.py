"""One function for each thing that the command line does."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack, cast

from google.protobuf.message import Message

from onnxmill import _engine, _protos
from onnxmill._access import StrPath
from onnxmill._batches import Samples
from onnxmill._calls import (
    OnProgress,
    Source,
    as_file,
    calling,
    converter_for,
    model_folder,
    page,
    warn,
    warnings_of,
)
from onnxmill._chain import Chain, split_variants
from onnxmill._client import Client
from onnxmill._converter import Patterns
from onnxmill._errors import Error, error
from onnxmill._raw.settings import Numbers
from onnxmill._streams import input_file
from onnxmill._verification import Verify, check_verdict, to_request
from onnxmill.v1 import job_pb2
from onnxmill.v1.capabilities_pb2 import PassInfo
from onnxmill.v1.inspection_pb2 import Inspection
from onnxmill.v1.report_pb2 import Report
from onnxmill.v1.service_pb2 import Start
from onnxmill.v1.verification_pb2 import Trials

_Model = TypeVar("_Model", bound=Message | bytes)


class _ApplyOptions(TypedDict, total=False):
    verify: bool | Verify | None
    samples: Samples
    preprocessor: StrPath | None
    image_mean: Numbers
    image_std: Numbers
    dims: Mapping[str, int] | None
    seed: int
    run_memory_bytes: int | None
    timeout: float | None


class _ConvertOptions(_ApplyOptions, total=False):
    external_data: Literal["auto", "always", "never"]
    data_name: str | None
    max_data_file_bytes: int | None
    variants: Mapping[str, Chain] | None
    checksums: bool
    if_changed: bool
    only: Patterns


def convert(
    source: Source,
    target: StrPath,
    passes: Chain = (),
    *,
    server: str | Client | None = None,
    threads: int | None = None,
    runtime: StrPath | None = None,
    on_progress: OnProgress | None = None,
    html: StrPath | None = None,
    **options: Unpack[_ConvertOptions],
) -> Report:
    """Converts a model into a file, in constant memory. The output appears whole or not at all.

    Args:
        source: The path or URL of a model or a folder, an onnx.ModelProto or its bytes.
        target: The model file or the folder to write. Data files and variants go beside it.
        passes: A chain such as "simplify, to_float16", "@" and a chain file or a recipe, a Pass,
            or a list of those.
        server: "HOST:PORT" or a Client, to run the job there and not here.
        threads: For a job that runs here. The default is one for each core, up to 8.
        runtime: For such a job, a library of ONNX Runtime's to use in place of the bundled one.
        on_progress: Gets each Progress, in place of the bar that a terminal or a notebook shows.
        html: Where to write the report as one web page, on failure too.
        options: Those of Client.convert, such as verify, samples and variants.

    Raises:
        Error: With the reason and the report.
    """
    with (
        page(html, source, target) as report,
        calling(on_progress) as show,
        as_file(source) as path,
    ):
        converter = converter_for(server, threads, runtime)
        report.CopyFrom(converter.convert(path, target, passes, on_progress=show, **options))
    warn(warnings_of(report))
    return report


def apply(
    model: _Model,
    passes: Chain,
    *,
    server: str | Client | None = None,
    threads: int | None = None,
    runtime: StrPath | None = None,
    on_progress: OnProgress | None = None,
    on_report: Callable[[Report], object] | None = None,
    **options: Unpack[_ApplyOptions],
) -> _Model:
    """Returns a converted copy of an onnx.ModelProto of any size, or of its bytes.

    The model goes through files in the temporary folder. `on_report` gets the job's report, and the
    other arguments are those of `convert`.
    """
    with calling(on_progress) as show, model_folder() as folder:
        if isinstance(model, str | os.PathLike):
            raise error("BAD_USAGE", "apply takes a model in memory.\nFor a path, call convert.")
        passes = list(passes) if isinstance(passes, Iterator) else passes
        if options.get("variants") or split_variants(passes)[1]:
            raise error("BAD_USAGE", "apply returns one model.\nFor variants, call convert.")
        target = folder / "result.onnx"
        with as_file(model) as path:
            report = converter_for(server, threads, runtime).convert(
                path,
                target,
                passes,
                external_data="auto" if isinstance(model, Message) else "never",
                on_progress=show,
                **options,
            )
        result: Any
        if isinstance(model, Message):
            external = report.output.has_external_data
            result = _protos.load(type(model), target, has_external_data=external)
        else:
            result = target.read_bytes()
    warn(report.warnings)
    if on_report:
        on_report(report)
    return cast("_Model", result)


def inspect(
    model: Source,
    *,
    dims: Mapping[str, int] | None = None,
    only: Patterns = (),
    server: str | Client | None = None,
    timeout: float | None = None,
) -> Inspection:
    """Describes any model that can be read, valid or not, without reading its weights.

    `dims` has the sizes of dynamic dimensions for the count of multiply-adds. The default is 1.
    For a folder, the result has each in `models`.
    """
    start = Start(task=job_pb2.TASK_INSPECT, trials=Trials(dims=dims))
    with calling(None) as show, as_file(model) as given, input_file(given) as path:
        return (
            converter_for(server)._run(start, path, Path(), (), timeout, show, only=only).inspection
        )


def verify(
    original: Source,
    converted: Source,
    limits: Verify | None = None,
    *,
    samples: Samples = (),
    preprocessor: StrPath | None = None,
    image_mean: Numbers = None,
    image_std: Numbers = None,
    only: Patterns = (),
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    run_memory_bytes: int | None = None,
    timeout: float | None = None,
    server: str | Client | None = None,
    threads: int | None = None,
    runtime: StrPath | None = None,
    on_progress: OnProgress | None = None,
    html: StrPath | None = None,
) -> Report:
    """Runs two models on the same inputs. The figures are in the report's `verification`.

    For two folders, they are in its `models` and `pairs`.

    Raises:
        Error: OUTPUTS_DIFFER or NOT_VERIFIED, with the report, unless the models agree.
    """
    start = Start(
        task=job_pb2.TASK_COMPARE,
        verify=to_request(True if limits is None else limits),
        trials=Trials(dims=dims, seed=seed, run_memory_bytes=run_memory_bytes),
    )
    with (
        page(html, original, converted) as shown,
        calling(on_progress) as show,
        contextlib.ExitStack() as stack,
    ):
        first, second = (
            stack.enter_context(input_file(stack.enter_context(as_file(model))))
            for model in (original, converted)
        )
        place = converter_for(server, threads, runtime)
        with place._samples(samples, first, preprocessor, image_mean, image_std) as paths:
            report = place._run(start, first, second, paths, timeout, show, only=only).report
        try:
            for part in [*report.models, *report.pairs] or [report]:
                check_verdict(part, start.verify)
        except Error as failure:
            failure.report = report
            raise
        report.ok = True
        shown.CopyFrom(report)
    warn(report.warnings if report.models else report.verification.warnings)
    return report


def passes(*, server: str | Client | None = None) -> list[PassInfo]:
    """Every pass that a chain may name, with its options."""
    with calling(None):
        place = converter_for(server)
        known = place.capabilities() if isinstance(place, Client) else _engine.capabilities()
    return list(known.passes)
