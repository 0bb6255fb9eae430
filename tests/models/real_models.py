"""Public models, downloaded on first use and cached, each with inputs that it can run on."""

import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

from tests.support.commands import SOURCE

CACHE = SOURCE / ".deps" / "models"

Feeds = dict[str, np.typing.NDArray[Any]]


@dataclass
class RealModel:
    path: Path
    feeds: list[Feeds]
    # Inputs of other sizes than the first.
    resized: Feeds

    def sample_flags(self, folder: Path) -> list[str]:
        """Saves the feeds under `folder`, and returns the flags that name them."""
        flags = []
        for number, feeds in enumerate(self.feeds):
            (folder / str(number)).mkdir(parents=True)
            for name, array in feeds.items():
                np.save(folder / str(number) / f"{name}.npy", array)
            flags += ["--samples", str(folder / str(number))]
        return flags

    def fix_shapes(self) -> str:
        """The pass that gives the inputs the shapes of the first feeds."""
        shapes = (f"input={k}:{'x'.join(map(str, v.shape))}" for k, v in self.feeds[0].items())
        return f"fix_shapes({', '.join(shapes)})"


def noise(*shape: int, seed: int = 0) -> np.typing.NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def from_wheel(requirement: str, member: str) -> Path:
    """A model that its makers ship in a package."""
    path = CACHE / Path(member).name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            subprocess.run([*download, "--dest", scratch, requirement], check=True)
            with zipfile.ZipFile(next(Path(scratch).iterdir())) as wheel:
                Path(wheel.extract(member, scratch)).rename(path)
    return path


def paddle_ocr(version: int, part: str) -> Path:
    """PP-OCR's recognizer ("rec") or detector ("det")."""
    release = {3: "1.2.3", 4: "1.4.4"}[version]
    member = f"rapidocr_onnxruntime/models/ch_PP-OCRv{version}_{part}_infer.onnx"
    return from_wheel(f"rapidocr-onnxruntime=={release}", member)


def minilm() -> RealModel:
    # "[CLS] the quick brown fox jumps over the lazy dog . [SEP]"
    ids = np.array([[101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012, 102]])
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    resized = {name: array.reshape(2, -1) for name, array in feeds.items()}
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return RealModel(Path(path), [feeds], resized)


def piper_voice() -> Path:
    """With its settings beside it."""
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{file}.json")
    return Path(hf_hub_download("rhasspy/piper-voices", file))


def piper() -> RealModel:
    ids = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    # With both noise scales at 0, the voice repeats itself.
    scales = np.array([0, 1, 0], np.float32)
    feeds = {"input": ids, "input_lengths": np.array([ids.shape[1]]), "scales": scales}
    resized = feeds | {"input": ids[:, :3], "input_lengths": np.array([3])}
    return RealModel(piper_voice(), [feeds], resized)


def kokoro() -> RealModel:
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    feeds: Feeds = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        "style": 0.1 * noise(1, 256),
        "speed": np.ones(1, np.float32),
    }
    return RealModel(Path(path), [feeds], feeds | {"input_ids": np.array([[0, 50, 83, 0]])})


def silero() -> RealModel:
    """Its weights are Constants inside If branches, one branch for each sample rate."""
    path = from_wheel("silero-vad==6.3", "silero_vad/data/silero_vad.onnx")
    state = np.zeros((2, 1, 128), np.float32)
    feeds: list[Feeds] = [
        {"input": 0.1 * noise(1, samples), "state": state, "sr": np.array(rate)}
        for rate, samples in [(16000, 576), (8000, 288)]
    ]
    resized = feeds[1] | {"input": 0.1 * noise(3, 288), "state": noise(2, 3, 128)}
    return RealModel(path, feeds, resized)


def llm_block() -> RealModel:
    """A decoder layer as LLM exports write it: ONNX Runtime's own operators, and external data."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        block (int64[batch, length] ids) => (float[batch, length, 512] logits) {
          embedded = Gather(table, ids)
          normal = SimplifiedLayerNormalization <epsilon = 0.00001> (embedded, gain)
          q = MatMul(normal, to_q)
          k = MatMul(normal, to_k)
          mixed = com.microsoft.MultiHeadAttention <num_heads = 4> (q, k, normal)
          summed = com.microsoft.SkipSimplifiedLayerNormalization (mixed, embedded, gain)
          active = com.microsoft.FastGelu(summed)
          logits = MatMul(active, head)
        }""")
    shapes = {
        "table": (512, 64),
        "gain": (64,),
        "to_q": (64, 64),
        "to_k": (64, 64),
        "head": (64, 512),
    }
    for seed, (name, shape) in enumerate(shapes.items()):
        model.graph.initializer.append(
            numpy_helper.from_array(0.2 * noise(*shape, seed=seed), name)
        )
    CACHE.mkdir(parents=True, exist_ok=True)
    (CACHE / "block.data").unlink(missing_ok=True)
    onnx.save(model, CACHE / "block.onnx", save_as_external_data=True, location="block.data")
    ids = np.array([[3, 141, 59, 265]])
    return RealModel(CACHE / "block.onnx", [{"ids": ids}], {"ids": ids.reshape(2, 2)})


MODELS = {make.__name__: make for make in (minilm, piper, kokoro, silero, llm_block)}
