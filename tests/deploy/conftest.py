import shutil

import pytest

from tests.bench import models
from tests.deploy.commands import convert
from tests.support.commands import run
from tests.support.credentials import Credentials


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Many chunks, and far more than nginx takes by default."""
    return models.external(tmp_path_factory.mktemp("input") / "model.onnx", 32 * models.MIB)


@pytest.fixture(scope="session")
def expected(model, tmp_path_factory):
    """What a local conversion of `model` writes."""
    folder = convert(model, tmp_path_factory.mktemp("expected"))
    assert models.data_file(folder / "model.onnx").stat().st_size == 16 * models.MIB
    return folder


@pytest.fixture
def credentials(tmp_path):
    return Credentials(tmp_path / "secrets")


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    """A bare Debian root, without what Debian's own slim image leaves out."""
    root = tmp_path_factory.mktemp("debian")
    run("debootstrap", "--variant=minbase", "bookworm", root)
    root.chmod(0o755)
    run("chroot", root, "apt-get", "clean")
    for folder in ["usr/share/doc", "usr/share/info", "usr/share/locale", "usr/share/man"]:
        shutil.rmtree(root / folder)
    shutil.rmtree(root / "var/lib/apt/lists")
    yield root
    shutil.rmtree(root)
