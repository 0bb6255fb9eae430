"""What the tests of the Python client check again and again."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

import onnxmill
from tests.support.commands import CLI


@contextlib.contextmanager
def fails_with(reason: str, text: str = ""):
    with pytest.raises(onnxmill.Error) as caught:
        yield caught
    assert caught.value.reason == reason, caught.value
    assert text in caught.value.message


def contents(folder: Path) -> dict[str, bytes | None]:
    """Hidden files too. A folder has no content."""
    return {each.name: each.read_bytes() if each.is_file() else None for each in folder.iterdir()}


def cli_report(source: Path, target: Path, *flags) -> dict:
    command = [CLI, "convert", source, "-o", target, "--report=-", *flags]
    return json.loads(subprocess.run(command, capture_output=True).stdout)
