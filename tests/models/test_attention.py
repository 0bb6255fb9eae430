"""`fuse_attention` on what PyTorch's exporters and Optimum write."""

import numpy as np
import onnx
import pytest

from tests.models import exports, runtime, serving
from tests.support.commands import CLI, run

pytestmark = pytest.mark.exports


@pytest.mark.parametrize("target", ["standard", "onnxruntime"])
@pytest.mark.parametrize("name", exports.TINY)
def test_every_spelling_is_fused_and_gives_the_same(name, target, tmp_path):
    sources, feeds = exports.tiny(name)
    fused, lowered = tmp_path / "fused.onnx", tmp_path / "lowered.onnx"
    for source in sources:
        run(CLI, "convert", source, "-o", fused, "-p", f"fuse_attention(target={target})")
        lowering = "lower_operators(op=Attention MultiHeadAttention RotaryEmbedding)"
        run(CLI, "convert", fused, "-o", lowered, "-p", lowering)
        assert "Softmax" not in {it.op_type for it in onnx.load(fused).graph.node}, source
        expected = runtime.run(source, feeds)
        for result in (fused, lowered):
            for actual, wanted in zip(runtime.run(result, feeds), expected, strict=True):
                np.testing.assert_allclose(actual, wanted, atol=1e-4, err_msg=str(source))


@pytest.mark.parametrize(
    ("name", "kind"), [("smollm2-optimum", "continuer"), ("flan-t5-small-cached", "answerer")]
)
def test_optimum_generates_the_same_text(name, kind, tmp_path):
    source, texts = exports.exported(name), ["Translate to German: The capital of France is"]
    run(CLI, "convert", source, "-o", target := tmp_path / "fused", "-p", "fuse_attention")
    for file in target.glob("*.onnx"):
        assert b"q_num_heads" in file.read_bytes()
    assert serving.load(kind, target, texts)[0] == serving.load(kind, source, texts)[0]
