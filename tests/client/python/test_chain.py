import json
import random

import onnx
import pytest

import onnxmill
from onnxmill import Pass
from onnxmill._chain import to_messages
from onnxmill._inputs import _normalize
from onnxmill._outputs import of_variant
from onnxmill.v1.job_pb2 import OutputSettings
from tests.bench import models
from tests.client.python.expectations import cli_report, fails_with
from tests.support.commands import SOURCE

pytestmark = pytest.mark.only("pure")


def vectors(name):
    """The cases that the C++ code is held to as well."""
    return json.loads((SOURCE / "tests" / "vectors" / f"{name}.json").read_text())


def test_only_a_comment_may_be_in_another_encoding(tmp_path):
    (path := tmp_path / "chain").write_bytes(b"# caf\xe9\nb # \xe9")
    assert [step.name for step in to_messages(f"@{path}")] == ["b"]
    path.write_bytes(b"b(k=caf\xe9)")
    with fails_with("BAD_USAGE", "UTF-8"):
        to_messages(f"@{path}")


@pytest.mark.parametrize("case", vectors("chains"), ids=repr)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_shared_chains(case, encoding, tmp_path):
    text = case["text"]
    if case.get("file"):
        marked = text if encoding == "utf-8" else "\ufeff" + text.removeprefix("\ufeff")
        (tmp_path / "chain").write_bytes(marked.encode(encoding))
        text = f"@{tmp_path / 'chain'}"
    if case["chain"] is None:
        with fails_with("BAD_USAGE", "the chain needs"):
            to_messages(text)
        return
    assert case["chain"] == [
        [step.name, *(word for it in step.options for word in (it.key, it.value))]
        for step in to_messages(text)
    ]


@pytest.mark.parametrize("case", vectors("locations"), ids=repr)
def test_the_shared_locations(case):
    if case["name"] is None:
        with fails_with("BAD_LOCATION"):
            _normalize(case["location"].encode())
    else:
        assert _normalize(case["location"].encode()) == case["name"]


@pytest.mark.parametrize("case", vectors("variant_names"), ids=repr)
def test_the_shared_names_of_variants(case):
    named = of_variant(OutputSettings(base_name=case["names"][0], data_name=case["names"][1]), "q8")
    assert [named.base_name, named.data_name] == case["of_q8"]


def test_a_recipe_is_found_by_its_name():
    assert [step.name for step in to_messages("@Int8_Dynamic")] == ["simplify", "quantize_dynamic"]
    with fails_with("BAD_USAGE", "The recipes are: float16, "):
        to_messages("@absent")


def test_objects_and_text_give_the_same_chain():
    objects = [Pass("a", dim=["n:1", "m:2"], strict=True, name="x, y"), "b", Pass("c", version=17)]
    text = """ a (dim=n:1, dim = m:2 , strict, name="x, y"), b(), c(version=17),"""
    chain = to_messages(text)
    assert [len(step.options) for step in chain] == [4, 0, 1]
    assert to_messages(objects) == chain


def test_text_is_read_as_the_command_line_reads_it(tmp_path, target):
    source, draw, outcomes = models.flat(tmp_path / "in.onnx", 2), random.Random(1), set()
    for _ in range(60):
        quote = draw.choice(["", "'", '"'])
        value = "".join(draw.choices("aaé  ,()='\"\\\\", k=draw.randint(1, 4)))
        text = f"set_metadata(key=k, value= {quote}{value}{quote} )"
        reason = cli_report(source, target, "--passes", text).get("error", {}).get("reason")
        outcomes.add(reason)
        try:
            chain = to_messages(text)
        except onnxmill.Error:
            assert reason == "BAD_USAGE", text
            continue
        assert reason != "BAD_USAGE", text
        if reason is None:
            written = {entry.key: entry.value for entry in onnx.load(target).metadata_props}
            assert written.get("k", "") == chain[0].options[1].value, text
    assert outcomes >= {None, "BAD_USAGE"}
