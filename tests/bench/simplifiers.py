"""`simplify` beside the other simplifiers, on real models with dynamic and with fixed shapes."""

import math
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from tests.bench.measuring import Samples, measure_run
from tests.models import exports, real_models, runtime
from tests.models.peer_environment import peer_python
from tests.models.real_models import Feeds, RealModel
from tests.support.commands import CLI, Command

MODELS = (
    exports.resnet,
    exports.dinov2,
    real_models.minilm,
    exports.t5_encoder,
    exports.t5_decoder,
    exports.whisper_encoder,
    exports.whisper_decoder,
    real_models.silero,
)
SLOW_FOR_PEERS = (exports.distilgpt2, real_models.piper, real_models.kokoro)
PEERS = ("onnxslim", "onnxsim", "onnxscript")
HEADER = (
    f"model | nodes | onnxmill | {' | '.join(PEERS)} | error | file size | "
    "time (CPU) | fastest peer (CPU)"
)
TOLERANCE = 1e-4


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def domains(path: Path) -> list[str]:
    """One entry for each node."""
    return [node.domain for node in all_nodes(onnx.load(path, load_external_data=False).graph)]


def nudged(feeds: Feeds) -> Feeds:
    """Each float that is not 0 moves by one unit in its last place."""
    return {k: np.nextafter(v, 2 * v) if v.dtype.kind == "f" else v for k, v in feeds.items()}


@dataclass
class Result:
    samples: Samples = field(default_factory=Samples)
    nodes: int = 0  # 0 if the tool failed.
    error: float = math.inf
    is_correct: bool = False
    is_standard: bool = True
    size: float = 0

    def count(self) -> str:
        marks = ("" if self.is_correct else " (wrong)") + ("" if self.is_standard else " †")
        return f"{self.nodes:,}{marks}" if self.nodes else "fails"

    def time(self) -> str:
        return f"{self.samples.seconds:.2f} s ({self.samples.cpu_seconds:.2f})"


class Trial:
    """One model file, and what it computes."""

    def __init__(self, source: Path, feeds: list[Feeds], output: Path) -> None:
        self.source, self.feeds, self.output = source, feeds, output
        self.domains = domains(source)
        self.expected = runtime.run(source, feeds)
        # No result can be held closer than the original is to itself after a rounding.
        self.noise = self.error(source, [nudged(it) for it in feeds])

    def error(self, model: Path, feeds: list[Feeds]) -> float:
        try:
            return runtime.largest_error(runtime.run(model, feeds), self.expected)
        except Exception:  # It does not load, does not run, or gives other shapes.
            return math.inf

    def measure(self, command: Command, rounds: int) -> Result:
        result = Result()
        for _ in range(rounds):
            shutil.rmtree(self.output.parent, ignore_errors=True)
            self.output.parent.mkdir()
            try:
                measure_run(command, result.samples)
            except RuntimeError:
                return result
        found = domains(self.output)
        result.nodes = len(found)
        result.is_standard = set(found) <= set(self.domains)
        result.error = self.error(self.output, self.feeds)
        result.is_correct = result.error < max(TOLERANCE, 2 * self.noise)
        written = sum(file.stat().st_size for file in self.output.parent.iterdir())
        result.size = written / self.source.stat().st_size
        return result


class Comparison:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds = folder, rounds
        self.node_ratios: list[float] = []
        self.speedups: list[float] = []
        self.cpu_speedups: list[float] = []

    def row(self, title: str, source: Path, feeds: list[Feeds]) -> list[str]:
        output = self.folder / "out" / "model.onnx"
        trial = Trial(source, feeds, output)
        ours = trial.measure([CLI, "convert", source, "-o", output, "-p", "simplify"], self.rounds)
        script = [peer_python(), Path(__file__).with_name("peers.py")]
        peers = [trial.measure([*script, name, source, output], 1) for name in PEERS]

        fewest = min((it.nodes for it in peers if it.is_correct), default=len(trial.domains))
        fastest = min((it for it in peers if it.nodes), key=lambda it: it.samples.seconds)
        self.node_ratios.append(ours.nodes / fewest if ours.is_correct else math.inf)
        self.speedups.append(fastest.samples.seconds / ours.samples.seconds)
        self.cpu_speedups.append(fastest.samples.cpu_seconds / ours.samples.cpu_seconds)
        noise = f" ‡ {trial.noise:.1g}" if trial.noise > TOLERANCE else ""
        return [
            title,
            f"{len(trial.domains):,}",
            *(it.count() for it in [ours, *peers]),
            f"{ours.error:.1g}{noise}",
            f"{ours.size - 1:+.1%}",
            ours.time(),
            fastest.time(),
        ]

    def rows(self, makers: Iterable[Callable[[], RealModel]]) -> Iterator[list[str]]:
        for make in makers:
            model, fixed = make(), self.folder / "fixed.onnx"
            yield self.row(make.__name__, model.path, [*model.feeds, model.resized])
            fix = [CLI, "convert", model.path, "-o", fixed, "-q", "-p", model.fix_shapes()]
            subprocess.run(list(map(str, fix)), check=True)
            yield self.row(f"{make.__name__}, fixed", fixed, model.feeds[:1])

    def summary(self) -> str:
        wins = sum(ratio <= 1 for ratio in self.node_ratios)
        return (
            f"No more nodes than the best correct peer on {wins} of {len(self.node_ratios)}; at "
            f"worst {max(self.node_ratios) - 1:+.0%}. By the geometric mean, "
            f"{statistics.geometric_mean(self.speedups):.1f} times as fast as the fastest peer "
            f"({statistics.geometric_mean(self.cpu_speedups):.1f} in CPU time)."
        )
