"""A server, and how to reach it."""

import re

from onnxmill import _remote
from onnxmill._access import Access, StrPath
from onnxmill._converter import Converter, check_timeout
from onnxmill._errors import error, quote
from onnxmill._job import Server
from onnxmill.v1.capabilities_pb2 import Capabilities


class Client(Converter):
    """Calls an onnxmill server.

    Each call opens a connection of its own, so that calls spread over a service's replicas. There
    is nothing to close, and threads may share a client.

    Args:
        address: HOST:PORT, or any other target that gRPC takes.
        tls: Use TLS, as any of the tls_* arguments does.
        tls_ca: The PEM file of the authority to trust, in place of the usual ones.
        tls_cert: A PEM certificate to show, for mutual TLS.
        tls_key: Its private key.
        tls_server_name: The name in the server's certificate, if it is not the address's host.
        token: A bearer token.
        token_file: A file that holds one. It wins, and is read for each connection.
        allow_plaintext_token: Without TLS, a token is otherwise sent only to loopback.
        retries: How often a call is made again after a lost connection or a damaged chunk. A busy
            server is asked until the timeout, or for 15 minutes without one. 0 turns both off.
        max_download_bytes: The most output to take. By default 16 times the input, and 4 GiB more.
    """

    def __init__(
        self,
        address: str,
        *,
        tls: bool = False,
        tls_ca: StrPath | None = None,
        tls_cert: StrPath | None = None,
        tls_key: StrPath | None = None,
        tls_server_name: str | None = None,
        token: str | None = None,
        token_file: StrPath | None = None,
        allow_plaintext_token: bool = False,
        retries: int = 5,
        max_download_bytes: int | None = None,
    ) -> None:
        if not address.strip() or re.match("(https?|grpcs?)://", address):
            raise error(
                "BAD_USAGE",
                f"the address is HOST:PORT, such as localhost:50051, not {quote(address)}.",
            )
        if retries < 0:
            raise error("BAD_USAGE", f"retries is {retries}.\nGive 0 or more.")
        access = Access(
            address=address,
            uses_tls=any([tls, tls_ca, tls_cert, tls_key, tls_server_name]),
            ca=tls_ca,
            certificate=tls_cert,
            key=tls_key,
            server_name=tls_server_name,
            token=token,
            token_file=token_file,
            allow_plaintext_token=allow_plaintext_token,
        )
        self._server: Server
        super().__init__(Server(access, retries, max_download_bytes))

    def capabilities(self, *, timeout: float | None = 30) -> Capabilities:
        """The server's version, its passes with their options, and its limits."""
        check_timeout(timeout)
        return _remote.capabilities(self._server, timeout)
