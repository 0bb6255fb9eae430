"""Holds the tables that to_float16 goes by against ONNX Runtime itself."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.models.runtime import run
from tests.support.commands import CLI, SOURCE

FEEDS = {"x": np.ones((2, 2), np.float32)}

# Each makes y from x, where T is its floating-point type and 0 that type's number.
NODES = {
    "Attention": "q = Reshape(x, heads)  a, , , s = Attention(q, q, q, x)  y = Squeeze(a)",
    "Bernoulli": "y = Bernoulli <dtype = 0> (x)",
    "EyeLike": "y = EyeLike <dtype = 0> (places)",
    "HannWindow": "w = HannWindow <output_datatype = 0> (two)  y = Mul(x, w)",
    "HammingWindow": "w = HammingWindow <output_datatype = 0> (two)  y = Mul(x, w)",
    "BlackmanWindow": "w = BlackmanWindow <output_datatype = 0> (two)  y = Mul(x, w)",
    "MelWeightMatrix": "w = MelWeightMatrix <output_datatype = 0> (two, two, rate, low, high)"
    "  y = Mul(x, w)",
    "Multinomial": "n = Multinomial <sample_size = 2> (x)  y = Cast <to = 0> (n)",
    "OneHot": "v = ReduceMax <axes = [0], keepdims = 0> (x)  y = OneHot(pair, two, v)",
    "Optional": "o = Optional(x)  y = OptionalGetElement(o)",
    "RandomNormal": "y = RandomNormal <dtype = 0, shape = [2, 2]> ()",
    "RandomNormalLike": "y = RandomNormalLike(x)",
    "RandomUniform": "y = RandomUniform <dtype = 0, shape = [2, 2]> ()",
    "RandomUniformLike": "y = RandomUniformLike(x)",
    "ScatterElements": 'y = ScatterElements <reduction = "add"> (x, places, x)',
    "ScatterND": 'y = ScatterND <reduction = "mul"> (x, rows, x)',
    "SequenceMap": "s = SplitToSequence(x)"
    "  m = SequenceMap <body = b (T[1,2] e) => (T[1,2] n) { n = Neg(e) }> (s)"
    "  y = ConcatFromSequence <axis = 0> (m)",
}


def model_of(nodes, kind):
    number = {"float": 1, "float16": 10}[kind]
    nodes = re.sub(r"(type|to) = 0", rf"\1 = {number}", nodes).replace("T[", f"{kind}[")
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : {23 if "Attention" in nodes else 17}]>
        g ({kind}[2,2] x) => ({kind}[2,2] y)
          <int64 two = {{2}}, int64 rate = {{8}}, float low = {{0}}, float high = {{2}},
           int64[4] heads = {{1, 1, 2, 2}},
           int64[2] pair = {{0, 1}}, int64[2,1] rows = {{0, 1}}, int64[2,2] places = {{0, 1, 1, 0}}>
        {{ {nodes} }}""")


def listed_operators():
    source = (SOURCE / "engine/operators/runtime_gaps.cc").read_text()
    return re.findall(r'\{"(\w+)"', source.split("kRuntimeGaps =")[1].split("});")[0])


@pytest.mark.parametrize("operator", listed_operators())
def test_each_listed_operator_fails_in_float16(operator):
    model = model_of(NODES[operator], "float16")
    onnx.checker.check_model(model, full_check=True)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(model.SerializeToString(), [{"x": FEEDS["x"].astype(np.float16)}])


@pytest.mark.parametrize("operator", NODES)
def test_the_result_runs(operator, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model_of(NODES[operator], "float"), path)
    run(path, [FEEDS])
    subprocess.run([CLI, "convert", path, "-o", path, "-q", "-p", "to_float16, check"], check=True)
    assert run(path, [FEEDS])[0].dtype == np.float32


def test_the_table_of_runtime_operators_is_what_its_script_prints():
    script = [sys.executable, SOURCE / "tools/runtime_operators.py"]
    printed = subprocess.run(script, check=True, capture_output=True, text=True).stdout
    assert printed == (SOURCE / "engine/operators/runtime_operators.inc").read_text()
