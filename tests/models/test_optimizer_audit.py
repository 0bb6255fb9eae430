"""Puts each of ONNX's operator tests between two layers, and quantizes those in each form.

ONNX Runtime's optimizer fuses what stands between quantized layers, and its kernels lack some
attributes. In each release that users have, the result has to be as good with it as without.
"""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import compose, helper, numpy_helper

from tests.models.test_fitting_audit import converted, outputs_of, with_feeds
from tests.models.test_opset_audit import TESTS
from tests.support.commands import CLI, SOURCE

RUNTIMES = {
    "1.24": ["--runtime", SOURCE / ".deps/toolchain/lib/libonnxruntime.so"],
    "1.26": ["--runtime", *Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")],
    "bundled": [],
}
OPSETS = [20, 23]
# Each with the layers that it is for, and the opsets to try.
FORMS = {
    "quantize_static": (["Conv", "MatMul"], OPSETS),
    "quantize_static(target=tensorrt)": (["Conv", "MatMul"], OPSETS),
    "quantize_dynamic": (["MatMul"], [20]),
    "quantize_weights": (["Conv", "MatMul"], [23]),
    "quantize_weights(format=cast)": (["Conv", "MatMul"], [23]),
    "quantize_weights(bits=4)": (["MatMul"], [23]),
    "quantize_weights(bits=4, target=tensorrt)": (["MatMul"], [23]),
    "quantize_weights(bits=4, format=matmul_nbits)": (["MatMul"], [20]),
}
# A weight of one channel then takes 1 KiB, the least that is quantized.
WIDTH = 256
AT_ONCE = 80


def kind_of(model, feeds):
    """Tests of one kind differ only in their sizes and values."""
    (node,) = model.graph.node
    attributes = sorted((it.name, it.i, it.s, max(it.ints, default=0) > 1) for it in node.attribute)
    return (
        node.op_type,
        *attributes,
        *map(bool, node.input),
        feeds[model.graph.input[0].name].ndim > 2,
    )


def between_layers(model, feeds, result, layer):
    """Its input comes from a layer, and its first output goes into one."""
    first, output = model.graph.input[0].name, model.graph.output[0].name
    values, chance = feeds[first], np.random.default_rng(0)
    axis = 1 if layer == "Conv" else -1
    if min(values.ndim, result.ndim) < (3 if layer == "Conv" else 2):
        return None
    weights = {}

    def nodes(reads, makes, before, after, rank):
        shape = (after, before, *[1] * (rank - 2)) if layer == "Conv" else (before, after)
        weights[f"{makes}_w"] = np.float32(chance.normal(size=shape) / before**0.5)
        weights[f"{makes}_b"] = np.float32(chance.normal(size=after) / 4)
        if layer == "Conv":
            return [helper.make_node(layer, [reads, f"{makes}_w", f"{makes}_b"], [makes])]
        return [
            helper.make_node(layer, [reads, f"{makes}_w"], [f"{makes}_product"]),
            helper.make_node("Add", [f"{makes}_product", f"{makes}_b"], [makes]),
        ]

    def wide(name, array):
        shape = list(array.shape)
        shape[axis] = WIDTH
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]

    body = [
        *nodes("first_layer_input", first, WIDTH, values.shape[axis], values.ndim),
        *model.graph.node,
        *nodes(output, "last_layer_output", result.shape[axis], WIDTH, result.ndim),
    ]
    stored = [numpy_helper.from_array(it, name) for name, it in weights.items()]
    stored += model.graph.initializer
    graph = helper.make_graph(
        body, "g", wide("first_layer_input", values), wide("last_layer_output", result), stored
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=11)


def noise_for(model, seed):
    chance = np.random.default_rng(seed)
    return {
        it.name: chance.standard_normal(
            [size.dim_value for size in it.type.tensor_type.shape.dim], np.float32
        )
        for it in model.graph.input
    }


def kinds_of_node():
    """Each with its first input alone, and the others as constants."""
    found = {}
    for test in sorted(TESTS.iterdir()):
        if "expanded" in test.name or "training" in test.name:
            continue
        model, feeds, stored = with_feeds(test) or (None, {}, [])
        if not feeds or len(model.graph.node) != 1 or model.graph.node[0].domain:
            continue
        kind, (first, *others) = kind_of(model, feeds), [it.name for it in model.graph.input]
        if all(it.dtype == np.float32 and 0 < it.size < 1000 for it in (feeds[first], stored[0])):
            model.graph.initializer.extend(numpy_helper.from_array(feeds[it], it) for it in others)
            del model.graph.input[1:]
            found.setdefault(kind, (test.name, model, {first: feeds[first]}, stored[0]))
    return found.values()


