"""Runs whole commands and servers, and measures them."""

import contextlib
import os
import re
import resource
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
CLI = BUILD / "bin" / "onnxmill"
BARE_STREAM = BUILD / "tests" / "bare-stream"

Command = Sequence[str | Path]


@dataclass
class Samples:
    """Repeated runs of one command."""

    times: list[float] = field(default_factory=list)
    cpu_times: list[float] = field(default_factory=list)
    peak_mib: float = 0

    @property
    def cpu_seconds(self) -> float:
        return statistics.median(self.cpu_times)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


@dataclass
class Server:
    address: str
    pid: int
    # Of the server or of its largest worker. Known once it has stopped.
    peak_mib: float = 0


def with_peak_memory(command: Command, record: Path) -> Command:
    """GNU time reports the largest process under it; a child of Python would count Python too."""
    timer = ["time", "--quiet", "--format=%M", f"--output={record}"]
    return ["env", "--default-signal=INT", *timer, *command]


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: Command, samples: Samples) -> None:
    with tempfile.NamedTemporaryFile() as record:
        start, cpu_start = time.perf_counter(), children_cpu_seconds()
        done = subprocess.run(with_peak_memory(command, Path(record.name)), capture_output=True)
        samples.times.append(time.perf_counter() - start)
        samples.cpu_times.append(children_cpu_seconds() - cpu_start)
        if done.returncode != 0:
            raise RuntimeError(f"{command} failed: {done.stderr.decode()[-1000:]}")
        samples.peak_mib = max(samples.peak_mib, int(record.read()) / 1024)


@contextlib.contextmanager
def serving(command: Command) -> Iterator[Server]:
    """Runs a server that logs its "address" as JSON and stops on SIGINT."""
    with tempfile.TemporaryDirectory() as folder:
        log, record = Path(folder, "log"), Path(folder, "peak")
        with log.open("w") as stderr:
            process = subprocess.Popen(
                with_peak_memory(command, record), stderr=stderr, start_new_session=True
            )
        try:
            while not (found := re.search(r'"address":"(.+?)"', log.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(log.read_text())
                time.sleep(0.01)
            child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
            server = Server(found[1], int(child))
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)  # GNU time ignores it, and reports.
            process.wait()
        server.peak_mib = int(record.read_text()) / 1024


def onnxmill_server(scratch: Path, *flags: str) -> contextlib.AbstractContextManager[Server]:
    program = BUILD / "bin" / "onnxmill-server"
    return serving([program, "--listen", "127.0.0.1:0", "--scratch-dir", scratch, *flags])
