"""`simplify` on real models, and the sizes that it infers beside those that ONNX Runtime gives."""

import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.models.real_models import MODELS
from tests.models.runtime import largest_error, run
from tests.models.test_opset_audit import TESTS, load
from tests.support.commands import CLI

Convert = Callable[..., tuple[Path, dict[str, Any]]]

# The fewest nodes that onnxslim, onnxsim or onnxscript leaves, with dynamic and with fixed shapes.
BEST_OF_PEERS = {"minilm": (466, 317), "piper": (2641, 1870), "silero": (88, 88)}


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("name", BEST_OF_PEERS)
def test_fewer_nodes_and_the_same_outputs(name: str, is_fixed: bool, convert: Convert) -> None:
    model = MODELS[name]()
    feeds = model.feeds[:1] if is_fixed else [*model.feeds, model.resized]
    first = f"{model.fix_shapes()}, " if is_fixed else ""
    output, report = convert(model.path, f"{first}simplify, simplify")
    assert not report.get("warnings")
    assert not report["passes"][-1].get("changed")
    assert report["output"]["nodes"] <= BEST_OF_PEERS[name][is_fixed]
    assert report["output"]["bytes"] <= report["input"]["bytes"]
    assert largest_error(run(output, feeds), run(model.path, feeds)) < 1e-4


def test_custom_operators_stay(convert: Convert) -> None:
    model = MODELS["llm_block"]()
    output, report = convert(model.path, "simplify")
    assert report["output"]["nodes"] == report["input"]["nodes"]
    assert largest_error(run(output, model.feeds), run(model.path, model.feeds)) == 0


def test_a_model_that_amplifies_rounding(convert: Convert) -> None:
    """The phases of Kokoro's waveform turn on the last bit of its pitch."""
    model = MODELS["kokoro"]()
    feeds = [model.resized]
    output, _ = convert(model.path, "simplify(skip=fuse_decomposed, skip=fuse_into_weights)")
    assert largest_error(run(output, feeds), run(model.path, feeds)) == 0

    pitch = "/encoder/F0_proj/Conv_output_0"
    features = "/decoder/decoder/generator/ups.0/ConvTranspose_output_0"
    cut = f"extract(output={pitch}, output={features})"
    expected = run(convert(model.path, cut)[0], feeds)
    output, report = convert(model.path, f"{cut}, simplify")
    assert {"gelus_fused", "normalizations_fused"} <= set(report["passes"][1]["counters"])
    assert largest_error(run(output, feeds), expected) < 1e-4


def infers_true_sizes(test: Path, folder: Path) -> bool | None:
    """Whether the Shapes of an operator's outputs come out right; None if there is no telling."""
    if not (loaded := load(test)):
        return None
    model, feeds, outputs = loaded
    keeps_shape = len({array.shape for array in [*feeds.values(), *outputs]}) == 1
    if model.opset_import[0].domain or model.ir_version < 4 or keeps_shape:
        return None
    for output, array in zip(model.graph.output, outputs, strict=True):
        name = f"{output.name}_shape"
        model.graph.node.append(helper.make_node("Shape", [output.name], [name]))
        output.CopyFrom(helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [array.ndim]))
    path, result = folder / f"{test.name}.onnx", folder / f"{test.name}.simple"
    onnx.save(model, path)
    subprocess.run([CLI, "convert", path, "-o", result, "-q", "-p", "resolve_shapes"], check=True)
    if onnx.load(result).graph.node:
        return None
    pairs = zip(run(result, [feeds]), outputs, strict=True)
    return all(np.array_equal(shape, array.shape) for shape, array in pairs)


def test_inferred_sizes_are_those_of_the_runtime(tmp_path: Path) -> None:
    tests = sorted(TESTS.iterdir())
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(lambda test: infers_true_sizes(test, tmp_path), tests))
    assert [test.name for test, it in zip(tests, verdicts, strict=True) if it is False] == []
    assert verdicts.count(True) > 400
