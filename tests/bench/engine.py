"""The speed and memory of reading, writing and moving models."""

import json
from collections.abc import Callable
from pathlib import Path

from tests.bench import models
from tests.bench.harness import Bench, growth, mib, print_beside_copy, print_table
from tests.bench.measuring import MeasuredServer, measured_service
from tests.bench.models import GIB, MIB
from tests.support.commands import BUILD, CLI, Command

BARE_STREAM = BUILD / "tests" / "bare-stream"

# Every kind of pass that leaves the weights alone.
SURGERY = (
    "inline_functions, eliminate_dead_nodes, fix_batch_size_as_one, convert_opset(version=21), "
    "make_conv_bias_name_unique, strip_doc_strings, rename(from=h0, to=x), rebuild_model"
)


def compare_speed(bench: Bench, title: str, bulk: Path) -> None:
    with (
        measured_service(bench.folder / "scratch") as server,
        MeasuredServer([BARE_STREAM, "serve", bench.folder / "spool"]) as bare,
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
    print_beside_copy("4 GiB, external", results)


def memory(bench: Bench) -> None:
    makers: dict[str, Callable[[], Path]] = {
        "1 GiB, one file": lambda: models.one_file(bench.model, GIB),
        "one tensor of 3 GiB": lambda: models.external(bench.model, 3 * GIB, one_tensor=True),
        "4 GiB": lambda: models.external(bench.model, 4 * GIB),
        "10 GiB": lambda: models.external(bench.model, 10 * GIB),
    }

    def measure(title: str) -> list[str]:
        makers[title]()
        with measured_service(bench.folder / "scratch") as server:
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
        measured_service(bench.folder / "scratch") as server,
        MeasuredServer([BARE_STREAM, "serve", bench.folder / "spool"]) as bare,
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


def transfer(bench: Bench) -> None:
    data = models.data_file(models.external(bench.model, 4 * GIB))
    chain = "eliminate_dead_nodes, eliminate_unused_protos, fix_shapes(dim=batch:1), "
    report = bench.folder / "report.json"
    with measured_service(bench.folder / "scratch") as server:
        command = bench.convert(chain + "convert_opset(version=21)", "--server", server.address)
        ours = [*command, "--report", report]
        results = bench.in_turn({"`cp`": ["cp", data, bench.output], "through a server": ours})
    sent, received = (json.loads(report.read_text())[it] for it in ("sent_bytes", "received_bytes"))
    print_beside_copy("4 GiB, weights stay home", results)
    print(f"\nSent {sent:,} bytes and received {received:,}.")
