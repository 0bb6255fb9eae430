"""What it costs to verify: memory at any size and number of samples, and time beside a floor."""

import sys
from pathlib import Path

from tests.bench import models, tasks
from tests.bench.harness import Bench, mib, print_beside_copy, print_table
from tests.bench.models import GIB
from tests.support.commands import CLI, Command


def default_check(bench: Bench) -> None:
    models.one_file(bench.model, GIB)
    commands: dict[str, Command] = {"`cp`": ["cp", bench.model, bench.output]}
    for chain in ("to_float16", "@int8-weights", "@int8-dynamic", "@int4"):
        commands[f"`{chain}`"] = bench.checked(chain)
        commands[f"`{chain} --no-verify`"] = bench.convert(chain)
    commands["`to_float16 --verify`"] = bench.checked("to_float16", "--verify")
    print_beside_copy("1 GiB", bench.in_turn(commands))


def large_models(bench: Bench) -> None:
    rows = []
    for size in (4, 10):
        models.external(bench.model, size * GIB, keeps_scale=True)
        budgets = ["512MiB", "20GiB"] if size == 4 else ["512MiB"]
        commands = {
            it: bench.checked("to_float16", "--verify", "--run-memory", it) for it in budgets
        }
        for budget, it in bench.in_turn(commands, rounds=1).items():
            rows.append([f"{size} GiB", budget, f"{it.seconds:.1f} s", mib(it.peak_mib)])
    print_table("`to_float16 --verify` | `--run-memory` | time | peak memory", rows)


def many_samples(bench: Bench) -> None:
    task = tasks.resnet(bench.photos)
    files = [*task.tests(), *sorted(task.calibration.iterdir())]

    def verify(count: int, *flags: str) -> Command:
        return [CLI, "verify", task.model, task.model, *flags, "--samples", *files[:count]]

    plain = Path(__file__).with_name("plain_runs.py")
    results = bench.in_turn(
        {
            "100, in plain ONNX Runtime": [
                sys.executable,
                plain,
                task.model,
                "off,off,on",
                *files[:100],
            ],
            "100": verify(100),
            "100, `--run-memory 48MiB`": verify(100, "--run-memory", "48MiB"),
        },
        rounds=min(bench.rounds, 2),
    )
    results |= bench.in_turn({"10": verify(10), "1,000": verify(1000)}, rounds=1)
    rows = ([name, f"{it.seconds:.1f} s", mib(it.peak_mib)] for name, it in results.items())
    print_table("`verify` of ResNet-50, photos | time | peak memory", rows)
