"""What the chart renders, and that the real server runs on it."""

import json
import random
import subprocess

import grpc
import pytest
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.deploy import chart
from tests.deploy.commands import BIN, assert_same_files, convert
from tests.support.commands import CLI, SOURCE, run
from tests.support.service import SERVER, Service

MIB = 1 << 20
UNITS = {"M": 10**6, "G": 10**9, "Mi": MIB, "Gi": 1 << 30, "Ti": 1 << 40}


def mib(text: str) -> int:
    return int(text.removesuffix("B").removesuffix("Mi"))


def test_lint_is_clean():
    assert "0 chart(s) failed" in run(BIN / "helm", "lint", "--strict", chart.CHART)


def test_the_chart_names_the_release_that_it_ships_with():
    version = yaml.safe_load((chart.CHART / "Chart.yaml").read_text())["appVersion"]
    assert version in run(CLI, "--version").split()


@pytest.mark.parametrize("seed", range(20))
def test_derived_figures_fill_the_pod_and_never_pass_it(seed):
    draw = random.Random(seed)
    cpus, threads, queue = draw.randint(1, 64) / 8, draw.randint(1, 4), draw.randint(0, 64)
    memory, memory_unit = draw.choice([(3500, "M"), (4096, "Mi"), (7.5, "Gi"), (12, "G")])
    disk, disk_unit = draw.choice([(700, "M"), (1.5, "Gi"), (200, "G"), (2, "Ti")])
    drain = draw.choice([1, 600, 2_000_000])
    pod = chart.pod_of(
        {
            "resources": {
                "requests": {"cpu": draw.choice([cpus, str(cpus), f"{cpus * 1000:.0f}m"])},
                "limits": {"memory": f"{memory}{memory_unit}"},
            },
            "threadsPerJob": threads,
            "maxQueue": queue,
            "scratch": {"size": f"{disk}{disk_unit}"},
            "drainSeconds": drain,
        }
    )
    flags, container = chart.flags_of(pod), pod["containers"][0]

    workers = int(flags["--workers"])
    assert workers == max(1, cpus // threads)
    assert (flags["--threads"], flags["--max-queue"]) == (str(threads), str(queue))
    quick, slow = mib(flags["--quick-worker-memory"]), int(flags["--max-slow-transfers"])
    left = memory * UNITS[memory_unit] / MIB - 64 - 10 * (workers + queue + 1) - quick - 4 * slow
    assert (quick, slow) == (256, 32)
    assert 0 <= max(0.8 * left / workers, 256) - mib(flags["--worker-memory"]) <= 2

    disk_mib = disk * UNITS[disk_unit] / MIB
    assert 0.89 * disk_mib < mib(flags["--scratch-budget"]) <= 0.9 * disk_mib
    assert pod["volumes"][0]["emptyDir"]["sizeLimit"] == f"{disk}{disk_unit}"
    assert mib(container["resources"]["requests"]["ephemeral-storage"]) > disk_mib
    assert mib(container["resources"]["limits"]["ephemeral-storage"]) > disk_mib

    assert flags["--drain-timeout"] == f"{drain}s"
    sleep = container["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pod["terminationGracePeriodSeconds"] > sleep + drain


def test_the_defaults_fit_a_small_disk_and_the_example_takes_a_volume():
    example = yaml.safe_load((SOURCE / "deploy" / "large-models.yaml").read_text())
    for values, most_mib in [({}, 10 * 1024), (example, 256)]:
        resources = chart.pod_of(values)["containers"][0]["resources"]
        assert mib(resources["requests"]["ephemeral-storage"]) <= most_mib
    assert "ephemeral" in chart.pod_of(example)["volumes"][0]


def test_a_pod_that_only_fits_its_workers_goes_without_the_rest():
    flags = chart.flags_of(chart.pod_of({"resources": {"limits": {"memory": "490Mi"}}}))
    assert (flags["--worker-memory"], flags["--quick-worker-memory"]) == ("256MiB", "0MiB")


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"resources": {"limits": {"memory": "400Mi"}}}, "Raise it to 490Mi"),
        ({"resources": {"limits": {"memory": "4GB"}}}, "memory"),
        ({"resources": {"limits": {"memory": None}}}, "memory"),
        ({"resources": {"limits": {"ephemeral-storage": "1Gi"}}}, "ephemeral-storage"),
        ({"scratch": {"size": "1Mi"}}, "at least 64Mi"),
        ({"workers": 3}, "workers"),
        ({"quickWorkerMemory": None}, "quickWorkerMemory"),
        ({"jobLimits": {"workerMemory": "1GiB"}}, "workerMemory"),
        ({"jobLimits": {"jobTimeout": "soon"}}, "jobTimeout"),
        ({"podSecurityContext": {"runAsUser": 0}}, "runAsUser"),
        ({"image": {"digest": "latest"}}, "digest"),
        ({"insecure": True, "tls": {"clientCaSecretName": "authority"}}, "Set tls.secretName"),
        ({"autoscaling": {"minReplicas": 11}}, "maxReplicas"),
        ({"service": {"headless": True, "type": "NodePort"}}, "needs service.type ClusterIP"),
    ],
)
def test_values_that_cannot_work_are_refused(values, complaint):
    command = [BIN / "helm", "template", chart.CHART, "--values=-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    assert done.returncode != 0
    assert complaint in done.stderr


def test_every_object_selects_the_pods_whatever_labels_they_are_given():
    labels = {"team": "ml", "app.kubernetes.io/name": "other"}
    objects = chart.render({"serviceMonitor": {"enabled": True}, "podLabels": labels})
    pod_labels = objects["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert pod_labels["team"] == "ml"
    for selector in [
        objects["Service"]["spec"]["selector"],
        objects["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"],
        objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"],
        objects["ServiceMonitor"]["spec"]["selector"]["matchLabels"],
    ]:
        assert selector
        assert selector.items() <= pod_labels.items()


def test_the_autoscaler_alone_sets_the_number_of_replicas():
    assert "replicas" not in chart.render({})["Deployment"]["spec"]
    fixed = chart.render({"autoscaling": {"enabled": False}, "replicaCount": 3})
    assert fixed["Deployment"]["spec"]["replicas"] == 3
    assert "HorizontalPodAutoscaler" not in fixed


def test_an_empty_list_of_peers_admits_nobody():
    policy = chart.render({"networkPolicy": {"scrapers": []}})["NetworkPolicy"]["spec"]
    assert [it["ports"] for it in policy["ingress"]] == [[{"port": "grpc"}]]


@pytest.mark.parametrize(
    ("values", "guards"),
    [
        ({}, {"--tls-cert", "--token-file"}),
        ({"tls": {"secretName": "own"}}, {"--tls-cert", "--token-file"}),
        ({"tokens": {"secretName": "own"}}, {"--tls-cert", "--token-file"}),
        ({"tls": {"clientCaSecretName": "own"}}, {"--tls-cert", "--tls-client-ca"}),
        ({"tokens": {"allowPlaintext": True}}, {"--token-file"}),
        ({"insecure": True}, {"--insecure"}),
    ],
)
def test_only_the_word_insecure_opens_the_service(values, guards):
    flags = chart.flags_of(chart.pod_of(values))
    assert flags.keys() & {"--tls-cert", "--tls-client-ca", "--token-file", "--insecure"} == guards
    assert flags["--require-sandbox"] == "true"


def test_the_server_runs_on_the_pods_arguments_and_passes_its_probes(
    model, expected, credentials, tmp_path
):
    pod = chart.pod_of(chart.SECURED | {"jobLimits": chart.JOB_LIMITS})
    arguments = chart.loopback_arguments(pod)
    for mount, folder in chart.mounts_of(pod, tmp_path / "scratch", credentials.ca.parent).items():
        arguments = [argument.replace(f"={mount}", f"={folder}") for argument in arguments]

    with Service([SERVER, *arguments]) as server:
        flags = ["--server", server.address, *credentials.client_flags()]
        assert_same_files(convert(model, tmp_path / "out", *flags), expected)
        limits = json.loads(run(CLI, "passes", "--json", *flags))["limits"]
        assert {7, 9, 64 * 10**6, 2_000_000, 3 << 30, 5_000_000_000} <= {
            int(limit) for limit in limits.values()
        }

        with grpc.insecure_channel(server.start["health_address"]) as channel:
            for name in ["startupProbe", "livenessProbe", "readinessProbe"]:
                probe = pod["containers"][0][name]["grpc"]
                assert chart.flags_of(pod)["--health-listen"].endswith(f":{probe['port']}")
                request = health_pb2.HealthCheckRequest(service=probe.get("service", ""))
                answer = health_pb2_grpc.HealthStub(channel).Check(request)
                assert answer.status == health_pb2.HealthCheckResponse.SERVING
