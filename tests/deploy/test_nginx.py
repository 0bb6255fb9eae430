"""Two replicas behind deploy/nginx.conf."""

import contextlib
import json
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deploy.commands import BIN, assert_same_files, convert
from tests.support.commands import CLI, SOURCE
from tests.support.service import Daemon, free_address, serve, wait_until


class Replica:
    def __init__(self, scratch, stack):
        self.address, self.scratch, self.stack = free_address(), scratch, stack
        self.start()

    def start(self):
        self.server = serve(self.scratch, "--workers=1", address=self.address)
        self.stack.enter_context(self.server)

    def has_a_job(self):
        return any(self.scratch.glob("onnxmill-job-*"))


@pytest.fixture
def replicas(tmp_path):
    with contextlib.ExitStack() as stack:
        yield [Replica(tmp_path / f"scratch{i}", stack) for i in range(2)]


@pytest.fixture
def proxy(replicas, tmp_path):
    address = free_address()
    shipped = (SOURCE / "deploy" / "nginx.conf").read_text()
    ports = {50051: address, 50061: replicas[0].address, 50062: replicas[1].address}
    for port, ours in ports.items():
        shipped = shipped.replace(f"127.0.0.1:{port} ", f"{ours} ")
    config = tmp_path / "nginx.conf"
    config.write_text(
        f"daemon off; master_process off; user root; pid {tmp_path}/pid; events {{}}"
        f"http {{ access_log off; {shipped} }}"
    )

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0

    with Daemon([BIN / "nginx", "-e", "stderr", "-c", config]) as nginx:
        nginx.wait_until(is_listening)
        yield address


def test_a_model_converts_through_it(proxy, model, expected, tmp_path):
    output = convert(model, tmp_path / "out", "--server", proxy, "--retries=0")
    assert_same_files(output, expected)


def test_a_refusal_keeps_its_reason(proxy, model, tmp_path):
    command = [CLI, "convert", model, "-o", tmp_path / "out.onnx", "--passes=compres_weights"]
    done = subprocess.run([*command, "--server", proxy, "--report=-"], capture_output=True)
    assert json.loads(done.stdout)["error"]["reason"] == "UNKNOWN_PASS"


def test_no_job_is_lost_while_each_replica_restarts(proxy, replicas, model, expected, tmp_path):
    finished = threading.Event()

    def keep_converting(client):
        while not finished.is_set():
            assert_same_files(convert(model, tmp_path / str(client), "--server", proxy), expected)

    def wait_for(condition):
        wait_until(lambda: condition() or any(client.done() for client in clients))

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_converting, client) for client in range(4)]
        try:
            for replica in replicas:
                wait_for(replica.has_a_job)
                assert replica.server.stop() == 0
                # Retries would hide a job that the replica had admitted and then dropped.
                outcomes = {job["job_id"]: job["outcome"] for job in replica.server.events("job")}
                admitted = replica.server.events("accepted")
                assert {outcomes[job["job_id"]] for job in admitted} == {"OK"}
                replica.start()
                wait_for(lambda replica=replica: replica.server.events("job"))
        finally:
            finished.set()
        for client in clients:
            client.result()
