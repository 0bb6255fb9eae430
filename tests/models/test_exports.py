"""From an export's folder and ordinary files to a folder that loads, with the installed wheel."""

from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from PIL import Image

from tests.models import exports, serving
from tests.models.peer_environment import peer_python
from tests.support.commands import SOURCE, run

pytestmark = pytest.mark.exports


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    installed = serving.installed_command(tmp_path_factory.mktemp("environment"))
    assert "torch" not in run(installed.with_name("pip"), "list")
    return installed


def test_whisper_keeps_its_words(command, tmp_path):
    print(served := serving.whisper(command, tmp_path))
    assert served.kept >= 0.98


def test_flan_t5_keeps_its_translations(command, tmp_path):
    print(served := serving.flan_t5(command, tmp_path))
    assert served.kept >= 0.97


def optimized_as_from_arrays(command, source, samples, arrays, scratch, *flags):
    (scratch / "arrays").mkdir()
    for number, it in enumerate(arrays):
        np.savez(scratch / "arrays" / f"{number:03}.npz", **it)
    lone = scratch / "lone.onnx"
    run(
        command,
        "optimize",
        source / "model.onnx",
        "-o",
        lone,
        "--samples",
        scratch / "arrays",
        *flags,
    )
    run(command, "optimize", source, "-o", target := scratch / "fast", "--samples", samples, *flags)
    assert (target / "model.onnx").read_bytes() == lone.read_bytes()
    assert lone.stat().st_size < (source / "model.onnx").stat().st_size / 2
    return target


def test_minilm_gets_from_text_what_it_does_from_arrays(command, tmp_path):
    source, texts = exports.exported("minilm"), [text for _, text in serving.spoken()]
    (file := tmp_path / "texts.txt").write_text("\n".join(texts[:60]))
    arrays, _ = serving.load("tokenizer", source, texts[:60])
    target = optimized_as_from_arrays(command, source, file, arrays, tmp_path)
    a, b = (np.array(serving.load("embedder", it, texts[60:])[0]) for it in (source, target))
    assert np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)) > 0.99


def test_resnet_gets_from_photos_what_it_does_from_arrays(command, tmp_path):
    images = next(peer_python().parents[1].glob("lib/*/site-packages/sklearn/datasets/images"))
    (folder := tmp_path / "photos").mkdir()
    for file in sorted(images.glob("*.jpg")):
        for left in range(0, 320, 20):
            crop = Image.open(file).crop((left, left // 3, left + 320, left // 3 + 280))
            crop.save(folder / f"{file.stem}{left:03}.jpg")
    source = exports.exported("resnet-50")
    arrays, _ = serving.load("image_processor", source, sorted(folder.iterdir()))
    # The model is unsure of these crops, so they need a looser limit than real photos do.
    flags = ["--max-drop", "0.04"]
    target = optimized_as_from_arrays(command, source, folder, arrays, tmp_path, *flags)
    session = ort.InferenceSession(target / "model.onnx")
    flower = {"pixel_values": np.array(arrays[-1]["pixel_values"], np.float32)}
    expected = ort.InferenceSession(source / "model.onnx").run(None, flower)[0]
    assert session.run(None, flower)[0].argmax() in np.argsort(-expected[0])[:3]


def test_smollm2_generates(command, tmp_path):
    source, target = exports.smollm2().path.parent, tmp_path / "fast"
    texts = [text for _, text in serving.spoken()]
    (file := tmp_path / "texts.txt").write_text(
        "\n".join(" ".join(texts[i : i + 3]) for i in range(0, 24, 3))
    )
    run(command, "optimize", source, "-o", target, "--samples", file)
    size = Path("model.onnx.data")
    assert (target / size).stat().st_size < (source / size).stat().st_size / 2
    script = SOURCE / "tests" / "bench" / "four_bit_peers.py"
    assert "Paris" in run(peer_python(), script, "generate", target)
