"""The tables on `simplify`."""

from collections.abc import Callable, Iterable

from tests.bench import models
from tests.bench import simplify as simplifiers
from tests.bench.harness import Bench, growth, mib, print_table
from tests.bench.models import GIB
from tests.bench.programs import (
    Command,
)
from tests.models.real_models import RealModel


def compare_simplifiers(bench: Bench, makers: Iterable[Callable[[], RealModel]]) -> None:
    comparison = simplifiers.Comparison(bench.folder, bench.rounds)
    print_table(simplifiers.HEADER, comparison.rows(makers))
    print(f"\n{comparison.summary()}")


def simplify(bench: Bench) -> None:
    compare_simplifiers(bench, simplifiers.MODELS)


def simplify_slow(bench: Bench) -> None:
    compare_simplifiers(bench, simplifiers.SLOW_FOR_PEERS)


def simplify_scale(bench: Bench) -> None:
    data = models.data_file(models.transposed(bench.model, 4 * GIB))
    commands: dict[str, Command] = {
        "`cp`": ["cp", data, bench.output],
        "`simplify`": bench.convert("simplify"),
    }
    print_table(
        "4 GiB, each weight transposed and scaled | time | CPU time | peak memory",
        (
            [name, f"{it.seconds:.2f} s", f"{it.cpu_seconds:.2f} s", mib(it.peak_mib)]
            for name, it in bench.in_turn(commands, rounds=1).items()
        ),
    )
    print_table(
        "`simplify`, nodes | 20,000 | 200,000 | ratio",
        (
            growth(
                bench,
                title,
                lambda path: bench.convert("simplify", model=path),
                [make(bench.folder / f"{count}.onnx", count) for count in (20_000, 200_000)],
            )
            for title, make in [("flat", models.flat), ("flat, redundant", models.redundant)]
        ),
    )
