"""The installed tree, and the tarball."""

import json
import re
import shutil

import pytest

from tests.deploy.commands import CHAIN, assert_same_files
from tests.support.commands import BUILD, SOURCE, run
from tests.support.service import Service

PROGRAMS = ["onnxmill", "onnxmill-server", "onnxmill-worker"]
TOOLCHAIN = SOURCE / ".deps" / "toolchain"
READELF = TOOLCHAIN / "bin" / "x86_64-conda-linux-gnu-readelf"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """Installed in one place, and moved to another."""
    folder = tmp_path_factory.mktemp("install")
    run("make", "-C", SOURCE, "install", f"PREFIX={folder / 'first place'}")
    return (folder / "first place").rename(folder / "moved")


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_loads_nothing_from_outside_the_tree_but_glibc(tree, program):
    paths = re.findall(r"=> (\S+)", run("ldd", tree / "bin" / program))
    outside = [path for path in paths if not path.startswith(str(tree))]
    assert len(outside) < len(paths)
    glibc = r"(/usr)?/lib.*/lib(c|dl|m|pthread|resolv|rt)\.so\.\d"
    assert [path for path in outside if not re.fullmatch(glibc, path)] == []
    assert str(SOURCE) not in run(READELF, "--dynamic", tree / "bin" / program)


@pytest.mark.parametrize(
    ("package", "words"),
    [("libgrpc", "Apache License"), ("onnxruntime", "MIT License"), ("cli11", "Cincinnati")],
)
def test_the_licence_of_what_is_bundled_goes_with_it(tree, package, words):
    files = (tree / "share" / "onnxmill" / "licenses").glob(f"{package}*/**/*")
    assert any(words in file.read_text() for file in files if file.is_file())


def test_the_example_builds_against_the_tree_and_converts(tree, model, expected, tmp_path):
    example = shutil.copytree(SOURCE / "examples" / "cpp", tmp_path / "example")
    cmake, build = TOOLCHAIN / "bin" / "cmake", tmp_path / "build"
    compiler = f"-DCMAKE_CXX_COMPILER={TOOLCHAIN / 'bin' / 'g++'}"
    run(cmake, "-S", example, "-B", build, f"-DCMAKE_PREFIX_PATH={tree};{TOOLCHAIN}", compiler)
    run(cmake, "--build", build)

    output = tmp_path / "out"
    output.mkdir()
    flags = ["--listen=127.0.0.1:0", f"--scratch-dir={tmp_path}"]
    with Service([tree / "bin" / "onnxmill-server", *flags]) as server:
        run(build / "halve", server.address, model, output / "model.onnx")
    assert_same_files(output, expected)


def test_the_headers_are_those_that_the_client_needs(tree):
    folder = tree / "include" / "onnxmill"
    flags = ["-std=c++20", "-MM", "-I.", f"-isystem{TOOLCHAIN / 'include'}"]
    needed = run("env", "-C", folder, TOOLCHAIN / "bin" / "g++", *flags, "-xc++", "client/client.h")
    installed = {str(path.relative_to(folder)) for path in folder.rglob("*.h")}
    assert installed - set(needed.split()) == {"onnxmill/v1/service.grpc.pb.h"}


@pytest.mark.root
def test_the_tarball_converts_on_a_bare_debian_root(debian, model, expected, tmp_path):
    run("make", "-C", SOURCE, "package")
    version = json.loads(run(BUILD / "bin" / "onnxmill", "passes", "--json"))["version"]
    name = f"onnxmill-{version}-linux-x86_64"
    root = tmp_path / "root"
    run("cp", "--archive", debian, root)
    run("tar", "--extract", "--file", BUILD / f"{name}.tar.gz", "--directory", root / "opt")
    assert sorted(file.name for file in (root / "opt" / name / "bin").iterdir()) == PROGRAMS
    shutil.copytree(model.parent, root / "in")
    (root / "out").mkdir()

    inside = ["unshare", "--mount", f"--root={root}", "--mount-proc", "env", "--ignore-environment"]
    job = ["convert", f"/in/{model.name}", "-o", "/out/model.onnx", "--passes", CHAIN, "--verify"]
    run(*inside, f"/opt/{name}/bin/onnxmill", *job)
    assert_same_files(root / "out", expected)

    shutil.rmtree(root / "out")
    (root / "out").mkdir()
    with Service([*inside, f"/opt/{name}/bin/onnxmill-server", "--listen=127.0.0.1:0"]) as server:
        run(*inside, f"/opt/{name}/bin/onnxmill", *job, "--server", server.address)
    assert_same_files(root / "out", expected)
