"""What says how samples are prepared: a folder's configuration, and the model's inputs."""

import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from onnxmill._access import StrPath
from onnxmill._errors import error, file_errors, quote
from onnxmill._urls import place_of
from onnxmill.v1.inspection_pb2 import Inspection

Numbers = float | Sequence[float] | None


class Shape(NamedTuple):
    type: str
    dims: list[int | None]  # None stands for any size.


Shapes = dict[str, Shape]


def shapes_of(model: Inspection) -> Shapes:
    """The inputs that samples are for. Those of a decoder follow from its encoder."""
    models = model.models or [model]
    encoders = [it for it in models if Path(it.model).name.startswith("encoder_model")]
    shapes: Shapes = {}
    for port in (port for it in encoders or models for port in it.inputs if not port.has_default):
        kind, _, dims = port.type.removesuffix("]").partition("[")
        sizes = re.split(r",(?![^(]*\))", dims) if dims else []
        shapes.setdefault(
            port.name, Shape(kind, [int(it) or None if it.isdecimal() else None for it in sizes])
        )
    return shapes


@dataclass(frozen=True)
class Preparation:
    folder: Path | None
    mean: list[float]
    std: list[float]
    is_given: bool  # By the caller.
    url: str = ""  # Of a preprocessor in a store, which `folder` has to be copied from.

    @classmethod
    def of(cls, model: StrPath, preprocessor: StrPath | None, mean: Numbers, std: Numbers) -> Self:
        if (mean is None) != (std is None) or (mean is not None and preprocessor is not None):
            raise error("BAD_USAGE", "give both `image_mean` and `image_std`, or `preprocessor`.")
        means, stds = _listed(mean), _listed(std)
        if not all(map(math.isfinite, means + stds)) or min(stds, default=1) <= 0:
            raise error("BAD_USAGE", "`image_mean` has to be finite, and `image_std` above 0.")
        if preprocessor is None:
            return cls(Path(model) if os.path.isdir(model) else None, means, stds, bool(means))  # noqa: PTH112
        if isinstance(folder := place_of(preprocessor), str):
            return cls(None, means, stds, True, folder)
        with file_errors("read", folder):
            folder.stat()
        return cls(folder if folder.is_dir() else folder.parent, means, stds, True)

    @property
    def has_statistics(self) -> bool:
        return bool(self.mean)

    def require(self, *names: str, otherwise: str = "") -> Path:
        """The first of these files that the folder has."""
        for name in names:
            if self.folder is not None and (self.folder / name).exists():
                return self.folder / name
        shown = self.url.partition("?")[0] or self.folder
        lack = f"{quote(shown)} has none" if shown else "a lone model has none"
        raise error(
            "BAD_SAMPLE",
            f"these samples are prepared as a {names[0]} says, and {lack}.\n"
            f"Give the folder that has it as `preprocessor`{otherwise}.",
        )

    def config(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        if self.folder is None or not (path := self.folder / name).exists():
            return {}
        with file_errors("read", path):
            try:
                return dict(json.loads(path.read_bytes()))
            except (TypeError, ValueError) as cause:
                raise error("BAD_SAMPLE", f"{quote(path)} is not JSON: {cause}") from None

    def processor(self, auto_class: str, otherwise: str = "") -> Any:
        """Transformers' own. It runs no code of the folder's, and asks no hub."""
        path = self.require(
            "preprocessor_config.json", "processor_config.json", otherwise=otherwise
        )
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
        import transformers

        try:
            return getattr(transformers, auto_class).from_pretrained(
                path.parent.absolute(), local_files_only=True, trust_remote_code=False
            )
        except (ImportError, KeyError, OSError, TypeError, ValueError) as cause:
            raise error(
                "BAD_SAMPLE",
                f"{quote(path)} is not for these samples, or Transformers cannot follow it here: "
                f"{str(cause).strip()[:200]}\nSave the model's inputs with numpy.savez instead.",
            ) from None


def _listed(numbers: Numbers) -> list[float]:
    if numbers is None:
        return []
    return [float(numbers)] if isinstance(numbers, int | float) else [*map(float, numbers)]
