"""Photos, as an image processor prepares them, or by a mean and a deviation."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from onnxmill._errors import error, quote
from onnxmill._raw import Arrays, Pending
from onnxmill._raw.settings import Preparation, Shapes


def samples(files: list[Path], settings: Preparation, shapes: Shapes) -> Iterator[Pending]:
    takes_bytes = any(it.type == "uint8" for it in shapes.values())
    to_arrays: Callable[[Image.Image], Arrays]
    if settings.has_statistics or (takes_bytes and settings.folder is None):
        to_arrays = _by_the_input(settings, shapes)
    else:
        otherwise = ", or give `image_mean` and `image_std`"
        to_arrays = partial(
            settings.processor("AutoImageProcessor", otherwise), return_tensors="np"
        )

    def arrays(file: Path) -> Arrays:
        return dict(to_arrays(_upright(file)))

    return ((file.name, partial(arrays, file)) for file in files)


def _upright(file: Path) -> Image.Image:
    try:
        with Image.open(file) as stored:
            photo = ImageOps.exif_transpose(stored)
        if photo.mode.startswith("I;16"):  # convert would clip it.
            photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
        return photo.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as cause:
        raise error(
            "BAD_SAMPLE", f"{quote(file)} cannot be read as a photo: {cause}\nLeave it out."
        ) from None


def _by_the_input(settings: Preparation, shapes: Shapes) -> Callable[[Image.Image], Arrays]:
    images = {name: it for name, it in shapes.items() if len(it.dims) == 4}
    name, (kind, dims) = next(iter(images.items()), ("", ("", [None] * 4)))
    axes = [axis for axis in (1, 3) if dims[axis] in (1, 3)]
    if len(images) != 1 or len(axes) != 1:
        raise error(
            "BAD_SAMPLE",
            "the model has no single input that is NCHW or NHWC, with 1 or 3 channels.\n"
            "Give `preprocessor`, or save its inputs with numpy.savez.",
        )
    channels = dims[axes[0]]
    height, width = dims[2:] if axes == [1] else dims[1:3]
    if kind == "uint8" and settings.has_statistics:
        raise error("BAD_USAGE", f"{quote(name)} takes pixels.\nDrop `image_mean` and `image_std`.")
    if not {len(settings.mean), len(settings.std)} <= {0, 1, channels}:
        raise error(
            "BAD_USAGE",
            f"`image_mean` and `image_std` take one number, or {channels} as {quote(name)} has "
            "channels.",
        )
    # Statistics such as 123.675 and 58.395 are for pixels from 0 to 255.
    white = 255 if max(settings.mean + settings.std, default=0) > 1 else 1

    def to_arrays(photo: Image.Image) -> Arrays:
        size = (width or photo.width, height or photo.height)
        fitted = photo.convert("RGB" if channels == 3 else "L").resize(
            size, Image.Resampling.BILINEAR
        )
        values = np.atleast_3d(np.asarray(fitted))
        if settings.has_statistics:
            values = ((values * (white / 255) - settings.mean) / settings.std).astype(np.float32)
        return {name: np.ascontiguousarray(np.moveaxis(values[None], 3, axes[0]))}

    return to_arrays
