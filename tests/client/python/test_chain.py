import random

import onnx

import onnxmill
from onnxmill import Pass
from onnxmill._chain import to_messages
from tests.bench import models
from tests.client.python.expectations import cli_report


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
