"""What each method of 4-bit rounding costs, on inputs of another source than it calibrated on."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from tests.bench import models, tasks
from tests.bench.harness import Bench, mib, print_table
from tests.bench.measuring import Samples, measure_run
from tests.bench.models import GIB, MIB
from tests.bench.precision import size_of
from tests.bench.tasks import Task
from tests.models.peer_environment import peer_python
from tests.models.runtime import Array
from tests.support.commands import Command

METHODS = ("nearest", "importance", "gptq")
PEER_SCRIPT = Path(__file__).with_name("four_bit_peers.py")
HEADER = "model | method | size | error | x `nearest` | CPU time | peak memory"


def log_probabilities(logits: Array) -> Array:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def error(task: Task, expected: list[Array], outputs: list[Array]) -> float:
    """The KL divergence of the next token, or one minus the cosine of embeddings."""
    if task.scorer is tasks.finds_its_pair:
        return float(1 - (tasks.embeddings(outputs) * tasks.embeddings(expected)).sum(1).mean())
    pairs = zip(map(log_probabilities, expected), map(log_probabilities, outputs), strict=True)
    return float(np.hstack([(np.exp(p) * (p - q)).sum(axis=-1) for p, q in pairs]).mean())


def ours(bench: Bench, task: Task, method: str) -> Command:
    chain = f"quantize_weights(bits=4, format=matmul_nbits, method={method})"
    samples = ["--samples", str(task.calibration)] * (method != "nearest")
    # An exporter stores a tied head as a second, transposed weight.
    return bench.convert(f"simplify, {chain}", *samples, model=task.model)


def rows(bench: Bench, task: Task, commands: Mapping[str, Command]) -> Iterator[list[str]]:
    """The first command is the one that the others are held against."""
    expected, errors = task.outputs(task.model), []
    for name, command in commands.items():
        shutil.rmtree(bench.output.parent, ignore_errors=True)
        bench.output.parent.mkdir()
        measure_run(command, cost := Samples())
        errors.append(error(task, expected, task.outputs(bench.output)))
        yield [
            task.name,
            name,
            mib(size_of(bench.output) / MIB),
            f"{errors[-1]:.3g}",
            f"{errors[-1] / errors[0]:.2f}",
            f"{cost.cpu_seconds:.0f} s",
            mib(cost.peak_mib),
        ]


def four_bits(bench: Bench) -> None:
    print_table(
        HEADER,
        (
            row
            for task in (tasks.whisper_decoder(), tasks.minilm())
            for row in rows(bench, task, {f"`{it}`": ours(bench, task, it) for it in METHODS})
        ),
    )


def four_bits_peers(bench: Bench) -> None:
    task, feeds = tasks.smollm2(), bench.folder / "feeds.npz"
    first = min(task.calibration.iterdir())
    np.savez(feeds, allow_pickle=False, **tasks.feeds_for(tasks.session_for(task.model), first))
    commands = {"`nearest`": ours(bench, task, "nearest")}
    for method in ("nearest", "k_quant", "HQQ", "GPTQ"):
        command: Command = [peer_python(), PEER_SCRIPT, method, task.model, bench.output, feeds]
        commands[f"onnxruntime, {method}"] = command
    print_table(HEADER, rows(bench, task, commands))


def four_bits_memory(bench: Bench) -> None:
    sample, table = bench.folder / "sample.npz", []
    np.savez(sample, h0=models.noise(256, models.WIDTH), flag=True)
    for size, method in ((10, "importance"), (1, "gptq")):
        models.external(bench.model, size * GIB, keeps_scale=True)
        chain = f"quantize_weights(bits=4, format=matmul_nbits, method={method})"
        command = bench.convert(chain, "--samples", str(sample), "--run-memory", "512MiB")
        (it,) = bench.in_turn({method: command}, rounds=1).values()
        table.append([f"{size} GiB", f"`{method}`", f"{it.seconds:.0f} s", mib(it.peak_mib)])
    print_table("`--run-memory 512MiB` | method | time | peak memory", table)
