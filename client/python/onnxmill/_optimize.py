"""The function in front of the pass `optimize`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from onnxmill._access import StrPath
from onnxmill._batches import Samples, sample_paths
from onnxmill._calls import (
    OnProgress,
    Source,
    as_file,
    calling,
    converter_for,
    model_folder,
    page,
    warn,
)
from onnxmill._chain import Chain, Pass
from onnxmill._client import Client
from onnxmill._scoring import Score, Scoring
from onnxmill._streams import input_file
from onnxmill._verification import Verify, to_request
from onnxmill.v1.report_pb2 import Report


class _Layout(TypedDict, total=False):
    external_data: Literal["auto", "always", "never"]
    data_name: str | None
    max_data_file_bytes: int | None


def optimize(
    source: Source,
    target: StrPath,
    *,
    samples: Samples = (),
    for_: Literal["cpu", "size", "gpu"] | None = None,
    max_size: int | str | None = None,
    max_drop: float | None = None,
    limits: Verify | None = None,
    score: Score | None = None,
    html: StrPath | None = None,
    dims: Mapping[str, int] | None = None,
    run_memory_bytes: int | None = None,
    timeout: float | None = None,
    server: str | Client | None = None,
    threads: int | None = None,
    runtime: StrPath | None = None,
    on_progress: OnProgress | None = None,
    **layout: Unpack[_Layout],
) -> Report:
    """Writes the fastest model that still does its task. `report.optimization` has the choice.

    Args:
        samples: Real inputs, as `convert` takes them. Without any, only safe steps are taken.
        for_: "cpu" wants the least time, "size" the smallest file, and "gpu" float16.
        max_size: In bytes, or as in "50MB". The result is the most exact model that is no larger.
        max_drop: The share of its task's score that the model may lose. The default is 0.01.
        limits: Any of verification's, such as Verify(min_agreement=0.99).
        score: Your own metric, which has the last word. It gets the path of the original, and of
            at most five candidates, and returns a number of which more is better.

    The other arguments are those of `convert`.
    """
    options = {"for": for_, "max_size": max_size, "max_drop": max_drop}
    search = Pass("optimize", **{key: it for key, it in options.items() if it is not None})
    with (
        page(html, source, target) as report,
        calling(on_progress) as show,
        as_file(source) as given,
        input_file(given) as path,
        sample_paths(samples) as paths,
    ):
        request = to_request(limits)
        has_limits = request is not None and request.tolerance.ByteSize() > 0
        verify = limits or Verify()
        if not has_limits:
            verify = dataclasses.replace(verify, allow_unverified=True)
        converter = converter_for(server, threads, runtime)

        def convert(chain: Chain, output: StrPath, is_search: bool) -> Report:
            # Of a candidate, only the user's own limits are verified: the score replaces ours.
            return converter.convert(
                path,
                output,
                chain,
                verify=verify if is_search or has_limits else False,
                samples=paths or (),
                dims=dims,
                run_memory_bytes=run_memory_bytes,
                timeout=timeout,
                on_progress=show,
                **layout,
            )

        if score is None:
            report.CopyFrom(convert(search, target, True))
        else:
            with model_folder() as folder:
                name, has_size = Path(target).name, max_size is not None
                best = Scoring(score, convert, folder, name, has_limits, has_size).run(path, search)
                converter.convert(best.path, target, **layout)
                report.CopyFrom(best.report)
    warn(report.warnings)
    return report
