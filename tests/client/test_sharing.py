"""Folders, pipes and caches that a job shares with others, from the CLI and from Python."""

import contextlib
import errno
import os
import re
import shutil
import struct
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxmill
from onnxmill._locks import sole_committer
from onnxmill._staging import staging_folder
from tests.bench import models
from tests.client.python.expectations import contents, fails_with
from tests.support.commands import CLI, SOURCE, run
from tests.support.service import serve, wait_until

# Takes the CLI's arguments, as far as these tests give them.
PYTHON_CLIENT = f"""
import sys
sys.path.insert(0, {str(SOURCE / "client/python")!r})
import onnxmill
address, source, _, target, *split = sys.argv[1:]
try:
    size = int(split[1]) if split else None
    onnxmill.Client(address).convert(source, target, max_data_file_bytes=size)
except onnxmill.Error as error:
    sys.exit(error.message)
"""
SPLIT = ["--max-data-file", "1024"]


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("scratch"), "--workers=2") as server:
        yield {
            "cli": [CLI, "convert"],
            "python": [sys.executable, "-c", PYTHON_CLIENT, server.address],
        }


@pytest.fixture(params=["cli", "python"])
def convert(request, clients):
    def call(source, target, *flags, before=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.run(
            [*before, *clients[request.param], source, "-o", target, *flags], **options
        )

    return call


def save(path, value=1, weights=2, external=False):
    """Every weight is full of `value`, and the graph's name says which."""
    rows = [helper.make_tensor_value_info(f"h{i}", 1, [256]) for i in (0, weights)]
    nodes = [helper.make_node("Add", [f"h{i}", f"w{i}"], [f"h{i + 1}"]) for i in range(weights)]
    tensors = [numpy_helper.from_array(np.full(256, value, "f"), f"w{i}") for i in range(weights)]
    graph = helper.make_graph(nodes, str(value), rows[:1], rows[1:], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")
    return path


def is_one_jobs(model):
    values = {numpy_helper.to_array(it)[0] for it in model.graph.initializer}
    return values == {int(model.graph.name)}


@contextlib.contextmanager
def mounted(folder, place, *flags):
    if not shutil.which("bindfs") or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs bindfs and FUSE")
    place.mkdir()
    run("bindfs", "--enable-lock-forwarding", "--multithreaded", *flags, folder, place)
    try:
        yield place
    finally:
        run("fusermount", "-uz", place)


@pytest.fixture
def shared(tmp_path):
    (tmp_path / "shared").mkdir()
    return tmp_path / "shared"


@pytest.fixture
def two_mounts(tmp_path, shared):
    with mounted(shared, tmp_path / "a") as a, mounted(shared, tmp_path / "b") as b:
        yield a, b


def waits_for_the_lock(convert, source, holder, target):
    job = threading.Thread(target=convert, args=(source, target))
    with sole_committer(holder):
        job.start()
        # The kernel lists a waiter with an arrow. FUSE's daemon is the one that waits there.
        waiter = re.compile(rf"->.*:{(holder / '.onnxmill-commit').stat().st_ino} ")
        wait_until(lambda: not job.is_alive() or waiter.search(Path("/proc/locks").read_text()))
        has_waited = job.is_alive() and not target.exists()
    job.join()
    return has_waited


def test_commits_exclude_each_other(convert, tmp_path, shared):
    source = save(tmp_path / "m", external=True)
    assert waits_for_the_lock(convert, source, shared, shared / "out")
    assert sorted(contents(shared)) == ["out", "out.data"]


def test_commits_exclude_each_other_across_mounts(convert, tmp_path, shared, two_mounts):
    source = save(tmp_path / "m", external=True)
    assert waits_for_the_lock(convert, source, two_mounts[0], two_mounts[1] / "out")
    assert is_one_jobs(onnx.load(shared / "out"))


def failing(*numbers):
    """What goes before a command. See failing_call.py."""
    return [sys.executable, Path(__file__).with_name("failing_call.py"), *map(str, numbers)]


def test_a_lock_that_fails_is_an_error(convert, tmp_path, shared):
    without_flock = failing(73, -1, errno.ENOLCK)
    done = convert(save(tmp_path / "m", external=True), shared / "out", before=without_flock)
    assert b"needs a file system with locks" in done.stderr
    assert not list(shared.glob("out*"))
    assert convert(save(tmp_path / "one"), shared / "out", before=without_flock).returncode == 0


def test_a_job_runs_where_seccomp_names_no_actions_as_in_gvisor(tmp_path):
    command = [CLI, "convert", save(tmp_path / "m"), "-o", tmp_path / "out"]
    assert subprocess.run([*failing(317, 2, errno.EINVAL), *command]).returncode == 0


@pytest.mark.parametrize("flags", [[], SPLIT])
def test_the_data_of_a_renamed_model_is_not_overwritten(convert, tmp_path, shared, flags):
    first, second = (save(tmp_path / str(i), i, external=True) for i in (1, 2))
    (shared / "notes.txt").write_text("no model")
    os.mkfifo(shared / "pipe")
    (shared / "latest").symlink_to("out")
    for source in (second, first):
        assert convert(source, shared / "out", *flags).returncode == 0
    (shared / "out").rename(shared / "kept.bak")
    if flags:  # Then only a name that is not known before the job is in the way.
        model = onnx.load(shared / "kept.bak", load_external_data=False)
        model.graph.initializer[0].CopyFrom(onnx.load(first).graph.initializer[0])
        (shared / "kept.bak").write_bytes(model.SerializeToString())
    done = convert(second, shared / "out", *flags)
    assert (done.returncode, b"kept.bak" in done.stderr) == (1, True)
    assert is_one_jobs(onnx.load(shared / "kept.bak"))
    assert not (shared / "out").exists()


def test_a_replaced_file_keeps_its_acl_and_gains_none(convert, tmp_path, shared):
    # Only the owner and one more user may read.
    entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *it) for it in entries)
    name, source = "system.posix_acl_access", save(tmp_path / "m")
    with_acl, without = save(shared / "a"), save(shared / "b")
    try:
        os.setxattr(with_acl, name, acl)
    except OSError:
        pytest.skip("needs a file system with ACLs")
    assert convert(source, with_acl).returncode == 0
    assert os.getxattr(with_acl, name) == acl
    os.setxattr(shared, "system.posix_acl_default", acl)
    assert convert(source, without).returncode == 0
    assert name not in os.listxattr(without)


