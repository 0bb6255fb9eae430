"""A progress bar for people."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from tqdm import tqdm

from onnxmill._errors import printable
from onnxmill.v1 import job_pb2

# A quick job shows none.
_DELAY_SECONDS = 0.3
_SPANS = {
    job_pb2.STAGE_UPLOADING: (0, 0.1),
    job_pb2.STAGE_VERIFYING: (0.7, 0.9),
    job_pb2.STAGE_DOWNLOADING: (0.9, 1),
}


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[job_pb2.Progress], None]]:
    """On stderr, if that is a terminal or a notebook."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    with tqdm(
        total=1,
        disable=not is_watched,
        delay=_DELAY_SECONDS,
        miniters=0,
        leave=False,
        bar_format="{percentage:3.0f}% |{bar:24}| {elapsed} {desc}",
    ) as bar:

        def show(progress: job_pb2.Progress) -> None:
            bar.set_description_str(_activity(progress), refresh=False)
            bar.update(max(min(_fraction(progress), 0.99) - bar.n, 0))

        yield show


def _activity(progress: job_pb2.Progress) -> str:
    known = {number: name for name, number in job_pb2.Stage.items()}
    stage = known.get(progress.stage, "working").removeprefix("STAGE_").lower()
    words = [progress.variant, getattr(progress, "pass") or stage]
    if progress.HasField("run"):
        words.append(f"sample {progress.run.sample}/{progress.run.samples}")
    return printable(", ".join(filter(None, words)), 60)


def _fraction(progress: job_pb2.Progress) -> float:
    """The stages share the bar. In the conversion, each pass is one share, and so is writing."""
    part = progress.run.fraction or progress.bytes_done / max(progress.bytes_total, 1)
    if progress.stage not in _SPANS:
        part = (progress.passes_done + part) / (progress.passes_total + 1)
    start, end = _SPANS.get(progress.stage, (0.1, 0.7))
    return start + part * (end - start)
