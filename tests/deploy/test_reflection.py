"""grpcurl knows nothing of the service but what reflection tells it."""

import base64
import json
import re

from tests.bench import models
from tests.deploy.commands import BIN, CHAIN, convert
from tests.support.commands import run
from tests.support.service import serve

SERVICE = "onnxmill.v1.ConversionService"


def test_grpcurl_lists_the_passes_and_converts_a_model(tmp_path):
    source = models.one_file(tmp_path / "in.onnx", 1 << 16, width=64)
    content = source.read_bytes()
    file = {"name": source.name, "size": len(content), "role": "FILE_ROLE_MODEL"}
    requests = [
        {"start": {"passes": [{"name": CHAIN}], "files": [file]}},
        {"chunk": {"data": base64.b64encode(content).decode()}},
    ]

    with serve(tmp_path / "scratch") as server:
        grpcurl = [BIN / "grpcurl", "-plaintext"]
        assert SERVICE in run(*grpcurl, server.address, "list").split()
        answer = json.loads(run(*grpcurl, server.address, f"{SERVICE}/GetCapabilities"))
        assert CHAIN in [each["name"] for each in answer["capabilities"]["passes"]]
        stream = "\n".join(map(json.dumps, requests))
        text = run(*grpcurl, "-d", "@", server.address, f"{SERVICE}/Convert", input=stream)

    responses = [json.loads(each) for each in re.findall(r"^\{.*?^\}", text, re.M | re.S)]
    chunks = [base64.b64decode(each["chunk"]["data"]) for each in responses if "chunk" in each]
    assert b"".join(chunks) == (convert(source, tmp_path / "out") / "model.onnx").read_bytes()
    assert responses[-1]["report"]["ok"]
