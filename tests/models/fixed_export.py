"""Exports a public PyTorch model as most people do, with a batch of 1 and no dynamic axis.

Usage: fixed_export.py NAME torchscript|dynamo PATH
"""

import sys

import torch
import transformers


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *inputs):
        return self.model(*inputs, return_dict=False)[0]


def model_and_inputs(name):
    classifier = transformers.AutoModelForImageClassification.from_pretrained
    if name == "minilm":
        model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        ids = torch.arange(1000, 1016)[None]
        return model, {"input_ids": ids, "attention_mask": (ids < 1012).long()}
    if name == "whisper":
        model = transformers.AutoModel.from_pretrained("openai/whisper-tiny")
        return model.encoder, {"input_features": torch.zeros(1, 80, 3000)}
    hub_name = {"resnet": "microsoft/resnet-50", "vit": "google/vit-base-patch16-224"}[name]
    return classifier(hub_name), {"pixel_values": torch.zeros(1, 3, 224, 224)}


if __name__ == "__main__":
    name, exporter, path = sys.argv[1:]
    model, inputs = model_and_inputs(name)
    torch.onnx.export(
        FirstOutput(model).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        opset_version=18,
        dynamo=exporter == "dynamo",
        external_data=False,
    )
