"""Renders the chart, and turns its pod into a command line."""

import json

import yaml

from tests.deploy.commands import BIN
from tests.support.commands import SOURCE, run

CHART = SOURCE / "deploy" / "helm" / "onnxmill"
JOB_CHART = CHART.with_name("onnxmill-job")
SECURED = {
    "tls": {"secretName": "certificate", "clientCaSecretName": "authority"},
    "tokens": {"secretName": "tokens"},
}
JOB_LIMITS = {
    "maxUpload": "3GiB",
    "maxOutput": 5_000_000_000,
    "maxFiles": 7,
    "maxGraphBytes": "64MB",
    "maxNodes": 2_000_000,
    "maxPasses": 9,
    "jobTimeout": "10m",
    "stallTimeout": 90,
    "minTransferRate": "1KiB",
}


def render(values: dict) -> dict:
    """The objects, by kind; of two with the same kind, the one whose name comes first."""
    text = run(BIN / "helm", "template", "onnxmill", CHART, "--values=-", input=json.dumps(values))
    objects = sorted(yaml.safe_load_all(text), key=lambda each: each["metadata"]["name"])
    return {each["kind"]: each for each in reversed(objects)}


def pod_of(values: dict) -> dict:
    return render(values)["Deployment"]["spec"]["template"]["spec"]


def flags_of(pod: dict) -> dict[str, str]:
    return dict(flag.partition("=")[::2] for flag in pod["containers"][0]["args"])


def loopback_arguments(pod: dict) -> list[str]:
    """The server's arguments, with each address changed to a free port on loopback."""
    return [
        f"{flag.partition('=')[0]}=127.0.0.1:0" if "listen=" in flag else flag
        for flag in pod["containers"][0]["args"]
    ]


def mounts_of(pod: dict, scratch, secrets) -> dict:
    """The folder for each of the container's mount points. `secrets` has every secret's files."""
    folders = {each["name"]: secrets if "secret" in each else scratch for each in pod["volumes"]}
    mounts = pod["containers"][0]["volumeMounts"]
    return {mount["mountPath"]: folders[mount["name"]] for mount in mounts}
