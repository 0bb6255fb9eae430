"""The environments of tools/peers/ and tools/speech/. Too heavy for CI, they come on first use."""

import subprocess
from pathlib import Path

from tests.support.commands import SOURCE


def peer_python() -> Path:
    recipe, prefix = SOURCE / "tools" / "peers", SOURCE / ".deps" / "peers"
    python, ready = prefix / "bin" / "python", prefix / ".ready"
    wanted = b"".join(file.read_bytes() for file in sorted(recipe.iterdir()))
    if not ready.exists() or ready.read_bytes() != wanted:
        create = SOURCE / "tools" / "create-environment"
        subprocess.run([create, recipe / "environment.yml", prefix], check=True)
        install = ["-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--requirement"]
        subprocess.run([python, *install, recipe / "requirements.txt"], check=True)
        ready.write_bytes(wanted)
    return python


def timit() -> Path:
    """A folder for each speaker, with a .wav and a .txt file for each sentence."""
    prefix = SOURCE / ".deps" / "speech"
    folder = prefix / "lib" / "nltk_data" / "corpora" / "timit"
    if not folder.exists():
        create = SOURCE / "tools" / "create-environment"
        subprocess.run(
            [create, SOURCE / "tools" / "speech" / "environment.yml", prefix], check=True
        )
    return folder
