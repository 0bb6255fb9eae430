"""The tables on `simplify`."""

from collections.abc import Callable, Iterable

from tests.bench import models, simplifiers
from tests.bench.harness import Bench, growth, print_beside_copy, print_table
from tests.bench.models import GIB
from tests.models.real_models import RealModel
from tests.support.commands import Command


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
    print_beside_copy("4 GiB, each weight transposed and scaled", bench.in_turn(commands))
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
