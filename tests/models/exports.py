"""Exports public PyTorch models with Optimum, once: python -m tests.models.exports [NAME...]"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tests.models.peer_environment import peer_python
from tests.models.real_models import Feeds, RealModel, noise
from tests.support.commands import SOURCE

CACHE = SOURCE / ".deps" / "models" / "exports"

# The model's name on the hub, and its task.
EXPORTS = {
    "resnet-50": ("microsoft/resnet-50", "image-classification"),
    "vit": ("google/vit-base-patch16-224", "image-classification"),
    "dinov2-small": ("facebook/dinov2-small", "feature-extraction"),
    "mobilenet-v3": ("timm/mobilenetv3_small_100.lamb_in1k", "image-classification"),
    "detr": ("facebook/detr-resnet-50", "object-detection"),
    "distilgpt2": ("distilbert/distilgpt2", "text-generation-with-past"),
    "pythia-410m": ("EleutherAI/pythia-410m", "text-generation-with-past"),
    "smollm2-optimum": ("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"),
    "whisper-tiny": ("openai/whisper-tiny", "automatic-speech-recognition"),
    "flan-t5-small": ("google/flan-t5-small", "text2text-generation"),
    # These have a plain, a cached and a merged decoder.
    "whisper-tiny-cached": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "flan-t5-small-cached": ("google/flan-t5-small", "text2text-generation-with-past"),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction"),
}

TINY = ("bert", "distilbert", "vit", "dinov2", "gpt2", "llama", "t5", "clip", "detr", "whisper")


def exported(name: str) -> Path:
    """A folder with model.onnx, or with encoder_model.onnx and decoder_model.onnx."""
    folder = CACHE / name
    if not folder.exists():
        model, task = EXPORTS[name]
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            # Its own validation would run each model twice more.
            script = (
                "import sys, torch; from optimum.exporters.onnx import main_export; "
                "main_export(sys.argv[1], sys.argv[2], sys.argv[3], do_validation=False)"
            )
            staged = Path(scratch, name)
            subprocess.run([peer_python(), "-c", script, model, staged, task], check=True)
            staged.rename(folder)
    return folder


def with_fixed_batch(name: str, exporter: str) -> Path:
    """See fixed_export.py."""
    path = CACHE / f"{name}-{exporter}.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        script, staged = Path(__file__).with_name("fixed_export.py"), path.with_suffix(".new")
        subprocess.run([peer_python(), "-P", script, name, exporter, staged], check=True)
        staged.rename(path)
    return path


def tiny(name: str) -> tuple[list[Path], list[Feeds]]:
    """Each way to export it, and inputs for them. See tiny_transformers.py."""
    folder = CACHE / "tiny" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            script, staged = Path(__file__).with_name("tiny_transformers.py"), Path(scratch, name)
            subprocess.run([peer_python(), "-P", script, name, staged], check=True)
            staged.rename(folder)
    return sorted(folder.glob("*.onnx")), [dict(np.load(it)) for it in sorted(folder.glob("*.npz"))]


def at_two_sizes(path: Path, feeds: Callable[[int, int], Feeds]) -> RealModel:
    """`feeds` takes a batch size and a length."""
    return RealModel(path, [feeds(1, 8)], feeds(2, 5))


def tokens(batch: int, length: int) -> np.typing.NDArray[np.int64]:
    return np.random.default_rng(0).integers(100, 5000, (batch, length))


def image(batch: int, length: int) -> Feeds:
    return {"pixel_values": noise(batch, 3, 28 * length, 28 * length)}


def resnet() -> RealModel:
    return at_two_sizes(exported("resnet-50") / "model.onnx", image)


def dinov2() -> RealModel:
    return at_two_sizes(exported("dinov2-small") / "model.onnx", image)


def distilgpt2() -> RealModel:
    def feeds(batch: int, length: int) -> Feeds:
        past = length - 2
        names = [f"past_key_values.{i}.{kind}" for i in range(6) for kind in ("key", "value")]
        return {
            "input_ids": tokens(batch, length),
            "attention_mask": np.ones((batch, past + length), np.int64),
            "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
            **{name: noise(batch, 12, past, 64, seed=i) for i, name in enumerate(names)},
        }

    return at_two_sizes(exported("distilgpt2") / "model.onnx", feeds)


def smollm2() -> RealModel:
    """As onnxruntime-genai builds it: GroupQueryAttention and ONNX Runtime's normalizations."""
    folder = CACHE / "smollm2"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            # torch comes first, so that its own C++ library is the one that is loaded.
            script = (
                "import torch, runpy; "
                "runpy.run_module('onnxruntime_genai.models.builder', run_name='__main__')"
            )
            flags = ["-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-p", "fp32", "-e", "cpu"]
            flags += ["-o", f"{scratch}/out", "-c", scratch, "--extra_options", "hf_token=false"]
            subprocess.run([peer_python(), "-c", script, *flags], check=True)
            Path(scratch, "out").rename(folder)

    def feeds(batch: int, length: int) -> Feeds:
        names = [f"past_key_values.{i}.{kind}" for i in range(30) for kind in ("key", "value")]
        ids = tokens(batch, length)
        empty = {name: noise(batch, 3, 0, 64) for name in names}
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), **empty}

    return at_two_sizes(folder / "model.onnx", feeds)


def t5_encoder() -> RealModel:
    def feeds(batch: int, length: int) -> Feeds:
        ids = tokens(batch, length)
        return {"input_ids": ids, "attention_mask": (ids > 1000).astype(np.int64)}

    return at_two_sizes(exported("flan-t5-small") / "encoder_model.onnx", feeds)


def t5_decoder() -> RealModel:
    def feeds(batch: int, length: int) -> Feeds:
        return {
            "input_ids": tokens(batch, length),
            "encoder_hidden_states": 0.1 * noise(batch, 2 * length, 512),
            "encoder_attention_mask": np.ones((batch, 2 * length), np.int64),
        }

    return at_two_sizes(exported("flan-t5-small") / "decoder_model.onnx", feeds)


def whisper_encoder() -> RealModel:
    path = exported("whisper-tiny") / "encoder_model.onnx"
    return at_two_sizes(path, lambda batch, _: {"input_features": noise(batch, 80, 3000)})


def whisper_decoder() -> RealModel:
    def feeds(batch: int, length: int) -> Feeds:
        heard = noise(batch, 10 * length, 384)
        return {"input_ids": tokens(batch, length), "encoder_hidden_states": heard}

    return at_two_sizes(exported("whisper-tiny") / "decoder_model.onnx", feeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EXPORTS)}; default all")
    names = parser.parse_args().names
    if unknown := set(names) - set(EXPORTS):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    for name in names or EXPORTS:
        print(exported(name))


if __name__ == "__main__":
    main()
