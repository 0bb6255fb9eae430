"""A cluster of one node that offers 1930m, in namespaces of its own and with no route out."""

import contextlib
import ctypes
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tests.deploy import node_settings
from tests.deploy.images import write_images
from tests.support.commands import run


def wait_for(condition: Callable[[], object], seconds: float = 300) -> None:
    """Asks seldom, since each question starts a program."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.5)


@contextlib.contextmanager
def control_groups() -> Iterator[dict[str, Path]]:
    """One in each hierarchy, under our own, so that our limits hold for the cluster too."""
    groups = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, name, own = line.split(":", 2)
        if name:
            parent = Path(f"/sys/fs/cgroup/{name.removeprefix('name=')}{own}")
            groups[name] = parent / f"onnxmill-cluster-{os.getpid()}"
    assert "memory" in groups, "the cluster needs cgroup v1"
    try:
        for group in groups.values():
            group.mkdir()
        for name in ["cpuset.cpus", "cpuset.mems"]:
            (groups["cpuset"] / name).write_text((groups["cpuset"].parent / name).read_text())
        yield groups
    finally:
        for group in groups.values():
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()


@contextlib.contextmanager
def network_of(pid: int) -> Iterator[None]:
    """This thread, and what it starts, reach nothing but that process's network meanwhile."""
    setns = ctypes.CDLL(None).setns
    with (
        Path("/proc/thread-self/ns/net").open() as ours,
        Path(f"/proc/{pid}/ns/net").open() as theirs,
    ):
        assert setns(theirs.fileno(), 0) == 0
        try:
            yield
        finally:
            assert setns(ours.fileno(), 0) == 0


class Cluster:
    def __init__(self, folder: Path, groups: dict[str, Path], namespace: str = "default") -> None:
        self.folder, self.groups, self.namespace = folder, groups, namespace
        self.environment = node_settings.environment_of(folder)

    def command(self, program: str, *words: str | Path) -> list[str | Path]:
        variables = [f"{name}={it}" for name, it in self.environment.items()]
        return ["env", "-i", *variables, program, f"--namespace={self.namespace}", *words]

    def kubectl(self, *words: str | Path, **options: Any) -> str:
        return run(*self.command("kubectl", *words), **options)

    def helm(self, *words: str | Path, **options: Any) -> str:
        return run(*self.command("helm", *words), **options)

    def succeeds(self, *words: str) -> bool:
        return subprocess.run(self.command("kubectl", *words), capture_output=True).returncode == 0

    def get(self, *words: str) -> Any:
        return json.loads(self.kubectl("get", *words, "--output=json"))

    def create(self, kind: str, name: str, **fields: Any) -> None:
        whole = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}
        self.kubectl("create", "--filename=-", input=json.dumps(whole))

    def in_new_namespace(self, name: str) -> "Cluster":
        """It enforces the restricted standard."""
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
        inside = Cluster(self.folder, self.groups, name)
        wait_for(lambda: inside.succeeds("get", "serviceaccount", "default"))
        return inside

    def cpu_seconds_of_pods(self) -> float:
        return int((self.groups["cpuacct"] / "kubepods/cpuacct.usage").read_text()) / 1e9


@contextlib.contextmanager
def running_cluster(folder: Path) -> Iterator[Cluster]:
    """Meanwhile this thread is in the cluster's network."""
    node_settings.write_daemons(folder, (os.cpu_count() or 2) * 1000 - 1930)
    images = write_images(folder)
    spaces = ["--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--mount-proc"]
    command: list[str | Path] = ["setpriv", "--pdeathsig=KILL", "unshare", *spaces, "--kill-child"]
    command += [Path(__file__).with_name("node-init"), folder]
    with control_groups() as groups, contextlib.ExitStack() as stack:

        def join_groups() -> None:
            for group in groups.values():
                (group / "cgroup.procs").write_text("0")

        cluster = Cluster(folder, groups)
        keeper = subprocess.Popen(command, env=cluster.environment, preexec_fn=join_groups)
        members = groups["memory"]
        stack.callback(wait_for, lambda: not any(it.read_text() for it in members.rglob("tasks")))
        stack.callback(keeper.wait)
        stack.callback(keeper.kill)
        wait_for(lambda: (folder / "started").exists() or keeper.poll() is not None)
        first = int(Path(f"/proc/{keeper.pid}/task/{keeper.pid}/children").read_text())
        stack.enter_context(network_of(first))
        wait_for(lambda: cluster.succeeds("wait", "node/node", "--for=condition=Ready"))
        inside = ["nsenter", f"--target={first}", "--all", "ctr", "--namespace=k8s.io"]
        run(*inside, "images", "import", images, env=cluster.environment)
        yield cluster
