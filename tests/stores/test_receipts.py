"""--if-changed and --print-key, on a disk and in a store."""

import json
import os
import re

import numpy as np
import pytest

from tests.bench import models
from tests.client.python import exports


class Disk:
    """What the tests need of a Prefix."""

    def __init__(self, folder):
        self.folder, self.url = folder, f"{folder}/"
        folder.mkdir()

    def put(self, name, content):
        (self.folder / name).write_bytes(content)

    def delete(self, name):
        (self.folder / name).unlink()

    def tree(self):
        return {it.name: it.read_bytes() for it in self.folder.iterdir()}


@pytest.fixture(params=["on a disk", "in a store"])
def places(request, prefix, tmp_path):
    """For the input, the samples and the output."""
    is_stored = request.param == "in a store"
    made = [prefix / it if is_stored else Disk(tmp_path / it) for it in ("in", "samples", "out")]
    exports.dense((folder := tmp_path / "made") / "model.onnx", "model.onnx.data")
    for file in folder.iterdir():
        made[0].put(file.name, file.read_bytes())
    np.save(folder / "x.npy", models.noise(2, 64))
    made[1].put("x.npy", (folder / "x.npy").read_bytes())
    return made


@pytest.mark.parametrize("name", ["model.onnx", ""])
def test_a_job_is_repeated_only_after_a_change(name, places, where, mill):
    source, samples, out = places
    words = ["convert", source.url + name, "-o", out.url + name, "--samples", samples.url]

    def is_reused(*flags):
        flags = flags or ("-p", "compress_weights")
        report = json.loads(mill(*words, *flags, "--if-changed", "--report", "-", *where))
        assert report["ok"]
        assert (report["models"] or [report])[0]["verification"]["samples"] == 1
        return report["reused"]

    def flip(place, file, offset=-4):
        content = bytearray(place.tree()[file])
        content[offset] ^= 1
        place.put(file, bytes(content))

    assert [is_reused(), is_reused()] == [False, True]
    (receipt,) = (it for it in out.tree() if "receipt" in it)
    for change in (
        lambda: flip(source, "model.onnx.data"),
        lambda: flip(samples, "x.npy"),
        lambda: flip(out, "model.onnx.data"),
        lambda: out.delete("model.onnx"),
        lambda: flip(out, receipt),
        lambda: out.put(receipt, b""),
        lambda: mill(*words),
    ):
        change()
        assert [is_reused(), is_reused()] == [False, True]
    assert is_reused("-p", "compress_weights", "--run-memory", "1GiB", "--timeout", "99")
    assert not is_reused("-p", "compress_weights(min_bytes=2KiB)")
    assert not is_reused("-p", "compress_weights(min_bytes=2KiB)", "--max-rms-error", "0.5")
    assert "Nothing has changed" in mill(*words, "--if-changed") + mill(*words, "--if-changed")


def test_the_key_follows_the_content_of_a_chain_and_of_the_inputs(export, mill, tmp_path):
    (chain := tmp_path / "a.chain").write_text("name_nodes")

    def key(output="m.onnx"):
        words = [export / "model.onnx", "-o", tmp_path / output, "-p", f"@{chain}"]
        return mill("convert", *words, "--print-key")

    keys = [key(), key("other.onnx")]
    assert re.fullmatch("[0-9a-f]{64}\n", keys[0])
    assert key() == keys[0]
    chain.write_text("simplify")
    keys.append(key())
    # A large file that is written in place, and whose time is then set back.
    before = (data := export / "model.onnx.data").stat()
    with data.open("r+b") as file:
        file.write(b"1234")
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len({*keys, key()}) == 4
    assert not (tmp_path / "m.onnx").exists()
    assert "is a pipe" in mill("convert", "-", "-o", tmp_path / "m.onnx", "--if-changed", status=2)
    scored = ["optimize", export / "model.onnx", "-o", tmp_path / "m.onnx", "--score", "echo 1"]
    for flag in ("--if-changed", "--print-key"):
        assert "same scores" in mill(*scored, flag, status=2)
