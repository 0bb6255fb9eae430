import pytest

import onnxmill
from onnxmill import _engine
from tests.bench import models
from tests.support.commands import CLI
from tests.support.service import serve


def pytest_generate_tests(metafunc):
    """A test runs with each of the two wheels' ways, unless it is marked `only` with one."""
    mark = metafunc.definition.get_closest_marker("only")
    metafunc.parametrize("wheel", mark.args if mark else ["pure", "engine"], indirect=True)


@pytest.fixture(autouse=True)
def wheel(request, monkeypatch):
    if request.param == "engine":
        monkeypatch.setattr(_engine, "PROGRAM", CLI)
    return request.param


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    with serve(scratch, "--workers=2") as running:
        yield running
    assert not list(scratch.iterdir())


@pytest.fixture
def client(server):
    return onnxmill.Client(server.address)


@pytest.fixture
def source(tmp_path):
    """Three weights of 1 MiB, in the model file."""
    (tmp_path / "in").mkdir()
    return models.one_file(tmp_path / "in" / "model.onnx", 3 * models.MIB, width=512)


@pytest.fixture
def long_source(tmp_path):
    """Its upload cannot end while an early progress callback runs."""
    return models.external(tmp_path / "model.onnx", 16 * models.MIB)


@pytest.fixture
def target(tmp_path):
    """In an empty folder."""
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "model.onnx"
