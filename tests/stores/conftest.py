import os
import subprocess
import sys

import pytest

from onnxmill import _engine
from tests.bench import models
from tests.support.commands import CLI, SOURCE
from tests.support.service import serve
from tests.support.stores import Store
from tests.support.web import Web, forward


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("store")) as running:
        yield running


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("scratch"), "--workers=2") as running:
        yield running


@pytest.fixture(params=["here", "on a server"])
def where(request, server):
    return [] if request.param == "here" else ["--server", server.address]


@pytest.fixture(autouse=True)
def environment(store, monkeypatch, tmp_path):
    for name in set(os.environ) - set(store.environment):
        monkeypatch.delenv(name)
    (scratch := tmp_path / "tmp").mkdir()
    own = {"ONNXMILL_PYTHON": sys.executable, "PYTHONPATH": SOURCE / "client" / "python"}
    for name, value in (store.environment | own | {"TMPDIR": scratch}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(_engine, "PROGRAM", CLI)


@pytest.fixture
def prefix(store):
    yield (new := store.new_prefix())
    new.delete()


@pytest.fixture
def between(store, monkeypatch):
    """It stands before the store. `interfere` may return an answer of its own."""
    with Web(lambda it: web.interfere(it) or web.forward(it)) as web:
        web.interfere, web.forward = lambda _: None, lambda it: forward(it, store.endpoint)
        monkeypatch.setenv("AWS_ENDPOINT_URL", web.address)
        yield web


@pytest.fixture
def export(tmp_path):
    """A folder with a model of two weights, of 16 MiB each."""
    (folder := tmp_path / "export").mkdir()
    models.external(folder / "model.onnx", 32 * models.MIB)
    return folder


@pytest.fixture
def mill():
    """Runs the command, holds it to an exit code, and returns all that it prints."""

    def run(*words, status=0):
        done = subprocess.run([CLI, *words], capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def on_a_disk(mill, tmp_path_factory):
    """The files that a job writes with no store."""

    def run(source, *flags, name="model.onnx"):
        out = tmp_path_factory.mktemp("out")
        mill("convert", source, "-o", out if source.is_dir() else out / name, *flags)
        return {str(it.relative_to(out)): it.read_bytes() for it in out.rglob("*") if it.is_file()}

    return run
