"""The commands of the wheel that has the programs. Importing the package would slow their start."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("onnxmill") / "engine" / "bin" / name, [name, *sys.argv[1:]])


def cli() -> NoReturn:
    os.environ["ONNXMILL_PYTHON"] = sys.executable  # It prepares photos, text and sound.
    _become("onnxmill")


def server() -> NoReturn:
    _become("onnxmill-server")