def test_racing_jobs_leave_one_jobs_output(clients, tmp_path, shared):
    sources = [save(tmp_path / str(i), i, weights=200, external=True) for i in range(4)]
    for _ in range(3):
        jobs = [
            subprocess.Popen([*client, source, "-o", shared / "out", *SPLIT])
            for client, source in zip([*clients.values()] * 2, sources, strict=True)
        ]
        assert [job.wait() for job in jobs] == [0] * 4
        assert is_one_jobs(onnx.load(shared / "out"))
        assert len(contents(shared)) == 201


def test_a_live_staging_folder_survives_a_job_on_another_mount(convert, tmp_path, two_mounts):
    with staging_folder(two_mounts[0] / "slow") as folder:
        (folder / "0").write_bytes(b"half")
        assert convert(save(tmp_path / "m"), two_mounts[1] / "out").returncode == 0
        assert (tmp_path / "shared" / folder.name / "0").exists()


def test_a_starting_replica_leaves_a_job_on_another_mount(tmp_path, shared, two_mounts):
    source, seen = save(tmp_path / "m"), []

    def start_another(_):
        if not seen:
            with serve(two_mounts[1]):
                seen.append(contents(shared))

    with serve(two_mounts[0]) as first:
        client = onnxmill.Client(first.address, retries=0)
        client.convert(
            models.external(source, 16 * models.MIB), tmp_path / "out", on_progress=start_another
        )
    assert len(seen[0]) == 1


def test_a_mount_without_renames_is_refused_before_the_work(convert, tmp_path, shared):
    with mounted(shared, tmp_path / "bucket", "--rename-deny") as bucket:
        done = convert(save(tmp_path / "m"), bucket / "out")
    assert done.returncode == 1
    assert b"to a local folder" in done.stderr


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_stdout_gets_the_model_and_nothing_else(convert, tmp_path, shared, name):
    source = save(tmp_path / "m", external=True)
    assert is_one_jobs(onnx.load_from_string(convert(source, name, cwd=shared).stdout))
    with (tmp_path / "redirected").open("wb") as file:
        assert convert(source, name, cwd=shared, stdout=file).returncode == 0
    assert is_one_jobs(onnx.load(tmp_path / "redirected", format="protobuf"))
    assert not contents(shared)


def test_stdin_gives_a_model_of_one_file(convert, tmp_path, shared):
    options = {"env": os.environ | {"TMPDIR": str(shared)}}
    model = save(tmp_path / "m").read_bytes()
    assert convert("-", "-", input=model, **options).stdout == model
    model = save(tmp_path / "e", external=True).read_bytes()
    assert b"Save both files" in convert("-", "-", input=model, **options).stderr
    assert not contents(shared)


