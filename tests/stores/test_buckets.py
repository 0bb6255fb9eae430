"""Jobs from and to a store that works."""

import hashlib
import json
import random
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxmill
from tests.bench import models
from tests.client.python import exports
from tests.support.stores import KEY, SECRET

HALVE = ["-p", "to_float16", "--no-verify"]


@pytest.mark.parametrize(
    "flags",
    [
        HALVE,
        ["-p", "name_nodes"],
        ["--external-data", "never"],
        ["--max-data-file", "20MB", "--variant", "half=compress_weights"],
    ],
)
def test_any_way_gives_the_bytes_of_a_local_job(
    flags, where, export, prefix, mill, on_a_disk, tmp_path
):
    expected = on_a_disk(local := export / "model.onnx", *flags)
    stored = (prefix / "in").upload(export) + "model.onnx"
    for index, source in enumerate([stored, local]):
        mill(
            "convert", source, "-o", (out := prefix / f"{index}").url + "model.onnx", *flags, *where
        )
        assert out.tree() == expected
    (out := tmp_path / "out").mkdir()
    mill("convert", stored, "-o", out / "model.onnx", *flags, *where)
    assert {it.name: it.read_bytes() for it in out.iterdir()} == expected
    assert prefix.open_uploads() == []
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_copied_and_new_ranges_is_right(seed, server, prefix, mill, on_a_disk, tmp_path):
    chance, values = random.Random(seed), np.random.default_rng(seed)
    sizes = [chance.choice([3, 700, 70_000, 1_300_001, 2_500_000]) for _ in range(10)]
    weights = [
        onnx.numpy_helper.from_array(values.random((it, 1), np.float32), f"w{i}")
        for i, it in enumerate(sizes)
    ]
    # Those that nothing reads are dropped, so that the others move.
    read = [it.name for it in weights if chance.random() < 0.8]
    nodes = [onnx.helper.make_node("Concat", ["h0", *read], ["y"], axis=0)]
    (folder := tmp_path / "in").mkdir()
    source = models.save(folder / "model.onnx", nodes, weights, (1, 1))
    if seed % 2:
        onnx.save(onnx.load(source), source, save_as_external_data=True, location="w")
    flags = [
        "-p",
        "eliminate_unused_initializer",
        "--external-data",
        ["never", "always"][seed // 3],
    ]
    url, out = (prefix / "in").upload(folder), prefix / "out"
    mill(
        "convert",
        url + "model.onnx",
        "-o",
        out.url + "model.onnx",
        *flags,
        "--server",
        server.address,
    )
    assert out.tree() == on_a_disk(source, *flags)


@pytest.mark.parametrize("is_one_file", [False, True])
def test_weights_that_no_pass_touches_stay_in_the_store(
    is_one_file, where, between, prefix, mill, on_a_disk, tmp_path
):
    (folder := tmp_path / "in").mkdir()
    source = (models.one_file if is_one_file else models.external)(folder / "m.onnx", 96 << 20)
    url, out = (prefix / "in").upload(folder) + "m.onnx", prefix / "out"
    assert "MatMul" in mill("inspect", url, *where)
    assert between.bytes_moved < 100_000
    mill("convert", url, "-o", out.url + "m.onnx", "-p", "name_nodes", *where)
    # One part has the new graph, and is filled up with weights.
    assert between.bytes_moved < (17 << 20 if is_one_file else 300_000)
    assert out.tree() == on_a_disk(source, "-p", "name_nodes", name="m.onnx")


def test_a_prefix_is_a_folder(where, prefix, mill, on_a_disk, tmp_path, monkeypatch):
    folder = tmp_path / "export"
    exports.dense(folder / "onnx" / "модель 1+%41&.onnx", "вес ?#.bin")
    exports.dense(folder / "other.onnx", "other.onnx_data")
    (folder / "genai_config.json").write_text('{"filename": "other.onnx", "outputs": {"y": "y"}}')
    (folder / "empty.txt").touch()
    (folder / ".secret").write_text("hidden")
    expected = on_a_disk(folder, *HALVE)
    url = (prefix / "v3 ü").upload(folder)
    if where:
        monkeypatch.setenv("TMPDIR", str(tmp_path / "there is no disk"))
    mill("convert", url, "-o", (out := prefix / "a").url, *HALVE, *where)
    assert out.tree() == expected
    # As people type them, and with the output inside the input.
    for _ in range(2):
        inner = prefix / "v3 ü" / "half"
        mill("convert", "S3" + url[2:-1], "-o", inner.url[:-1], *HALVE, *where)
        assert inner.tree() == expected
    assert "own folder" in mill("convert", url, "-o", url[:-1], *where, status=1)
    renamed = ["-p", "rename(from=y, to=z)", "--only", "other.onnx"]
    assert 'names "y"' in mill("convert", url, "-o", (prefix / "b").url, *renamed, *where, status=1)
    assert (prefix / "b").names() == prefix.open_uploads() == []


def test_text_goes_through_an_encoder_and_its_decoder(where, prefix, mill, on_a_disk, tmp_path):
    folder = exports.translator(tmp_path / "export")
    texts = exports.texts(folder / "texts.txt", 4)
    flags = ["-p", "compress_weights", "--only", "*coder_model", "--samples"]
    url, out = (prefix / "in").upload(folder), prefix / "out"
    printed = mill("convert", url, "-o", out.url, *flags, url + "texts.txt", *where)
    assert "encoder_model.onnx with decoder_model.onnx" in printed
    assert out.tree() == on_a_disk(folder, *flags, texts)
    assert "texts.txt" not in out.names()

    lone = ["convert", url + "encoder_model.onnx", "-o", tmp_path / "m.onnx", "--if-changed"]
    lone += ["--samples", url + "texts.txt", *where]
    assert f'"{out.url}x" has none' in mill(*lone, "--preprocessor", out.url + "x", status=1)
    assert "on 4 samples" in mill(*lone, "--preprocessor", url)
    assert "Nothing has changed" in mill(*lone, "--preprocessor", url)
    (prefix / "in").put("tokenizer_config.json", b'{"model_max_length": 4}')
    assert "Nothing has changed" not in mill(*lone, "--preprocessor", url)


def test_python_takes_urls(server, prefix, on_a_disk, tmp_path):
    folder = exports.translator(tmp_path / "export")
    texts = exports.texts(folder / "texts.txt", 4)
    url, out = (prefix / "in").upload(folder), prefix / "out"
    model, chain = url + "encoder_model.onnx", "compress_weights"
    assert onnxmill.inspect(Path(model)).nodes == 3
    given = {"samples": url + "texts.txt", "only": "encoder_model", "if_changed": True}
    reports = [onnxmill.convert(url, out.url, chain, server=server.address, **given) for _ in "12"]
    assert [it.reused for it in reports] == [False, True]
    out.delete(".onnxmill-receipt")
    assert out.tree() == on_a_disk(
        folder, "-p", chain, "--only", "encoder_model", "--samples", texts
    )
    report = onnxmill.optimize(model, tmp_path / "m.onnx", samples=texts, preprocessor=url)
    assert report.verification.samples == 4
    with pytest.raises(onnxmill.Error, match="does not exist"):
        onnxmill.verify(model, url + "nothing.onnx")


def test_samples_and_a_second_model_come_from_a_store(where, export, prefix, mill):
    for index in range(3):
        np.savez(export / f"{index}.npz", h0=models.noise(2, models.WIDTH), flag=True)
    url = prefix.upload(export)
    mill("convert", url + "model.onnx", "-o", url + "half.onnx", "-p", "compress_weights")
    samples = ["--samples", url + "0.npz", url + "1.npz"]
    assert "2 samples" in mill("verify", url + "model.onnx", url + "half.onnx", *samples, *where)
    flags = ["--samples", url, *where]
    assert "3 samples" in mill("verify", export / "model.onnx", url + "half.onnx", *flags)


def test_checksums_are_those_of_the_objects(where, export, prefix, mill):
    url, out = (prefix / "in").upload(export) + "model.onnx", prefix / "out"
    flags = ["--checksums", "--report", "-", *where]
    report = json.loads(mill("convert", url, "-o", out.url + "m.onnx", *flags))
    for side, files in (("input", prefix / "in"), ("output", out)):
        sums = {name: hashlib.sha256(it).hexdigest() for name, it in files.tree().items()}
        assert report[side]["sha256"] == sums


def test_an_output_spares_the_weights_of_other_models(where, export, prefix, mill):
    shutil.copy(export / "model.onnx", export / "kept.onnx")
    url = prefix.upload(export)
    before = prefix.tree()
    for source, needs in ((url + "kept.onnx", "the input"), (export / "model.onnx", "kept.onnx")):
        assert needs in mill("convert", source, "-o", url + "model.onnx", *HALVE, *where, status=1)
    assert prefix.tree() == before
    assert prefix.open_uploads() == []


def test_gs_has_keys_of_its_own(export, prefix, mill, on_a_disk, monkeypatch):
    url = "gs" + (prefix / "in").upload(export)[2:] + "model.onnx"
    assert "GS_ACCESS_KEY_ID" in mill("inspect", url, status=1)
    monkeypatch.setenv("GS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("GS_SECRET_ACCESS_KEY", SECRET)
    mill("convert", url, "-o", "gs" + (out := prefix / "out").url[2:] + "model.onnx")
    assert out.tree() == on_a_disk(export / "model.onnx")


def test_a_profile_gives_the_keys_and_the_endpoint(store, export, prefix, mill, monkeypatch):
    keys = f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}"
    (config := export / "config").write_text(
        f"[profile p]\nendpoint_url = {store.endpoint}\n{keys}"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.setenv("AWS_PROFILE", "p")
    # Should the profile be ignored, no request leaves this machine.
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    assert "MatMul" in mill("inspect", prefix.upload(export) + "model.onnx")
