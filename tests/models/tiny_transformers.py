"""Exports small transformers with random weights, in each of PyTorch's ways.

Usage: tiny_transformers.py NAME FOLDER

FOLDER gets EXPORTER-ATTENTION.onnx for each way, and .npz files with inputs of other sizes than
were traced. Each model has two layers, and an encoder and its decoder come as one model.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import torch
import transformers as t
from optimum.exporters.onnx import model_patcher
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = {**SIZES, "intermediate_size": 96, "vocab_size": 100, "initializer_range": 0.2}
IMAGE = {**SIZES, "intermediate_size": 96, "image_size": 32, "patch_size": 8}
TWO_PARTS = {
    f"{part}_{key}": size
    for part in ("encoder", "decoder")
    for key, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 96}.items()
} | {"d_model": 64, "init_std": 0.2}
WHISPER_TOKENS = {f"{it}_token_id": 0 for it in ("pad", "bos", "eos", "decoder_start")}


def detr_config():
    stages = {"hidden_sizes": [8, 8], "depths": [1, 1], "out_features": ["stage2"]}
    backbone = {"backbone": None, "use_timm_backbone": False, "use_pretrained_backbone": False}
    resnet = t.ResNetConfig(embedding_size=8, **stages)
    return t.DetrConfig(backbone_config=resnet, num_queries=5, **backbone, **TWO_PARTS)


# The class, its configuration, and what it takes.
MODELS = {
    "bert": (t.BertModel, t.BertConfig(**TEXT), "text"),
    "distilbert": (
        t.DistilBertModel,
        t.DistilBertConfig(**SIZES, hidden_dim=96, vocab_size=100, initializer_range=0.2),
        "text",
    ),
    "vit": (t.ViTModel, t.ViTConfig(**IMAGE, initializer_range=0.2), "image"),
    "dinov2": (t.Dinov2Model, t.Dinov2Config(**IMAGE, initializer_range=0.2), "image"),
    "clip": (t.CLIPTextModel, t.CLIPTextConfig(**TEXT), "text"),
    "detr": (t.DetrModel, detr_config(), "image"),
    "gpt2": (t.GPT2Model, t.GPT2Config(**TEXT), "cache"),
    "llama": (t.LlamaModel, t.LlamaConfig(**TEXT, num_key_value_heads=2), "cache"),
    "t5": (
        t.T5Model,
        t.T5Config(d_model=64, d_kv=16, d_ff=96, num_layers=2, num_heads=4, vocab_size=100),
        "two texts",
    ),
    "whisper": (
        t.WhisperModel,
        t.WhisperConfig(**TWO_PARTS, **WHISPER_TOKENS, vocab_size=100, max_source_positions=10),
        "speech",
    ),
}


class Flat(torch.nn.Module):
    """It takes and gives nothing but tensors."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors):
        given = dict(zip(self.names, tensors, strict=True))
        past = [given.pop(it) for it in self.names if it.startswith("past")]
        if not past:
            return self.model(**given).last_hidden_state
        cache = t.DynamicCache()
        for _ in past[::2]:
            cache.layers.append(t.cache_utils.DynamicLayer())
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.keys, layer.values, layer.is_initialized = keys, values, True
        result = self.model(**given, past_key_values=cache).last_hidden_state
        return result, *(it for layer in cache.layers for it in (layer.keys, layer.values))


def inputs_for(name, batch, length, past):
    """Each has the names of its dynamic axes. Rows are padded right, left, all over, and not."""
    _, config, takes = MODELS[name]
    if takes == "image":
        return {"pixel_values": (torch.randn(batch, 3, 32, 32), {0: "batch"})}
    reply = {"decoder_input_ids": (torch.randint(99, (batch, length + 2)), {0: "batch", 1: "new"})}
    if takes == "speech":
        return {"input_features": (torch.randn(batch, 80, 20), {0: "batch"}), **reply}
    total, rows = length + (past if takes == "cache" else 0), {0: "batch", 1: "length"}
    places = torch.arange(total)
    mask = torch.stack([places < total - 2, places > 1, places < 0, places >= 0][-batch:]).long()
    inputs = {
        "input_ids": (torch.randint(99, (batch, length)), rows),
        "attention_mask": (mask, {0: "batch", 1: "total"} if takes == "cache" else rows),
    }
    if takes == "cache":
        inputs["position_ids"] = (places[past:].repeat(batch, 1), rows)
        size = (batch, getattr(config, "num_key_value_heads", 4), past, 16)
        for layer, kind in itertools.product(range(2), ("key", "value")):
            inputs[f"past_key_values.{layer}.{kind}"] = (torch.randn(size), {0: "batch", 2: "past"})
    return inputs | reply if takes == "two texts" else inputs


def export(name, exporter, attention, path):
    kind, config, _ = MODELS[name]
    torch.manual_seed(0)
    inputs = inputs_for(name, 3, 7, 5)
    axes = {key: it for key, (_, it) in inputs.items()}
    model = Flat(kind._from_config(config, attn_implementation=attention), list(inputs)).eval()
    # A bias of zeros would be simplified away.
    for it in model.parameters():
        it.data += 0.02 * torch.randn_like(it)
    caches = [it.replace("past_key_values", "present") for it in inputs if it.startswith("past")]
    dynamic = {"dynamic_axes": axes}
    if exporter == "dynamo":
        dynamic = {"dynamic_shapes": (tuple(axes.values()),), "external_data": False}
    torch.onnx.export(
        model,
        tuple(it for it, _ in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["states", *caches],
        opset_version=18,
        dynamo=exporter == "dynamo",
        **dynamic,
    )


def main(name, folder):
    # TorchScript cannot trace the usual way to make masks.
    ALL_MASK_ATTENTION_FUNCTIONS.register("sdpa", model_patcher.sdpa_mask_without_vmap)
    ALL_MASK_ATTENTION_FUNCTIONS.register("eager", model_patcher.eager_mask_without_vmap)
    folder.mkdir()
    attentions = ("eager", "sdpa") if MODELS[name][0]._supports_sdpa else ("eager",)
    for exporter, attention in itertools.product(("torchscript", "dynamo"), attentions):
        export(name, exporter, attention, folder / f"{exporter}-{attention}.onnx")
    for number, sizes in enumerate([(4, 9, 0), (4, 6, 4), (4, 1, 11), (1, 20, 2)]):
        arrays = {key: it.numpy() for key, (it, _) in inputs_for(name, *sizes).items()}
        np.savez(folder / f"{number}.npz", **arrays)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
