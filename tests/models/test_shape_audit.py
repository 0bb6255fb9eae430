"""Holds the shapes that the analysis claims against those that ONNX Runtime produces.

Each model returns the Shape of each of its outputs. Where the analysis knows a shape,
`resolve_shapes` puts a constant there, which has to be the runtime's answer to the original.
"""

import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
from onnx import helper

from tests.models.runtime import run
from tests.models.test_opset_audit import TESTS, load, older_versions
from tests.support.commands import CLI


def with_shapes(model):
    """The model with only the shapes of its outputs as outputs."""
    graph = model.graph
    names = [output.name for output in graph.output]
    del graph.output[:]
    for name in names:
        graph.node.append(helper.make_node("Shape", [name], [f"shape of {name}"]))
        graph.output.append(
            helper.make_tensor_value_info(f"shape of {name}", onnx.TensorProto.INT64, [None])
        )
    return model


def judge(model, feeds, path):
    try:
        expected = run(model.SerializeToString(), [feeds])
    except Exception:
        return "does not run"
    onnx.save(model, path)
    command = [CLI, "convert", path, "-o", path, "-q", "-p", "resolve_shapes"]
    subprocess.run(command, check=True, capture_output=True)
    actual = run(path, [feeds])
    if not all(np.array_equal(*pair) for pair in zip(actual, expected, strict=True)):
        return (
            f"WRONG: {onnx.printer.to_text(model.graph.node[0])} at {model.opset_import[0].version}"
        )
    return "open" if onnx.load(path).graph.node else "known"


def operator_tests():
    """Each of ONNX's operator tests, also with its node as it is at each older version."""
    for test in sorted(TESTS.iterdir()):
        if not (loaded := load(test)) or loaded[0].opset_import[0].domain:
            continue
        model, feeds, _ = loaded
        newest = model.opset_import[0].version
        opsets = [newest, *older_versions(model.graph.node[-1], newest)]
        with_shapes(model)
        for opset in opsets:
            model.opset_import[0].version = opset
            yield onnx.load_from_string(model.SerializeToString()), feeds


def windows_and_scales():
    """Sizes that depend on rounding, of which the operator tests have few."""
    nodes = [
        (opset, f"{op} <kernel_shape = [{k}], strides = [{step}], {padding}, ceil_mode = 1> (x)")
        for opset, op, k, step, padding in itertools.product(
            (12, 22),
            ("MaxPool", "AveragePool"),
            (1, 2, 3),
            (2, 3),
            ("pads = [0, 0]", "pads = [1, 1]", 'auto_pad = "SAME_UPPER"', 'auto_pad = "VALID"'),
        )
    ]
    for scale in (0.1, 0.3, 0.6, 0.7, 0.9, 1.1, 1.3, 2.3):
        scales = f"Constant <value = float[3] {{1, 1, {scale}}}> ()"
        nodes += [(10, f"Resize(x, s)  s = {scales}"), (13, f"Resize(x, , s)  s = {scales}")]
    for (opset, node), size in itertools.product(nodes, (5, 10)):
        text = f"""<ir_version: 8, opset_import: ["" : {opset}]>
            g (float[1,1,{size}] x) => (float[?,?,?] y) {{ y = {node} }}"""
        yield with_shapes(onnx.parser.parse_model(text)), {"x": np.ones((1, 1, size), np.float32)}


def test_no_claimed_shape_is_wrong(tmp_path):
    cases = enumerate([*operator_tests(), *windows_and_scales()])
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda it: judge(*it[1], tmp_path / f"{it[0]}.onnx"), cases))
    print({kind: outcomes.count(kind) for kind in ("known", "open", "does not run")})
    assert [outcome for outcome in outcomes if outcome.startswith("WRONG")] == []
    assert outcomes.count("known") > 1500
