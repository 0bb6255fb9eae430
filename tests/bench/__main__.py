"""Times whole commands beside floors and peers, and prints the tables of docs/performance.md."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from tests.bench import load, models
from tests.bench import simplify as simplifiers
from tests.bench.models import GIB, MIB
from tests.bench.programs import (
    BARE_STREAM,
    BUILD,
    CLI,
    Command,
    Samples,
    onnxmill_server,
    run,
    serving,
)
from tests.models.real_models import RealModel

# Every kind of pass that leaves the weights alone.
SURGERY = (
    "inline_functions, eliminate_dead_nodes, fix_batch_size_as_one, convert_opset(version=21), "
    "make_conv_bias_name_unique, strip_doc_strings, rename(from=h0, to=x), rebuild_model"
)


class Bench:
    """A folder for one section's files."""

    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder = folder
        self.rounds = rounds
        self.model = folder / "model.onnx"
        self.output = folder / "out" / "model.onnx"

    def convert(self, chain: str, *flags: str, model: Path | None = None) -> Command:
        return [CLI, "convert", model or self.model, "-o", self.output, "--passes", chain, *flags]

    def peer(self, name: str, model: Path | None = None) -> Command:
        script = Path(__file__).with_name("peers.py")
        return [sys.executable, script, name, model or self.model, self.output]

    def in_turn(self, commands: Mapping[str, Command], rounds: int = 0) -> dict[str, Samples]:
        """Takes turns, so that drift hits all alike. With several rounds, a warm-up comes first."""
        rounds = rounds or self.rounds
        results = {name: Samples() for name in commands}
        os.sync()
        for is_measured in [False] * (rounds > 1) + [True] * rounds:
            for name, command in commands.items():
                self.output.parent.mkdir()
                run(command, results[name] if is_measured else Samples())
                shutil.rmtree(self.output.parent)
        return results


def print_table(header: str, rows: Iterable[Iterable[str]]) -> None:
    print(f"\n| {header} |\n|{'---|' * (header.count('|') + 1)}", flush=True)
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def mib(amount: float) -> str:
    return f"{amount:,.0f} MiB"


def compare_speed(bench: Bench, title: str, bulk: Path) -> None:
    with (
        onnxmill_server(bench.folder / "scratch") as server,
        serving([BARE_STREAM, "serve", bench.folder / "spool"]) as bare,
    ):
        results = bench.in_turn(
            {
                "`cp`": ["cp", bulk, bench.output],
                "onnxmill, local": bench.convert("compress_weights"),
                "bare gRPC stream": [BARE_STREAM, "send", bare.address, bulk, bench.output],
                "onnxmill, server": bench.convert("compress_weights", "--server", server.address),
            }
        )
    copy, stream = results["`cp`"].seconds, results["bare gRPC stream"].seconds
    print_table(
        f"{title} | time | range | x `cp` | x bare stream | peak memory",
        (
            [
                name,
                f"{it.seconds:.2f} s",
                f"{min(it.times):.2f} to {max(it.times):.2f}",
                f"{it.seconds / copy:.2f}",
                f"{it.seconds / stream:.2f}",
                mib(it.peak_mib),
            ]
            for name, it in results.items()
        ),
    )


def speed(bench: Bench) -> None:
    compare_speed(bench, "1 GiB, one file", models.one_file(bench.model, GIB))
    compare_speed(bench, "4 GiB, external", models.data_file(models.external(bench.model, 4 * GIB)))


def surgery(bench: Bench) -> None:
    data = models.data_file(models.external(bench.model, 4 * GIB))
    results = bench.in_turn({"`cp`": ["cp", data, bench.output], "surgery": bench.convert(SURGERY)})
    copy = results["`cp`"].seconds
    print_table(
        "4 GiB, external | time | x `cp` | peak memory",
        (
            [name, f"{it.seconds:.2f} s", f"{it.seconds / copy:.2f}", mib(it.peak_mib)]
            for name, it in results.items()
        ),
    )


def peers(bench: Bench) -> None:
    makers: dict[str, Callable[[], Path]] = {
        "1 GiB, one file": lambda: models.one_file(bench.model, GIB),
        "4 GiB, external": lambda: models.external(bench.model, 4 * GIB),
    }
    for title, make in makers.items():
        make()
        results = bench.in_turn({"onnxmill, local": bench.convert("compress_weights")})
        names = ["onnxconverter-common", "onnxruntime"]
        results |= bench.in_turn({name: bench.peer(name) for name in names}, rounds=1)
        ours = results["onnxmill, local"].seconds
        print_table(
            f"{title} | time | x onnxmill | peak memory",
            (
                [name, f"{it.seconds:.2f} s", f"{it.seconds / ours:.0f}", mib(it.peak_mib)]
                for name, it in results.items()
            ),
        )


