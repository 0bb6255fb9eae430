"""Verification's default verdicts on sound and spoiled models, beside their tasks' scores."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tests.bench import tasks
from tests.bench.harness import Bench, print_table
from tests.bench.tasks import Task
from tests.support.commands import CLI, Command, run

# Of the original's score. Between the two, either verdict is right.
DOES_ITS_TASK, HAS_LOST_IT = 0.95, 0.8
SAMPLES = 60

INT8 = "convert_opset(version=21), quantize_weights"
CHAINS = {
    "float16": "to_float16",
    "8 bits": INT8,
    "4 bits in 8s": f"{INT8}(bits=4, block_size=8)",
    "4 bits in 32s": f"{INT8}(bits=4)",
    "4 bits by channel": f"{INT8}(bits=4, block_size=0)",
}
NOISES = (0.1, 0.25, 0.6)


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
    for name, chain in CHAINS.items():
        run(*bench.convert(chain, model=task.model))
        yield name, bench.output
    for strength in NOISES:
        run(*bench.convert(INT8, model=with_noise(task.model, bench.model, strength)))
        yield f"{strength:.0%} noise", bench.output


def figures(found: Any) -> list[str]:
    output = next(it for it in found["outputs"] if "rms_error" in it)
    confident = (
        f"{output['confident_agreement']:.3f} of {output['confident_positions']}"
        if "confident_agreement" in output
        else ""
    )
    return [
        f"{output['rms_error']:.2g}",
        f"{output['kl']:.2g}" if "kl" in output else "",
        confident,
    ]


def rows(bench: Bench, task: Task) -> Iterator[list[str]]:
    own = task.score(task.outputs(task.model, SAMPLES))
    for name, form in forms(bench, task):
        score = task.score(task.outputs(form, SAMPLES))
        command: Command = [
            CLI,
            "verify",
            task.model,
            form,
            "--json",
            "--samples",
            *task.tests(SAMPLES),
        ]
        found = json.loads(subprocess.run(command, capture_output=True).stdout)
        passed = found["verdict"] == "VERDICT_PASSED"
        is_wrong = score <= HAS_LOST_IT * own if passed else score >= DOES_ITS_TASK * own
        verdict = ("passes" if passed else "fails") + " **wrongly**" * is_wrong
        yield [task.name, name, f"{score:.3f} of {own:.3f}", *figures(found), verdict]


def table(bench: Bench, half: list[Task]) -> None:
    bench.output.parent.mkdir()
    header = "model | form | score | RMS error | KL | agreement where confident | verdict"
    print_table(header, (row for task in half for row in rows(bench, task)))


def verdicts_chosen_on(bench: Bench) -> None:
    models = [tasks.recognizer(4), tasks.resnet(bench.photos), tasks.minilm(), tasks.distilgpt2()]
    table(bench, [*models, tasks.detector(3), tasks.trees("forest")])


def verdicts_held_out(bench: Bench) -> None:
    models = [
        tasks.recognizer(3),
        tasks.detector(),
        tasks.vit(bench.photos),
        tasks.dinov2(bench.photos),
    ]
    table(bench, [*models, tasks.smollm2(), tasks.trees("boosting")])
