"""A local job in a control group of its own, as in a pod."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.bench import models
from tests.support.commands import CLI
from tests.support.decoders import Shape, write_decoder, write_samples

pytestmark = pytest.mark.root


@pytest.fixture
def limited(tmp_path):
    """Converts within so many MiB, and returns the exit code and the report."""
    lines = [it.split(":") for it in Path("/proc/self/cgroup").read_text().splitlines()]
    own = next((path for _, kinds, path in lines if kinds == "memory"), None)
    if own is None:
        pytest.skip("it takes control groups of version 1")
    (group := Path(f"/sys/fs/cgroup/memory{own}") / f"onnxmill-test-{os.getpid()}").mkdir()

    def convert(mib, model, *flags):
        (group / "memory.limit_in_bytes").write_text(str(mib * models.MIB))
        join = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', group / "cgroup.procs"]
        command = [CLI, "convert", model, "-o", tmp_path / "out.onnx", "--report", "-", *flags]
        done = subprocess.run([*join, *command], capture_output=True)
        return done.returncode, json.loads(done.stdout)

    yield convert
    group.rmdir()


@pytest.mark.parametrize(("mib", "words"), [(600, "memory"), (150, "the kernel ended it")])
def test_running_out_is_exit_1(mib, words, limited, tmp_path):
    status, report = limited(mib, models.flat(tmp_path / "model.onnx", 400_000), "-p", "simplify")
    assert (status, report["error"]["reason"]) == (1, "LIMIT_EXCEEDED")
    assert words in report["error"]["message"]


def test_a_model_is_cut_to_fit(limited, tmp_path):
    shape = Shape(1024, 4096, 8, 8, blocks=12)
    flags = ["--samples", write_samples(tmp_path / "samples", shape, [(1, 8)])]
    status, report = limited(600, write_decoder(tmp_path, shape), "-p", "compress_weights", *flags)
    assert status == 0
    assert report["verification"]["pieces"] > 1
