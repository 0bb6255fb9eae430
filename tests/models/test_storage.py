"""Real models through a server, judged by ONNX Runtime against their originals."""

import filecmp

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.models.real_models import MODELS
from tests.models.runtime import relative_error, run

# Kokoro's vocoder is chaotic on a made-up voice: a change of 1e-6 in its input gives another
# waveform. So it is compared with its original on what goes into the vocoder.
KOKORO_FEATURES = "/decoder/decoder/decode.3/Div_4_output_0"


def comparable(name, path):
    if name != "kokoro":
        return path
    model = onnx.load(path)
    model.graph.output[0].CopyFrom(onnx.ValueInfoProto(name=KOKORO_FEATURES))
    return model.SerializeToString()


def stored_tensors(graph):
    """Initializers and Constants, subgraphs included, under the names that nodes read."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from stored_tensors(attribute.g)
            if node.op_type == "Constant" and attribute.HasField("t"):
                yield node.output[0], attribute.t


def round_with_numpy(source, converted):
    """The original graph, with just the tensors that were compressed rounded in place."""
    stored = {name for name, _ in stored_tensors(onnx.load(converted).graph)}
    model = onnx.load(source)
    for name, tensor in stored_tensors(model.graph):
        if name + "__fp16_storage" in stored:
            rounded = numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    return model.SerializeToString()


@pytest.mark.parametrize("name", MODELS)
def test_compress_weights_halves_the_model_and_changes_nothing_else(name, convert):
    model = MODELS[name]()
    chain = f"compress_weights(constants={name == 'silero'}), compress_exact_constants, check"
    output, report = convert(model.path, chain)
    assert report["warnings"] == []
    assert 0.49 < report["output"]["bytes"] / report["input"]["bytes"] < 0.52

    reference = run(round_with_numpy(model.path, output), model.feeds)
    for got, rounded in zip(run(output, model.feeds), reference, strict=True):
        np.testing.assert_array_equal(got, rounded)

    before, after = (run(comparable(name, path), model.feeds) for path in (model.path, output))
    for got, original in zip(after, before, strict=True):
        assert relative_error(got, original) < (0.05 if name == "piper" else 0.002)


@pytest.mark.parametrize("name", MODELS)
def test_inferred_shapes_and_split_data_change_no_output(name, convert):
    model = MODELS[name]()
    flags = ["--external-data", "always", "--max-data-file", "20MB"]
    output, report = convert(model.path, "infer_shapes(propagate_data)", *flags)
    assert report["output"]["has_external_data"]
    assert report["passes"][0]["changed"]
    for got, original in zip(run(output, model.feeds), run(model.path, model.feeds), strict=True):
        np.testing.assert_array_equal(got, original)


def test_a_checked_copy_is_the_same_file(convert):
    source = MODELS["minilm"]().path
    assert filecmp.cmp(convert(source, "")[0], source, shallow=False)