def memory(bench: Bench) -> None:
    makers: dict[str, Callable[[], Path]] = {
        "1 GiB, one file": lambda: models.one_file(bench.model, GIB),
        "one tensor of 3 GiB": lambda: models.external(bench.model, 3 * GIB, one_tensor=True),
        "4 GiB": lambda: models.external(bench.model, 4 * GIB),
        "10 GiB": lambda: models.external(bench.model, 10 * GIB),
    }

    def measure(title: str) -> list[str]:
        makers[title]()
        with onnxmill_server(bench.folder / "scratch") as server:
            local = bench.convert("infer_shapes, check, compress_weights")
            commands = {"local": local, "client": [*local, "--server", server.address]}
            results = bench.in_turn(commands, rounds=1)
        inspect = bench.in_turn({"": [CLI, "inspect", bench.model]})[""]
        peaks = [*(it.peak_mib for it in results.values()), server.peak_mib]
        return [title, *map(mib, peaks), f"{1000 * inspect.seconds:.0f} ms"]

    print_table(
        "model | local: CLI or worker | client | server or worker | time of `inspect`",
        map(measure, makers),
    )


def growth(
    bench: Bench, title: str, command: Callable[[Path], Command], pair: list[Path]
) -> list[str]:
    small, large = bench.in_turn({path.name: command(path) for path in pair}, 3).values()
    figures = [f"{it.seconds:.2f} s, {mib(it.peak_mib)}" for it in (small, large)]
    return [title, *figures, f"{large.seconds / small.seconds:.1f}"]


def scaling(bench: Bench) -> None:
    def chain(text: str) -> Callable[[Path], Command]:
        return lambda path: bench.convert(text, model=path)

    counts = (20_000, 200_000)
    flat = [models.flat(bench.folder / f"flat{n}.onnx", n) for n in counts]
    ifs = [models.many_ifs(bench.folder / f"ifs{n}.onnx", n) for n in counts]
    rows = [
        ("`compress_weights`, flat", chain("compress_weights"), flat),
        ("`compress_weights`, many Ifs", chain("compress_weights"), ifs),
        ("surgery, flat", chain(SURGERY), flat),
    ]
    print_table("nodes | 20,000 | 200,000 | ratio", (growth(bench, *row) for row in rows))

    few = [models.many_ifs(bench.folder / f"ifs{n}.onnx", n) for n in (2_000, 20_000)]
    rows = [
        ("onnxmill `check`", chain("check"), few),
        ("`onnx.checker`, full", lambda path: bench.peer("onnx-check", path), few),
    ]
    print_table("nodes, many Ifs | 2,000 | 20,000 | ratio", (growth(bench, *row) for row in rows))


def latency(bench: Bench) -> None:
    models.one_file(bench.model, MIB, width=256)
    with (
        onnxmill_server(bench.folder / "scratch") as server,
        serving([BARE_STREAM, "serve", bench.folder / "spool"]) as bare,
    ):
        results = bench.in_turn(
            {
                "bare gRPC stream": [BARE_STREAM, "send", bare.address, bench.model, bench.output],
                "onnxmill, server": bench.convert("compress_weights", "--server", server.address),
                "onnxmill, local": bench.convert("compress_weights"),
            },
            rounds=30,
        )
    print_table(
        "1 MiB model, whole command | median | slowest of 30",
        (
            [name, f"{1000 * it.seconds:.0f} ms", f"{1000 * max(it.times):.0f} ms"]
            for name, it in results.items()
        ),
    )


def service(bench: Bench) -> None:
    print_table(load.HEADER, load.rows(bench.folder))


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


def main() -> None:
    sections = {
        section.__name__: section
        for section in (
            speed,
            surgery,
            latency,
            service,
            scaling,
            memory,
            peers,
            simplify,
            simplify_slow,
            simplify_scale,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; default all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=BUILD, help="needs 35 GiB free")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    for name in arguments.sections or sections:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            sections[name](Bench(Path(folder), arguments.rounds))


if __name__ == "__main__":
    main()
