"""apply, convert, inspect, verify and passes: here, and through a server with either wheel."""

import hashlib
import io
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxmill
from onnxmill import Pass, Stage, Verdict, Verify, _progress, _protos
from tests.bench import models
from tests.client.python.expectations import cli_report, contents, fails_with
from tests.client.python.fake_server import SUCCEED, FakeServer
from tests.support.commands import CLI
from tests.support.service import wait_until

pytestmark = pytest.mark.filterwarnings("error::onnxmill.ConversionWarning")
here = pytest.mark.only("engine")


@pytest.fixture(params=["here", "remote"])
def place(request, wheel, server):
    if request.param == "remote":
        return {"server": server.address}
    if wheel == "pure":
        pytest.skip("the pure wheel needs a server")
    return {}


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """However a call ends, it leaves nothing there."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    assert contents(folder) == {}


def batches(count):
    for seed in range(count):
        rows = np.random.default_rng(seed).standard_normal((2, 512), np.float32)
        yield {"h0": rows, "flag": True}


def test_apply_gives_back_the_kind_that_it_got(source, target, place):
    model = onnx.load(source)
    before, reports = model.SerializeToString(), []
    options = {"verify": True, "samples": batches(2), "on_report": reports.append}
    small = onnxmill.apply(model, "to_float16", **options, **place)
    assert model.SerializeToString() == before
    assert reports[0].verification.verdict == Verdict.VERDICT_PASSED
    assert cli_report(source, target, "-p", "to_float16")["ok"]
    assert small == onnx.load(target)
    assert onnxmill.apply(before, "to_float16", verify=False, **place) == target.read_bytes()


@here
def test_the_route_for_big_models_changes_nothing(source, monkeypatch):
    model = onnx.load(source)
    table = numpy_helper.from_array(models.noise(40, 40))
    branch = helper.make_graph(
        [helper.make_node("Constant", [], ["c"], value=table)],
        "branch",
        [],
        [helper.make_tensor_value_info("c", TensorProto.FLOAT, [40, 40])],
    )
    model.graph.node.append(
        helper.make_node("If", ["flag"], ["k"], then_branch=branch, else_branch=branch)
    )
    model.graph.doc_string = ""
    expected, reports = onnxmill.apply(model, "name_nodes"), []
    monkeypatch.setattr(_protos, "_MANY_WEIGHTS", 1)
    assert onnxmill.apply(model, "name_nodes", on_report=reports.append) == expected
    assert reports[0].input.has_external_data

    model.graph.MergeFromString(b"\xf8\x07\x01")
    with fails_with("INVALID_MODEL", "Upgrade onnx"):
        onnxmill.apply(model, "name_nodes")


@here
def test_apply_takes_a_model_past_2_gib():
    model = helper.make_model(helper.make_graph([], "g", [], []), ir_version=8)
    for index in range(9):
        weight = model.graph.initializer.add(
            name=f"w{index}", data_type=TensorProto.DOUBLE, dims=[32 << 20]
        )
        weight.raw_data = bytes([index]) * (256 << 20)
        model.graph.output.append(
            helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    result = onnxmill.apply(model, Pass("rename", from_="w8", to="last"))
    assert [it.name for it in result.graph.initializer][-2:] == ["w7", "last"]
    for before, after in zip(model.graph.initializer, result.graph.initializer, strict=True):
        assert after.data_location == TensorProto.DEFAULT
        assert hash(after.raw_data) == hash(before.raw_data)


@here
def test_apply_does_not_take_its_own_data_file_for_one_that_was_not_loaded(monkeypatch):
    weights = [numpy_helper.from_array(np.full(512, n, np.float32), f"w{n}") for n in (1, 2)]
    onnx.external_data_helper.set_external_data(weights[1], "model.onnx.data", 0, 2048)
    weights[1].ClearField("raw_data")
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [512])
    nodes = [helper.make_node("Add", ["w1", "w2"], ["y"])]
    model = helper.make_model(helper.make_graph(nodes, "g", [], [output], weights))
    monkeypatch.setattr(_protos, "_MANY_WEIGHTS", 1)
    with fails_with("MISSING_DATA_FILE", "Load it with its external data"):
        onnxmill.apply(model, "check")


@here
def test_no_argument_is_dropped_without_a_word(source, target):
    for limits in ({"max_error": 1e-9}, {}, 1e-9, list(batches(1))):
        with fails_with("BAD_USAGE", "Give True, or a Verify"):
            onnxmill.convert(source, target, "to_float16", verify=limits)
        with fails_with("BAD_USAGE", "Give True, or a Verify"):
            onnxmill.verify(source, source, limits)
    with fails_with("BAD_USAGE", "cannot be a dict"):
        onnxmill.convert(source, target, {"quantize_weights": {"bits": 4}})
    with pytest.warns(onnxmill.ConversionWarning, match="samples is empty"):
        onnxmill.verify(source, source, samples=[])
    assert onnxmill.verify(source, source, samples=None).ok
    assert (
        onnxmill.verify(source, source, False).verification.standard
        == onnxmill.verify(source, source).verification.standard
    )


@here
def test_numbers_may_be_of_numpy_s_further_types(source, target):
    bfloat16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    sample = {"h0": np.ones((2, 512), bfloat16), "flag": True}
    chain = Pass("convert_opset", version=np.int64(18))
    report = onnxmill.convert(source, target, chain, verify=True, samples=sample)
    assert (report.verification.samples, report.passes[0].changed) == (1, True)


def test_samples_are_read_once_and_never_all_held(source, target, place):
    alive = []

    def watched():
        for batch in batches(6):
            assert sum(it() is not None for it in alive) <= 1
            alive.append(weakref.ref(batch["h0"]))
            yield batch

    samples = watched()
    report = onnxmill.convert(
        source, target, "quantize_static", samples=samples, verify=True, **place
    )
    assert report.verification.samples == 6
    with fails_with("BAD_SAMPLE", "gave none"):
        onnxmill.convert(source, target, "quantize_static", samples=samples, **place)


@here
def test_a_sample_may_have_any_name_and_strings():
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}_out"]) for name in ("file", "a/b:0")],
        "g",
        [helper.make_tensor_value_info(it, TensorProto.STRING, [2]) for it in ("file", "a/b:0")],
        [
            helper.make_tensor_value_info(f"{it}_out", TensorProto.STRING, [2])
            for it in ("file", "a/b:0")
        ],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    sample = {"file": np.array(["é", "b"], object), "a/b:0": ["x", "y"]}
    assert onnxmill.verify(model, model, samples=sample).verification.samples == 1
    for bad, words in [
        ([2.5], "of the type float"),
        ({"file": [{}]}, '"file" of sample 0'),
    ]:
        with fails_with("BAD_SAMPLE", words):
            onnxmill.verify(model, model, samples=bad)


def test_variants_and_checksums_are_the_command_lines(source, target, place, tmp_path):
    variants = {"fp16": "to_float16", "q8": [Pass("quantize_dynamic")]}
    options = {"external_data": "always", "data_name": "model.onnx_data", "checksums": True}
    with pytest.warns(onnxmill.ConversionWarning, match="variant .* accuracy was not judged"):
        report = onnxmill.convert(
            source, target, "name_nodes", variants=variants, **options, **place
        )
    flags = ["--variant=fp16=to_float16", "--variant=q8=quantize_dynamic", "-p", "name_nodes"]
    (other := tmp_path / "other").mkdir()
    cli_report(
        source, other / target.name, *flags, "--external-data=always", "--data-name=model.onnx_data"
    )
    files = contents(target.parent)
    assert files == contents(other)
    assert report.variants[1].output.sha256 == {
        name: hashlib.sha256(files[name]).hexdigest()
        for name in ["model_q8.onnx", "model_q8.onnx_data"]
    }
    assert report.input.sha256 == {source.name: hashlib.sha256(source.read_bytes()).hexdigest()}
    for bad in [{"a/b": "check"}, {"a": "check", "A": "check"}, {"a": ""}]:
        with fails_with("BAD_USAGE", "variant"):
            onnxmill.convert(source, target, variants=bad, **place)


def test_a_server_that_accepts_another_job_is_refused_before_the_upload(source, target):
    def note(request):
        steps.add(request.WhichOneof("step"))

    steps = set()
    with FakeServer(lambda requests, context: SUCCEED(map(note, requests), context)) as fake:
        with fails_with("INTERNAL_ERROR", "another job"):
            onnxmill.convert(source, target, variants={"a": "check"}, server=fake.address)
        with fails_with("INTERNAL_ERROR", "another job"):
            onnxmill.inspect(source, server=fake.address)
    assert steps == {"start"}


@here
def test_weights_stay_home(client, long_source, target):
    report = client.convert(long_source, target, "name_nodes")
    assert 0 < report.sent_bytes + report.received_bytes < 10_000
    assert models.data_file(target).read_bytes() == models.data_file(long_source).read_bytes()


def test_inspect_verify_and_passes(source, long_source, place):
    inspection = onnxmill.inspect(source, dims={"batch": 5}, **place)
    assert (inspection.parameters, inspection.multiply_adds) == (3 * 512**2, 5 * 3 * 512**2)
    models.data_file(long_source).unlink()
    assert not onnxmill.inspect(long_source, **place).data_files[0].found
    assert "simplify" in [it.name for it in onnxmill.passes(**place)]

    half = onnxmill.apply(source.read_bytes(), "to_float16", verify=False, **place)
    assert onnxmill.verify(source, half, samples=batches(2), **place).verification.samples == 2
    with fails_with("OUTPUTS_DIFFER") as caught:
        onnxmill.verify(source, half, Verify(max_error=1e-7), **place)
    assert caught.value.report.verification.outputs[0].rms_error > 0


def test_an_error_has_a_report_and_a_warning_points_at_the_caller(source, target, place):
    with fails_with("UNKNOWN_PASS", "to_float16") as caught:
        onnxmill.convert(source, target, "fp16", **place)
    assert caught.value.report.error.reason == "UNKNOWN_PASS"
    with pytest.warns(onnxmill.ConversionWarning, match="had no effect") as seen:
        onnxmill.convert(source, target, dims={"batch": 2}, **place)
    assert seen[0].filename == __file__


@here
def test_what_is_no_model_in_memory_is_named(long_source, target):
    graph_alone = onnx.load(long_source, load_external_data=False)
    for model, reason, words in [
        (graph_alone, "MISSING_DATA_FILE", "Load it with its external data"),
        (graph_alone.graph, "BAD_USAGE", "of the type GraphProto"),
        (long_source, "BAD_USAGE", "call convert"),
        (b"no model", "NOT_A_MODEL", ""),
    ]:
        with fails_with(reason, words):
            onnxmill.apply(model, "check")
    with fails_with("BAD_PATH", "Use s3://"):
        onnxmill.convert("ftp://host/model.onnx", target)


@here
def test_the_command_lines_variables_do_not_count(source, target, monkeypatch):
    monkeypatch.setenv("ONNXMILL_SERVER", "no address")
    assert onnxmill.convert(source, target).job_id == ""
    assert onnxmill.passes()


@pytest.mark.only("pure")
def test_without_an_engine_or_a_server_the_error_says_what_to_install(source, target):
    for call in [onnxmill.passes, lambda: onnxmill.convert(source, target)]:
        with fails_with("BAD_USAGE", "Install the wheel"):
            call()


@here
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_the_programs_and_leaves_no_output(source, target, number):
    script = f"""
