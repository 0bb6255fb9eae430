"""`onnxmill optimize` with only samples, beside a chain by hand and onnxruntime's best."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tests.bench import tasks
from tests.bench.harness import Bench, print_table
from tests.bench.integers import PREPARE
from tests.bench.measuring import Samples, measure_run
from tests.bench.tasks import Task
from tests.bench.timing import best_times
from tests.models import serving
from tests.models.peer_environment import peer_python
from tests.models.real_models import Feeds
from tests.models.runtime import Array
from tests.support.commands import CLI, Command, run

HEADER = "model | by | share of its score | time | size | the job, x one run of its samples"
STATIC = (f"{PREPARE}, quantize_static", "best static")
DYNAMIC = (f"{PREPARE}, quantize_dynamic(calibrate)", "best dynamic")
DRAWS, DRAWN, LIMIT = 20, 250, 0.95


def optimize(task: Task, target: Path, samples: list[Path], *flags: str) -> Command:
    return [CLI, "optimize", task.model, "-o", target, *flags, "--samples", *samples]


def plain_seconds(task: Task, samples: list[Path]) -> float:
    """To load the model and run each sample once."""
    start = time.perf_counter()
    session = tasks.session_for(task.model)
    for file in samples:
        session.run(None, tasks.feeds_for(session, file))
    return time.perf_counter() - start


def timed_feeds(task: Task) -> Feeds:
    """A text has 128 tokens. A model with a cache gets one more, after those."""
    feeds = tasks.feeds_for(tasks.session_for(task.model), task.tests()[0])
    if "input_ids" not in feeds:
        return feeds
    if all(it.ndim < 4 for it in feeds.values()):
        return {name: np.resize(it, (1, 128)) for name, it in feeds.items()}
    for name, it in feeds.items():
        shape = (*it.shape[:2], 128, it.shape[3]) if it.ndim == 4 else (1, 1)
        feeds[name] = np.ones((1, 129) if name == "attention_mask" else shape, it.dtype)
    return feeds


def divergence(outputs: list[Array], expected: list[Array]) -> float:
    def logs(logits: Array) -> Array:
        return np.asarray(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))

    pairs = zip(map(logs, expected), map(logs, outputs), strict=True)
    return float(np.mean([(np.exp(a) * (a - b)).sum(-1).mean() for a, b in pairs]))


def rows(bench: Bench, task: Task, chain: str, peer: str, count: int | None) -> Iterator[list[str]]:
    samples, job = sorted(task.calibration.iterdir()), Samples()
    models = {it: bench.folder / f"{i}.onnx" for i, it in enumerate(("`optimize`", "hand", "peer"))}
    measure_run(optimize(task, models["`optimize`"], samples), job)
    cost = job.seconds / plain_seconds(task, samples)
    by_hand: Command = [CLI, "convert", task.model, "-o", models["hand"], "-p", chain]
    run(*by_hand, "--no-verify", "--samples", task.calibration)
    run(CLI, "convert", task.model, "-o", bench.model, "--passes", PREPARE)
    script = Path(__file__).with_name("int8_peers.py")
    command: Command = [peer_python(), script, peer, bench.model, models["peer"], task.calibration]
    if subprocess.run(command, capture_output=True).returncode != 0:
        del models["peer"]
        yield [task.name, "peer", "fails", "", "", ""]

    is_decoder = task.scorer is tasks.next_token
    own, *times = best_times([task.model, *models.values()], timed_feeds(task), bench.folder)
    expected = task.outputs(task.model, count)
    for (name, path), seconds in zip(models.items(), times, strict=True):
        outputs = task.outputs(path, count)
        score = f"{task.score(outputs) / task.score(expected):.3f}"
        size = sum(it.stat().st_size for it in bench.folder.glob(f"{path.name}*")) / 2**20
        yield [
            task.name,
            name,
            f"KL {divergence(outputs, expected):.3f}" if is_decoder else score,
            f"{seconds / own:.2f}",
            f"{size:.1f} MiB",
            f"{job.seconds:.0f} s, {cost:.0f} x" if name == "`optimize`" else "",
        ]
    for file in bench.folder.iterdir():
        file.unlink()


def jobs(bench: Bench) -> Iterator[tuple[Task, str, str, int | None]]:
    """Each with the best chain that we know, the peer's best recipe, and how many to score on."""
    yield tasks.minilm(), *DYNAMIC, None
    yield tasks.recognizer(4), *STATIC, None
    yield tasks.detector(), *STATIC, None
    yield tasks.mobilenet(bench.photos), "simplify", STATIC[1], None
    yield tasks.resnet(bench.photos), *STATIC, 500
    yield tasks.detr(bench.photos), f"{STATIC[0]}(keep_node=/bbox_predictor/*)", STATIC[1], None
    yield tasks.vit(bench.photos), *DYNAMIC, 200
    yield tasks.smollm2(), "simplify, quantize_weights(format=matmul_nbits)", DYNAMIC[1], None


def optimize_models(bench: Bench) -> None:
    print_table(HEADER, (row for job in jobs(bench) for row in rows(bench, *job)))


def optimize_elsewhere(bench: Bench) -> None:
    """Models on which nothing of `optimize` was tuned."""
    others = [
        (tasks.whisper_listening(), *DYNAMIC, 40),
        (tasks.dinov2(bench.photos), *DYNAMIC, None),
        (tasks.distilgpt2(), *DYNAMIC, None),
    ]
    print_table(HEADER, (row for job in others for row in rows(bench, *job)))


def draws(bench: Bench, task: Task) -> list[str]:
    files = [*task.tests(), *sorted(task.calibration.iterdir())]

    def classes(model: Path) -> Array:
        session = tasks.session_for(model)
        return np.array([session.run(None, dict(np.load(it)))[0].argmax() for it in files])

    expected, agreements, shares = classes(task.model), [], []
    for seed in range(DRAWS):
        drawn, others = np.split(np.random.default_rng(seed).permutation(len(files)), [DRAWN])
        flags = ["--min-agreement", str(LIMIT), "--report", "-"]
        report = json.loads(run(*optimize(task, bench.model, [files[i] for i in drawn], *flags)))
        agreements.append(np.mean((classes(bench.model) == expected)[others]))
        times = report["verification"]
        shares.append(times["converted_seconds"] / times["original_seconds"])
        print(f"{task.name}: {agreements[-1]:.3f} at {shares[-1]:.2f}", file=sys.stderr, flush=True)
    held = sum(it >= LIMIT for it in agreements)
    return [task.name, f"{held} of {DRAWS}", f"{min(agreements):.1%}", f"{np.median(shares):.2f}"]


def optimize_margin(bench: Bench) -> None:
    print_table(
        f"`--min-agreement {LIMIT}` | holds on the other photos | at worst | median time",
        (draws(bench, it(bench.photos)) for it in (tasks.mobilenet, tasks.resnet)),
    )


def optimize_exports(bench: Bench) -> None:
    """Whole folders, from sound and text, as Optimum loads them."""
    command = serving.installed_command(bench.folder / "environment")

    def row(name: str, serve: Callable[[Path, Path], serving.Served]) -> list[str]:
        (scratch := bench.folder / name).mkdir()
        result = serve(command, scratch)
        return [name, f"{result.kept:.3f}", f"{result.time:.2f}"]

    models = {"whisper-tiny": serving.whisper, "flan-t5-small": serving.flan_t5}
    print_table("export | share of its score | time", (row(*it) for it in models.items()))
