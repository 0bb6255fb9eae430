"""A progress bar for people."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from tqdm import tqdm

from onnxmill._errors import printable
from onnxmill.v1 import job_pb2

# A quick job shows none.
_DELAY_SECONDS = 0.3
_TRANSFERS = (job_pb2.STAGE_UPLOADING, job_pb2.STAGE_DOWNLOADING)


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
            bar.update(min(max(_fraction(progress), 0), 0.99) - bar.n)

        yield show


def _activity(progress: job_pb2.Progress) -> str:
    known = {number: name for name, number in job_pb2.Stage.items()}
    stage = known.get(progress.stage, "working").removeprefix("STAGE_").lower()
    words = [progress.variant, getattr(progress, "pass") or stage]
    if progress.HasField("run"):
        words.append(f"sample {progress.run.sample}/{progress.run.samples}")
    return printable(", ".join(filter(None, words)), 60)


def _fraction(progress: job_pb2.Progress) -> float:
    """Each pass is one share of the conversion, and so is writing. Other stages start over."""
    part = progress.run.fraction or progress.bytes_done / max(progress.bytes_total, 1)
    if progress.stage in _TRANSFERS or progress.stage == job_pb2.STAGE_VERIFYING:
        return part
    return (progress.passes_done + part) / (progress.passes_total + 1)
