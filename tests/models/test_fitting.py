"""The passes that fit a model to its runtime, on real models."""

import numpy as np
import onnx
import pytest

from tests.models.real_models import llm_block, minilm, noise, paddle_ocr, silero
from tests.models.runtime import largest_error, run


def test_a_decoder_layer_keeps_only_what_is_allowed(convert):
    model = llm_block()
    target, _ = convert(model.path, "lower_operators(allow=standard MultiHeadAttention), simplify")
    nodes = onnx.load(target, load_external_data=False).graph.node
    assert {it.op_type for it in nodes if not onnx.defs.has(it.op_type)} == {"MultiHeadAttention"}
    feeds = [*model.feeds, model.resized]
    assert largest_error(run(target, feeds), run(model.path, feeds)) < 1e-5


@pytest.mark.parametrize("make", [minilm, silero])
def test_int32_gives_the_same_bits(convert, make):
    model = make()
    target, report = convert(model.path, "to_int32")
    assert report["passes"][0]["changed"]
    feeds = [*model.feeds, model.resized]
    assert largest_error(run(target, feeds), run(model.path, feeds)) == 0


def test_a_batch_that_was_folded_in_is_freed_again(convert):
    model = minilm()
    target, _ = convert(model.path, f"{model.fix_shapes()}, simplify")
    target, _ = convert(target, "make_batch_dynamic")
    feeds = {name: np.tile(array, (3, 1)) for name, array in model.feeds[0].items()}
    feeds["input_ids"] += np.arange(3)[:, None]
    feeds["attention_mask"][2, 7:] = 0
    assert largest_error(run(target, [feeds]), run(model.path, [feeds])) < 1e-5


def test_a_recognizer_takes_pixels(convert):
    source = paddle_ocr(4, "rec")
    chain = "add_preprocessing(mean=127.5, std=127.5, reverse_channels), simplify"
    target, _ = convert(source, chain)
    pixels = (128 + 40 * noise(2, 48, 160, 3)).clip(0, 255).astype(np.uint8)
    normalized = (pixels[..., ::-1].transpose(0, 3, 1, 2) / 127.5 - 1).astype(np.float32)
    assert largest_error(run(target, [{"x": pixels}]), run(source, [{"x": normalized}])) < 1e-4


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "attributes",
    ["", ", do_rotary = 1", ", do_rotary = 1, rotary_interleaved = 1, scale = 0.1, softcap = 2.0"],
)
def test_grouped_attention_with_a_cache(convert, tmp_path, is_packed, attributes):
    inputs = "all, , " if is_packed else "q, k, v"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[b, n, 64] q, float[b, n, 32] k, float[b, n, 32] v, float[b, 2, p, 16] old_k,
           float[b, 2, p, 16] old_v, int32[b] last, int32 total, float[9, 8] cos, float[9, 8] sin)
          => (float[b, n, 64] y, float[b, 2, t, 16] new_k, float[b, 2, t, 16] new_v) {{
          all = Concat <axis = 2> (q, k, v)
          y, new_k, new_v = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2{attributes}>
            ({inputs}, old_k, old_v, last, total, cos, sin)
        }}""")
    source = tmp_path / "attention.onnx"
    onnx.save(model, source)
    target, _ = convert(source, "lower_operators(allow=standard)")

    def feeds(length, past, ends):
        sizes = {"q": (length, 64), "k": (length, 32), "v": (length, 32)}
        sizes |= {"old_k": (2, past, 16), "old_v": (2, past, 16)}
        arrays = {k: noise(len(ends), *v, seed=i) for i, (k, v) in enumerate(sizes.items())}
        arrays |= {"cos": np.cos(noise(9, 8)), "sin": np.sin(noise(9, 8))}
        last, total = np.array(ends, np.int32) - 1, np.array(past + length, np.int32)
        return arrays | {"last": last, "total": total}

    # A prompt, a second one, and the next token of sequences that differ in length.
    steps = [feeds(5, 0, [5, 5]), feeds(3, 4, [7]), feeds(1, 6, [7, 3])]
    assert largest_error(run(target, steps), run(source, steps)) < 1e-5
