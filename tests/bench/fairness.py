"""How long a job takes on a server that others keep busy."""

import contextlib
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests.bench import models
from tests.bench.harness import Bench, print_table
from tests.bench.load import convert
from tests.bench.models import MIB
from tests.support.commands import CLI, SOURCE, Command
from tests.support.service import Daemon, Service, serve

ROUNDS = 5
# Uploads a MiB at a time, at 80 KiB a second.
SLOW_CLIENT = f"""
import sys, time
sys.path.insert(0, {str(SOURCE / "client/python")!r})
import onnxmill
onnxmill.Client(sys.argv[1]).convert(*sys.argv[2:], on_progress=lambda _: time.sleep(12.8))
"""

Crowd = Callable[[Service], contextlib.AbstractContextManager[object]]


@contextlib.contextmanager
def converting(server: Service, model: Path, clients: int) -> Iterator[None]:
    done = threading.Event()

    def repeat(number: int) -> None:
        while not done.is_set():
            convert(model, model.with_name(f"out{number}.onnx"), "--server", server.address)

    with ThreadPoolExecutor(clients) as pool:
        loops = [pool.submit(repeat, number) for number in range(clients)]
        try:
            yield
        finally:
            done.set()
    for loop in loops:
        loop.result()


@contextlib.contextmanager
def running(server: Service, commands: list[Command]) -> Iterator[None]:
    """All are admitted before the block begins, and none ends in it."""
    before = len(server.events("accepted"))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Daemon(command)) for command in commands]
        server.wait_until(lambda: len(server.events("accepted")) - before >= len(commands))
        yield
        if any(it.process.poll() is not None for it in clients):
            raise subprocess.SubprocessError("a job of the crowd has ended")


def row(title: str, model: Path, crowd: Crowd, *flags: str) -> list[str]:
    def times(server: Service) -> Iterator[float]:
        for _ in range(ROUNDS):
            time.sleep(2)
            yield convert(model, model.with_name("out.onnx"), "--server", server.address)
            for output in model.parent.glob("out.onnx*"):
                output.unlink()

    with serve(model.with_name("scratch"), "--workers=2", *flags) as server:
        os.sync()
        alone = min(times(server))
        with crowd(server):
            crowded = list(times(server))
    usual = statistics.median(crowded)
    return [title, *(f"{it:.2f} s" for it in (alone, usual, max(crowded))), f"{usual / alone:.1f}"]


def rows(folder: Path) -> Iterator[list[str]]:
    tiny = models.one_file(folder / "tiny.onnx", MIB, width=256)
    small = models.one_file(folder / "small.onnx", 128 * MIB)
    large = models.external(folder / "large.onnx", 912 * MIB)
    yield row(
        "90% of the budget, among six clients of 128 MiB",
        large,
        lambda server: converting(server, small, 6),
        "--scratch-budget=2GiB",
    )

    sample = folder / "sample.npz"
    np.savez(sample, h0=models.noise(2048, models.WIDTH), flag=True)
    long: Command = [CLI, "convert", small, "--verify", "--samples", *[sample] * 16]

    def long_jobs(server: Service) -> list[Command]:
        return [[*long, "-o", folder / f"{i}.onnx", "--server", server.address] for i in range(8)]

    yield row("1 MiB, behind eight long jobs", tiny, lambda it: running(it, long_jobs(it)))

    def slow_uploads(server: Service) -> list[Command]:
        script: Command = [sys.executable, "-c", SLOW_CLIENT, server.address, small]
        return [[*script, folder / f"{i}.onnx"] for i in range(18)]

    yield row("1 MiB, beside 18 slow uploads", tiny, lambda it: running(it, slow_uploads(it)))


def fairness(bench: Bench) -> None:
    with contextlib.redirect_stdout(None):  # Each process prints its log as it stops.
        table = list(rows(bench.folder))
    print_table("2 workers | alone, at best | median | slowest | x alone", table)
