"""Runs whole commands and servers, and measures them."""

import os
import resource
import signal
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.commands import Command
from tests.support.service import Service, server_command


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


def with_peak_memory(command: Command, record: Path) -> Command:
    """GNU time reports the largest process under it; a child of Python would count Python too."""
    return ["time", "--quiet", "--format=%M", f"--output={record}", *command]


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_run(command: Command, samples: Samples) -> None:
    with tempfile.NamedTemporaryFile() as record:
        start, cpu_start = time.perf_counter(), children_cpu_seconds()
        done = subprocess.run(with_peak_memory(command, Path(record.name)), capture_output=True)
        samples.times.append(time.perf_counter() - start)
        samples.cpu_times.append(children_cpu_seconds() - cpu_start)
        if done.returncode != 0:
            raise RuntimeError(f"{command} failed: {done.stderr.decode()[-1000:]}")
        samples.peak_mib = max(samples.peak_mib, int(record.read()) / 1024)


class MeasuredServer(Service):
    """Once it has stopped, `peak_mib` is that of the server or of its largest worker."""

    def __init__(self, command: Command) -> None:
        self._record = tempfile.NamedTemporaryFile()  # noqa: SIM115
        super().__init__(with_peak_memory(command, Path(self._record.name)))
        timer = self.process.pid
        self.pid = int(Path(f"/proc/{timer}/task/{timer}/children").read_text())
        self.peak_mib = 0.0

    def __exit__(self, *error: object) -> None:
        os.kill(self.pid, signal.SIGTERM)
        self.process.wait()
        with self._record, self._log:
            self.peak_mib = int(self._record.read()) / 1024


def measured_service(scratch: Path, *flags: str) -> MeasuredServer:
    return MeasuredServer(server_command(scratch, *flags))
