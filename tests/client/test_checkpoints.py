"""--checkpoint-dir, with jobs that are killed."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.bench import models
from tests.client.python.expectations import contents
from tests.support import decoders
from tests.support.commands import CLI, run
from tests.support.service import wait_until

SHAPE = decoders.Shape(width=128, inner=256, heads=4, groups=2, vocabulary=500, blocks=4)
GPTQ = ["-p", "@int4-gptq", "--run-memory=8MiB", "--max-kl=100"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return decoders.write_decoder(tmp_path_factory.mktemp("in"), SHAPE)


def command(model, folder, *flags):
    (folder / "out").mkdir(parents=True, exist_ok=True)
    saved = f"--checkpoint-dir={folder / 'saved'}"
    return [CLI, "convert", model, "-o", folder / "out/model.onnx", saved, "--report=-", *flags]


def kill_at(pattern, words, folder):
    """Once the job has saved an entry of that name that was not there."""
    before = set(folder.glob("saved/*"))
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as job:
        wait_until(lambda: job.poll() is not None or set(folder.glob(f"saved/{pattern}")) - before)
        job.kill()
    assert job.returncode == -9


def finish(words):
    return json.loads(run(*words))


def test_a_job_that_is_killed_again_and_again_writes_the_same_bytes(model, tmp_path):
    calm = finish(command(model, tmp_path / "calm", *GPTQ))
    assert not calm.get("runs_resumed")
    words = command(model, tmp_path, *GPTQ)
    for pattern in ["*-1", "*-route*", "*-weights*"]:
        kill_at(pattern, words, tmp_path)
    (other := tmp_path / "saved/another-jobs").touch()
    report = finish([*words, "--threads=1"])
    assert report["runs_resumed"] > 0
    assert contents(tmp_path / "out") == contents(tmp_path / "calm/out")
    assert report["losses"] == calm["losses"]
    assert list((tmp_path / "saved").iterdir()) == [other]


def test_a_folder_goes_on_too(model, tmp_path):
    saved = f"--checkpoint-dir={tmp_path / 'saved'}"
    words = [CLI, "convert", model.parent, "-o", f"{tmp_path}/out/", saved, "--report=-", *GPTQ]
    kill_at("*-1", words, tmp_path)
    report = finish(words)
    assert report["runs_resumed"] == report["models"][0]["runs_resumed"] > 0


@pytest.mark.parametrize("change", ["chain", "weights", "damage"])
def test_a_checkpoint_of_anything_else_is_not_used(change, tmp_path):
    model = decoders.write_decoder(tmp_path, SHAPE)
    flags = ["-p", "@int4", "--max-kl=100"]
    kill_at("*-1", command(model, tmp_path, *GPTQ), tmp_path)
    if change != "chain":
        flags = GPTQ
        for path in [tmp_path / "model.data"] if change == "weights" else tmp_path.glob("saved/*"):
            with path.open("r+b") as file:
                file.write(b"\1\2")
    assert not finish(command(model, tmp_path, *flags)).get("runs_resumed")
    assert not list((tmp_path / "saved").iterdir())


def test_a_folder_that_cannot_serve_is_refused_at_once(model, tmp_path):
    for flags, status, cause in [
        (["--server=localhost:1"], 2, "for a local job"),
        ([], 1, "saved"),
    ]:
        (tmp_path / "saved").touch()
        done = subprocess.run(
            command(model, tmp_path, *GPTQ, *flags), capture_output=True, text=True
        )
        assert done.returncode == status
        assert cause in done.stderr


def test_a_refused_result_leaves_nothing_and_no_round_is_saved_twice(tmp_path):
    model = models.one_file(tmp_path / "model.onnx", models.MIB, width=256)
    (samples := tmp_path / "samples").mkdir()
    for number in range(700):
        np.savez(
            samples / f"{number}.npz", h0=np.full((1, 256), number / 700, np.float32), flag=True
        )
    flags = ["-p", "quantize_weights(max_rms_error=0.01)", "--samples", samples]
    sizes = {}
    with subprocess.Popen(command(model, tmp_path, *flags), stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with contextlib.suppress(FileNotFoundError):
                sizes |= {it: it.stat().st_size for it in tmp_path.glob("saved/*[0-9]")}
            time.sleep(0.01)
    assert job.returncode == 0
    outputs = 700 * 256 * 4
    assert outputs < sum(it for it in sizes.values() if it > outputs / 10) < 3 * outputs

    strict = command(model, tmp_path, "-p", "to_float16", "--samples", samples, "--max-error=1e-9")
    assert subprocess.run(strict, capture_output=True).returncode == 1
    assert not list((tmp_path / "saved").iterdir())


@pytest.mark.parametrize("which", range(1, 9))
def test_a_run_that_is_killed_by_itself_changes_no_result(which, model, tmp_path):
    """As the kernel ends one process for lack of memory."""

    def children(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return []

    runs = set()
    words = [
        CLI,
        "convert",
        model,
        "-o",
        tmp_path / "m.onnx",
        "-p",
        "@int4",
        "--max-kl=100",
        "--report=-",
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as job:
        while job.poll() is None and len(runs) < which:
            for run_id in (it for worker in children(job.pid) for it in children(worker)):
                runs.add(run_id)
                if len(runs) == which:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(int(run_id), signal.SIGKILL)
        report = json.loads(job.communicate()[0])
    if report["ok"]:
        assert report["verification"]["second_step_outputs"]
    else:
        assert report["error"]["reason"] == "LIMIT_EXCEEDED"
