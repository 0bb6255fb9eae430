"""Builds the image on local base images, and runs it as the chart would."""

import json
import os
import shutil
import ssl
import subprocess
import uuid

import pytest

from tests.bench import models
from tests.deploy import chart
from tests.deploy.commands import assert_same_files, convert
from tests.support.commands import SOURCE, run
from tests.support.service import Service

pytestmark = pytest.mark.root

PODMAN = ["podman", "--runtime=runc"]
LIMITS = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
BASE, BUILDER = "localhost/onnxmill-test-base", "localhost/onnxmill-test-builder"


def build_bases(debian, folder):
    """Stand-ins for the Dockerfile's defaults: bare Debian, and that with micromamba."""
    run("tar", "--create", "--file", folder / "root.tar", "--directory", debian, ".")
    run(*PODMAN, "import", folder / "root.tar", BASE)
    (folder / "root.tar").unlink()
    shutil.copy(run("which", "micromamba").strip(), folder)
    shutil.copy(ssl.get_default_verify_paths().cafile, folder / "authorities")
    (folder / "Dockerfile").write_text(
        f"FROM {BASE}\n"
        "COPY micromamba /usr/local/bin/\n"
        "COPY authorities /etc/ssl/certs/ca-certificates.crt\n"
        "ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt\n"
    )
    build(BUILDER, folder)


def build(tag, folder, *flags):
    run("buildah", "bud", "--isolation=chroot", "--pull-never", f"--tag={tag}", *flags, folder)


@pytest.fixture(scope="module")
def image(request, tmp_path_factory):
    if given := os.environ.get("TEST_IMAGE"):
        yield given
        return
    build_bases(request.getfixturevalue("debian"), tmp_path_factory.mktemp("bases"))
    tag = "localhost/onnxmill-test"
    build(tag, SOURCE, f"--build-arg=BUILD_IMAGE={BUILDER}", f"--build-arg=RUNTIME_IMAGE={BASE}")
    yield tag
    run(*PODMAN, "rmi", tag, BUILDER, BASE)


class Container(Service):
    def __init__(self, *arguments):
        self.name = f"onnxmill-test-{uuid.uuid4()}"
        confinement = [
            "--read-only",
            "--read-only-tmpfs=false",
            "--cap-drop=all",
            "--security-opt=no-new-privileges",
            "--memory=512m",
            "--memory-swap=512m",
            *LIMITS,
        ]
        super().__init__([*PODMAN, "run", "--rm", f"--name={self.name}", *confinement, *arguments])

    def shell(self, command):
        return run(*PODMAN, "exec", self.name, "sh", "-c", command)


def test_it_is_at_most_250_mb_unpacked(image):
    size = json.loads(run(*PODMAN, "image", "inspect", image))[0]["Size"]
    print(f"the image has {size / 1e6:.0f} MB")
    assert size <= 250e6


def test_it_serves_only_if_told_to_and_with_no_privileges(image):
    bare = subprocess.run(
        [*PODMAN, "run", "--rm", *LIMITS, "--network=none", image], capture_output=True
    )
    assert bare.returncode == 2
    assert b"--insecure" in bare.stderr
    with Container("--network=none", image, "--insecure") as server:
        assert "BEGIN CERTIFICATE" in server.shell("cat /etc/ssl/certs/ca-certificates.crt")
        assert "compress_weights" in server.shell("onnxmill passes --server 127.0.0.1:50051")
        status = server.shell("cat /proc/1/status")
        assert "Uid:\t65532" in status
        assert "CapEff:\t0000000000000000" in status
        assert server.stop() == 0


def test_it_converts_4_gib_in_512_mib_with_the_charts_arguments(image, credentials, tmp_path):
    resources = {"requests": {"cpu": 1}, "limits": {"memory": "512Mi"}}
    values = {"resources": resources, "maxQueue": 4, "scratch": {"size": "10Gi"}}
    pod = chart.pod_of(chart.SECURED | values)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    scratch.chmod(0o777)
    mounts = chart.mounts_of(pod, scratch, credentials.ca.parent)
    volumes = [f"--volume={folder}:{mount}" for mount, folder in mounts.items()]
    model = models.external(tmp_path / "big.onnx", 4 * models.GIB)

    with Container("--network=host", *volumes, image, *chart.loopback_arguments(pod)) as server:
        limit = server.shell(
            "cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes"
        )
        assert int(limit) == 512 * models.MIB
        flags = ["--server", server.address, "--retries=0", *credentials.client_flags()]
        output = convert(model, tmp_path / "out", *flags)
        assert server.stop() == 0
    assert not list(scratch.iterdir())
    assert_same_files(output, convert(model, tmp_path / "expected"))
