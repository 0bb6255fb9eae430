"""Finds the files of the samples that a caller names."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from onnxmill._errors import error, file_errors, printable, quote
from onnxmill._inputs import InputFile
from onnxmill.v1 import job_pb2

# A name, and the files that are the inputs of one run.
_Set = tuple[str, list[Path]]


def find_samples(paths: Iterable[Path]) -> tuple[list[InputFile], list[str]]:
    """The files, and warnings about those that are left out."""
    warnings: list[str] = []
    samples: list[InputFile] = []
    names: set[str] = set()
    for path in paths:
        for name, files in _sets_at(path, warnings):
            unique = f"{name} ({len(samples)})" if name in names else name
            names.add(unique)
            samples += [
                InputFile(printable(f"{unique}/{file.name}", 1024), file, job_pb2.FILE_ROLE_SAMPLE)
                for file in files
            ]
    return samples, warnings[:1]


def _sets_at(path: Path, warnings: list[str]) -> list[_Set]:
    if path.suffix.lower() in (".npy", ".npz") and not path.is_dir():
        return [(path.name, [path])]
    if sets := list(_sets_in(path, warnings, may_hold_folders=True)):
        return sets
    raise error(
        "BAD_SAMPLE",
        f"{quote(path)} holds no NAME.npy, input_N.pb or .npz file, and no folder of those.\n"
        "Save each sample with numpy.savez, or give photos, text or sound.",
    )


def _sets_in(folder: Path, warnings: list[str], *, may_hold_folders: bool) -> Iterator[_Set]:
    with file_errors("list the samples in", folder):
        # macOS leaves a hidden ._NAME.npy beside each file that it copies to another system.
        entries = sorted(it for it in folder.iterdir() if not it.name.startswith("._"))
    if files := [it for it in entries if _is_part_of_a_set(it.name.lower())]:
        warnings += [
            f"{quote(it)} is no sample, because its folder has other input files. "
            "To use it, name it in `samples`."
            for it in entries
            if it.suffix.lower() == ".npz"
        ]
        yield folder.resolve().name, files
        return
    for entry in entries:
        if entry.suffix.lower() == ".npz":
            yield entry.name, [entry]
        elif may_hold_folders and not entry.name.startswith(".") and entry.is_dir():
            yield from _sets_in(entry, warnings, may_hold_folders=False)


def _is_part_of_a_set(name: str) -> bool:
    return name.endswith(".npy") or (name.startswith("input_") and name.endswith(".pb"))
