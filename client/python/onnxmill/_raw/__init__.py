"""Turns photos, text and sound into the arrays that a model takes."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from onnxmill._errors import error, file_errors, printable, quote
from onnxmill._raw.files import Kind, find_files
from onnxmill._raw.settings import Preparation, Shapes, shapes_of
from onnxmill.v1.inspection_pb2 import Inspection

# More gain nothing, and each waits in the temporary folder.
_MOST_SAMPLES = 1000
_EXTRA = {"PIL", "numpy", "soundfile", "soxr", "tokenizers", "transformers"}

Arrays = dict[str, Any]
# A sample's name, and what makes its arrays.
Pending = tuple[str, Callable[[], Arrays]]


def prepare(
    paths: Sequence[Path], settings: Preparation, model: Inspection, folder: Path
) -> list[str]:
    """Writes an .npz file for each sample into `folder`, and returns the warnings."""
    shapes = shapes_of(model)
    kind, files = find_files(paths)
    try:
        import numpy as np

        pending = list(_pending(kind, files, settings, shapes))
        if not pending:
            raise error("BAD_SAMPLE", f"{quote(files[0])} holds no text.\nGive some.")
        count = min(len(pending), _MOST_SAMPLES)
        for place in range(count):
            name, make = pending[place * len(pending) // count]
            arrays = make()
            taken = {key: it for key, it in arrays.items() if key in shapes}
            # The place keeps their order, and tells two files of one name apart.
            stem = os.fsdecode(os.fsencode(printable(name, 200))[-200:])
            with file_errors("write", folder):
                np.savez(folder / f"{place + 1:04} {stem}.npz", **(taken or _main(arrays)))
    except ModuleNotFoundError as cause:
        if (cause.name or "").split(".")[0] not in _EXTRA:
            raise
        raise error(
            "BAD_SAMPLE",
            f"photos, text and sound need {cause.name}, which is not installed.\n"
            "Install it with: pip install 'onnxmill[samples]'",
        ) from None
    if count == len(pending):
        return []
    return [f"there are {len(pending)} samples, and {count} of them were used, evenly spread."]


def _main(arrays: Arrays) -> Arrays:
    """For a model whose one input has another name."""
    return dict([next(iter(arrays.items()))])


def _pending(
    kind: Kind, files: list[Path], settings: Preparation, shapes: Shapes
) -> Iterator[Pending]:
    if kind is not Kind.PHOTO and settings.has_statistics:
        raise error("BAD_USAGE", f"`image_mean` and `image_std` are not for {kind.name.lower()}.")
    if kind is Kind.TEXT:
        from onnxmill._raw import text

        return text.samples(files, settings, shapes)
    if kind is Kind.SOUND:
        from onnxmill._raw import sound

        return sound.samples(files, settings)
    from onnxmill._raw import photos

    return photos.samples(files, settings, shapes)
