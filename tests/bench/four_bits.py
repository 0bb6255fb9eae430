"""What each method of 4-bit rounding costs a language model, on text of another source."""

from collections.abc import Iterator

import numpy as np

from tests.bench import tasks
from tests.bench.harness import Bench, mib, print_table
from tests.bench.measuring import Samples, measure_run
from tests.bench.models import MIB
from tests.bench.precision import size_of
from tests.bench.tasks import Task
from tests.models.runtime import Array

METHODS = ("nearest", "importance", "gptq")


def log_probabilities(logits: Array) -> Array:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def rows(bench: Bench, task: Task) -> Iterator[list[str]]:
    expected = [log_probabilities(it) for it in task.outputs(task.model)]
    for method in METHODS:
        chain = f"quantize_weights(bits=4, format=matmul_nbits, accuracy_level=4, method={method})"
        samples = ["--samples", str(task.calibration)] * (method != "nearest")
        cost = Samples()
        measure_run(bench.convert(chain, *samples, model=task.model), cost)
        pairs = zip(expected, map(log_probabilities, task.outputs(bench.output)), strict=True)
        divergence = np.mean([(np.exp(p) * (p - q)).sum(axis=-1) for p, q in pairs])
        size = mib(size_of(bench.output) / MIB)
        yield [
            task.name,
            f"`{method}`",
            size,
            f"{divergence:.3f}",
            f"{cost.cpu_seconds:.0f} s",
            mib(cost.peak_mib),
        ]


def four_bits(bench: Bench) -> None:
    bench.output.parent.mkdir()
    header = "model | method | size | KL | CPU time | peak memory"
    print_table(header, rows(bench, tasks.smollm2()))
