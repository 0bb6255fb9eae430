"""The wheel with the programs, as a user gets it who has neither the checkout nor its toolchain."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
import yaml
from onnx import numpy_helper

from tests.bench import models
from tests.support.commands import BUILD, SOURCE, run
from tests.support.service import Service, serve

VERSION = (SOURCE / "VERSION").read_text().strip()
WHEEL = BUILD / f"onnxmill-{VERSION}-py3-none-manylinux_2_28_x86_64.whl"
TOOLCHAIN = SOURCE / ".deps" / "toolchain"
README = (SOURCE / "README.md").read_text()
PRIVATE = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """A Python of its own, because that of the tests is under .deps."""
    folder = tmp_path_factory.mktemp("python")
    recipe = {
        "channels": ["conda-forge", "nodefaults"],
        "dependencies": ["python=3.11", "pip", "libstdcxx"],
    }
    (folder / "environment.yml").write_text(yaml.dump(recipe))
    run(SOURCE / "tools" / "create-environment", folder / "environment.yml", folder / "env")
    run(folder / "env" / "bin" / "pip", "install", WHEEL, f"onnx=={onnx.__version__}")
    return folder / "env"


@pytest.fixture
def work(tmp_path):
    """A folder with the files that the README speaks of."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[1, 3, 16, 16] image) => (float[1, 64] features) {
          filtered = Conv(image, filters)
          active = Relu(filtered)
          pooled = GlobalAveragePool(active)
          flat = Flatten(pooled)
          features = MatMul(flat, head)
        }""")
    for name, shape in {"filters": (64, 3, 3, 3), "head": (64, 64)}.items():
        model.graph.initializer.append(numpy_helper.from_array(models.noise(*shape), name))
    work = tmp_path / "work"
    for export, samples in {"resnet": "photos", "whisper": "clips"}.items():
        (work / export).mkdir(parents=True)
        (work / samples).mkdir()
        onnx.save(model, work / export / "model.onnx")
        for seed in range(8):
            image = np.random.default_rng(seed).random((1, 3, 16, 16), "f")
            np.save(work / samples / f"{seed}.npy", image)
    onnx.save(model, work / "model.onnx")
    return work


def run_the_readme(prefix, work, confinement):
    def inside(program, *arguments):
        return [*confinement, prefix / "bin" / program, *arguments]

    lines = re.findall(r"^(?:\$ )?(onnxmill [a-z].*)", README.replace("\\\n", ""), re.MULTILINE)
    scripts = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    assert len(lines) >= 4
    assert scripts
    options = {"cwd": work, "env": {"PATH": os.defpath + ":/usr/sbin:/sbin"}}
    for line in lines:
        run(*inside(*shlex.split(line, comments=True)), **options)
    # onnx needs a libstdc++, which a bare root lacks.
    preload = f"import ctypes; ctypes.CDLL('{prefix}/lib/libstdc++.so.6')\n"
    for script in scripts:
        run(*inside("python", "-c", preload + script), **options)
    assert (work / "small_fp16.onnx").exists()

    with Service(inside("onnxmill-server", "--listen=127.0.0.1:0")) as server:
        script = (
            f"import onnxmill; print(onnxmill.inspect('model.onnx', server={server.address!r}))"
        )
        assert "parameters: 5824" in run(*inside("python", "-c", script), **options)


def without_the_checkout():
    return [*PRIVATE, "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', SOURCE]


def test_the_readme_runs_without_the_checkout(prefix, work):
    run_the_readme(prefix, work, without_the_checkout())


def test_the_readme_runs_on_a_root_that_has_only_the_oldest_glibc(prefix, work, tmp_path):
    root = tmp_path / "root"
    shutil.copytree(
        TOOLCHAIN / "x86_64-conda-linux-gnu/sysroot/lib64",
        root / "lib64",
        symlinks=True,
        ignore=shutil.ignore_patterns("*.a", "locale"),
    )
    shared = ["/proc", "/dev", str(prefix), str(work)]
    for folder in ["/tmp", *shared]:
        (root / folder[1:]).mkdir(parents=True, exist_ok=True)
    mounts = "".join(f"mount --rbind {it} {root}{it} && " for it in shared)
    bare = [*PRIVATE, "sh", "-c", f'{mounts} exec unshare --root={root} --wd={work} "$@"', "-"]
    python = [*bare, prefix / "bin" / "python"]
    assert (
        run(*python, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.28\n"
    )
    run(*python, "-m", "pip", "install", "--dry-run", "--no-index", shutil.copy(WHEEL, work))
    run_the_readme(prefix, work, bare)


def test_it_is_small_and_asks_for_no_newer_glibc(tmp_path):
    assert WHEEL.stat().st_size < 40e6
    with zipfile.ZipFile(WHEEL) as wheel:
        names = [it for it in wheel.namelist() if re.match("onnxmill/engine/(bin|lib)/", it)]
        files = [wheel.extract(name, tmp_path) for name in names]
    needs = run(TOOLCHAIN / "bin" / "x86_64-conda-linux-gnu-readelf", "--version-info", *files)
    assert 17 <= max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", needs))) <= 28


def test_it_trusts_ssl_cert_file_and_opens_no_path_of_the_build(prefix, work, credentials):
    def traced(*flags, **variables):
        trace = [shutil.which("strace"), "-f", "-e", "trace=%file", "-o", work / "trace"]
        job = [
            "convert",
            "model.onnx",
            "-o",
            "out.onnx",
            "-p",
            "@float16",
            "--verify",
            "--retries=0",
        ]
        done = subprocess.run(
            [*trace, prefix / "bin" / "onnxmill", *job, *flags], cwd=work, env=variables
        )
        assert "model.onnx" in (work / "trace").read_text()
        assert str(SOURCE) not in (work / "trace").read_text()
        return done.returncode

    assert traced("--checksums", "--report=report.json") == 0
    with serve(
        work / "scratch", f"--tls-cert={credentials.cert}", f"--tls-key={credentials.key}"
    ) as server:
        flags = ["--server", server.address, "--tls-server-name=localhost"]
        assert traced(*flags, SSL_CERT_FILE=str(credentials.ca)) == 0
        assert traced(*flags) == 3
        assert traced(*flags, GRPC_NOT_USE_SYSTEM_SSL_ROOTS="1") == 3


def test_the_chart_has_the_projects_version():
    chart = yaml.safe_load((SOURCE / "deploy" / "helm" / "onnxmill" / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION


@pytest.fixture
def git_url(tmp_path):
    """Of the files as they are now, committed or not."""
    git = ["git", f"--git-dir={tmp_path / 'repository'}", f"--work-tree={SOURCE}"]
    run("git", "init", "--bare", tmp_path / "repository")
    run(*git, "add", ".", cwd=SOURCE)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--message=test")
    return f"git+{(tmp_path / 'repository').as_uri()}"


def test_without_micromamba_a_git_url_says_that_it_needs_it(git_url, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    for name in ["bash", "env", "git", "make", "nproc", "realpath"]:
        (tools / name).symlink_to(shutil.which(name))
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", git_url]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PATH": str(tools)}, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "needs micromamba" in done.stdout + done.stderr


@pytest.mark.root
def test_the_readme_runs_after_an_install_from_a_git_url(prefix, git_url, work):
    run(prefix / "bin" / "pip", "uninstall", "--yes", "onnxmill")
    run(prefix / "bin" / "pip", "install", git_url)
    run_the_readme(prefix, work, without_the_checkout())
