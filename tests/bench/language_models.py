"""The recipes for language models, beside llama.cpp, on two kinds of text."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tests.bench import tasks
from tests.bench.four_bits import PEER_SCRIPT, error
from tests.bench.harness import Bench, print_table
from tests.bench.measuring import Samples, measure_run
from tests.bench.models import MIB
from tests.bench.tasks import Task
from tests.bench.timing import best_times
from tests.models import exports
from tests.models.peer_environment import llama_programs, peer_python
from tests.models.runtime import Array
from tests.support.commands import Command

PLAIN = "simplify, quantize_weights(bits=4, format=matmul_nbits)"
PRESETS = ("IQ4_NL", "Q4_K_M")
HEADER = (
    "form | MiB | once loaded | KL, like the samples | x plain | KL, news | x plain | the job "
    "| a token, x plain | onnxruntime-genai goes on"
)


class Scorer:
    """The first outputs that it gets are those that the others are held against."""

    def __init__(self, task: Task) -> None:
        self._task, self._expected = task, task.outputs(task.model)
        self._first: list[float] = []

    def cells(self, outputs: list[Array]) -> list[str]:
        kinds = (slice(3), slice(3, None))
        errors = [error(self._task, self._expected[it], outputs[it]) for it in kinds]
        self._first = self._first or errors
        pairs = zip(errors, self._first, strict=True)
        return [cell for it, first in pairs for cell in (f"{it:.3f}", f"{it / first:.2f}")]


def token_share(task: Task, model: Path, plain: Path) -> float:
    feeds = tasks.feeds_for(tasks.session_for(plain), task.tests()[0])
    feeds = {name: it[:, :1] if it.ndim == 2 else it for name, it in feeds.items()}
    ours, theirs = best_times([model, plain], feeds, plain.parent)
    return ours / theirs


def generated(task: Task, model: Path) -> str:
    """Only its builder's exports have the configuration that it needs."""
    if not task.model.with_name("genai_config.json").exists():
        return ""
    for file in task.model.parent.glob("*.json"):
        shutil.copy(file, model.parent)
    command: Command = [peer_python(), PEER_SCRIPT, "generate", model.parent]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def our_rows(bench: Bench, task: Task, scorer: Scorer) -> Iterator[list[str]]:
    report, plain = bench.folder / "report.json", bench.folder / "plain" / bench.output.name
    for name, chain, flags in (
        ("plain", PLAIN, []),
        ("`@int4`", "@int4", []),
        ("`@int4-gptq`", "@int4-gptq", []),
        ("`@int4-gptq`, samples", "@int4-gptq", ["--samples", str(task.calibration)]),
    ):
        shutil.rmtree(bench.output.parent, ignore_errors=True)
        bench.output.parent.mkdir()
        command = bench.convert(chain, "--report", str(report), *flags, model=task.model)
        measure_run(command, cost := Samples())
        if chain == PLAIN:
            shutil.copytree(bench.output.parent, plain.parent)
        summary = json.loads(report.read_text())["output"]
        size, added = (int(summary.get(it, 0)) / MIB for it in ("bytes", "bytes_added_on_loading"))
        yield [
            name,
            f"{size:.1f}",
            f"{size + added:.1f}",
            *scorer.cells(task.outputs(bench.output)),
            f"{cost.seconds:.0f} s",
            f"{token_share(task, bench.output, plain):.2f}",
            generated(task, bench.output),
        ]


def peer_rows(bench: Bench, task: Task, source: str, scorer: Scorer) -> Iterator[list[str]]:
    script = Path(__file__).with_name("llama_peer.py")
    command: Command = [peer_python(), "-P", script, llama_programs(), source, task.data]
    subprocess.run([*command, bench.folder, *PRESETS], check=True, capture_output=True)
    for preset in PRESETS:
        size = f"{json.loads((bench.folder / f'{preset}.json').read_text()) / MIB:.1f}"
        outputs = list(np.load(bench.folder / f"{preset}.npy"))
        yield [f"llama.cpp {preset}", size, size, *scorer.cells(outputs), "", "", ""]


def compare(bench: Bench, task: Task, source: str) -> None:
    scorer = Scorer(task)
    rows = (our_rows(bench, task, scorer), peer_rows(bench, task, source, scorer))
    print_table(f"{task.name}: {HEADER}", (row for some in rows for row in some))


def language_smollm2(bench: Bench) -> None:
    task = tasks.prose("SmolLM2", exports.smollm2().path)
    compare(bench, task, "HuggingFaceTB/SmolLM2-135M-Instruct")


def language_distilgpt2(bench: Bench) -> None:
    task = tasks.prose("distilgpt2", exports.distilgpt2().path)
    compare(bench, task, exports.EXPORTS["distilgpt2"][0])


def language_pythia(bench: Bench) -> None:
    task = tasks.prose("Pythia", exports.exported("pythia-410m") / "model.onnx")
    compare(bench, task, exports.EXPORTS["pythia-410m"][0])
