"""Encoders with their decoders: optimized by one command, and scored as their users load them."""

import json
import os
import random
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from tests.bench.timing import BUNDLED
from tests.models.exports import exported
from tests.models.peer_environment import peer_python, timit
from tests.support.commands import BUILD, run


@dataclass
class Served:
    kept: float  # A share of float32's score.
    time: float  # And of its time.


def installed_command(folder: Path) -> Path:
    """That of the wheel with its extra, in a new environment."""
    run(sys.executable, "-m", "venv", folder)
    (wheel,) = BUILD.glob("onnxmill-*.whl")
    run(folder / "bin" / "pip", "install", "--quiet", f"{wheel}[samples]")
    return folder / "bin" / "onnxmill"


def load(kind: str, folder: Path, inputs: Sequence[str | Path]) -> tuple[list[Any], float]:
    """See loaders.py."""
    script = Path(__file__).with_name("loaders.py")
    environment = {**os.environ, "PYTHONPATH": str(BUNDLED), "HF_HUB_DISABLE_TELEMETRY": "1"}
    printed = run(peer_python(), "-P", script, kind, folder, *inputs, env=environment)
    results, seconds = json.loads(printed.splitlines()[-1])
    return results, seconds


def spoken() -> list[tuple[Path, str]]:
    """Each sentence of TIMIT's sample once, with its text."""
    files = sorted({it.name: it for it in sorted(timit().glob("*/*.wav"))}.values())
    random.Random(0).shuffle(files)
    return [(it, it.with_suffix(".txt").read_text().split(maxsplit=2)[2].strip()) for it in files]


def words_in_common(texts: Sequence[str], others: Sequence[str]) -> int:
    def words(text: str) -> list[str]:
        return re.findall(r"[\w']+", text.lower())

    pairs = zip(map(words, texts), map(words, others), strict=True)
    return sum(
        it.size for a, b in pairs for it in SequenceMatcher(None, a, b).get_matching_blocks()
    )


def whisper(command: Path, scratch: Path) -> Served:
    """It gets 12 clips, and is scored by the words that it gets right in all the others."""
    source, target, clips = exported("whisper-tiny-cached"), scratch / "fast", spoken()
    (scratch / "clips").mkdir()
    for file, _ in clips[:12]:
        shutil.copy(file, scratch / "clips")
    run(command, "optimize", source, "-o", target, "--samples", scratch / "clips")
    files, texts = zip(*clips[12:], strict=True)
    (before, slow), (after, fast) = (load("transcriber", it, files) for it in (source, target))
    return Served(words_in_common(after, texts) / words_in_common(before, texts), fast / slow)


def translations() -> list[tuple[str, str]]:
    """Prompts and their German, from NLTK's sample of Reinhard Rapp's COMTRANS."""
    file = timit().with_name("comtrans") / "alignment-de-en.txt"
    lines = file.read_text("latin-1").splitlines()
    pairs = sorted(set(zip(lines[1::3], lines[::3], strict=True)))
    random.Random(0).shuffle(pairs)
    return [(f"translate English to German: {a}", b) for a, b in pairs if 8 <= len(a.split()) <= 20]


def flan_t5(command: Path, scratch: Path) -> Served:
    """It gets 32 prompts, and is scored by the translators' words that it finds for 300 others."""
    source, target, pairs = exported("flan-t5-small-cached"), scratch / "fast", translations()
    (scratch / "texts.txt").write_text("\n".join(prompt for prompt, _ in pairs[:32]))
    run(command, "optimize", source, "-o", target, "--samples", scratch / "texts.txt")
    prompts, texts = zip(*pairs[32:332], strict=True)
    (before, slow), (after, fast) = (load("answerer", it, prompts) for it in (source, target))
    return Served(words_in_common(after, texts) / words_in_common(before, texts), fast / slow)
