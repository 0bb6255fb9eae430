"""Turns the samples that a caller gives into files of arrays, one at a time."""

import contextlib
import dataclasses
import os
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from onnxmill import _engine
from onnxmill._access import StrPath
from onnxmill._errors import ConversionWarning, error, file_errors, quote
from onnxmill._raw import prepare
from onnxmill._raw.files import holds_raw_samples
from onnxmill._raw.settings import Preparation
from onnxmill._staging import temporary_folder
from onnxmill._urls import Place, is_url, place_of
from onnxmill.v1.inspection_pb2 import Inspection

# Each is a path, a dict of arrays, an array, or a pair of one of the last two and its label.
Samples = StrPath | Iterable[Any] | None

# The engine leaves it out, unless it may be for an input.
_SECOND = "second of a pair"


class SamplePaths(list[Place]):
    """Files of arrays, and the photos, text or sound that some were made of."""

    def __init__(self, sources: Iterable[Place]) -> None:
        self.sources = list(sources)


@contextlib.contextmanager
def sample_paths(
    samples: Samples, model: Place, settings: Preparation, inspect: Callable[[], Inspection]
) -> Iterator[list[Place]]:
    given: Any = () if samples is None else [samples] if _is_one(samples) else samples
    with contextlib.ExitStack() as stack:

        def new_folder() -> Path:
            parent = Path(tempfile.gettempdir())
            return stack.enter_context(temporary_folder(parent, "onnxmill-samples-"))

        folder = None
        paths = SamplePaths(samples.sources if isinstance(samples, SamplePaths) else ())
        raw: list[Path] = []
        for index, sample in enumerate(given):
            if isinstance(sample, str | os.PathLike):
                place = place_of(sample)
                found = _raw_samples_at(place, new_folder)
                raw += found
                (paths.sources if found else paths).append(place)
                continue
            folder = folder or new_folder()
            paths.append(file := folder / f"sample_{index}.npz")
            _save(_by_name(sample, index), index, file)
        if raw:
            if settings.url or (is_url(model) and not settings.is_given):
                _engine.fetch_settings(model, settings.url, copies := new_folder())
                settings = dataclasses.replace(settings, folder=copies)
            paths.append(arrays := new_folder())
            for text in prepare(raw, settings, inspect(), arrays):
                warnings.warn(text, ConversionWarning, stacklevel=1)
        elif settings.is_given:
            raise error(
                "BAD_USAGE",
                "`preprocessor`, `image_mean` and `image_std` are for photos, text or sound, and "
                "`samples` has none.",
            )
        # An iterator that gives none was most likely used before, and a list may be from a glob.
        if not paths and isinstance(samples, Iterator):
            raise error("BAD_SAMPLE", "the iterator of samples gave none.\nMake a new one.")
        if not paths and not isinstance(given, tuple):
            warnings.warn(
                "samples is empty, so any inputs are made up.", ConversionWarning, stacklevel=1
            )
        yield paths


def _raw_samples_at(place: Place, new_folder: Callable[[], Path]) -> list[Path]:
    """On a disk. Empty if it holds arrays."""
    if isinstance(place, Path):
        return [place] if holds_raw_samples(place) else []
    _engine.fetch_raw_samples(place, copies := new_folder())
    files = list(copies.iterdir())
    is_one_file = len(files) == 1 and place.partition("?")[0].endswith(f"/{files[0].name}")
    return files if is_one_file or not files else [copies]


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "ndim")


def _is_one(samples: Any) -> bool:
    if isinstance(samples, tuple) and len(samples) == 2 and all(map(_is_array, samples)):
        if samples[0].ndim == samples[1].ndim:
            raise error(
                "BAD_SAMPLE",
                "a tuple of two such arrays may be two samples, or inputs and their targets.\n"
                "Give a list of samples, or the inputs alone.",
            )
        return True  # All inputs, and all their labels.
    return isinstance(samples, str | os.PathLike | Mapping) or _is_array(samples)


def _by_name(sample: Any, index: int) -> Mapping[str, Any]:
    if isinstance(sample, Mapping) and all(isinstance(name, str) for name in sample):
        return sample
    if _is_array(sample):
        return {"arr_0": sample}
    if isinstance(sample, tuple | list) and len(sample) == 2:
        x, y = sample
        if _is_array(x):
            return {"arr_0": x, _SECOND: y} if _is_array(y) and y.ndim > 0 else {"arr_0": x}
        if isinstance(x, tuple | list) and any(map(_is_array, x)):
            return {f"arr_{place}": it for place, it in enumerate(x)}
        return _by_name(x, index)
    if isinstance(sample, tuple | list) and any(map(_is_array, sample)):
        return {f"arr_{place}": it for place, it in enumerate(sample)}
    raise error(
        "BAD_SAMPLE",
        f"sample {index} is of the type {type(sample).__name__}.\nGive a path, an array, a pair "
        "(x, y), or a dict from the names of the model's inputs to arrays.",
    )


def _save(sample: Mapping[str, Any], index: int, path: Path) -> None:
    import numpy as np  # Whoever has arrays has numpy.

    # numpy.savez cannot take every name, because it takes them as keywords.
    with file_errors("write", path), zipfile.ZipFile(path, "w") as archive:
        for name, value in sample.items():
            try:
                array = np.asarray(value)
                if array.dtype.kind in "OT" and all(isinstance(it, str) for it in array.flat):
                    array = np.array(array.tolist(), str).reshape(array.shape)
                elif array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):
                    # Such as bfloat16, which .npy has no name for.
                    array = array.astype(np.float32)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
            except (TypeError, ValueError, RuntimeError) as cause:
                raise error(
                    "BAD_SAMPLE",
                    f"{quote(name)} of sample {index} is no array of numbers or strings: {cause}",
                ) from cause
