"""optimize, as a command and as a function: here, and through a server with either wheel."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnxmill
from tests.client.python.expectations import fails_with
from tests.support.commands import CLI, run

here = pytest.mark.only("engine")


@pytest.fixture
def source(source):
    """Its three weights differ."""
    model = onnx.load(source)
    for seed, it in enumerate(it for it in model.graph.initializer if len(it.dims) == 2):
        it.raw_data = (
            np.random.default_rng(seed).standard_normal(512**2, np.float32) / 20
        ).tobytes()
    onnx.save(model, source)
    return source


@pytest.fixture
def samples(tmp_path):
    (folder := tmp_path / "samples").mkdir()
    for i in range(8):
        noise = np.random.default_rng(i).standard_normal((1, 512), np.float32)
        np.savez(folder / f"{i}.npz", h0=noise, flag=True)
    return folder


def by_size(path):
    """Likes only a model that has kept half of its bytes."""
    return 1.0 if path.stat().st_size > 1.5 * 2**20 else 0.5


def test_the_function_writes_what_the_command_does(source, target, samples, server):
    report = onnxmill.optimize(source, target, samples=samples, server=server.address)
    assert report.output.bytes < 0.3 * report.input.bytes
    summary = run(
        CLI, "optimize", source, "-o", other := target.with_name("b"), "--samples", samples
    )
    assert other.read_bytes() == target.read_bytes()
    assert summary.startswith("Passed: the result keeps an estimated 9")
    assert "--max-drop 0 " in summary
    assert "calibration_samples" not in summary


def test_a_score_has_the_last_word(source, target, samples, server):
    seen = []

    def score(path):
        seen.append(path)
        return by_size(path)

    report = onnxmill.optimize(source, target, samples=samples, score=score, server=server.address)
    found = report.optimization
    assert seen[0] == source
    assert 2 < len(seen) <= 6
    assert by_size(target) == found.candidates[found.chosen].score == found.original_score
    assert target.stat().st_size < 0.9 * source.stat().st_size
    with fails_with("CHECK_FAILED", "finite number"):
        onnxmill.optimize(source, target, samples=samples, score=print, server=server.address)


@here
def test_a_command_scores_paths_of_any_name(source, target, samples, tmp_path):
    target = target.with_name("it's $(a) b.onnx")
    script = tmp_path / "score.py"
    script.write_text(
        "import os, sys\n(path,) = sys.argv[1:]\n"
        "print('epoch 1 of 1\\naccuracy:', 90 if os.path.getsize(path) > 1.5 * 2**20 else 45)"
    )
    command = [CLI, "optimize", source, "-o", target, "--samples", samples, "--report", "-"]
    found = json.loads(run(*command, "--score", f"{sys.executable} {script} {{}}"))["optimization"]
    assert found["candidates"][found["chosen"]]["score"] == found["original_score"] == 90
    again = target.with_name("again.onnx")
    run(CLI, "convert", source, "-o", again, "--samples", samples, "-p", found["chain"])
    assert again.read_bytes() == target.read_bytes()
    assert by_size(target) == 1

    for script, words in [("echo no luck >&2; false", "no luck"), ("echo fine; true", "fine")]:
        done = subprocess.run([*command, "--score", script], capture_output=True, text=True)
        assert done.returncode == 1
        assert words in done.stderr
    done = subprocess.run([*command, "--score", "sh -c 'cat {}'"], capture_output=True, text=True)
    assert done.returncode == 2
    assert again.read_bytes() == target.read_bytes()


@here
def test_an_error_rate_is_not_taken_for_a_score(source, target, samples):
    with pytest.warns(onnxmill.ConversionWarning, match="an error rate"):
        onnxmill.optimize(source, target, samples=samples, score=lambda it: 1.1 - by_size(it))
    assert by_size(target) == 1


@here
def test_the_page_shows_the_trade_and_is_written_after_a_failure_too(source, target, samples):
    page = target.with_name("page.html")
    onnxmill.optimize(source, target, samples=samples, html=page)
    for words in ("The trade", 'class="chosen"', "The form of each layer", "RMS error: the usual"):
        assert words in page.read_text()
    with fails_with("LIMIT_EXCEEDED", "cannot get below"):
        onnxmill.optimize(source, target, samples=samples, max_size="1KB", html=page)
    assert "cannot get below" in page.read_text()
    with fails_with("BAD_USAGE", "would overwrite"):
        onnxmill.convert(source, target, html=source)
