"""The steps in examples/pipelines, with the installed wheel."""

import json
import os
import subprocess

import pytest
import yaml

from tests.models.peer_environment import peer_python
from tests.support.commands import BUILD, SOURCE, run

pytestmark = pytest.mark.orchestrators
EXAMPLES, CHAIN = SOURCE / "examples" / "pipelines", "compress_weights"


@pytest.fixture(scope="module")
def programs():
    (wheel,) = BUILD.glob("onnxmill-*.whl")
    install = [python := peer_python("orchestrators"), "-m", "pip", "install", "--quiet", wheel]
    run(*install, "--force-reinstall", "--no-deps")
    run(*install)
    return python.parent


@pytest.fixture
def job(programs, export, prefix, on_a_disk, monkeypatch):
    """The input, the output, and the files that it has to get."""
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    return (prefix / "in").upload(export), prefix / "out", on_a_disk(export, "-p", CHAIN)


def test_argo_takes_the_template_and_its_command_runs(job):
    source, out, expected = job
    run("argo", "lint", "--offline", file := EXAMPLES / "argo.yaml")
    container = yaml.safe_load(file.read_text())["spec"]["templates"][0]["container"]
    words = container["command"] + container["args"]
    for name, value in {"input": source, "output": out.url, "passes": CHAIN}.items():
        words = [it.replace(f"{{{{workflow.parameters.{name}}}}}", value) for it in words]
    assert [json.loads(run(*words))["reused"] for _ in range(2)] == [False, True]
    out.delete(".onnxmill-receipt")
    assert out.tree() == expected


def test_airflow_runs_the_dag_and_does_not_repeat_a_refusal(job, tmp_path, monkeypatch):
    source, out, expected = job
    (dags := tmp_path / "dags").mkdir()
    (dags / "dag.py").write_bytes((EXAMPLES / "airflow_dag.py").read_bytes())
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("AIRFLOW__CORE__LOAD_EXAMPLES", "false")
    run("airflow", "db", "migrate")

    def trigger(source):
        settings = json.dumps({"input": source, "output": out.url, "passes": CHAIN})
        command = ["airflow", "dags", "test", "onnxmill", "--conf", settings]
        return subprocess.run(command, capture_output=True, text=True, timeout=200)

    assert trigger(source).returncode == 0
    out.delete(".onnxmill-receipt")
    assert out.tree() == expected
    refused = trigger(source + "nothing/")
    assert (refused.returncode, "holds no file" in refused.stdout + refused.stderr) == (1, True)


def test_mlflow_gets_the_model_as_an_artifact(job, tmp_path, monkeypatch):
    source, out, expected = job
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/runs.db")
    run("python", "-c", "import mlflow, sys; mlflow.create_experiment('e', sys.argv[1])", out.url)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "e")
    run("python", EXAMPLES / "mlflow_step.py", source, CHAIN)
    artifacts = {name.partition("/artifacts/")[2]: it for name, it in out.tree().items()}
    assert json.loads(artifacts.pop("report.json"))["ok"]
    assert artifacts == {f"model/{name}": it for name, it in expected.items()}
