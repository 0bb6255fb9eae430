"""What the deployment tests run."""

import filecmp
from pathlib import Path

from tests.support.commands import CLI, SOURCE, run

BIN = SOURCE / ".deps" / "deploy" / "bin"
CHAIN = "compress_weights"


def convert(source: Path, folder: Path, *flags) -> Path:
    folder.mkdir(exist_ok=True)
    run(CLI, "convert", source, "-o", folder / "model.onnx", "--passes", CHAIN, *flags)
    return folder


def assert_same_files(folder: Path, expected: Path) -> None:
    names = sorted(file.name for file in expected.iterdir())
    assert sorted(file.name for file in folder.iterdir()) == names
    assert filecmp.cmpfiles(folder, expected, names, shallow=False)[0] == names
