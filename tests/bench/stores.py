"""Jobs from a store to a store, on loopback."""

import contextlib
import hashlib
import os
import random
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from tests.bench import models
from tests.bench.harness import Bench, mib, print_table
from tests.bench.measuring import Samples, measure_run
from tests.bench.models import GIB, MIB
from tests.support.commands import CLI, Command, run
from tests.support.service import serve
from tests.support.stores import Prefix, Store
from tests.support.web import Web, forward

HALVE = ["-p", "to_float16", "--no-verify"]


@contextlib.contextmanager
def stored(bench: Bench, size: int) -> Iterator[tuple[Store, str]]:
    """A store with a model in it, and the model's URL. This process's jobs go there."""
    (folder := bench.folder / "in").mkdir()
    bench.model = models.external(folder / "model.onnx", size)
    with (
        Store(bench.folder / "store") as store,
        mock.patch.dict(os.environ, store.environment, True),
    ):
        yield store, Prefix(store.client, "in/").upload(folder) + "model.onnx"


def sums_in(prefix: Prefix) -> dict[str, str]:
    sums = {name: hashlib.sha256() for name in prefix.names() if not name.startswith(".")}
    for name, it in sums.items():
        for block in prefix.stream(name).iter_chunks(MIB):
            it.update(block)
    return {name: it.hexdigest() for name, it in sums.items()}


def sums_of_a_local_job(bench: Bench, *flags: str) -> dict[str, str]:
    def sum_of(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    bench.output.parent.mkdir(exist_ok=True)
    run(CLI, "convert", bench.model, "-o", bench.output, *flags)
    return {it.name: sum_of(it) for it in bench.output.parent.iterdir()}


def plain_copy(bench: Bench, store: Store) -> Command:
    """It downloads the input's weights, and uploads the output's."""
    get, put = (
        store.client.generate_presigned_url(f"{verb}_object", {"Bucket": "models", "Key": key})
        for verb, key in (("get", "in/model.onnx.data"), ("put", "out/plain"))
    )
    script = 'curl -fsS -o "$1" "$2" && curl -fsS -T "$3" "$4"'
    return [
        "sh",
        "-c",
        script,
        "-",
        bench.folder / "copy",
        get,
        models.data_file(bench.output),
        put,
    ]


def store_to_store(bench: Bench) -> None:
    (scratch := bench.folder / "scratch").mkdir()
    with stored(bench, 4 * GIB) as (store, url), serve(scratch) as server:
        out, expected = Prefix(store.client, "out/"), sums_of_a_local_job(bench, *HALVE)
        here: Command = [CLI, "convert", url, "-o", out.url + "model.onnx"]
        there: Command = [*here, "--server", server.address]
        commands: dict[str, Command] = {
            "curl, down and up": plain_copy(bench, store),
            "`to_float16`, through a server": [*there, *HALVE],
            "`to_float16`, here": [*here, *HALVE],
        }
        results = {name: Samples() for name in commands}
        for _ in range(bench.rounds):
            for name, command in commands.items():
                (bench.folder / "copy").unlink(missing_ok=True)
                out.delete()
                os.sync()
                measure_run(command, results[name])
                assert command[0] != CLI or sums_in(out) == expected
        run(*(again := [*there, *HALVE, "--if-changed"]))
        measure_run(again, results.setdefault("the same again, with `--if-changed`", Samples()))
        floor = results["curl, down and up"].seconds
        print_table(
            "4 GiB | time | x curl | peak memory",
            (
                [name, f"{it.seconds:.2f} s", f"{it.seconds / floor:.2f}", mib(it.peak_mib)]
                for name, it in results.items()
            ),
        )
        with Web(lambda it: forward(it, store.endpoint)) as counter:
            run(*there, "-p", "name_nodes", env=os.environ | {"AWS_ENDPOINT_URL": counter.address})
        assert sums_in(out) == sums_of_a_local_job(bench, "-p", "name_nodes")
        print(f"\n`name_nodes` takes {counter.bytes_moved:,} bytes through the client.")


def store_kills(bench: Bench) -> None:
    """Each job replaces the result of another chain."""
    with stored(bench, 32 * MIB) as (store, url):
        chains = [[], HALVE]
        wholes = [sums_of_a_local_job(bench, *it) for it in chains]
        out, chance = Prefix(store.client, "out/"), random.Random(0)
        jobs: list[Command] = [
            [CLI, "convert", url, "-q", "-o", out.url + "model.onnx", *it] for it in chains
        ]

        def state(names: tuple[str, str]) -> str:
            if "model.onnx" not in (found := sums_in(out)):
                return "absent"
            return names[wholes.index(found)] if found in wholes else "WRONG"

        kills, races = Counter[str](), Counter[str]()
        for _ in range(100):
            for lock in (it for it in out.names() if "lock" in it):
                out.delete(lock)  # The next job would wait for it to expire.
            run(*jobs[0])
            start = time.perf_counter()
            run(*jobs[0])
            with subprocess.Popen(jobs[1]) as job:
                time.sleep(chance.uniform(0, 2 * (time.perf_counter() - start)))
                job.kill()
            kills[state(("the old output", "the new output"))] += 1
        out.delete()
        run(*jobs[0])
        for _ in range(30):
            pair = [subprocess.Popen(it) for it in jobs]
            assert sorted(it.wait() for it in pair) in ([0, 0], [0, 1])
            races[state(("the first's", "the second's"))] += 1
        print(f"\nAfter 100 kills: {dict(kills)}. After 30 races: {dict(races)}.")
