"""Int8 models beside onnxruntime.quantization's: their time on one thread, and their accuracy."""

import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from tests.bench import tasks
from tests.bench.harness import Bench, mib, print_table
from tests.bench.tasks import Task
from tests.models.peer_environment import peer_python
from tests.models.runtime import Array
from tests.support.commands import CLI, Command, run

PREPARE = "convert_opset(version=20), simplify"
HEADER = "model | recipe | time | accuracy"


def one_thread_times(task: Task, models: Mapping[str, Path]) -> dict[str, float]:
    """They take turns, and each has its best run. A text has 128 tokens."""
    sessions = {name: tasks.session_for(path, threads=1) for name, path in models.items()}
    feeds = tasks.feeds_for(next(iter(sessions.values())), task.tests()[0])
    if "input_ids" in feeds:
        feeds = {name: np.resize(it, (1, 128)) for name, it in feeds.items()}
    best = dict.fromkeys(models, np.inf)
    for _ in range(10):
        for name, session in sessions.items():
            for _ in range(2):
                start = time.perf_counter()
                session.run(None, feeds)
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def accuracy(task: Task, outputs: list[Array], expected: list[Array]) -> str:
    pairs = list(zip(outputs, expected, strict=True))
    if task.scorer is tasks.top_class:
        return f"top class agrees on {np.mean([a.argmax() == b.argmax() for a, b in pairs]):.1%}"
    if task.scorer is tasks.finds_its_pair:
        cosines = (tasks.embeddings(outputs) * tasks.embeddings(expected)).sum(axis=1)
        return f"cosine {cosines.mean():.4f}, at least {cosines.min():.4f}"
    if task.scorer is tasks.finds_lines:
        marks = np.array([(a > 0.3, b > 0.3) for a, b in pairs])
        overlap = marks.all(axis=1).sum() / marks.any(axis=1).sum()
        return f"finds {task.score(outputs):.1%}, overlap {overlap:.3f}"
    if "recognizer" in task.name:
        return f"reads {task.score(outputs):.1%}"
    cosine = np.mean([np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs])
    return f"cosine {cosine:.4f}"


def rows(
    bench: Bench, task: Task, chains: list[str], peers: list[str], count: int | None = None
) -> Iterator[list[str]]:
    """The peer gets the simplified model too. Times are against the model as it came."""
    run(CLI, "convert", task.model, "-o", bench.model, "--passes", PREPARE)
    models = {"float32": task.model, "simplified": bench.model}
    for chain in chains:
        models[f"`{chain}`"] = target = bench.folder / f"{len(models)}.onnx"
        run(
            CLI,
            "convert",
            bench.model,
            "-o",
            target,
            "--passes",
            chain,
            "--samples",
            task.calibration,
        )
    for peer in peers:
        target, script = bench.folder / f"{peer}.onnx", Path(__file__).with_name("int8_peers.py")
        command: Command = [peer_python(), script, peer, bench.model, target, task.calibration]
        if subprocess.run(command, capture_output=True).returncode == 0:
            models[f"peer, {peer}"] = target
        else:
            yield [task.name, f"peer, {peer}", "", "fails"]
    times, expected = one_thread_times(task, models), task.outputs(task.model, count)
    yield [
        task.name,
        "float32",
        f"{1000 * times['float32']:.0f} ms",
        accuracy(task, expected, expected),
    ]
    yield [task.name, "simplified", f"{times['simplified'] / times['float32']:.2f}", ""]
    for name, path in list(models.items())[2:]:
        yield [
            task.name,
            name,
            f"{times[name] / times['float32']:.2f}",
            accuracy(task, task.outputs(path, count), expected),
        ]


def int8_convolutions(bench: Bench) -> None:
    chains = [
        "quantize_static",
        *(f"quantize_static({it})" for it in ("method=minmax", "method=mse", "calibrate")),
    ]
    jobs = [
        (tasks.resnet(bench.photos), chains, 500),
        (tasks.recognizer(4), chains, None),
        (tasks.detector(), chains, None),
    ]
    peers = ["static", "best static"]
    print_table(
        HEADER, (row for task, ours, n in jobs for row in rows(bench, task, ours, peers, n))
    )


def int8_transformers(bench: Bench) -> None:
    chains = ["quantize_dynamic", "quantize_dynamic(calibrate)", "quantize_static(calibrate)"]
    jobs = [
        (tasks.minilm(), chains, None),
        (tasks.vit(bench.photos), chains, 200),
        (tasks.whisper_encoder(), chains, None),
    ]
    peers = ["dynamic", "best dynamic"]
    print_table(
        HEADER, (row for task, ours, n in jobs for row in rows(bench, task, ours, peers, n))
    )


def calibration(bench: Bench) -> None:
    task = tasks.resnet(bench.photos)
    files = [*task.tests(), *sorted(task.calibration.iterdir())]
    commands: dict[str, Command] = {}
    for count in (100, 1000):
        plain = Path(__file__).with_name("plain_runs.py")
        commands[f"{count:,}, in plain ONNX Runtime"] = [
            sys.executable,
            plain,
            task.model,
            "on",
            *files[:count],
        ]
        commands[f"{count:,}"] = [
            *bench.convert(f"{PREPARE}, quantize_static", model=task.model),
            "--samples",
            *files[:count],
        ]
    results = bench.in_turn(commands, rounds=1).items()
    print_table(
        "`quantize_static` of ResNet-50, photos | time | peak memory",
        ([name, f"{it.seconds:.1f} s", mib(it.peak_mib)] for name, it in results),
    )
