"""Certificates and tokens. Files are read for each connection, so that they can be replaced."""

import ipaddress
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from onnxmill._errors import error, file_errors, quote

StrPath = str | os.PathLike[str]

_MAX_SECRET_BYTES = 4 << 20


@dataclass(frozen=True)
class Access:
    address: str
    uses_tls: bool
    ca: StrPath | None
    certificate: StrPath | None
    key: StrPath | None
    server_name: str | None
    token: str | None = field(repr=False)
    token_file: StrPath | None
    allow_plaintext_token: bool

    def __post_init__(self) -> None:
        if bool(self.certificate) != bool(self.key):
            raise error("BAD_USAGE", "tls_cert and tls_key go together.")
        is_safe = self.uses_tls or self.is_loopback() or self.allow_plaintext_token
        if (self.token or self.token_file) and not is_safe:
            raise error(
                "BAD_USAGE",
                f"the token would go to {quote(self.address)} in plaintext.\nGive tls=True, or "
                "allow_plaintext_token=True if something else encrypts the connection.",
            )

    def is_loopback(self) -> bool:
        if self.address.startswith(("unix:", "unix-abstract:")):
            return True
        host = self.address.removeprefix("dns:///").rsplit(":", 1)[0]
        try:
            return host.lower() in ("localhost", "[::1]") or ipaddress.IPv4Address(host).is_loopback
        except ValueError:
            return False

    def credentials(self) -> grpc.ChannelCredentials:
        ca, key, certificate = (
            _read_secret(path) if path else None for path in (self.ca, self.key, self.certificate)
        )
        # gRPC would take any bytes, and then only say that it cannot connect.
        check = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.ca:
                problem = f"{quote(self.ca)} holds no PEM certificate"
                check.load_verify_locations(self.ca)
            if self.certificate and self.key:
                problem = f"{quote(self.key)} is not the plain PEM key of {quote(self.certificate)}"
                check.load_cert_chain(self.certificate, self.key, password=b"")
        except ssl.SSLError as cause:
            raise error("BAD_USAGE", f"{problem}.") from cause
        return grpc.ssl_channel_credentials(ca, key, certificate)

    def metadata(self) -> list[tuple[str, str]]:
        if self.token_file:
            text = _read_secret(self.token_file).decode("utf-8-sig", errors="replace")
            source = quote(self.token_file)
        elif self.token:
            text, source = self.token, "the argument token"
        else:
            return []
        lines = (line.strip() for line in text.split("\n"))
        token = next((line for line in lines if line and not line.startswith("#")), "")
        token = re.sub(r"^[!-~]{1,64}:[ \t]+", "", token)  # Its name, as a server's file has it.
        if not re.fullmatch("[!-~]{1,4096}", token):
            raise error(
                "BAD_USAGE",
                f"{source} holds no token.\nA token is up to 4096 ASCII characters without spaces.",
            )
        return [("authorization", f"Bearer {token}")]


def _read_secret(path: StrPath) -> bytes:
    with file_errors("read", path), Path(path).open("rb") as file:
        content = file.read(_MAX_SECRET_BYTES + 1)
    if len(content) > _MAX_SECRET_BYTES:
        raise error(
            "BAD_USAGE", f"{quote(path)} is too large to hold keys, certificates or tokens."
        )
    return content
