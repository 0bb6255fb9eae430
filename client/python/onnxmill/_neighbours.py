"""The other models in an output's folder."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from onnxmill._errors import Error, error, quote
from onnxmill._scanner import external_locations


def check_spares_neighbours(models: Sequence[Path], data: Sequence[Path]) -> None:
    """Refuses to replace a data file that another model reads, as a renamed one does."""
    folder = models[0].parent.resolve()
    ours = {folder / path.name for path in (*models, *data)}
    replaced = {folder / path.name for path in data if os.path.exists(path)}  # noqa: PTH110
    neighbours: list[Path] = []
    with contextlib.suppress(OSError):
        neighbours = list(folder.iterdir()) if replaced else []
    for neighbour in neighbours:
        for location in [] if _is_among(neighbour, ours) else _locations_in(neighbour):
            if _is_among(folder / location, replaced):
                raise error(
                    "BAD_PATH",
                    f"the output would overwrite {quote(location)}, which {quote(neighbour)} "
                    "needs.\nWrite to another name or folder, or give data_name.",
                )


def _is_among(path: Path, places: set[Path]) -> bool:
    """By that name, or through links."""
    return Path(os.path.normpath(path)) in places or Path(os.path.realpath(path)) in places


def _locations_in(path: Path) -> list[str]:
    """Empty for what cannot be read, or is no model."""
    with contextlib.suppress(OSError, Error):
        if path.is_file():
            with path.open("rb") as file:
                return [
                    os.fsdecode(it) for it in external_locations(file, str(path)) if 0 not in it
                ]
    return []