def without_output_shapes(model):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for it in copy.graph.output:
        it.type.tensor_type.ClearField("shape")
    return copy


def branches_of(name, model, feeds, result, folder):
    """By layer and opset, the node between two layers, with names of its own."""
    found = {}
    for opset in OPSETS:
        moved = converted(model, f"convert_opset(version={opset})", folder / f"{name}.onnx")
        moved = model if moved == "unchanged" else moved
        if isinstance(moved, str) or any(it.op_type == "Scan" for it in moved.graph.node):
            continue
        outputs = outputs_of(moved, noise_for(moved, 0))
        if isinstance(outputs, Exception) or not np.isfinite(outputs[0]).all():
            continue
        inferred = onnx.shape_inference.infer_shapes(without_output_shapes(moved)).graph.output[0]
        sizes = [it.dim_value for it in inferred.type.tensor_type.shape.dim]
        if outputs[0].shape != result.shape or any(
            a and a != b for a, b in zip(sizes, result.shape, strict=False)
        ):
            continue
        for layer in ("Conv", "MatMul"):
            if whole := between_layers(moved, feeds, result, layer):
                found[layer, opset] = compose.add_prefix(whole, f"{name}/")
    return found


@pytest.fixture(scope="module")
def branches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("branches")
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda kind: branches_of(*kind, folder), kinds_of_node()))


def is_new(model):
    """Whether ONNX Runtime 1.24 may lack a kernel for it."""
    return any(it.op_type in ("DeformConv", "DFT", "LpNormalization") for it in model.graph.node)


def side_by_side(models):
    whole = onnx.ModelProto()
    whole.CopyFrom(models[0])
    for model in models[1:]:
        whole.graph.MergeFrom(model.graph)
    return whole


def is_much_worse(on, off):
    """Some kernels round the activations too, which a Floor or a Reciprocal makes much of."""
    return off < 0.3 and on > 1.5 * off + 0.15


def faults_of(models, chain, folder):
    folder.mkdir()
    source, target, sample = folder / "float.onnx", folder / "result.onnx", folder / "sample.npz"
    whole = side_by_side(models)
    onnx.save(whole, source)
    np.savez(sample, **noise_for(whole, 0))
    command = [CLI, "convert", source, "-o", target, "-p", chain, "--samples", sample]
    subprocess.run([*command, "-q", "--no-verify", "--threads", "1"], check=True)
    faults = []
    for version, flags in RUNTIMES.items():
        if version == "1.24" and is_new(whole):
            continue
        command = [CLI, "verify", source, target, "--samples", sample, "--json", "--threads", "1"]
        done = subprocess.run([*command, "--max-rms-error", "100", *flags], capture_output=True)
        found = json.loads(done.stdout)
        assert version == "bundled" or found["runtime_version"].startswith(version)
        if found.get("optimized_outputs"):
            faults += [
                f"{version}: {chain}: {off['name']}: {on['rms_error']} for {off['rms_error']}"
                for off, on in zip(found["outputs"], found["optimized_outputs"], strict=True)
                if is_much_worse(on.get("rms_error", 0), off.get("rms_error", 1))
            ]
        else:
            faults.append(f"{version}: {chain}: {found['reason']} {found['warnings']}")
    return faults


@pytest.mark.parametrize("chain", FORMS)
def test_the_optimizer_keeps_each_operator_right(branches, tmp_path, chain):
    groups = [[it[key] for it in branches if key in it] for key in product(*FORMS[chain])]
    assert min(map(len, groups)) > 120
    groups = [
        [it for it in group if is_new(it) == wanted] for group in groups for wanted in (False, True)
    ]
    parts = [it[at : at + AT_ONCE] for it in groups for at in range(0, len(it), AT_ONCE)]
    with ThreadPoolExecutor(2) as pool:
        found = pool.map(lambda i: faults_of(parts[i], chain, tmp_path / str(i)), range(len(parts)))
        faults = [fault for some in found for fault in some]
    assert not faults, "\n".join(faults)
