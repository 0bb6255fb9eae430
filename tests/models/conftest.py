import json
import subprocess

import pytest

from tests.support.commands import CLI
from tests.support.service import serve


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    with serve(scratch) as running:
        yield running
    assert not list(scratch.iterdir())


@pytest.fixture
def convert(server, tmp_path):
    """Converts a model through the server, and returns the output's path and the report."""

    def run(source, chain, *flags):
        target = tmp_path / "model.onnx"
        command = [CLI, "convert", source, "-o", target, "--passes", chain, *flags]
        done = subprocess.run(
            [*command, "--server", server.address, "--report", "-"], capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return target, json.loads(done.stdout)

    yield run
    for file in tmp_path.iterdir():
        file.unlink()
