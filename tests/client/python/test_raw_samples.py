"""Photos, text and sound become the arrays that Transformers makes of them."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
import transformers
from PIL import Image

import onnxmill
from onnxmill._raw import prepare
from onnxmill._raw.files import Kind
from onnxmill._raw.settings import Preparation
from onnxmill.v1.inspection_pb2 import Inspection, Port
from tests.client.python import exports
from tests.client.python.expectations import fails_with
from tests.support.commands import CLI, SOURCE

pytestmark = pytest.mark.only("engine")
IMAGE = {"pixel_values": "float32[batch,3,height,width]"}
TEXT = {"input_ids": "int64[batch,n]", "token_type_ids": "int64[batch,n]"}


@pytest.fixture
def arrays(tmp_path_factory):
    def make(path, inputs, preprocessor=None, mean=None, std=None):
        folder = tmp_path_factory.mktemp("arrays")
        model = Inspection(inputs=[Port(name=name, type=it) for name, it in inputs.items()])
        prepare([path], Preparation.of(path / "no.onnx", preprocessor, mean, std), model, folder)
        return [dict(np.load(it)) for it in sorted(folder.iterdir())]

    return make


def configured(folder, **config):
    folder.mkdir()
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def vision(tmp_path):
    kind = "ConvNextImageProcessor"
    return configured(tmp_path / "vision", image_processor_type=kind, size={"shortest_edge": 16})


def grey_photo():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40), np.uint8))


def test_a_photo_gives_the_same_however_it_was_saved(arrays, vision, tmp_path):
    (folder := tmp_path / "photos" / "cats").mkdir(parents=True)
    photo, turned = grey_photo(), Image.Exif()
    turned[0x112] = 6
    photo.convert("RGB").save(folder / "clean.png")
    photo.save(folder / "grey.PNG")
    photo.convert("RGBA").save(folder / "alpha.png")
    photo.convert("P").save(folder / "palette.gif")
    photo.transpose(Image.Transpose.ROTATE_90).save(folder / "turned.png", exif=turned)
    Image.fromarray(np.asarray(photo).astype(np.uint16) * 257).save(folder / "deep.png")
    for name in (".DS_Store", "._clean.png", "README.txt", "labels.csv"):
        (folder / name).write_text("no sample")
    processor = transformers.AutoImageProcessor.from_pretrained(vision)
    expected = processor(photo.convert("RGB"), return_tensors="np")["pixel_values"]
    made = arrays(folder.parent, IMAGE, vision)
    assert len(made) == 6
    for it in made:
        np.testing.assert_array_equal(it["pixel_values"], expected)
    (folder / "cut.png").write_bytes((folder / "clean.png").read_bytes()[:300])
    with fails_with("BAD_SAMPLE", 'cut.png" cannot be read'):
        arrays(folder, IMAGE, vision)


def test_a_lone_model_takes_its_size_and_guesses_no_statistics(arrays, tmp_path):
    Image.new("RGB", (9, 7), (255, 0, 51)).save(file := tmp_path / "a.bmp")
    (first,) = arrays(file, {"x": "float32[n,3,4,5]"}, mean=[0.5, 0.5, 0], std=0.25)
    assert first["x"].shape == (1, 3, 4, 5)
    np.testing.assert_allclose(first["x"][0, :, 0, 0], [2, -2, 0.8], rtol=1e-6)
    (last,) = arrays(file, {"x": "float32[1,4,5,3]"}, mean=[127.5, 127.5, 0], std=63.75)
    np.testing.assert_allclose(last["x"], first["x"].transpose(0, 2, 3, 1), rtol=1e-6)
    assert arrays(file, {"x": "uint8[1,2,2,3]"})[0]["x"][0, 0, 0].tolist() == [255, 0, 51]
    with fails_with("BAD_SAMPLE", "`image_mean` and `image_std`"):
        arrays(file, {"x": "float32[n,3,4,5]"})
    with fails_with("BAD_USAGE", "both"):
        arrays(file, {"x": "float32[n,3,4,5]"}, mean=0.5)


def test_sound_is_mixed_and_resampled(arrays, tmp_path):
    config = configured(tmp_path / "whisper", feature_extractor_type="WhisperFeatureExtractor")
    times = np.arange(16_000) / 16_000
    wave = (np.hanning(16_000) * np.sin(2000 * times + 4000 * times**2) / 2).astype(np.float32)
    (folder := tmp_path / "clips").mkdir()
    soundfile.write(folder / "a.wav", wave, 16_000, "FLOAT")
    high = soxr.resample(wave, 16_000, 44_100)
    soundfile.write(folder / "b.FLAC", np.stack([1.5 * high, 0.5 * high], 1), 44_100, "PCM_24")
    inputs = {"input_features": "float32[batch,80,3000]"}
    clean, other = (it["input_features"] for it in arrays(folder, inputs, config))
    extractor = transformers.WhisperFeatureExtractor()
    expected = extractor(wave, sampling_rate=16_000, return_tensors="np")["input_features"]
    np.testing.assert_array_equal(clean, expected)
    np.testing.assert_allclose(other, expected, atol=0.01)
    (folder / "c.wav").write_bytes(b"RIFF and no more")
    with fails_with("BAD_SAMPLE", 'c.wav" cannot be read'):
        arrays(folder, inputs, config)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"w3 w4\nw5 w6 w7"),
        ("a.TXT", b"\xef\xbb\xbfw3 w4\r\n\r\n  \r\nw5 w6 w7 \r\n"),
        ("a.txt", "w3 w4\r\nw5 w6 w7\r\n".encode("utf-16")),
        ("a.jsonl", b'{"id": "a b", "text": "w3 w4", "n": 1}\n\n{"text": "w5 w6 w7"}\n'),
        ("a.jsonl", b'"w3 w4"\n"w5 w6 w7"'),
        ("a.csv", b'Label,Text\r\ngood,"w3\r\nw4"\r\n,\r\nbad,w5 w6 w7\r\n'),
        ("a.csv", b"sep=;\n;review;mood\n0;w3 w4;good\n1;w5 w6 w7;good\n"),
        ("a.csv", b"My texts, all\n# From May\n\nid,note,text\n1,a b,w3 w4\n2,c d,w5 w6 w7\n"),
        ("a.csv", b"review text (en),stars\nw3 w4,1\nw5 w6 w7,5\n"),
        ("a.tsv", b"w3 w4\t1\nw5 w6 w7\t0\n"),
    ],
)
def test_text_as_people_save_it(arrays, tmp_path, name, content):
    (file := tmp_path / name).write_bytes(content)
    made = arrays(file, TEXT, exports.tokenizer(tmp_path / "model"))
    assert [it["input_ids"].tolist() for it in made] == [[[1, 3, 4, 2]], [[1, 5, 6, 7, 2]]]


def test_pairs_are_cut_and_padded_as_transformers_does(arrays, tmp_path):
    folder = exports.tokenizer(tmp_path / "model")
    (file := tmp_path / "a.csv").write_text("passage,question\nw5 w6 w7 w8 w9,w3 w4\n")
    own = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    texts = ("w3 w4", "w5 w6 w7 w8 w9")
    expected = own(*texts, truncation=True, return_token_type_ids=True, return_tensors="np")
    (made,) = arrays(file, TEXT, folder)
    assert {name: it.tolist() for name, it in made.items()} == {
        name: expected[name].tolist() for name in TEXT
    }
    (made,) = arrays(file, {"ids": "int64[1,10]"}, folder)
    assert made["input_ids"].tolist() == [[*expected["input_ids"][0], 0, 0]]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.csv", b"a,b,c\nw3 w4,w5 w6,w7 w8", '"a", "b", "c"'),
        ("a.csv", b"id,text\n1,w3, w4", "line 2"),
        ("a.csv", b'text,id\n"w3,1\nw4,2', "line 3"),
        ("a.jsonl", b'"w3"\n{"text', "line 2"),
        ("a.txt", b"caf\xe9 w3", "UTF-8"),
        ("a.txt", b"\n", "no text"),
    ],
)
def test_bad_text_is_refused_by_name(arrays, tmp_path, name, content, problem):
    (file := tmp_path / name).write_bytes(content)
    with fails_with("BAD_SAMPLE", problem) as caught:
        arrays(file, TEXT, exports.tokenizer(tmp_path / "model"))
    assert name in caught.value.message


@pytest.mark.only("pure", "engine")
def test_a_lone_model_takes_text_through_a_server(tmp_path, client):
    folder, texts = exports.translator(tmp_path / "in"), exports.texts(tmp_path / "texts.txt")
    model = folder / "encoder_model.onnx"
    report = onnxmill.verify(model, model, samples=texts, preprocessor=folder, server=client)
    assert report.verification.samples == 12
    with fails_with("BAD_SAMPLE", "`preprocessor`"):
        onnxmill.verify(model, model, samples=texts, server=client)


def test_the_bare_program_says_what_to_install(tmp_path):
    model = exports.dense(tmp_path / "model.onnx")
    for ending in (it for kind in Kind for it in kind.value):
        (file := tmp_path / f"sample{ending}").touch()
        command = [CLI, "verify", model, model, "--samples", file]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 1
        assert "pip install 'onnxmill[samples]'" in done.stderr


def test_a_wheel_without_the_extra_says_what_to_install(tmp_path):
    script = "import sys, runpy; sys.modules['tokenizers'] = None; "
    script += "runpy.run_module('onnxmill._raw', run_name='__main__')"
    model = exports.translator(tmp_path / "in")
    (inspection := tmp_path / "inspection").write_bytes(onnxmill.inspect(model).SerializeToString())
    arguments = [tmp_path, inspection, model.parent, "", "", ""]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments, exports.texts(tmp_path / "texts.txt")],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": str(SOURCE / "client" / "python")},
    )
    assert "pip install 'onnxmill[samples]'" in done.stdout
