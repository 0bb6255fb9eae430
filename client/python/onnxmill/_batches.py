"""Saves the samples that a caller has in memory, one at a time."""

import contextlib
import os
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from onnxmill._access import StrPath
from onnxmill._errors import ConversionWarning, error, file_errors, quote
from onnxmill._staging import temporary_folder
from onnxmill._streams import check_is_no_url

_Sample = StrPath | Mapping[str, Any]
Samples = _Sample | Iterable[_Sample] | None


@contextlib.contextmanager
def sample_paths(samples: Samples) -> Iterator[list[Path]]:
    is_one = isinstance(samples, str | os.PathLike | Mapping)
    given: Any = [samples] if is_one else () if samples is None else samples
    with contextlib.ExitStack() as stack:
        folder, paths = None, []
        for index, sample in enumerate(given):
            if isinstance(sample, str | os.PathLike):
                check_is_no_url(sample)
                paths.append(Path(sample))
                continue
            folder = folder or stack.enter_context(
                temporary_folder(Path(tempfile.gettempdir()), "onnxmill-samples-")
            )
            paths.append(folder / f"sample_{index}.npz")
            _save(sample, index, paths[-1])
        # An iterator that gives none was most likely used before, and a list may be from a glob.
        if not paths and isinstance(samples, Iterator):
            raise error("BAD_SAMPLE", "the iterator of samples gave none.\nMake a new one.")
        if not paths and given != ():
            warnings.warn(
                "samples is empty, so any inputs are made up.", ConversionWarning, stacklevel=1
            )
        yield paths


def _save(sample: object, index: int, path: Path) -> None:
    if not isinstance(sample, Mapping) or not all(isinstance(name, str) for name in sample):
        raise error(
            "BAD_SAMPLE",
            f"sample {index} is of the type {type(sample).__name__}.\n"
            "Give a path, or a dict from the names of the model's inputs to arrays.",
        )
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