def test_a_pipe_is_written_to_and_stays(convert, tmp_path):
    source, pipe = save(tmp_path / "m"), tmp_path / "pipe"
    os.mkfifo(pipe)
    with subprocess.Popen(["cat", pipe], stdout=subprocess.PIPE) as reader:
        assert convert(source, pipe).returncode == 0
        assert reader.stdout.read() == source.read_bytes()
    assert pipe.is_fifo()
    assert b"takes one file" in convert(source, pipe, *SPLIT).stderr


def test_a_full_stdout_is_an_error(convert, tmp_path):
    with Path("/dev/full").open("wb") as full:
        assert convert(save(tmp_path / "m"), "-", stdout=full).returncode == 1
        for command in (["inspect", tmp_path / "m", "--json"], ["passes", "--json"], ["--help"]):
            assert subprocess.run([CLI, *command], stdout=full).returncode == 1


def test_a_replaced_file_passes_on_its_mode_and_owner(convert, tmp_path):
    target = save(tmp_path / "out")
    owner = (1234, 5678) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    os.chown(target, *owner)
    target.chmod(0o600)
    assert convert(save(tmp_path / "m", external=True), target).returncode == 0
    for status in (target.stat(), (tmp_path / "out.data").stat()):
        assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (0o600, *owner)


@pytest.mark.parametrize(
    ("store", "is_marked"), [("hub/blobs", True), ("hub/blobs", False), ("elsewhere", True)]
)
def test_links_may_lead_into_a_caches_shared_store_only(convert, tmp_path, store, is_marked):
    snapshot, blobs = tmp_path / "hub/repo/snapshots/rev/onnx", tmp_path / "hub/repo/blobs"
    for folder in (snapshot, blobs, tmp_path / "hub/blobs", tmp_path / store / "ab"):
        folder.mkdir(parents=True, exist_ok=True)
    if is_marked:
        (tmp_path / "hub/blobs/.huggingface-shared-blobs").touch()
    save(snapshot / "m", external=True).rename(blobs / "1")
    (blobs / "2").symlink_to((snapshot / "m.data").rename(tmp_path / store / "ab/2"))
    (snapshot / "m").symlink_to("../../../blobs/1")
    (snapshot / "m.data").symlink_to("../../../blobs/2")
    done = convert(snapshot / "m", tmp_path / "out")
    if store == "hub/blobs" and is_marked:
        assert is_one_jobs(onnx.load(tmp_path / "out", format="protobuf"))
    else:
        assert b"leaves the model's folder" in done.stderr


def test_a_name_may_have_255_bytes_and_no_more(convert, tmp_path, shared):
    assert convert(save(tmp_path / "m"), shared / ("n" * 255)).returncode == 0
    for source, length in ((tmp_path / "m", 256), (save(tmp_path / "e", external=True), 255)):
        done = convert(source, shared / ("n" * length))
        assert (done.returncode, b"too long" in done.stderr) == (1, True), done.stderr


def test_a_change_is_noticed_though_the_old_time_is_put_back(clients, tmp_path):
    source = save(tmp_path / "m")

    def meddle(_):
        old = source.stat()
        save(source, value=2)
        os.utime(source, ns=(old.st_atime_ns, old.st_mtime_ns))

    with fails_with("INPUT_CHANGED"):
        onnxmill.Client(clients["python"][-1]).convert(source, tmp_path / "out", on_progress=meddle)


def test_a_name_in_a_message_of_the_runtime_cannot_forge_a_line(tmp_path):
    node = helper.make_node("Reshape", ["h0", "dims"], ["y"], name="n\nerror: forged")
    dims = numpy_helper.from_array(np.array([7, 3]), "dims")
    model = models.save(tmp_path / "model.onnx", [node], [dims], (4, 3))
    done = subprocess.run([CLI, "verify", model, model], capture_output=True, text=True)
    assert "forged" in done.stderr
    assert not re.search("^error: forged", done.stdout + done.stderr, re.MULTILINE)


def test_what_a_killed_verify_leaves_is_empty_and_goes_with_the_next(tmp_path):
    model = models.one_file(tmp_path / "model.onnx", 32 * models.MIB)
    (spills := tmp_path / "tmp").mkdir()
    command, env = [CLI, "verify", model, model], os.environ | {"TMPDIR": str(spills)}
    with subprocess.Popen([*command, "--dim", "batch=20000"], env=env) as killed:
        wait_until(lambda: list(spills.glob("*/*")))
        killed.kill()
    assert sum(it.stat().st_size for it in spills.glob("*/*")) == 0
    wait_until(lambda: run(*command, env=env) and not list(spills.iterdir()))


def test_an_argument_cannot_forge_a_line():
    done = subprocess.run([CLI, "passes", "a", "b\nerror: forged"], capture_output=True, text=True)
    assert [line.startswith("error:") for line in done.stderr.splitlines()].count(True) == 1
