"""Lower precision on real models, judged by verification and by ONNX Runtime's own outputs."""

import subprocess

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from tests.models.real_models import MODELS, minilm, noise
from tests.models.runtime import relative_error, run
from tests.support.commands import CLI

INT8 = "convert_opset(version=21), quantize_weights"

# "The ferry leaves at dawn, unless the fog comes back.", "How do I reset my password?",
# "Prices rose by three percent in March.", "She planted tomatoes along the south wall.",
# "A hash table trades memory for speed." and "Hello!", in MiniLM's tokens.
SENTENCES = [
    [101, 1996, 7115, 3727, 2012, 6440, 1010, 4983, 1996, 9666, 3310, 2067, 1012, 102],
    [101, 2129, 2079, 1045, 25141, 2026, 20786, 1029, 102],
    [101, 7597, 3123, 2011, 2093, 3867, 1999, 2233, 1012, 102],
    [101, 2016, 8461, 12851, 2247, 1996, 2148, 2813, 1012, 102],
    [101, 1037, 23325, 2795, 14279, 3638, 2005, 3177, 1012, 102],
    [101, 7592, 999, 102],
]


def embeddings(path):
    ids = [np.array([sentence]) for sentence in SENTENCES]
    feeds = [{"input_ids": i, "attention_mask": 0 * i + 1, "token_type_ids": 0 * i} for i in ids]
    means = np.array([states[0].mean(axis=0) for states in run(path, feeds)])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("chain", "least"), [("to_float16", 0.9999), (INT8, 0.999), ("quantize_dynamic", 0.98)]
)
def test_minilm_keeps_the_meaning_of_sentences(convert, chain, least):
    target, _ = convert(minilm().path, chain, "--verify")
    assert (embeddings(target) * embeddings(minilm().path)).sum(axis=1).min() >= least


@pytest.mark.parametrize("name", ["minilm", "piper", "silero", "llm_block"])
def test_float16_halves_a_model_that_verifies(convert, tmp_path_factory, name):
    model = MODELS[name]()
    samples = model.sample_flags(tmp_path_factory.mktemp("samples"))
    target, report = convert(model.path, "to_float16", "--verify", *samples)
    assert report["verification"]["verdict"] == "VERDICT_PASSED"
    assert report["output"]["tensor_bytes"]["float16"] > 0.4 * report["input"]["bytes"]
    for got, want in zip(run(target, model.feeds), run(model.path, model.feeds), strict=True):
        assert relative_error(got, want) < 0.05


@pytest.mark.parametrize("name", MODELS)
def test_simplify_raises_no_false_alarm(convert, tmp_path_factory, name):
    model = MODELS[name]()
    samples = model.sample_flags(tmp_path_factory.mktemp("samples"))
    _, report = convert(model.path, "simplify", "--verify", "--run-memory", "200MiB", *samples)
    assert report["verification"]["standard"] == "STANDARD_LOSSLESS"


def test_a_spoiled_weight_fails_verification(tmp_path):
    model = onnx.load(minilm().path)
    weight = next(it for it in model.graph.initializer if "MatMul" in it.name)
    weight.raw_data = np.float32(1).tobytes() + weight.raw_data[4:]
    onnx.save(model, tmp_path / "spoiled.onnx")
    command = [CLI, "verify", minilm().path, tmp_path / "spoiled.onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "last_hidden_state" in done.stderr
    reader = next(it for it in model.graph.node if weight.name in it.input)
    assert f'first grows at "{reader.name}"' in done.stderr


@pytest.mark.parametrize("options", ["", "symmetric", "bits=4, symmetric", "format=matmul_nbits"])
def test_a_tied_table_loads_with_the_runtimes_optimizations(convert, tmp_path_factory, options):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (int64[2] ids) => (float[2,9] y)
          { a = Gather(w, ids)  t = Transpose(w)  y = MatMul(a, t) }
    """)
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(9, 96), "w"))
    source = tmp_path_factory.mktemp("tied") / "model.onnx"
    onnx.save(model, source)
    target, _ = convert(source, f"quantize_weights({options})")
    feeds = {"ids": np.array([8, 3])}
    (logits,) = ort.InferenceSession(target).run(None, feeds)
    assert relative_error(logits, run(source, [feeds])[0]) < 0.02
