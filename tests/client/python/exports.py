"""Small models, in folders as exporters write them."""

import json

import numpy as np
import onnx
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WIDTH, WORDS = 64, 200
START, END = 1, 2


def save(path, text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def noise(seed, *shape, scale=1.0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32) * np.float32(scale)


def dense(path, data_name=None):
    save(
        path, "(float[batch,64] x) => (float[batch,64] y) { y = MatMul(x, w) }", w=noise(0, 64, 64)
    )
    if data_name:
        onnx.save(onnx.load(path), path, save_as_external_data=True, location=data_name)
    return path


def tokenizer(folder):
    """Its words are w3, w4 and so on, each with that number as its token."""
    words = {"[PAD]": 0, "[CLS]": 1, "[SEP]": 2} | {f"w{i}": i for i in range(3, WORDS)}
    it = Tokenizer(models.WordLevel(words, "[PAD]"))
    it.pre_tokenizer = pre_tokenizers.Whitespace()
    it.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 1), ("[SEP]", 2)]
    )
    it.enable_padding(length=20)
    folder.mkdir(parents=True, exist_ok=True)
    it.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"model_max_length": 8, "pad_token": "[PAD]"}')
    return folder


def translator(folder):
    """An encoder whose signal rides on 100, with a plain, a cached and a merged decoder."""
    tokenizer(folder)
    config = {"decoder_start_token_id": START, "eos_token_id": [END], "forced_bos_token_id": 7}
    (folder / "generation_config.json").write_text(json.dumps(config))
    save(
        folder / "encoder_model.onnx",
        """(int64[batch,n] input_ids, int64[batch,n] attention_mask)
            => (float[batch,n,64] last_hidden_state) <float base = {100}> {
          e = Gather(table, input_ids)  h = MatMul(e, w)  last_hidden_state = Add(h, base) }""",
        table=noise(1, WORDS, WIDTH),
        w=noise(2, WIDTH, WIDTH, scale=0.4) ** 3,
    )
    past = 'float[batch,past,64] "past_key_values.0.key"'
    for name, more in [
        ("decoder_model", ""),
        ("decoder_with_past_model", f", {past}"),
        ("decoder_model_merged", f", {past}, bool[1] use_cache_branch"),
    ]:
        cache = 'Concat <axis = 1> ("past_key_values.0.key", e)' if more else "Identity(e)"
        save(
            folder / f"{name}.onnx",
            f"""(int64[batch,t] input_ids, float[batch,n,64] encoder_hidden_states {more})
                => (float[batch,t,{WORDS}] logits, float[batch,total,64] "present.0.key")
                <float base = {{100}}, int64[1] one = {{1}}, int64[1] far = {{999}},
                 int64 axis = {{1}}> {{
              e = Gather(table, input_ids)  "present.0.key" = {cache}
              sums = CumSum("present.0.key", axis)
              t = Shape <start = 1> (input_ids)  first = Neg(t)  own = Slice(sums, first, far, one)
              signal = Sub(encoder_hidden_states, base)  heard = ReduceSum(signal, one)
              turn = Sin(own)  h = Mul(heard, turn)  logits = MatMul(h, w) }}""",
            table=noise(3, WORDS, WIDTH),
            w=noise(4, WIDTH, WORDS),
        )
    return folder


def texts(path, count=12):
    words = np.random.default_rng(0).integers(3, WORDS, (count, 5))
    path.write_text("".join(" ".join(f"w{it}" for it in row) + "\n" for row in words))
    return path
