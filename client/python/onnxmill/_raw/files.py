"""Finds the photos, texts or sounds among the paths that a caller names."""

import enum
from collections.abc import Iterator, Sequence
from pathlib import Path

from onnxmill._errors import Error, error, file_errors, quote
from onnxmill._samples import find_samples

_MOST_DEPTH = 3
_NO_SAMPLES = {"readme", "license", "licence", "copying", "notice", "changelog", "citation"}


class Kind(enum.Enum):
    PHOTO = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")
    SOUND = (".aif", ".aiff", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav")
    TEXT = (".csv", ".jsonl", ".tsv", ".txt")


def holds_raw_samples(path: Path) -> bool:
    """Whether it is a photo, a text or a sound, or a folder that has those and no arrays."""
    with file_errors("read", path):
        if not path.is_dir():
            return _kind_of(path) is not None and path.exists()
    try:
        find_samples([path])
    except Error:
        return any(_kind_of(it) for it in _files_in(path, _MOST_DEPTH))
    return False


def find_files(paths: Sequence[Path]) -> tuple[Kind, list[Path]]:
    """Text beside photos or sound is taken for their labels, and left out."""
    found: dict[Kind, list[Path]] = {}
    for path in paths:
        is_folder = path.is_dir()
        for file in _files_in(path, _MOST_DEPTH) if is_folder else [path]:
            if (kind := _kind_of(file)) and not (is_folder and file.stem.lower() in _NO_SAMPLES):
                found.setdefault(kind, []).append(file)
    if len(found) > 1:
        found.pop(Kind.TEXT, None)
    if len(found) > 1:
        raise error(
            "BAD_SAMPLE",
            f"the samples are both photos, such as {quote(found[Kind.PHOTO][0])}, and sound, such "
            f"as {quote(found[Kind.SOUND][0])}.\nName the files of one kind.",
        )
    if not found:
        raise error("BAD_SAMPLE", f"{quote(paths[0])} holds no photo, text, sound or array.")
    return found.popitem()


def _kind_of(file: Path) -> Kind | None:
    return next((kind for kind in Kind if file.suffix.lower() in kind.value), None)


def _files_in(folder: Path, depth: int) -> Iterator[Path]:
    with file_errors("list the samples in", folder):
        entries = sorted(it for it in folder.iterdir() if not it.name.startswith("."))
    for entry in entries:
        if not entry.is_dir():
            yield entry
        elif depth > 0:
            yield from _files_in(entry, depth - 1)
