"""The environments of the folders in tools/. Too heavy for CI, they come on first use."""

import subprocess
from pathlib import Path

from tests.support.commands import SOURCE


def peer_python(name: str = "peers") -> Path:
    recipe, prefix = SOURCE / "tools" / name, SOURCE / ".deps" / name
    python, ready = prefix / "bin" / "python", prefix / ".ready"
    wanted = b"".join(file.read_bytes() for file in sorted(recipe.iterdir()))
    if not ready.exists() or ready.read_bytes() != wanted:
        create = SOURCE / "tools" / "create-environment"
        subprocess.run([create, recipe / "environment.yml", prefix], check=True)
        install = ["-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--requirement"]
        subprocess.run([python, *install, recipe / "requirements.txt"], check=True)
        ready.write_bytes(wanted)
    return python


def installed(name: str, part: str) -> Path:
    prefix = SOURCE / ".deps" / name
    if not (prefix / part).exists():
        create = SOURCE / "tools" / "create-environment"
        subprocess.run([create, SOURCE / "tools" / name / "environment.yml", prefix], check=True)
    return prefix / part


def timit() -> Path:
    """A folder for each speaker, with a .wav and a .txt file for each sentence."""
    return installed("speech", "lib/nltk_data/corpora/timit")


def news() -> Path:
    """Rural news of the Australian Broadcasting Commission, from 2006."""
    return installed("speech", "lib/nltk_data/corpora/abc/rural.txt")


def llama_programs() -> Path:
    return installed("llama", "bin")
