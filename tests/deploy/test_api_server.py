"""Installs the chart on a real API server. There is no node, so no pod starts."""

import json
import subprocess

import pytest

from tests.deploy import chart
from tests.deploy.commands import BIN
from tests.support.commands import run
from tests.support.credentials import Credentials
from tests.support.service import Daemon, free_address

EVERYTHING = chart.SECURED | {
    "jobLimits": chart.JOB_LIMITS,
    "image": {"digest": "sha256:" + "0" * 64},
    "strategy": {"type": "Recreate"},
    "serviceAccountName": "default",
    "extraArgs": ["--log-level=warning"],
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
    "extraVolumes": [{"name": "more", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
    "dashboard": {"enabled": True},
    "scratch": {"storageClassName": "fast"},
    "service": {"headless": True, "annotations": {"team": "ml"}},
    "podAnnotations": {"team": "ml"},
    "podSecurityContext": {"runAsUser": 1_000_650_000, "runAsGroup": None, "fsGroup": None},
    "imagePullSecrets": [{"name": "registry"}],
    "tolerations": [{"key": "batch", "operator": "Exists"}],
    "networkPolicy": {"egress": [{"ports": [{"port": 53, "protocol": "UDP"}]}]},
    "autoscaling": {
        "behavior": {"scaleDown": {"stabilizationWindowSeconds": 900}},
        "extraMetrics": [
            {
                "type": "Pods",
                "pods": {
                    "metric": {"name": "onnxmill_queue_depth"},
                    "target": {"type": "AverageValue", "averageValue": "2"},
                },
            }
        ],
    },
}


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    keys = Credentials(folder / "keys")
    (folder / "users").write_text(f"{keys.token},admin,admin,system:masters\n")
    store, peer, port = f"http://{free_address()}", free_address(), free_address().split(":")[1]
    etcd = [
        BIN / "etcd",
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls=http://{peer}",
    ]
    api_server = [
        BIN / "kube-apiserver",
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={keys.cert}",
        f"--tls-private-key-file={keys.key}",
        f"--token-auth-file={folder / 'users'}",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=test",
        f"--service-account-key-file={keys.key}",
        f"--service-account-signing-key-file={keys.key}",
    ]
    config = f"--kubeconfig={folder / 'config'}"
    for setting in [
        ["set-cluster", "test", f"--server=https://localhost:{port}"],
        ["set-cluster", "test", f"--certificate-authority={keys.ca}"],
        ["set-credentials", "admin", f"--token={keys.token}"],
        ["set-context", "test", "--cluster=test", "--user=admin"],
        ["use-context", "test"],
    ]:
        run(BIN / "kubectl", config, "config", *setting)

    with Daemon(etcd), Daemon(api_server) as server:
        probe = [BIN / "kubectl", config, "get", "--raw=/readyz"]
        server.wait_until(lambda: subprocess.run(probe, capture_output=True).returncode == 0)
        yield config


@pytest.mark.parametrize(("namespace", "values"), [("defaults", {}), ("everything", EVERYTHING)])
def test_the_chart_installs_under_the_restricted_standard(kubeconfig, namespace, values):
    scope = [kubeconfig, f"--namespace={namespace}"]
    kubectl = [BIN / "kubectl", *scope]
    run(*kubectl, "create", "namespace", namespace)
    run(*kubectl, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    run(*kubectl, "create", "serviceaccount", "default")

    release = [BIN / "helm", *scope, "upgrade", "--install", "onnxmill", chart.CHART, "--values=-"]
    assert "Workers in each pod: 1" in run(*release, input=json.dumps(values))
    client = [*kubectl, "get", "secret/onnxmill-client", "--output=jsonpath={.data}"]
    first = run(*client)
    assert "REVISION: 2" in run(*release, input=json.dumps(values | {"drainSeconds": 60}))
    assert run(*client) == first
    kinds = "deployment,service,horizontalpodautoscaler,poddisruptionbudget,networkpolicy"
    objects = json.loads(run(*kubectl, "get", kinds, "--output=json"))["items"]
    assert [each["kind"].lower() for each in objects] == kinds.split(",")

    # The standard is enforced on pods, and no controller runs here to make one.
    pod = objects[0]["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"]["name"] = "replica"
    create = [*kubectl, "create", "--filename=-"]
    assert "created" in run(*create, input=json.dumps(pod))

    del pod["spec"]["containers"][0]["securityContext"]["capabilities"]
    refused = subprocess.run(create, input=json.dumps(pod), capture_output=True, text=True)
    assert 'violates PodSecurity "restricted' in refused.stderr


def test_a_job_and_its_pod_meet_the_restricted_standard(kubeconfig):
    kubectl = [BIN / "kubectl", kubeconfig, "--namespace=jobs"]
    run(*kubectl, "create", "namespace", "jobs")
    run(*kubectl, "label", "namespace", "jobs", "pod-security.kubernetes.io/warn=restricted")
    models = [{"input": "s3://a/in", "output": f"s3://a/{it}", "key": it * 64} for it in "01"]
    values = {"models": models, "queueName": "batch", "checkpoint": {"claimName": "saved"}}
    values |= {
        "args": ["--max-kl", 0.1, "--seed", 12_345_678],
        "scratch": {"storageClassName": "fast"},
    }
    render = [BIN / "helm", "template", chart.JOB_CHART, "--namespace=jobs", "--values=-"]
    apply = [*kubectl, "apply", "--warnings-as-errors", "--filename=-", "--output=json"]
    text = run(*render, input=json.dumps(values))
    job, again = (json.loads(run(*apply, input=text)) for _ in range(2))
    assert job["metadata"]["uid"] == again["metadata"]["uid"]
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "batch"
    assert job["spec"]["template"]["spec"]["containers"][0]["args"][-3:] == [
        "0.1",
        "--seed",
        "12345678",
    ]
    single = run(*render, input=json.dumps({"models": models[1:]}))
    assert json.loads(run(*apply, input=single))["metadata"]["name"] == "onnxmill-" + "1" * 32
