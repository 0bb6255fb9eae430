"""The page of --html, as Chromium builds it."""

import shutil
import subprocess
from html.parser import HTMLParser

import onnx
import pytest

from tests.bench import models
from tests.support.commands import CLI, run

NAME = '</title></td><img src=x onerror="alert(1)">&amp;'

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        flags = ["--headless", "--no-sandbox", "--disable-background-networking"]
        flags += [
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={path.parent / 'profile'}",
        ]
        self.feed(run("chromium", *flags, "--dump-dom", path.as_uri(), timeout=60))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize(
    ("limit", "verdict"), [("1e-6", "Differs"), ("1", "Runs; accuracy not judged")]
)
def test_shows_the_verdict_and_keeps_names_as_text(tmp_path, limit, verdict):
    model = onnx.load(models.one_file(tmp_path / "in.onnx", 3 * models.MIB, width=512))
    model.graph.node[0].name = NAME
    onnx.save(model, source := tmp_path / "<b>.onnx")
    flags = [
        "-p",
        "quantize_weights",
        "--verify",
        "--max-error",
        limit,
        "--html",
        tmp_path / "page.html",
    ]
    done = subprocess.run([CLI, "convert", source, "-o", tmp_path / "out.onnx", *flags])
    assert done.returncode == (verdict == "Differs")

    page = Page(tmp_path / "page.html")
    assert {verdict, NAME, "DequantizeLinear", "quantize_weights", "  uint8"} <= set(page.texts)
    assert f"{source} → {tmp_path / 'out.onnx'}" in page.texts
    assert {"polyline", "circle"} <= page.tags
    assert not page.tags & {"img", "script", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