import pathlib, signal, time, onnxmill
signal.signal(signal.SIGINT, signal.default_int_handler)
onnxmill._engine.PROGRAM = pathlib.Path({str(CLI)!r})
def wait(progress):
    if progress.stage == {Stage.STAGE_WRITING}:
        print(flush=True)
        time.sleep(600)
onnxmill.convert({str(source)!r}, {str(target)!r}, on_progress=wait)
"""
    environment = os.environ | {"PYTHONPATH": str(Path(onnxmill.__file__).parents[1])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes) as python:
        python.stdout.readline()
        assert contents(target.parent)
        python.send_signal(number)
        # The programs share this pipe, so it ends when the last of them has.
        assert (b"KeyboardInterrupt" in python.stderr.read()) == (number == signal.SIGINT)
    wait_until(lambda: not contents(target.parent))


@here
@pytest.mark.parametrize("watcher", ["terminal", "notebook", "nobody"])
def test_a_bar_shows_where_somebody_watches(source, target, monkeypatch, watcher):
    screen = io.StringIO()
    screen.isatty = lambda: watcher == "terminal"
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(_progress, "_DELAY_SECONDS", 0)
    if watcher == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    onnxmill.convert(source, target)
    assert ("% |" in screen.getvalue()) == (watcher != "nobody")


@pytest.mark.parametrize("job", [onnxmill.convert, onnxmill.verify])
def test_a_sample_that_is_rewritten_during_a_job_fails_it(place, source, tmp_path, job):
    other, sample = shutil.copy(source, tmp_path / "other.onnx"), tmp_path / "sample.npz"
    np.savez(sample, h0=models.noise(1, 512), flag=True)
    before = other.stat().st_ino

    def meddle(_):
        np.savez(tmp_path / "new.npz", h0=2 * models.noise(1, 512), flag=True)
        (tmp_path / "new.npz").rename(sample)

    with fails_with("INPUT_CHANGED", "sample.npz"):
        job(source, other, samples=sample, on_progress=meddle, **place)
    assert other.stat().st_ino == before


@pytest.mark.parametrize("spoiled", [0, 1, 2])
def test_a_nul_in_a_path_is_refused(place, source, target, tmp_path, spoiled):
    paths = [source, target, tmp_path / "sample.npz"]
    np.savez(paths[2], h0=models.noise(1, 512), flag=True)
    paths[spoiled] = f"{paths[spoiled]}\0.other"
    with fails_with("BAD_PATH", "NUL"):
        onnxmill.convert(paths[0], paths[1], samples=paths[2], verify=True, **place)
    assert not target.exists()
