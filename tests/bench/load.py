"""Many clients on one server."""

import filecmp
import re
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench import models
from tests.bench.harness import Bench, print_table
from tests.bench.measuring import MeasuredServer, measured_service
from tests.bench.models import MIB
from tests.support.commands import CLI

HEADER = "2 workers | jobs a second | p50 | p99 | server's peak | its memory after | descriptors"


def convert(model: Path, output: Path, *flags: str) -> float:
    start = time.perf_counter()
    command = [str(CLI), "convert", str(model), "-o", str(output), "-p", "compress_weights", *flags]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def status_mib(server: MeasuredServer, field: str) -> str:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())
    assert found
    return f"{int(found[1]) / 1024:.0f} MiB"


def measure(server: MeasuredServer, clients: int, jobs: Sequence[Path]) -> list[str]:
    """Each output has to have the bytes of a local run."""

    def one(numbered: tuple[int, Path]) -> float:
        number, model = numbered
        output = model.with_name(f"out{number}.onnx")
        seconds = convert(model, output, "--server", server.address)
        if not filecmp.cmp(output, model.with_suffix(".local"), shallow=False):
            raise RuntimeError(f"{output} differs from the local result")
        output.unlink()
        return seconds

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        times = list(pool.map(one, enumerate(jobs)))
    rate = len(jobs) / (time.perf_counter() - start)
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    time.sleep(1)  # For the last connections to close.
    return [
        f"{rate:.1f}",
        *(f"{cuts[percent - 1]:.2f} s" for percent in (50, 99)),
        *(status_mib(server, field) for field in ("VmHWM", "VmRSS")),
        str(len(list(Path(f"/proc/{server.pid}/fd").iterdir()))),
    ]


def rows(folder: Path) -> Iterator[list[str]]:
    sizes = [MIB, 4 * MIB, 32 * MIB, 128 * MIB]
    mixed = [models.one_file(folder / f"{size}.onnx", size, width=256) for size in sizes]
    for model in mixed:
        convert(model, model.with_suffix(".local"))
    for clients, text, jobs in [
        (24, "96 jobs of 128", mixed[-1:] * 96),
        (64, "256 jobs of 1 to 128", mixed * 64),
    ]:
        with measured_service(folder / "scratch", "--workers", "2") as server:
            yield [f"{clients} clients, {text} MiB", *measure(server, clients, jobs)]
    with measured_service(folder / "scratch", "--workers", "2") as server:
        for done in range(0, 5000, 1000):
            title = f"4 clients, jobs {done + 1:,} to {done + 1000:,} of 1 MiB"
            yield [title, *measure(server, 4, mixed[:1] * 1000)]


def service(bench: Bench) -> None:
    print_table(HEADER, rows(bench.folder))
