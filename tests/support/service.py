"""A running onnxmill-server, for tests that give it flags, read its log or stop it."""

import contextlib
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from tests.support.commands import BUILD, Command

SERVER = BUILD / "bin" / "onnxmill-server"


def wait_until(condition: Callable[[], object]) -> None:
    """The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


class Daemon(contextlib.AbstractContextManager["Daemon"]):
    """A process that runs until SIGTERM, with its output in a log.

    It gets that signal too when the thread that started it ends, as when the tests crash.
    """

    def __init__(self, command: Command) -> None:
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        tied: Command = ["setpriv", "--pdeathsig", "TERM", *command]
        self.process = subprocess.Popen(tied, stdout=self._log, stderr=self._log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        print(self.log()[-4000:])  # pytest shows it if the test failed.
        self._log.close()

    def log(self) -> str:
        return Path(self._log.name).read_text()

    def wait_until(self, condition: Callable[[], object]) -> None:
        wait_until(lambda: self.process.poll() is not None or condition())
        assert self.process.poll() is None, self.log()

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait()


class Service(Daemon):
    """`command` is the server itself, or something that runs it and passes signals on."""

    def __init__(self, command: Command) -> None:
        super().__init__(command)
        self.wait_until(lambda: self.events("listening"))
        self.start = self.events("listening")[0]
        self.address: str = self.start["address"]

    def events(self, name: str) -> list[dict[str, Any]]:
        whole_lines = self.log().split("\n")[:-1]
        entries = [json.loads(line) for line in whole_lines if line.startswith("{")]
        return [entry for entry in entries if entry.get("event") == name]


def server_command(scratch: Path, *flags: str | Path, address: str = "127.0.0.1:0") -> Command:
    return [SERVER, f"--listen={address}", f"--scratch-dir={scratch}", *flags]


def serve(scratch: Path, *flags: str | Path, address: str = "127.0.0.1:0") -> Service:
    return Service(server_command(scratch, *flags, address=address))
