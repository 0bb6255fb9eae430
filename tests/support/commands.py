"""Runs a command that has to succeed."""

import subprocess
from pathlib import Path
from typing import Any

from tests.bench.programs import BUILD

SOURCE = BUILD.parent


def run(*command: str | Path, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return str(done.stdout)
