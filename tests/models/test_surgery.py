"""The passes that leave weights alone, on real models. None of them may change an output."""

import numpy as np
import onnx
import pytest

from tests.models.real_models import MODELS
from tests.models.runtime import relative_error, run

TIDY = (
    "inline_functions, eliminate_dead_nodes, make_conv_bias_name_unique, strip_doc_strings, "
    "rebuild_model, remove_initializer_from_input, set_metadata(key=tested, value=yes), check"
)


def assert_same_outputs(model, converted, feeds=None):
    feeds = feeds or model.feeds
    for got, original in zip(run(converted, feeds), run(model.path, feeds), strict=True):
        np.testing.assert_array_equal(got, original)


@pytest.mark.parametrize("name", MODELS)
def test_tidying_and_a_newer_opset(name, convert):
    model = MODELS[name]()
    output, report = convert(model.path, f"convert_opset(version=21), {TIDY}")
    assert (report["output"]["opset"], report["output"]["ir_version"]) == (21, 10)
    assert_same_outputs(model, output)


@pytest.mark.parametrize(("name", "version"), [("minilm", 10), ("piper", 13), ("silero", 13)])
def test_an_older_opset(name, version, convert):
    model = MODELS[name]()
    output, report = convert(model.path, f"convert_opset(version={version}), check")
    assert report["output"]["opset"] == version
    assert_same_outputs(model, output)


@pytest.mark.parametrize("name", MODELS)
def test_fixed_shapes(name, convert):
    model = MODELS[name]()
    feeds = model.feeds[0]
    output, _ = convert(model.path, f"{model.fix_shapes()}, check")
    assert_same_outputs(model, output, [feeds])
    declared = onnx.load(output, load_external_data=False).graph.output
    for info, array in zip(declared, run(output, [feeds]), strict=True):
        for dim, size in zip(info.type.tensor_type.shape.dim, array.shape, strict=True):
            assert not dim.HasField("dim_value") or dim.dim_value == size


def test_the_two_halves_of_a_model_compute_the_whole(convert):
    model = MODELS["minilm"]()
    middle = "/encoder/layer.2/output/LayerNorm/Add_1_output_0"
    feeds = model.feeds[0]
    front, report = convert(
        model.path, f"extract(output={middle}), rename(from={middle}, to=hidden)"
    )
    assert report["output"]["bytes"] < 0.8 * report["input"]["bytes"]
    (hidden,) = run(front, [feeds])
    back, _ = convert(model.path, f"extract(input={middle}, input=attention_mask)")
    (whole,) = run(back, [{middle: hidden, "attention_mask": feeds["attention_mask"]}])
    assert relative_error(whole, run(model.path, [feeds])[0]) == 0


def test_mpsx_lists_what_the_phone_would_not_run(convert):
    output, report = convert(MODELS["minilm"]().path, "convert_onnx_to_mpsx(half, strict=false)")
    assert onnx.load(output).producer_name == "MPSX"
    assert "float32" not in {
        onnx.helper.tensor_dtype_to_np_dtype(t.data_type).name
        for t in onnx.load(output).graph.initializer
    }
    assert sum("rejects Erf node" in warning for warning in report["warnings"]) == 6
