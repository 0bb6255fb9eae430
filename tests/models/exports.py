"""Exports public PyTorch models with Optimum, once: python -m tests.models.exports [NAME...]"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from tests.models.peer_environment import ROOT, peer_python

CACHE = ROOT / ".deps" / "models" / "exports"

# The model's name on the hub, and its task.
EXPORTS = {
    "resnet-50": ("microsoft/resnet-50", "image-classification"),
    "dinov2-small": ("facebook/dinov2-small", "feature-extraction"),
    "distilgpt2": ("distilbert/distilgpt2", "text-generation-with-past"),
    "whisper-tiny": ("openai/whisper-tiny", "automatic-speech-recognition"),
    "flan-t5-small": ("google/flan-t5-small", "text2text-generation"),
}


def exported(name: str) -> Path:
    """A folder with model.onnx, or with encoder_model.onnx and decoder_model.onnx."""
    folder = CACHE / name
    if not folder.exists():
        model, task = EXPORTS[name]
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            # Its own validation would run each model twice more.
            script = (
                "import sys; from optimum.exporters.onnx import main_export; "
                "main_export(sys.argv[1], sys.argv[2], sys.argv[3], do_validation=False)"
            )
            staged = Path(scratch, name)
            subprocess.run([peer_python(), "-c", script, model, staged, task], check=True)
            staged.rename(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EXPORTS)}; default all")
    names = parser.parse_args().names
    if unknown := set(names) - set(EXPORTS):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    for name in names or EXPORTS:
        print(exported(name))


if __name__ == "__main__":
    main()
