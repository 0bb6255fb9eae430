"""A web server on loopback whose answers a test decides, and that can stand before a store."""

import contextlib
import http.client
import re
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from tests.support.credentials import Credentials


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    # The connection ends after so many bytes of the body. With -1, it ends before the headers.
    breaks_after: int | None = None


def ranged(request: Request, content: bytes, **headers: str) -> Answer:
    found = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["Range"])
    assert found
    part = content[int(found[1]) : int(found[2]) + 1]
    span = f"bytes {found[1]}-{int(found[1]) + len(part) - 1}/{len(content)}"
    return Answer(206, part, {"Content-Range": span, **headers})


def forward(request: Request, endpoint: str) -> Answer:
    with contextlib.closing(http.client.HTTPConnection(endpoint.removeprefix("http://"))) as store:
        store.request(request.method, request.target, request.body, dict(request.headers))
        response = store.getresponse()
        headers = {name.title(): it for name, it in response.getheaders()}
        headers.pop("Transfer-Encoding", None)
        return Answer(response.status, response.read(), headers)


class Web(ThreadingHTTPServer):
    def __init__(self, answer: Callable[[Request], Answer], tls: Credentials | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.requests: list[Request] = []  # Without their bodies.
        self.bytes_moved = 0
        self.address = f"http://127.0.0.1:{self.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.cert, tls.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.address = f"https://localhost:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Web

    def handle_one(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            return
        self.server.requests.append(Request(self.command, self.path, self.headers, b""))
        answer = self.server.answer(Request(self.command, self.path, self.headers, body))
        self.close_connection = answer.breaks_after is not None
        if answer.breaks_after == -1:
            return
        self.send_response_only(answer.status)
        for name, value in ({"Content-Length": str(len(answer.body))} | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        sent = b"" if self.command == "HEAD" else answer.body[: answer.breaks_after]
        self.server.bytes_moved += size + len(sent)
        self.wfile.write(sent)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = handle_one

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *words: Any) -> None:
        pass
