"""Both charts on a cluster with a real node."""

import base64
import json
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bench import models
from tests.deploy import chart, node_settings
from tests.deploy.cluster import running_cluster, wait_for
from tests.deploy.commands import assert_same_files, convert
from tests.support import decoders
from tests.support.commands import CLI, SOURCE, run
from tests.support.credentials import Credentials
from tests.support.stores import Store

pytestmark = pytest.mark.root

RELEASED = "ab6dbbe"
SERVERS = "--selector=app.kubernetes.io/name=onnxmill"


@pytest.fixture(scope="module")
def whole_cluster(tmp_path_factory):
    with running_cluster(folder := tmp_path_factory.mktemp("cluster")) as it:
        assert it.get("node/node")["status"]["allocatable"]["cpu"] == "1930m"
        yield it
    shutil.rmtree(folder)


@pytest.fixture
def cluster(whole_cluster, request):
    it = whole_cluster.in_new_namespace(re.sub("[^a-z]", "", request.node.name)[4:30])
    yield it
    print(it.kubectl("get", "pods"), it.kubectl("get", "events", "--field-selector=type=Warning"))
    it.kubectl("delete", "namespace", it.namespace, "--wait=false")
    wait_for(lambda: not it.get("pods")["items"])


def install(cluster, *flags, source=chart.CHART):
    notes = cluster.helm("upgrade", "--install", "onnxmill", source, "--wait", *flags)
    cluster.kubectl(
        "wait", "deployment/onnxmill", "--for=jsonpath={.status.readyReplicas}=2", "--timeout=2m"
    )
    cluster.kubectl("rollout", "status", "deployment/onnxmill")
    return notes


def address_of(cluster):
    return cluster.get("service/onnxmill")["spec"]["clusterIP"] + ":50051"


def flags_from_the_secret(cluster, folder):
    for name, content in cluster.get("secret/onnxmill-client")["data"].items():
        (folder / name).write_bytes(base64.b64decode(content))
    tls = [f"--tls-ca={folder / 'ca.crt'}", "--tls-server-name=onnxmill"]
    return [f"--server={address_of(cluster)}", *tls, f"--token-file={folder / 'ONNXMILL_TOKEN'}"]


def refusal(*flags):
    done = subprocess.run([CLI, "passes", "--retries=0", *flags], capture_output=True, text=True)
    assert done.returncode != 0
    return done.stderr


def test_a_default_install_is_closed_and_loses_no_job(cluster, model, expected, tmp_path):
    assert "secretRef: {name: onnxmill-client}" in install(cluster)
    assert "Verified" in cluster.helm("test", "onnxmill", "--logs")
    flags = flags_from_the_secret(cluster, tmp_path)
    assert "asks for a bearer token" in refusal(*flags[:-1])
    assert "needs --tls" in refusal(flags[0])

    def pods():
        return {it["metadata"]["name"] for it in cluster.get("pods", SERVERS)["items"]}

    def keep_converting(name):
        count = 0
        while not is_over.is_set():
            assert_same_files(convert(model, tmp_path / name, *flags), expected)
            count += 1
        return count

    is_over, old = threading.Event(), pods()
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_converting, it) for it in "abc"]
        try:
            install(cluster, "--set=podLabels.round=second")
            wait_for(lambda: not pods() & old)
            cluster.kubectl("delete", "pods", SERVERS)  # All at once, so there is no endpoint.
            cluster.kubectl("rollout", "status", "deployment/onnxmill")
        finally:
            is_over.set()
    counts = [it.result() for it in clients]
    print(f"{sum(counts)} jobs went through a rollout and a deletion")
    assert min(counts) > 1


def test_secrets_of_ones_own_still_work(cluster, tmp_path):
    own = Credentials(tmp_path / "own")
    own.token_file.write_text(f"# Ours\r\nteam: {own.token}\r\n")
    cluster.kubectl("create", "secret", "generic", "own", f"--from-file={tmp_path / 'own'}")
    named = '--set-json=extraEnv=[{"name": "ONNXMILL_LOG_LEVEL", "value": "warning"}]'
    install(cluster, "--set=tokens.secretName=own", named)
    assert "Verified" in cluster.helm("test", "onnxmill", "--logs")
    install(cluster, "--set=tls.secretName=own,tls.clientCaSecretName=own,tokens.secretName=own")
    assert "simplify" in run(CLI, "passes", f"--server={address_of(cluster)}", *own.client_flags())
    assert not cluster.succeeds("get", "secret/onnxmill-server")


def test_the_released_chart_upgrades_by_the_changelogs_steps(cluster, model, expected, tmp_path):
    run("git", "archive", f"--output={tmp_path / 'old.tar'}", RELEASED, "deploy/helm", cwd=SOURCE)
    run("tar", "--extract", "--file=old.tar", cwd=tmp_path)
    # Its default pod does not fit this node. The tag is reset below, as its default would be.
    install(
        cluster,
        "--set=resources.requests.cpu=500m,image.tag=open",
        source=tmp_path / "deploy/helm/onnxmill",
    )
    plain = f"--server={address_of(cluster)}"
    assert_same_files(convert(model, tmp_path / "before", plain), expected)

    changelog = (SOURCE / "CHANGELOG.md").read_text()
    first, second = (it.split() for it in re.findall(r"`helm upgrade NAME CHART (.*?)`", changelog))
    install(cluster, *first, "--set=image.tag=")
    assert_same_files(convert(model, tmp_path / "open", plain), expected)
    install(cluster, *second)
    wait_for(lambda: len(cluster.get("pods", SERVERS)["items"]) == 2)
    assert "needs --tls" in refusal(plain)
    flags = flags_from_the_secret(cluster, tmp_path)
    assert_same_files(convert(model, tmp_path / "closed", *flags), expected)


