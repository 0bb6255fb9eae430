"""Sound, as a feature extractor prepares it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr

from onnxmill._errors import error, quote
from onnxmill._raw import Arrays, Pending
from onnxmill._raw.settings import Preparation

# A longer recording is cut. Attention over more takes gigabytes.
_MOST_SECONDS = 30


def samples(files: list[Path], settings: Preparation) -> Iterator[Pending]:
    extractor = settings.processor("AutoFeatureExtractor")
    rate = getattr(extractor, "sampling_rate", None)
    if rate is None:
        raise error("BAD_SAMPLE", f"{quote(files[0])} is sound, and the model is not for sound.")

    def arrays(file: Path) -> Arrays:
        return dict(extractor(_mono(file, rate), sampling_rate=rate, return_tensors="np"))

    return ((file.name, partial(arrays, file)) for file in files)


def _mono(file: Path, rate: int) -> np.typing.NDArray[np.float32]:
    try:
        with file.open("rb") as stream, soundfile.SoundFile(stream) as sound:
            frames = sound.read(_MOST_SECONDS * sound.samplerate, "float32", always_2d=True)
            own_rate = sound.samplerate
    except (OSError, soundfile.SoundFileError) as cause:
        why = getattr(cause, "error_string", cause)
        raise error(
            "BAD_SAMPLE", f"{quote(file)} cannot be read as sound: {why}\nSave it as WAV or FLAC."
        ) from None
    if len(frames) == 0:
        raise error("BAD_SAMPLE", f"{quote(file)} holds no sound.\nLeave it out.")
    mono = frames.mean(axis=1)
    return np.asarray(mono if own_rate == rate else soxr.resample(mono, own_rate, rate))
