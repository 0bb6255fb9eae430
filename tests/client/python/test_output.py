"""The output is whole or absent, whatever the server or the disk does."""

import errno
import itertools
from pathlib import Path

import pytest

import onnxmill
from onnxmill.v1.service_pb2 import ConvertResponse
from tests.client.python.expectations import contents, fails_with
from tests.client.python.fake_server import REPORT, FakeServer, answer, chunk, files

MODEL, DATA = ("model.onnx", 2), ("model.onnx.data", 2)
BROKEN = "INTERNAL_ERROR"
BAD_ANSWERS = {
    "a name that leaves the folder": ([files(MODEL, ("../escaped", 0)), chunk(b"ab")], BROKEN),
    "a neighbour's name": ([files(MODEL, ("notes.txt", 0)), chunk(b"ab")], BROKEN),
    "a split that nobody asked for": (
        [files(MODEL, ("model.onnx.data", 0), ("model.onnx.data_1", 0)), chunk(b"ab")],
        BROKEN,
    ),
    "no files": ([files()], BROKEN),
    "no list": ([], BROKEN),
    "a list without an end": ([files(("model.onnx", 0), more=True)], BROKEN),
    "a second list": ([files(MODEL), chunk(b"ab"), files(("model.onnx.data", 0))], BROKEN),
    "a model past 2 GiB": ([files(("model.onnx", 1 << 31))], BROKEN),
    "data past the limit": ([files(MODEL, ("model.onnx.data", 1 << 40))], "LIMIT_EXCEEDED"),
    "a chunk before the list": ([chunk(b"ab"), files(MODEL)], BROKEN),
    "a gap": ([files(MODEL), chunk(b"b", offset=1), chunk(b"a")], BROKEN),
    "the wrong file": ([files(MODEL, DATA), chunk(b"cd", file=1), chunk(b"ab")], BROKEN),
    "too much": ([files(MODEL), chunk(b"abc")], BROKEN),
    "too little": ([files(MODEL, DATA), chunk(b"ab"), chunk(b"c", file=1)], BROKEN),
    "no checksum": ([files(MODEL), chunk(b"ab", crc32c=None)], BROKEN),
    "a wrong checksum": ([files(MODEL), chunk(b"ab", crc32c=1)], "CHECKSUM_MISMATCH"),
}


@pytest.mark.parametrize("name", BAD_ANSWERS)
def test_a_bad_answer_writes_nothing(source, target, name):
    responses, reason = BAD_ANSWERS[name]
    target.write_bytes(b"earlier")
    with FakeServer(answer(*responses, REPORT)) as server, fails_with(reason) as caught:
        onnxmill.Client(server.address, retries=0).convert(source, target)
    assert caught.value.job_id == "job1"
    assert contents(target.parent) == {target.name: b"earlier"}
    assert sorted(contents(target.parents[1])) == ["in", "out"]


def test_an_output_without_a_report_does_not_count(source, target):
    with FakeServer(answer(files(MODEL), chunk(b"ab"))) as server, fails_with(BROKEN, "report"):
        onnxmill.Client(server.address).convert(source, target)
    assert contents(target.parent) == {}


def test_an_output_before_the_upload_does_not_count(source, target):
    script = lambda *_: iter([files(MODEL), chunk(b"ab"), REPORT])  # noqa: E731
    with FakeServer(script) as server, fails_with(BROKEN, "before it had the input"):
        onnxmill.Client(server.address).convert(source, target)


def test_parts_are_joined_and_unknown_steps_skipped(source, target):
    script = answer(
        ConvertResponse(),
        files(MODEL, more=True),
        ConvertResponse(files={"files": [{"name": "model.onnx.data"}]}),
        chunk(b"a"),
        chunk(b"b", offset=1),
        ConvertResponse(report={"ok": True, "warnings": ["one"]}),
        ConvertResponse(report={"warnings": ["two"]}),
    )
    with FakeServer(script) as server:
        assert onnxmill.Client(server.address).convert(source, target).warnings == ["one", "two"]
    assert contents(target.parent) == {"model.onnx": b"ab", "model.onnx.data": b""}


@pytest.mark.parametrize("step", range(4))
@pytest.mark.parametrize("interrupts", [False, True])
@pytest.mark.only("pure")
def test_a_fault_at_any_rename_brings_back_the_earlier_output(
    client, source, target, monkeypatch, step, interrupts
):
    earlier = {"model.onnx": b"graph", "model.onnx.data": b"weights"}
    for name, content in earlier.items():
        (target.parent / name).write_bytes(content)
    rename, count = Path.rename, itertools.count()

    def faulty_rename(origin, destination):
        is_due = next(count) == step
        if is_due and not interrupts:
            raise OSError(errno.EIO, "Input/output error")
        rename(origin, destination)
        # A kill could come here: a model is only ever beside its own weights.
        now = contents(target.parent)
        if "model.onnx" in now:
            assert (now["model.onnx"] == b"graph") == (now["model.onnx.data"] == b"weights")
        if is_due:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", faulty_rename)
    with pytest.raises(KeyboardInterrupt) if interrupts else fails_with("IO_ERROR"):
        client.convert(source, target, external_data="always")
    assert contents(target.parent) == earlier

    client.convert(source, target, external_data="always")
    assert contents(target.parent).keys() == earlier.keys()
    assert target.read_bytes() != b"graph"


@pytest.mark.parametrize("name", ["", "missing/model.onnx", "new/", "x" * 300, "../out"])
def test_a_target_that_cannot_be_written_is_refused(client, source, target, name):
    with fails_with("BAD_PATH"):
        client.convert(source, f"{target.parent}/{name}")
    assert contents(target.parent) == {}
