"""GPTQ on parts of large models, with random weights."""

import json
import shutil
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import numpy_helper

from tests.bench import models
from tests.bench.harness import Bench, mib, print_table
from tests.bench.measuring import Samples, measure_run, measured_service
from tests.bench.models import MIB
from tests.bench.timing import best_times
from tests.support.commands import BUILD
from tests.support.decoders import Shape, write_decoder, write_samples

BLOCK_OF_8B = Shape(4096, 14336, 32, 8, is_fused=False)
SMALL_WORKER = "--worker-memory=1383MiB"
# Random weights have no task, so no limit of accuracy suits them.
CHECK = ("--max-kl", "1")


class ScratchWatch:
    """The most that a folder's disk loses while this is open. Scratch files have no names."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._done = folder, threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self.peak_mib = 0.0

    def _watch(self) -> None:
        start = shutil.disk_usage(self._folder).free
        while not self._done.wait(0.05):
            self.peak_mib = max(self.peak_mib, (start - shutil.disk_usage(self._folder).free) / MIB)

    def __enter__(self) -> "ScratchWatch":
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._thread.join()


def gptq_block(bench: Bench) -> None:
    """Two threads take the serial time and half of the rest, so the two times tell it."""
    shape = Shape(4096, 11008, 32, 32)
    write_decoder(bench.folder, shape)
    samples = write_samples(bench.folder / "samples", shape, [(1, 128)] * 4)
    commands = {
        threads: bench.convert("@int4-gptq", "--samples", str(samples), "--threads", threads)
        for threads in "12"
    }
    one, two = bench.in_turn(commands, rounds=1).values()
    serial = 2 * two.seconds - two.cpu_seconds
    cells = [f"{it:.1f} s" for it in (one.cpu_seconds, two.cpu_seconds, two.seconds, serial)]
    print_table(
        "a 7B block, 512 tokens: CPU on 1 thread | on 2 | time on 2 | serial | peak memory",
        [[*cells, mib(two.peak_mib)]],
    )


def hessian_rate(bench: Bench) -> None:
    """Both count the multiply-adds that they do, and a Hessian needs only half of its square."""
    rows, width = 512, 4096
    weight = numpy_helper.from_array(models.noise(width, width), "w0")
    models.save(bench.model, models.layers(1), [weight], (width, width))
    feeds = {"h0": models.noise(rows, width), "flag": True}
    (seconds,) = best_times([bench.model], feeds, bench.folder)
    flags = ["--benchmark_filter=Hessian", "--benchmark_format=json"]
    done = subprocess.run([BUILD / "tests/kernel-bench", *flags], check=True, capture_output=True)
    ours = json.loads(done.stdout)["benchmarks"][0]["items_per_second"]
    theirs = rows * width * width / seconds
    print_table(
        "billion multiply-adds a second: the Hessian | ONNX Runtime's MatMul | ratio",
        [[f"{ours / 1e9:.0f}", f"{theirs / 1e9:.0f}", f"{ours / theirs:.2f}"]],
    )


def in_a_small_worker(bench: Bench, name: str, chain: str, *flags: str) -> list[str]:
    shutil.rmtree(bench.output.parent, ignore_errors=True)
    bench.output.parent.mkdir()
    server = measured_service(bench.folder / "scratch", SMALL_WORKER, "--workers=1")
    with server, ScratchWatch(bench.folder) as disk:
        measure_run(bench.checked(chain, "--server", server.address, *flags), cost := Samples())
    return [name, f"{cost.seconds:.0f} s", mib(server.peak_mib), mib(disk.peak_mib)]


def gptq_wide_layer(bench: Bench) -> None:
    weight = numpy_helper.from_array(models.noise(14336, 1024), "w0")
    models.save(bench.model, models.layers(1), [weight], (14336, 1024))
    np.savez(sample := bench.folder / "x.npz", h0=models.noise(512, 14336), flag=True)
    flags = ["--samples", str(sample), "--no-verify"]
    row = in_a_small_worker(bench, "14,336 x 1,024, unchecked", "@int4-gptq", *flags)
    print_table("in 1,383 MiB | time | peak memory | disk", [row])


def gptq_block_and_head(bench: Bench) -> None:
    write_decoder(bench.folder, shape := replace(BLOCK_OF_8B, vocabulary=128_256))
    samples = write_samples(bench.folder / "samples", shape, [(1, 2048)])
    row = in_a_small_worker(
        bench, "an 8B block and head", "@int4-gptq", "--samples", str(samples), *CHECK
    )
    print_table("in 1,383 MiB | time | peak memory | disk", [row])


def gptq_scratch(bench: Bench) -> None:
    """The disk's growth from one row to the next is the scratch space of the further samples."""
    write_decoder(bench.folder, BLOCK_OF_8B)
    rows = []
    for count in (4, 8, 12):
        samples = write_samples(bench.folder / str(count), BLOCK_OF_8B, [(1, 2048)] * count)
        flags = ["--samples", str(samples), "--no-verify"]
        rows.append(in_a_small_worker(bench, str(count), "@int4-gptq", *flags))
    print_table("an 8B block: samples of 2,048 tokens | time | peak memory | disk", rows)
