"""A server that answers as a test tells it to, for what the real one never does."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import google_crc32c
import grpc

from onnxmill.v1 import job_pb2, service_pb2_grpc
from onnxmill.v1.service_pb2 import ConvertResponse

REPORT = ConvertResponse(report={"ok": True})


def files(*entries: tuple[str, int], more=False) -> ConvertResponse:
    roles = [job_pb2.FILE_ROLE_MODEL] + [job_pb2.FILE_ROLE_DATA] * len(entries)
    listed = [
        {"name": name, "size": size, "role": role}
        for (name, size), role in zip(entries, roles, strict=False)
    ]
    return ConvertResponse(files={"files": listed, "more": more})


def chunk(data: bytes, **fields) -> ConvertResponse:
    return ConvertResponse(chunk={"data": data, "crc32c": google_crc32c.value(data)} | fields)


def answer(*responses):
    def script(requests, context):
        next(requests)
        yield ConvertResponse(accepted={"job_id": "job1"})
        for _ in requests:
            pass
        yield from responses

    return script


def refuse(code: grpc.StatusCode, reason: str, message="no", hint=None):
    def script(requests, context):
        hints = [] if hint is None else [("grpc-retry-pushback-ms", str(hint))]
        context.set_trailing_metadata([("onnxmill-reason", reason), *hints])
        context.abort(code, message)

    return script


SUCCEED = answer(files(("model.onnx", 5)), chunk(b"whole"), REPORT)


class FakeServer(service_pb2_grpc.ConversionServiceServicer, contextlib.AbstractContextManager):
    """Follows one script for each call, and the last one from then on."""

    def __init__(self, *scripts):
        self._scripts = scripts
        self.peers = []
        self._server = grpc.server(ThreadPoolExecutor(2))
        service_pb2_grpc.add_ConversionServiceServicer_to_server(self, self._server)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def __exit__(self, *error):
        self._server.stop(0).wait()

    def Convert(self, requests, context):
        script = self._scripts[min(len(self.peers), len(self._scripts) - 1)]
        self.peers.append(context.peer())
        return script(requests, context)
