"""TLS and tokens, against the real server."""

import pytest

import onnxmill
from tests.client.python.expectations import fails_with
from tests.support.credentials import Credentials
from tests.support.service import serve


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return Credentials(tmp_path_factory.mktemp("access") / "ours")


@pytest.fixture(scope="module")
def connect(keys):
    """Makes a client with everything that the server asks for, but for the given changes."""
    tls = [f"--tls-cert={keys.cert}", f"--tls-key={keys.key}", f"--tls-client-ca={keys.ca}"]
    with serve(keys.ca.parents[1], *tls, f"--token-file={keys.token_file}") as server:
        options = {
            "tls_ca": keys.ca,
            "tls_cert": keys.cert,
            "tls_key": keys.key,
            "tls_server_name": "localhost",
            "token": keys.token,
        }
        yield lambda **changes: onnxmill.Client(server.address, retries=0, **options | changes)


def test_a_job_runs_with_mutual_tls_and_a_token(connect, source, target):
    assert connect().convert(source, target).ok


def test_the_token_file_is_read_for_each_call(connect, keys, tmp_path):
    file = tmp_path / "token"
    file.write_text("revoked\n")
    client = connect(token_file=file)
    with fails_with("UNAUTHENTICATED"):
        client.capabilities()
    file.write_text(f"# the new one\r\n{keys.token}\r\n")
    assert client.capabilities().passes


def test_each_wrong_credential_is_refused(connect, keys, source, target, tmp_path):
    other = Credentials(tmp_path / "other")
    for changes, reason in [
        ({"token": None}, "UNAUTHENTICATED"),
        ({"token": other.token}, "UNAUTHENTICATED"),
        ({"token": f"{keys.token} and more"}, "BAD_USAGE"),
        ({"tls_ca": other.ca}, "UNREACHABLE"),
        ({"tls_server_name": "other"}, "UNREACHABLE"),
        ({"tls_cert": None, "tls_key": None}, "UNREACHABLE"),
        ({"tls_cert": other.cert, "tls_key": other.key}, "UNREACHABLE"),
        ({"tls_key": other.key}, "BAD_USAGE"),
        ({"tls_key": None}, "BAD_USAGE"),
        ({"tls_ca": keys.token_file}, "BAD_USAGE"),
        ({"tls_ca": tmp_path / "absent"}, "BAD_PATH"),
    ]:
        with fails_with(reason) as caught:
            connect(**changes).convert(source, target)
        assert keys.token not in str(caught.value)


@pytest.mark.parametrize("host", ["service.invalid", "127.0.0.1.invalid", "localhost.invalid"])
def test_a_token_leaves_loopback_in_plaintext_only_if_allowed(host):
    # A client connects to nothing until it is called.
    with fails_with("BAD_USAGE", "plaintext"):
        onnxmill.Client(f"{host}:1", token="t")
    for options in [{"tls": True}, {"allow_plaintext_token": True}]:
        onnxmill.Client(f"{host}:1", token="t", **options)
    onnxmill.Client("localhost:1", token="t")