class Jobs:
    """Submits to the chart onnxmill-job, with a store and a volume for checkpoints."""

    def __init__(self, cluster, store):
        self.cluster, self.store, self.prefix = cluster, store, store.new_prefix()
        (saved := cluster.folder / cluster.namespace).mkdir()
        saved.chmod(0o777)
        self.saved, size = saved, {"storage": "8Gi"}
        volume = {"accessModes": ["ReadWriteMany"], "storageClassName": cluster.namespace}
        place = {"capacity": size, "hostPath": {"path": str(saved)}}
        cluster.create("PersistentVolume", cluster.namespace, spec=volume | place)
        cluster.create(
            "PersistentVolumeClaim", "saved", spec=volume | {"resources": {"requests": size}}
        )
        keys = {name: it for name, it in store.environment.items() if name.startswith("AWS_")}
        cluster.create("Secret", "store", stringData=keys)

    def submit(self, pairs, args):
        """Returns what kubectl says: the Job's name, and whether it is new."""
        entries = []
        for source, target in [[self.prefix.url + it for it in pair] for pair in pairs]:
            key = run(
                CLI,
                "convert",
                source,
                "-o",
                target,
                *args,
                "--print-key",
                env=self.store.environment,
            )
            entries.append({"input": source, "output": target, "key": key.strip()})
        values = {"models": entries, "args": args, "checkpoint": {"claimName": "saved"}}
        values["envFrom"] = [{"secretRef": {"name": "store"}}]
        text = self.cluster.helm(
            "template", chart.JOB_CHART, "--values=-", input=json.dumps(values)
        )
        return self.cluster.kubectl("apply", "--filename=-", input=text).split()

    def outcome(self, name):
        def has_ended():
            conditions = self.cluster.get(name)["status"].get("conditions", [])
            return {"Complete", "Failed"} & {it["type"] for it in conditions}

        wait_for(has_ended, 1800)
        print(self.cluster.kubectl("logs", "--selector=app.kubernetes.io/name=onnxmill-job"))
        return self.cluster.get(name)["status"]

    def evict(self):
        (pod,) = self.cluster.get("pods", "--field-selector=status.phase=Running")["items"]
        name, space = pod["metadata"]["name"], self.cluster.namespace
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        place = f"/api/v1/namespaces/{space}/pods/{name}/eviction"
        self.cluster.kubectl("create", f"--raw={place}", "--filename=-", input=json.dumps(eviction))
        wait_for(lambda: not self.cluster.succeeds("get", f"pod/{name}"))


@pytest.fixture
def jobs(cluster, tmp_path):
    with Store(tmp_path / "store", node_settings.ADDRESS) as store:
        yield Jobs(cluster, store)


def test_a_list_is_one_job_and_a_bad_model_is_not_tried_again(jobs, tmp_path):
    odd = 'a $(HOME) `b` "c".onnx'
    jobs.prefix.put(odd, models.one_file(tmp_path / "m.onnx", models.MIB, width=256).read_bytes())
    jobs.prefix.put("broken.onnx", (tmp_path / "m.onnx").read_bytes())
    pairs = [("broken.onnx", "../no key.onnx"), (odd, "out/" + odd)]
    name, first = jobs.submit(pairs, ["-p", "compress_weights"])
    status = jobs.outcome(name)
    assert (status["failedIndexes"], status["completedIndexes"], status["failed"]) == ("0", "1", 1)
    assert odd in (jobs.prefix / "out").names()
    again, second = jobs.submit(pairs, ["-p", "compress_weights"])
    assert (again, first) == (name, "created")
    assert second != "created"


def test_a_job_that_is_evicted_twice_writes_the_same_bytes(jobs, cluster, tmp_path):
    (folder := tmp_path / "in").mkdir()
    shape = decoders.Shape(width=512, inner=1536, heads=8, groups=4, vocabulary=4000, blocks=12)
    decoders.write_decoder(folder, shape)
    (jobs.prefix / "in").upload(folder)
    args = ["-p", "@int4-gptq", "--run-memory", "256MiB", "--max-kl", "100"]

    start = cluster.cpu_seconds_of_pods()
    name, _ = jobs.submit([("in/model.onnx", "calm/model.onnx")], args)
    assert jobs.outcome(name).get("succeeded") == 1
    calm = cluster.cpu_seconds_of_pods() - start

    start = cluster.cpu_seconds_of_pods()
    name, _ = jobs.submit([("in/model.onnx", "evicted/model.onnx")], args)
    for share in (0.3, 0.7):
        wait_for(lambda share=share: cluster.cpu_seconds_of_pods() - start > share * calm)
        jobs.evict()
        assert any(jobs.saved.iterdir())
    assert jobs.outcome(name).get("succeeded") == 1
    ratio = (cluster.cpu_seconds_of_pods() - start) / calm
    print(f"undisturbed, it took {calm:.0f} CPU-s, and with two evictions {ratio:.2f} x that")

    trees = [(jobs.prefix / it).tree() for it in ("calm", "evicted")]
    for tree in trees:
        del tree[".onnxmill-receipt-model.onnx"]
    assert trees[0] == trees[1]
    assert not any(jobs.saved.iterdir())
    assert ratio <= 1.3  # Without a checkpoint, it would be 2.
