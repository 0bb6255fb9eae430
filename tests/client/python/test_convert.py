"""Jobs on the real server."""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

import onnxmill
from onnxmill import Stage
from tests.bench import models
from tests.bench.measuring import Samples, measure_run
from tests.client.python.expectations import cli_report, contents, fails_with
from tests.support.service import serve, wait_until

PACKAGE_PATH = f"PYTHONPATH={Path(onnxmill.__file__).parents[1]}"


@pytest.mark.parametrize(
    ("options", "flags", "count"),
    [
        ({}, [], 1),
        ({"external_data": "always"}, ["--external-data=always"], 2),
        (
            {"external_data": "always", "data_name": "w.bin", "max_data_file_bytes": 600_000},
            ["--external-data=always", "--data-name=w.bin", "--max-data-file=600000"],
            4,
        ),
    ],
)
def test_it_writes_what_the_command_line_writes(client, source, target, options, flags, count):
    report = client.convert(source, target, passes=["compress_weights"], **options)
    ours = contents(target.parent)
    assert len(ours) == report.output.files == count
    assert report.output.tensor_bytes["float16"] == 3 * models.MIB // 2
    assert [step.name for step in report.passes] == ["compress_weights"]

    for name in ours:
        (target.parent / name).unlink()
    assert cli_report(source, target, "--passes=compress_weights", *flags)["ok"]
    assert contents(target.parent) == ours


def test_capabilities_list_the_passes(client):
    capabilities = client.capabilities()
    assert "compress_weights" in [each.name for each in capabilities.passes]
    assert capabilities.limits.max_jobs == 18


def test_a_list_of_files_may_take_several_messages(client, tmp_path, target):
    source = models.flat(tmp_path / "many.onnx", 2200)
    original = onnx.load(source)
    onnx.save(
        onnx.load(source),
        source,
        save_as_external_data=True,
        all_tensors_to_one_file=False,
        size_threshold=0,
    )
    assert client.convert(source, target, external_data="never").input.files == 1101
    assert [each.raw_data for each in onnx.load(target).graph.initializer] == [
        each.raw_data for each in original.graph.initializer
    ]


def test_a_model_converts_in_place(client, source):
    client.convert(source, source, "compress_weights")
    assert list(contents(source.parent)) == [source.name]
    assert onnx.load(source).graph.initializer[0].data_type == onnx.TensorProto.FLOAT16


def test_progress_comes_in_order_on_the_callers_thread(client, source, target):
    seen = []
    client.convert(
        source,
        target,
        "compress_weights",
        on_progress=lambda p: seen.append((threading.get_ident(), p)),
    )
    assert {thread for thread, _ in seen} == {threading.get_ident()}
    stages = {
        stage: list(steps)
        for stage, steps in itertools.groupby((p for _, p in seen), lambda p: p.stage)
    }
    assert list(stages) == sorted(stages)
    for stage, file in [(Stage.STAGE_UPLOADING, source), (Stage.STAGE_DOWNLOADING, target)]:
        last = stages[stage][-1]
        assert len(stages[stage]) > 1
        assert last.bytes_done == last.bytes_total == file.stat().st_size


@pytest.mark.parametrize("stage", [Stage.STAGE_UPLOADING, Stage.STAGE_DOWNLOADING])
def test_ctrl_c_leaves_the_earlier_output_and_no_thread(client, source, target, stage):
    def interrupt(progress):
        if progress.stage == stage:
            signal.raise_signal(signal.SIGINT)

    # A shell starts its background jobs with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    target.write_bytes(b"earlier")
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        client.convert(source, target, on_progress=interrupt)
    assert contents(target.parent) == {target.name: b"earlier"}
    wait_until(lambda: set(threading.enumerate()) <= threads)


def test_an_error_has_the_servers_reason_and_job_id(client, server, source, target):
    with fails_with("UNKNOWN_PASS", "compress_weights") as caught:
        client.convert(source, target, ["compres_weights"])
    error = pickle.loads(pickle.dumps(caught.value))  # As process pools do.
    assert (type(error), error.code) == (onnxmill.Error, "INVALID_ARGUMENT")
    assert error.job_id in [job["job_id"] for job in server.events("job")]
    assert error.job_id in str(error)
    assert contents(target.parent) == {}


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 1), os.utime, Path.unlink])
def test_an_input_that_changes_fails_the_job(client, long_source, target, change):
    pending = [change]

    def change_once(progress):
        if pending and progress.bytes_done > models.MIB:
            pending.pop()(models.data_file(long_source))

    with fails_with("INPUT_CHANGED", "model.onnx.data"):
        client.convert(long_source, target, on_progress=change_once)
    assert contents(target.parent) == {}


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"external_data": "sometimes"}, "external_data"),
        ({"data_name": "../weights"}, "plain file name"),
        ({"data_name": "model.onnx"}, "own name"),
        ({"max_data_file_bytes": -1}, "no size"),
        ({"timeout": 0}, "timeout"),
        ({"passes": [onnxmill.Pass("check", strict=None)]}, "Give a string"),
        ({"passes": "\udcff="}, "the name of a pass"),
        ({"passes": "check(a=\udcff)"}, "UTF-8"),
    ],
)
def test_bad_arguments_are_named(client, source, target, options, text):
    with fails_with("BAD_USAGE", text):
        client.convert(source, target, **options)


def test_threads_share_a_client_and_wait_for_a_busy_server(long_source, source, target, tmp_path):
    with serve(tmp_path / "scratch", "--workers=1", "--max-queue=0") as server:
        client = onnxmill.Client(server.address, retries=1)

        def hold_the_place(_):
            wait_until(lambda: len(server.events("job")) >= 3)

        with ThreadPoolExecutor() as pool:
            first = pool.submit(client.convert, long_source, target, on_progress=hold_the_place)
            wait_until(lambda: server.events("accepted"))
            client.convert(source, target.with_name("second.onnx"))
            assert first.result().ok
        assert [job["outcome"] for job in server.events("job")][:3] == ["BUSY"] * 3
    assert sorted(contents(target.parent)) == ["model.onnx", "model.onnx.data", "second.onnx"]


def script(server, source, target, first_lines=""):
    call = f"onnxmill.Client({server.address!r}).convert({str(source)!r}, {str(target)!r})"
    return ["env", PACKAGE_PATH, sys.executable, "-c", f"import onnxmill\n{first_lines}\n{call}"]


@pytest.mark.only("pure")
def test_memory_does_not_follow_the_model(server, tmp_path, target):
    peaks = []
    for size in [32, 256]:
        source = models.external(tmp_path / "model.onnx", size * models.MIB)
        measure_run(script(server, source, target), samples := Samples())
        assert models.data_file(target).stat().st_size == size * models.MIB
        peaks.append(samples.peak_mib)
    assert peaks[1] < peaks[0] + 64


@pytest.mark.only("pure")
def test_a_full_disk_leaves_nothing(server, source, target):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    done = subprocess.run(script(server, source, target, limit), capture_output=True, text=True)
    assert "DISK_FULL: cannot write" in done.stderr
    assert contents(target.parent) == {}


@pytest.mark.only("pure")
def test_the_next_job_clears_what_a_killed_one_left(client, server, source, target):
    die = "import os, pathlib; pathlib.Path.replace = lambda *_: os._exit(9)"
    assert subprocess.run(script(server, source, target, die)).returncode == 9
    assert [name[:-6] for name in contents(target.parent)] == [".onnxmill-partial-"]
    client.convert(source, target)
    assert list(contents(target.parent)) == [target.name]
