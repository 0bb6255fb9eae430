"""Images for the cluster, which reaches no registry: the installed programs on BusyBox."""

import hashlib
import io
import json
import re
import shutil
import tarfile
from pathlib import Path

from tests.deploy.node_settings import PACKAGES, PAUSE
from tests.support.commands import BUILD, SOURCE, run

NAME = "docker.io/library/onnxmill"
VERSION = (SOURCE / "VERSION").read_text().strip()
GLIBC = ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libresolv.so.2"]


def layer_of(root: Path) -> bytes:
    cmake = SOURCE / ".deps/toolchain/bin/cmake"
    run(
        cmake,
        "--install",
        BUILD,
        "--strip",
        "--component=runtime",
        "--prefix",
        root / "opt/onnxmill",
    )
    for folder in ["bin", "lib64", "lib/x86_64-linux-gnu", "scratch", "tmp"]:
        (root / folder).mkdir(parents=True)
    (root / "etc/ssl/certs").mkdir(parents=True)
    shutil.copy(
        SOURCE / ".deps/toolchain/ssl/cacert.pem", root / "etc/ssl/certs/ca-certificates.crt"
    )
    busybox = shutil.copy(PACKAGES / "bin/busybox", root / "bin")
    for name in set(run(busybox, "--list").split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    for path in ["lib64/ld-linux-x86-64.so.2", *(f"lib/x86_64-linux-gnu/{it}" for it in GLIBC)]:
        shutil.copy(f"/{path}", root / path)
    run("chmod", "-R", "a+rX", root)
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.add(root, ".")
    return layer.getvalue()


def write_images(folder: Path) -> Path:
    """An archive for containerd. The tag "open" stands for a release that served anyone."""
    last_stage = (SOURCE / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    variables = re.findall(r"\b(?:PATH|ONNXMILL_\w+)=\S+", last_stage)
    server = {"Entrypoint": ["onnxmill-server"], "User": "65532:65532", "Env": variables}
    configs = {
        f"{NAME}:{VERSION}": server,
        f"{NAME}:open": server | {"Env": [*variables, "ONNXMILL_INSECURE=true"]},
        PAUSE: {"Entrypoint": ["/bin/sleep", "365d"], "User": "65532"},
    }
    files, manifest = {"layer.tar": layer_of(folder / "root")}, []
    layers = {
        "type": "layers",
        "diff_ids": ["sha256:" + hashlib.sha256(files["layer.tar"]).hexdigest()],
    }
    for index, (name, config) in enumerate(configs.items()):
        whole = {"os": "linux", "architecture": "amd64", "rootfs": layers, "config": config}
        files[f"{index}.json"] = json.dumps(whole).encode()
        manifest.append({"RepoTags": [name], "Config": f"{index}.json", "Layers": ["layer.tar"]})
    files["manifest.json"] = json.dumps(manifest).encode()
    with tarfile.open(path := folder / "images.tar", "w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path
