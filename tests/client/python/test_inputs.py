"""Finding a model's files. The command line and ONNX's own classes are the references."""

import io
import os
import random

import onnx
import pytest
from onnx import TensorProto, helper

import onnxmill
from onnxmill._inputs import find_inputs
from onnxmill._scanner import external_locations
from tests.bench import models
from tests.client.python.expectations import cli_report, contents, fails_with


def model_with(location: bytes) -> bytes:
    """The location need not be text, so it replaces a placeholder of its length."""
    placeholder = "?" * len(location)
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1], data_location=1)
    weight.external_data.add(key="location", value=placeholder)
    output = helper.make_tensor_value_info("w", TensorProto.FLOAT, [1])
    content = helper.make_model(helper.make_graph([], "g", [], [output], [weight]))
    return content.SerializeToString().replace(placeholder.encode(), location)


def fill(message, draw, depth, expected):
    """Sets message fields at random, guided by ONNX's schema alone."""
    if isinstance(message, TensorProto):
        message.raw_data = draw.choice([b"", b"location", bytes(20_000)])
        message.data_location = draw.choice([0, 1, 1])
        location = f"file{draw.getrandbits(40)}"
        for key, value in draw.sample([("offset", "0"), ("location", location)], 2):
            message.external_data.add(key=key, value=value)
        expected |= {location.encode()} if message.data_location else set()
        return
    message.SetInParent()
    for field in message.DESCRIPTOR.fields:
        if field.message_type and depth < 5 and draw.random() < 0.6:
            child = getattr(message, field.name)
            if not field.containing_oneof:
                fill(child.add() if field.is_repeated else child, draw, depth + 1, expected)


@pytest.mark.only("pure")
def test_every_place_for_a_tensor_is_searched():
    for seed in range(60):
        model, expected = onnx.ModelProto(ir_version=10), set()
        fill(model, random.Random(seed), 0, expected)
        model.graph.name = "g"
        unknown_group = b"\xfb\x07" + b"\x3a\x01\xff" + b"\xfc\x07"
        found = external_locations(io.BytesIO(model.SerializeToString() + unknown_group), "m")
        assert sorted(found) == sorted(expected), seed


@pytest.mark.only("pure")
def test_damage_gives_an_error_of_ours_or_none():
    content, draw, reasons = model_with(b"weights"), random.Random(1), set()
    for _ in range(5000):
        damaged = bytearray(content[: draw.choice([None, draw.randrange(1, len(content))])])
        damaged[draw.randrange(len(damaged))] = draw.randrange(256)
        try:
            external_locations(io.BytesIO(damaged), "m")
        except onnxmill.Error as error:
            reasons.add(error.reason)
    assert reasons == {"NOT_A_MODEL", "TRUNCATED_MODEL", "INVALID_MODEL"}


@pytest.mark.only("pure")
def test_weights_are_not_read(source):
    class Counting(io.BytesIO):
        count = 0

        def read(self, size):
            self.count += size
            return super().read(size)

    file = Counting(source.read_bytes())
    assert external_locations(file, "m") == []
    assert file.count < models.MIB / 100


@pytest.mark.only("pure")
def test_graphs_nested_without_end_are_refused():
    def wrap(number, content):
        return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content

    graph = b"location"
    for _ in range(1000):
        graph = wrap(1, wrap(5, wrap(6, graph)))
    with fails_with("LIMIT_EXCEEDED"):
        external_locations(io.BytesIO(b"\x08\x08" + wrap(7, graph)), "m")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "NOT_A_MODEL"),
        (b"version https://git-lfs", "NOT_A_MODEL"),
        (b"\x08\x08", "TRUNCATED_MODEL"),
        (model_with(b"data")[:-9], "TRUNCATED_MODEL"),
        (model_with(b"data") + b"\x07", "INVALID_MODEL"),
        (model_with(b"absent"), "MISSING_DATA_FILE"),
        (model_with(b"data/below"), "MISSING_DATA_FILE"),
        (model_with(b"dangling"), "MISSING_DATA_FILE"),
        (model_with(b"\x1b[2Jabsent"), "MISSING_DATA_FILE"),
        (model_with(b"../outside"), "BAD_LOCATION"),
        (model_with(b"sub/../../outside"), "BAD_LOCATION"),
        (model_with(b"/outside"), "BAD_LOCATION"),
        (model_with(b"C:\\data"), "BAD_LOCATION"),
        (model_with(b"link"), "BAD_LOCATION"),
        (model_with(b"up/outside"), "BAD_LOCATION"),
        (model_with(b"sub/"), "BAD_LOCATION"),
        (model_with(b""), "BAD_LOCATION"),
        (model_with(b"da\0ta"), "BAD_LOCATION"),
        (model_with(b"da\xffta"), "BAD_LOCATION"),
        (model_with(b"*/_ORT_MEM_ADDR_/*"), "BAD_LOCATION"),
        (model_with(b"sub"), "BAD_PATH"),
        (model_with(b"pipe"), "BAD_PATH"),
        (model_with(b"loop"), "BAD_PATH"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.only("pure")
def test_a_bad_input_gets_the_command_lines_reason(source, target, content, reason):
    folder = source.parent
    source.write_bytes(content)
    (folder / "sub").mkdir()
    for file in [folder / "data", folder.parent / "outside"]:
        file.write_bytes(bytes(4))
    for name, to in {"link": "../outside", "up": "..", "dangling": "x", "loop": "loop"}.items():
        (folder / name).symlink_to(to)
    os.mkfifo(folder / "pipe")

    with fails_with(reason) as caught:
        find_inputs(source)
    assert "\x1b" not in str(caught.value)
    theirs = cli_report(source, target)["error"]
    assert (theirs["reason"], theirs["code"]) == (reason, caught.value.code)


def test_links_as_in_the_hugging_face_cache_are_followed(client, tmp_path, target):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    (blobs / "1").write_bytes(model_with(b"./sub/../weights"))
    (blobs / "2").write_bytes(b"\1\2\3\4")
    (snapshot / "model.onnx").symlink_to("../blobs/1")
    (snapshot / "weights").symlink_to("../blobs/2")
    client.convert(snapshot / "model.onnx", target)
    assert onnx.load(target).graph.initializer[0].raw_data == b"\1\2\3\4"


@pytest.mark.parametrize("name", ["model.onnx", "model.onnx.data"])
def test_an_output_may_not_overwrite_the_inputs_data(client, source, name):
    source.write_bytes(model_with(b"model.onnx.data"))
    models.data_file(source).write_bytes(bytes(4))
    before = contents(source.parent)
    with fails_with("BAD_PATH", "which the input needs"):
        client.convert(source, source.with_name(name))
    assert contents(source.parent) == before
