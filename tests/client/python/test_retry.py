"""What is tried again, and after how long. No test really waits."""

import threading
import time
import types

import pytest
from grpc import StatusCode

import onnxmill
from onnxmill import _retry
from tests.client.python.expectations import contents, fails_with
from tests.client.python.fake_server import SUCCEED, FakeServer, answer, chunk, files, refuse
from tests.support.service import serve

LOST = refuse(StatusCode.UNAVAILABLE, "SERVER_DISK_FULL")
BUSY = refuse(StatusCode.UNAVAILABLE, "BUSY", hint=20_000)


@pytest.fixture
def waits(monkeypatch):
    delays = []
    clock = types.SimpleNamespace(
        sleep=delays.append, monotonic=lambda: time.monotonic() + sum(delays)
    )
    monkeypatch.setattr(_retry, "time", clock)
    return delays


def test_a_damaged_download_starts_over_on_a_new_connection(source, target, waits):
    listed = files(("model.onnx", 9), ("model.onnx.data", 1))
    damaged = answer(listed, chunk(b"abandoned"), chunk(b"x", file=1, crc32c=0))
    with FakeServer(damaged, SUCCEED) as server:
        onnxmill.Client(server.address).convert(source, target)
    assert contents(target.parent) == {"model.onnx": b"whole"}
    assert len(set(server.peers)) == 2


@pytest.mark.only("pure")
def test_waits_double_with_jitter_until_the_retries_are_spent(source, target, waits):
    with FakeServer(LOST) as server, pytest.raises(onnxmill.TransientError):
        onnxmill.Client(server.address, retries=4).convert(source, target)
    jitter = [wait / least for wait, least in zip(waits, [0.1, 0.2, 0.4, 0.8], strict=True)]
    assert all(1 <= factor <= 1.5 for factor in jitter)
    assert len(set(jitter)) == 4


@pytest.mark.parametrize(("timeout", "limit"), [(None, 900), (300, 300)])
@pytest.mark.only("pure")
def test_a_busy_server_is_asked_at_its_pace_until_the_time_is_up(
    source, target, waits, timeout, limit
):
    with FakeServer(BUSY) as server, fails_with("BUSY"):
        onnxmill.Client(server.address, retries=1).convert(source, target, timeout=timeout)
    assert min(waits) >= 20
    assert limit / 2 < sum(waits) <= (timeout or limit + 30)


@pytest.mark.parametrize(
    ("script", "retries"),
    [
        (BUSY, 0),
        (refuse(StatusCode.UNAVAILABLE, "BUSY", hint=-1), 5),
        (refuse(StatusCode.INTERNAL, "WORKER_CRASHED"), 5),
    ],
)
def test_what_will_not_pass_is_not_tried_again(source, target, script, retries):
    with FakeServer(script, SUCCEED) as server, pytest.raises(onnxmill.Error):
        onnxmill.Client(server.address, retries=retries).convert(source, target)
    assert len(server.peers) == 1


def test_a_job_that_had_to_grow_asks_for_that_size(source, target, waits):
    asked = []

    def outgrown(requests, context):
        asked.append(next(requests).start.scratch_bytes)
        trailers = [("onnxmill-reason", "BUSY"), ("onnxmill-scratch-bytes", "12345")]
        context.set_trailing_metadata(trailers)
        context.abort(StatusCode.UNAVAILABLE, "no")

    with FakeServer(outgrown, outgrown, SUCCEED) as server:
        onnxmill.Client(server.address).convert(source, target)
    assert asked == [0, 12345]


@pytest.mark.only("pure")
def test_retries_reach_each_address_of_a_name(source, target, waits):
    with FakeServer(BUSY) as full, FakeServer(SUCCEED) as free:
        onnxmill.Client(f"ipv4:{full.address},{free.address}").convert(source, target)
    assert len(free.peers) == 1


def test_a_silent_server_runs_into_the_timeout(source, target):
    def stay_silent(requests, context):
        ended = threading.Event()
        if context.add_callback(ended.set):
            ended.wait()
        yield from ()

    with FakeServer(stay_silent) as server, fails_with("TIMEOUT"):
        onnxmill.Client(server.address).convert(source, target, timeout=0.2)


def test_a_peers_text_stays_text(source, target):
    script = refuse(StatusCode.INTERNAL, "NEW_REASON", "\x1b[2J\r" + "x" * 3000)
    with FakeServer(script) as server, fails_with("NEW_REASON", "\\x1b[2J\\") as caught:
        onnxmill.Client(server.address).convert(source, target)
    assert len(caught.value.message) <= 1024


def test_a_job_outlives_a_killed_server(long_source, target, tmp_path):
    servers = [serve(tmp_path / "scratch")]

    def replace_the_server(_):
        if len(servers) == 1:
            servers[0].process.kill()
            servers[0].process.wait()
            servers.append(serve(tmp_path / "scratch", address=servers[0].address))

    with servers[0]:
        client = onnxmill.Client(servers[0].address)
        try:
            report = client.convert(long_source, target, on_progress=replace_the_server)
        finally:
            servers[-1].stop()
    assert report.job_id == servers[1].events("job")[0]["job_id"]
    with servers[1], fails_with("UNREACHABLE", "no onnxmill server answers"):
        onnxmill.Client(servers[0].address, retries=0).capabilities()
