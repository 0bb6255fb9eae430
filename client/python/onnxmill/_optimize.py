"""The function in front of the pass `optimize`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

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
)
from onnxmill._chain import Chain, Pass
from onnxmill._client import Client
from onnxmill._converter import Patterns
from onnxmill._errors import error
from onnxmill._raw.settings import Numbers
from onnxmill._scoring import Score, Scoring
from onnxmill._streams import input_file
from onnxmill._verification import Verify, to_request
from onnxmill.v1.report_pb2 import Report


def optimize(
    source: Source,
    target: StrPath,
    *,
    samples: Samples = (),
    preprocessor: StrPath | None = None,
    image_mean: Numbers = None,
    image_std: Numbers = None,
    only: Patterns = (),
    for_: Literal["cpu", "size", "gpu"] | None = None,
    max_size: int | str | None = None,
    max_drop: float | None = None,
    limits: Verify | None = None,
    score: Score | None = None,
    if_changed: bool = False,
    html: StrPath | None = None,
    dims: Mapping[str, int] | None = None,
    run_memory_bytes: int | None = None,
    timeout: float | None = None,
    server: str | Client | None = None,
    threads: int | None = None,
    runtime: StrPath | None = None,
    on_progress: OnProgress | None = None,
    external_data: Literal["auto", "always", "never"] = "auto",
    data_name: str | None = None,
    max_data_file_bytes: int | None = None,
) -> Report:
    """Writes the fastest model that still does its task. `report.optimization` has the choice.

    For a folder, each of `report.models` has its own.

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
        converter_for(server, threads, runtime)._samples(
            samples, path, preprocessor, image_mean, image_std
        ) as paths,
    ):
        if score is not None and not callable(score):
            raise error("BAD_USAGE", "score is no function.\nGive one from a path to a number.")
        if score is not None and (isinstance(path, str) or path.is_dir()):
            raise error("BAD_USAGE", "score takes one model on a disk, and no folder or URL.")
        if score is not None and if_changed:
            raise error("BAD_USAGE", "if_changed cannot tell whether score has changed.")
        request = to_request(limits)
        has_limits = request is not None and request.tolerance.ByteSize() > 0
        asked = limits if isinstance(limits, Verify) else Verify()
        asked = dataclasses.replace(
            asked,
            allow_unverified=asked.allow_unverified or not has_limits,
            explain=asked.explain or html is not None,
        )

        def convert(chain: Chain, output: StrPath, verify: Verify | bool) -> Report:
            return converter_for(server, threads, runtime).convert(
                path,
                output,
                chain,
                verify=verify,
                samples=paths or (),
                only=only,
                if_changed=if_changed,
                dims=dims,
                run_memory_bytes=run_memory_bytes,
                timeout=timeout,
                on_progress=show,
                external_data=external_data,
                data_name=data_name,
                max_data_file_bytes=max_data_file_bytes,
            )

        if score is None:
            report.CopyFrom(convert(search, target, asked))
        else:
            with model_folder() as folder:
                # Only the user's own limits are verified: the score takes the place of ours.
                scoring = Scoring(
                    score,
                    lambda chain: convert(chain, folder / "model.onnx", has_limits and asked),
                    folder / "model.onnx",
                    has_limits,
                    has_size=max_size is not None,
                )
                found = scoring.choose(Path(path), search)
            if not has_limits and found.chosen < len(found.candidates) - 1:
                asked = dataclasses.replace(asked, max_rms_error=1, max_mismatch=1)
            report.CopyFrom(convert(found.chain, target, asked))  # It writes the same bytes.
            found.ClearField("layers")
            report.optimization.MergeFrom(found)
            report.warnings.extend(scoring.warnings)
    warn(report.warnings)
    return report
