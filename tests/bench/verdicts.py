"""Verification's default verdicts on sound and spoiled models, beside their tasks' scores."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.bench import tasks
from tests.bench.harness import Bench, print_table
from tests.bench.tasks import Task
from tests.support.commands import CLI, Command, run

# Shares of the original's score: a form that keeps the first has to pass, and one that keeps less
# than the second has to fail. Between the two, either verdict is right.
BOUNDS, BOUNDS_IN_4_BITS, BOUNDS_OF_DETR = (0.98, 0.95), (0.97, 0.90), (0.93, 0.85)
SAMPLES = {"DETR": 40, "Whisper's encoder": 40, "ViT": 60}
USUAL_SAMPLES = 150

WEIGHTS = "convert_opset(version=21), quantize_weights"
CHAINS = {
    "float16": "to_float16",
    "8-bit weights": "@int8-weights",
    "dynamic": "@int8-dynamic",
    "dynamic, calibrated": "simplify, quantize_dynamic(calibrate)",
    "static": "@int8-static",
    "4 bits in 8s": f"{WEIGHTS}(bits=4, block_size=8)",
    "4 bits in 32s": f"{WEIGHTS}(bits=4)",
}
NOISES = (0.03, 0.1, 0.25)


def with_noise(source: Path, target: Path, strength: float) -> Path:
    """Multiplies each value of each matrix and filter by a random number around 1."""
    model, chance = onnx.load(source), np.random.default_rng(0)
    constants = [it.attribute[0].t for it in model.graph.node if it.op_type == "Constant"]
    for tensor in [*model.graph.initializer, *constants]:
        values = numpy_helper.to_array(tensor) if tensor.data_type else np.zeros(0)
        if (
            values.dtype == np.float32
            and values.ndim > 1
            and values.size >= 256
            and "cache" not in tensor.name
        ):
            factors = 1 + strength * chance.standard_normal(values.shape, np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values * factors, tensor.name))
    onnx.save(model, target)
    return target


def with_rounded_columns(source: Path, target: Path, step: float) -> Path:
    """No pass of ours rounds what a tree reads, but other tools do."""
    model = onnx.load(source)
    place, tree = next(it for it in enumerate(model.graph.node) if "Tree" in it[1].op_type)
    model.graph.initializer.append(numpy_helper.from_array(np.array(step, np.float32), "step"))
    model.graph.initializer.append(numpy_helper.from_array(np.array(128, np.uint8), "zero"))
    pair = [("DequantizeLinear", "codes", "rounded"), ("QuantizeLinear", tree.input[0], "codes")]
    tree.input[0] = "rounded"
    for op, reads, makes in pair:
        model.graph.node.insert(place, onnx.helper.make_node(op, [reads, "step", "zero"], [makes]))
    onnx.save(model, target)
    return target


def forms(bench: Bench, task: Task) -> Iterator[tuple[str, Path]]:
    if task.scorer is tasks.same_labels:
        for step in (0.1, 0.5, 2, 4, 8):
            yield f"steps of {step}", with_rounded_columns(task.model, bench.output, step)
        return
    flags = ["--samples", *map(str, sorted(task.calibration.iterdir())[:32])]
    for name, chain in CHAINS.items():
        run(*bench.convert(chain, *flags, model=task.model))
        yield name, bench.output
    for strength in NOISES:
        noisy = with_noise(task.model, bench.model, strength)
        run(*bench.convert("@int8-weights", model=noisy))
        yield f"{strength:.0%} noise", bench.output


def rows(bench: Bench, task: Task) -> Iterator[list[str]]:
    count = SAMPLES.get(task.name, USUAL_SAMPLES)
    own = task.score(task.outputs(task.model, count))
    for name, form in forms(bench, task):
        share = task.score(task.outputs(form, count)) / own
        command: Command = [CLI, "verify", task.model, form, "--json", "--samples"]
        found = json.loads(
            subprocess.run([*command, *task.tests(count)], capture_output=True).stdout
        )
        keeps, loses = BOUNDS_IN_4_BITS if name.startswith("4 bits") else BOUNDS
        if task.name == "DETR":
            keeps, loses = BOUNDS_OF_DETR
        passed = found["verdict"] == "VERDICT_PASSED"
        is_wrong = share < loses if passed else share >= keeps
        verdict = ("passes" if passed else "fails") + " **wrongly**" * is_wrong
        reason = re.sub(
            r'.*?the output ".*?" |, and (`|the default).*',
            "",
            found.get("reason", "").split("\n")[0],
        )
        yield [task.name, name, f"{share:.3f}", verdict, reason]


def table(bench: Bench, half: list[Task]) -> None:
    bench.output.parent.mkdir()
    header = "model | form | share of its score | verdict | because it"
    print_table(header, (row for task in half for row in rows(bench, task)))


def verdicts_chosen_on(bench: Bench) -> None:
    models = [tasks.recognizer(4), tasks.resnet(bench.photos), tasks.minilm(), tasks.distilgpt2()]
    table(
        bench,
        [
            *models,
            tasks.detector(3),
            tasks.trees("forest"),
            tasks.detr(bench.photos),
            tasks.whisper_listening(),
        ],
    )


def verdicts_held_out(bench: Bench) -> None:
    models = [
        tasks.recognizer(3),
        tasks.detector(),
        tasks.vit(bench.photos),
        tasks.dinov2(bench.photos),
    ]
    table(bench, [*models, tasks.smollm2(), tasks.trees("boosting"), tasks.mobilenet(bench.photos)])
