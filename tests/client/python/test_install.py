"""The pure package as pip gives it to a user, in an environment that has nothing else."""

import re
import shutil
import sys

import pytest

from tests.client.python.expectations import contents
from tests.support.commands import BUILD, SOURCE, run

pytestmark = pytest.mark.only("pure")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin" / "python"


def pure_wheel(version, _):
    return BUILD / "pure" / f"onnxmill-{version}-py3-none-any.whl"


def git_url(_, folder):
    generated = shutil.ignore_patterns("*_pb2*", "__pycache__")
    for part in ["client/python", "proto", "recipes"]:
        shutil.copytree(SOURCE / part, folder / part, symlinks=True, ignore=generated)
    shutil.copy(SOURCE / "VERSION", folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in [["init"], ["add", "."], ["commit", "--message=test"]]:
        run(*git, *command)
    return f"git+{folder.as_uri()}#subdirectory=client/python"


@pytest.mark.parametrize("origin", [pure_wheel, git_url])
def test_it_installs_and_runs_the_manuals_pipeline_step(
    python, origin, client, server, source, target, tmp_path
):
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "uninstall", "--yes", "onnxmill")
    run(*pip, "install", origin(client.capabilities().version, tmp_path / "repository"))
    files = run(*pip, "show", "--files", "onnxmill").split()
    assert {"onnxmill/py.typed", "onnxmill/recipes/float16.chain"} <= set(files)
    version = run(python, "-I", "-c", "import onnxmill; print(onnxmill.__version__)")
    assert version.strip() == client.capabilities().version

    manual = (SOURCE / "docs" / "python.md").read_text()
    step = re.search(r"## A pipeline step.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    run(python, "-I", "-c", step, source, target, env={"ONNXMILL_SERVER": server.address})
    assert list(contents(target.parent)) == [target.name]
    assert target.stat().st_size < 0.51 * source.stat().st_size
