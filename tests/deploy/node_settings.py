"""The files and the commands of a cluster of one node."""

import json
import secrets
import shlex
from pathlib import Path

import trustme

from tests.deploy.commands import BIN
from tests.support.commands import SOURCE

PACKAGES = SOURCE / ".deps" / "node"
ADDRESS, SERVICES, PODS = "10.200.0.1", "10.96.0.0/24", "10.244.0.0/24"
PAUSE = "localhost/pause:1"


def write_json(path: Path, content: object) -> Path:
    path.write_text(json.dumps(content))
    return path


def write_access(folder: Path) -> None:
    authority, token = trustme.CA(), secrets.token_hex()
    authority.cert_pem.write_to_path(folder / "ca.crt")
    pair = authority.issue_cert(ADDRESS, "10.96.0.1")
    pair.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    pair.private_key_pem.write_to_path(folder / "tls.key")
    (folder / "users").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {"server": f"https://{ADDRESS}:6443", "certificate-authority": f"{folder}/ca.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    write_json(folder / "kubeconfig", config).chmod(0o600)


def write_iptables(folder: Path) -> None:
    """Its libraries are not where it looks for them."""
    folder.mkdir()
    libraries = PACKAGES / "usr/lib/x86_64-linux-gnu"
    setting = f"LD_LIBRARY_PATH={libraries} XTABLES_LIBDIR={libraries}/xtables"
    for name in [f"ip{v}tables{it}" for v in ("", "6") for it in ("", "-save", "-restore")]:
        program = f"{PACKAGES}/usr/sbin/xtables-nft-multi {name}"
        (folder / name).write_text(f'#!/bin/sh\n{setting} exec {program} "$@"\n')
        (folder / name).chmod(0o755)


def containerd(folder: Path) -> list[str]:
    (networks := folder / "networks").mkdir()
    bridge = {"type": "bridge", "isDefaultGateway": True, "hairpinMode": True}
    bridge["ipam"] = {"type": "host-local", "subnet": PODS}
    write_json(
        networks / "pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
    )
    (config := folder / "containerd.toml").write_text(f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE}"
        disable_apparmor = true
        restrict_oom_score_adj = true  # Lowering a score takes a capability that we may lack.
        cni = {{bin_dir = "{PACKAGES}/usr/lib/cni", conf_dir = "{networks}"}}
    """)
    return ["containerd", f"--config={config}"]


def kubelet(folder: Path, reserved_millicpus: int) -> list[str]:
    signals = ["memory.available", "nodefs.available", "imagefs.available"]
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": ADDRESS,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "evictionHard": dict.fromkeys(signals, "0%"),
        "failCgroupV1": False,
        "failSwapOn": False,
        "featureGates": {"KubeletInUserNamespace": True},
        "imageGCHighThresholdPercent": 100,
        "kubeReserved": {"cpu": f"{reserved_millicpus}m"},
        "maxOpenFiles": 20_000,
        "oomScoreAdj": 0,
        "resolvConf": "",
        "volumePluginDir": f"{folder}/plugins",
    }
    return [
        "kubelet",
        f"--config={write_json(folder / 'kubelet.json', config)}",
        f"--node-ip={ADDRESS}",
    ]


def write_daemons(folder: Path, reserved_millicpus: int) -> None:
    """One on each line: the name of its log, and its command."""
    write_access(folder)
    write_iptables(folder / "bin")
    access, key = f"--kubeconfig={folder}/kubeconfig", folder / "tls.key"
    alone = [access, "--leader-elect=false", "--secure-port=0"]
    (zones := folder / "Corefile").write_text(f"""
        .:53 {{
            bind {ADDRESS}
            kubernetes cluster.local {{
                kubeconfig {folder}/kubeconfig test
            }}
        }}
    """)
    daemons = [
        ["etcd", f"--data-dir={folder}/etcd"],
        [
            "kube-apiserver",
            "--etcd-servers=http://localhost:2379",
            f"--bind-address={ADDRESS}",
            f"--advertise-address={ADDRESS}",
            f"--tls-cert-file={folder}/tls.crt",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={folder}/users",
            "--authorization-mode=RBAC",
            f"--service-cluster-ip-range={SERVICES}",
            "--service-account-issuer=test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--kubelet-preferred-address-types=InternalIP",
        ],
        [
            "kube-controller-manager",
            *alone,
            f"--root-ca-file={folder}/ca.crt",
            f"--service-account-private-key-file={key}",
            f"--flex-volume-plugin-dir={folder}/plugins",
        ],
        ["kube-scheduler", *alone],
        containerd(folder),
        [*kubelet(folder, reserved_millicpus), access],
        [
            "kube-proxy",
            access,
            f"--cluster-cidr={PODS}",
            "--oom-score-adj=0",
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        ],
        ["coredns", f"-conf={zones}"],
    ]
    (folder / "daemons").write_text("".join(f"{it[0]} {shlex.join(it)}\n" for it in daemons))


def environment_of(folder: Path) -> dict[str, str]:
    """Nothing of the caller's, so no credentials and no proxy."""
    programs = [folder / "bin", BIN, PACKAGES / "usr/bin", PACKAGES / "usr/sbin"]
    return {
        "PATH": ":".join([*map(str, programs), "/usr/sbin", "/usr/bin", "/sbin", "/bin"]),
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "KUBECONFIG": str(folder / "kubeconfig"),
        "NODE_ADDRESS": ADDRESS,
        "SERVICE_RANGE": SERVICES,
    }
