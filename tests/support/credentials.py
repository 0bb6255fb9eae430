"""Throwaway certificates and tokens."""

import secrets
from pathlib import Path

import trustme


class Credentials:
    """Files in `folder`. One certificate serves both ends, under the name "localhost"."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.ca, self.cert, self.key = folder / "ca.crt", folder / "tls.crt", folder / "tls.key"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        leaf = authority.issue_cert("localhost")
        leaf.cert_chain_pems[0].write_to_path(self.cert)
        leaf.private_key_pem.write_to_path(self.key)
        self.token, self.token_file = secrets.token_hex(), folder / "tokens"
        self.token_file.write_text(self.token + "\n")

    def client_flags(self) -> list[str]:
        return [
            f"--tls-ca={self.ca}",
            f"--tls-cert={self.cert}",
            f"--tls-key={self.key}",
            "--tls-server-name=localhost",
            f"--token-file={self.token_file}",
        ]
