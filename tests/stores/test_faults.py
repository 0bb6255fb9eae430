"""Stores that refuse, throttle, break off or change, and jobs that are killed or race."""

import itertools
import signal
import subprocess
import threading
from urllib.parse import parse_qs, urlsplit

import onnx
import pytest

from tests.bench import models
from tests.support.commands import CLI
from tests.support.stores import KEY, SECRET
from tests.support.web import Answer

HALVE = ["-p", "to_float16", "--no-verify"]


def s3_error(status, code, more="", **headers):
    return Answer(status, f"<Error><Code>{code}</Code>{more}</Error>".encode(), headers)


def completes(request, name):
    return request.method == "POST" and f"/{name}?uploadId" in request.target


def test_each_refusal_names_its_cause(export, prefix, mill, monkeypatch):
    url = prefix.upload(export)
    model = url + "model.onnx"
    assert 'nothing.onnx" does not exist' in mill("inspect", url + "nothing.onnx", status=1)
    assert "holds no file" in mill("inspect", url + "nothing/", status=1)
    assert "the bucket of" in mill("inspect", "s3://nowhere/model.onnx", status=1)
    assert "names a folder" in mill("convert", model, "-o", url, status=1)
    assert "no plain key" in mill("convert", model, "-o", url + "../m.onnx", status=1)
    assert "cannot be written" in mill("convert", model, "-o", "hf://a/b/m.onnx", status=2)
    assert "no URL" in mill("convert", model, "-o", url + "m.onnx", "--report", url + "r", status=2)
    assert "Use s3://" in mill("inspect", "az://models/model.onnx?sig=1", status=1)
    prefix.delete("model.onnx.data")
    assert "keeps tensors in" in mill("convert", model, "-o", url + "m.onnx", status=1)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET + "2")
    assert "secret key is not" in (printed := mill("inspect", model, status=1))
    assert SECRET not in printed
    assert "secret key is not" in mill("convert", export / "model.onnx", "-o", model, status=1)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other")
    assert "does not know the access key" in mill("inspect", model, status=1)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no credentials were found" in mill("inspect", model, status=1)


def test_a_location_stays_under_the_prefix(export, prefix, mill):
    model = onnx.load(export / "model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../model.onnx.data"
    prefix.upload(export)
    url = (prefix / "sub").put("model.onnx", model.SerializeToString())
    assert "leaves the model's folder" in mill("convert", url, "-o", export / "m.onnx", status=1)


def test_a_wrong_region_is_named_and_none_is_found(between, export, prefix, mill, monkeypatch):
    moved = s3_error(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-3"})
    between.interfere = lambda it: None if "/eu-west-3/" in it.headers["Authorization"] else moved
    model = prefix.upload(export) + "model.onnx"
    assert "MatMul" in mill("inspect", model)
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    assert 'in the region "eu-west-3"' in mill("inspect", model, status=1)


def test_listings_are_paged_and_odd_keys_are_no_files(between, export, prefix, mill, tmp_path):
    url = prefix.upload(export)
    pages = [
        ["../up.txt", "/root.txt", "a//b.txt", "folder/"],
        [],
        ["model.onnx", "model.onnx.data"],
    ]

    def page(request):
        if "list-type" not in (query := parse_qs(urlsplit(request.target).query)):
            return None
        index = int(query.get("continuation-token", ["0+/="])[0].removesuffix("+/="))
        sizes = {it.name: it.stat().st_size for it in export.iterdir()}
        entries = "".join(
            f"<Contents><Key>{prefix.key}{it}</Key><Size>{sizes.get(it, 1)}</Size><Owner><ID/>"
            f"</Owner><ETag>{etags.get(it, '').replace(chr(34), '&quot;')}</ETag></Contents>"
            for it in pages[index]
        )
        more = f"<NextContinuationToken>{index + 1}+/=</NextContinuationToken><Delimiter/>"
        body = f"{more}<IsTruncated>{str(index < 2).lower()}</IsTruncated>{entries}"
        return Answer(
            200, f'<?xml version="1.0"?><ListBucketResult>{body}</ListBucketResult>'.encode()
        )

    etags = {it: prefix.etag(it) for it in pages[-1]}
    between.interfere = page
    mill("convert", url, "-o", tmp_path / "deep" / "out")
    assert sorted(it.name for it in (tmp_path / "deep").rglob("*")) == [*pages[-1], "out"]


def test_throttling_and_broken_connections_are_outlasted(
    where, between, export, prefix, mill, on_a_disk
):
    url, out = (prefix / "in").upload(export) + "model.onnx", prefix / "out"
    counts, seen = itertools.count(), set()

    def interfere(request):
        if request.method == "GET":
            answer = between.forward(request)
            answer.breaks_after = 3 << 20 if len(answer.body) > 3 << 20 else None
            return answer
        kind = (request.method, request.target.partition("uploadId")[0])
        if kind in seen or "lock" in request.target or request.method == "HEAD":
            return None
        seen.add(kind)
        if request.method == "POST" and "uploadId" in request.target:
            between.forward(request)  # It is carried out, and the answer is lost.
            return Answer(breaks_after=-1)
        faults = [
            s3_error(503, "SlowDown"),
            Answer(breaks_after=-1),
            s3_error(200, "InternalError"),
        ]
        return faults[next(counts) % 3]

    between.interfere = interfere
    assert "trying again" in mill("convert", url, "-o", out.url + "model.onnx", *HALVE, *where)
    assert out.tree() == on_a_disk(export / "model.onnx", *HALVE)
    # Each byte was read once, and written at most twice.
    assert between.bytes_moved < (32 + 2 * 16 + 1) << 20


def test_a_store_that_stays_away_is_exit_3(where, between, export, prefix, mill):
    url = prefix.upload(export)
    between.interfere = lambda it: s3_error(503, "SlowDown") if it.method == "PUT" else None
    words = ["convert", url + "model.onnx", "-o", url + "out/m.onnx", *HALVE, *where]
    assert "throttled" in mill(*words, "--retries", "1", status=3)
    assert sum("partNumber=1&" in it.target for it in between.requests) == 2
    assert "ran out of time" in mill(*words, "--timeout", "2", status=3)
    assert (prefix / "out").names() == prefix.open_uploads() == []


@pytest.mark.parametrize("moment", ["GET", "PUT"])
@pytest.mark.parametrize("flags", [HALVE, []])
def test_a_source_that_changes_fails_the_job(flags, moment, where, between, export, prefix, mill):
    url, once = (source := prefix / "in").upload(export), threading.Lock()

    def interfere(request):
        if (
            request.method == moment
            and "list" not in request.target
            and once.acquire(blocking=False)
        ):
            source.put("model.onnx.data", bytes(32 << 20))

    between.interfere = interfere
    out = prefix / "out"
    # A folder's listing pins every file before the first read.
    assert "changed" in mill("convert", url, "-o", out.url, *flags, *where, status=1)
    assert out.names() == prefix.open_uploads() == []


def test_ctrl_c_aborts_the_uploads(where, between, export, prefix):
    words = [CLI, "convert", export / "model.onnx", "-o", prefix.url + "m.onnx", *HALVE, *where]
    is_waiting, is_over = threading.Event(), threading.Event()

    def interfere(request):
        if "partNumber=2" in request.target:
            is_waiting.set()
            is_over.wait(60)
            return Answer(breaks_after=-1)
        return None

    between.interfere = interfere
    with subprocess.Popen(words) as job:
        assert is_waiting.wait(60)
        assert len(prefix.open_uploads()) == 2
        job.send_signal(signal.SIGINT)
    is_over.set()
    assert job.returncode == 130
    assert prefix.names() == prefix.open_uploads() == []


def visible(prefix):
    return {name: it for name, it in prefix.tree().items() if not name.startswith(".")}


def test_after_each_request_of_a_commit_the_model_is_whole_or_absent(
    between, export, prefix, mill, on_a_disk
):
    source, target, states = export / "model.onnx", prefix.url + "model.onnx", []
    mill("convert", source, "-o", target)

    def watch(request):
        answer = between.forward(request)
        if request.method in ("POST", "DELETE"):
            states.append(visible(prefix))
        return answer

    between.interfere = watch
    mill("convert", source, "-o", target, *HALVE)
    wholes = [on_a_disk(source), on_a_disk(source, *HALVE)]
    found = [wholes.index(it) if "model.onnx" in it else None for it in states]
    assert [it for it, _ in itertools.groupby(found)] == [0, None, 1]
    assert prefix.tree() == wholes[1]


@pytest.mark.parametrize("step", ["model.onnx.data", "model.onnx"])
def test_a_job_that_stalls_in_its_commit_loses_to_the_next(
    step, store, between, export, prefix, mill, on_a_disk, monkeypatch
):
    source, target = export / "model.onnx", prefix.url + "model.onnx"
    is_stalled, goes_on = threading.Event(), threading.Event()

    def stall(request):
        if completes(request, step) or is_stalled.is_set():
            is_stalled.set()
            goes_on.wait(100)

    between.interfere = stall
    with subprocess.Popen([CLI, "convert", source, "-o", target], stderr=subprocess.PIPE) as first:
        assert is_stalled.wait(60)
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.endpoint)
        mill("convert", source, "-o", target, *HALVE)
        goes_on.set()
        assert b"another job" in first.communicate()[1]
    assert first.returncode == 1
    assert prefix.tree() == on_a_disk(source, *HALVE)
    assert prefix.open_uploads() == []


@pytest.fixture
def google(between, monkeypatch):
    """gs:// leads to the same store, which is then sent no conditions."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", between.address)
    monkeypatch.setenv("GS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("GS_SECRET_ACCESS_KEY", SECRET)


@pytest.mark.usefixtures("google")
def test_without_conditional_writes_a_stalled_job_keeps_its_turn(
    store, between, export, prefix, mill, on_a_disk, monkeypatch
):
    source, target = export / "model.onnx", "gs" + prefix.url[2:] + "model.onnx"
    is_stalled, goes_on = threading.Event(), threading.Event()

    def stall(request):
        if completes(request, "model.onnx.data") or is_stalled.is_set():
            is_stalled.set()
            goes_on.wait(100)

    between.interfere = stall
    with subprocess.Popen([CLI, "convert", source, "-o", target]) as first:
        assert is_stalled.wait(60)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", store.endpoint)
        printed = mill("convert", source, "-o", target, *HALVE, status=1)
        (lock,) = prefix.names()
        goes_on.set()
    assert lock in printed
    assert first.returncode == 0
    assert prefix.tree() == on_a_disk(source)
    assert prefix.open_uploads() == []


def test_a_store_whose_listings_lag_is_refused(between, export, prefix, mill):
    nothing = Answer(200, b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")
    between.interfere = lambda it: nothing if "list-type" in it.target else None
    words = ["convert", export / "model.onnx", "-o", prefix.url + "model.onnx"]
    assert "cannot take turns" in mill(*words, status=1)
    assert prefix.names() == prefix.open_uploads() == []


def test_no_upload_is_completed_after_its_key_was_deleted(
    where, between, export, prefix, mill, on_a_disk
):
    """S3 refuses that, or loses the object. SeaweedFS does neither."""
    source, target = export / "model.onnx", prefix.url + "model.onnx"
    mill("convert", source, "-o", target)
    begun = set()

    def as_s3_does(request):
        key, _, query = request.target.partition("?")
        if request.method == "DELETE" and not query:
            begun.discard(key)
        elif request.method == "POST" and query.startswith("uploads"):
            begun.add(key)
        elif request.method == "POST" and key not in begun:
            return s3_error(409, "ConditionalRequestConflict")
        return None

    between.interfere = as_s3_does
    mill("convert", source, "-o", target, *HALVE, *where)
    assert prefix.tree() == on_a_disk(source, *HALVE)


def test_a_draft_that_cannot_be_put_in_place_stays(between, export, prefix, mill, on_a_disk):
    source, target = export / "model.onnx", prefix.url + "model.onnx"
    mill("convert", source, "-o", target)
    between.interfere = lambda it: (
        s3_error(403, "AccessDenied") if completes(it, "model.onnx") else None
    )
    printed = mill("convert", source, "-o", target, *HALVE, status=1)
    (draft,) = (it for it in prefix.names() if "draft" in it)
    assert draft in printed
    tree = prefix.tree()
    tree["model.onnx"] = tree.pop(draft)
    assert tree == on_a_disk(source, *HALVE)


def test_ctrl_c_does_not_part_a_commit(between, export, prefix, mill, on_a_disk):
    source, target = export / "model.onnx", prefix.url + "model.onnx"
    mill("convert", source, "-o", target)

    def interrupt(request):
        if request.method == "DELETE" and request.target.endswith("/model.onnx"):
            job.send_signal(signal.SIGINT)

    between.interfere = interrupt
    with subprocess.Popen([CLI, "convert", source, "-o", target, *HALVE]) as job:
        pass
    assert prefix.tree() == on_a_disk(source, *HALVE)


def test_a_neighbour_that_cannot_be_read_keeps_its_weights(between, export, prefix, mill):
    url = prefix.upload(export)
    prefix.put("archived.onnx", (export / "model.onnx").read_bytes())
    before, refusal = prefix.tree(), s3_error(403, "InvalidObjectState")
    between.interfere = lambda it: refusal if it.target.endswith("archived.onnx") else None
    words = ["convert", export / "model.onnx", "-o", url + "model.onnx", *HALVE]
    assert "archived.onnx" in mill(*words, status=1)
    assert prefix.tree() == before


@pytest.mark.usefixtures("google")
@pytest.mark.parametrize("scheme", ["s3", "gs"])
@pytest.mark.parametrize("replace", [False, True])
def test_of_racing_jobs_one_wins_whole(replace, scheme, between, prefix, on_a_disk, tmp_path):
    (folder := tmp_path / "in").mkdir()
    source = models.one_file(folder / "model.onnx", 1 << 20, width=512)
    chains = [["--external-data", "always", *it] for it in ([], HALVE)]
    together, arrivals = threading.Barrier(2), itertools.count()

    def line_up(request):
        if request.method != "PUT" or "lock" not in request.target or next(arrivals) >= 2:
            return None
        together.wait(60)  # Each has seen no lock.
        answer = between.forward(request)
        together.wait(60)
        return answer

    words = [CLI, "convert", source, "-o", scheme + prefix.url[2:] + "model.onnx"]
    if replace:
        subprocess.run(words, check=True)
    between.interfere = line_up
    jobs = [subprocess.Popen([*words, *it]) for it in chains]
    assert sorted(it.wait() for it in jobs) == [0, 0 if replace else 1]
    assert prefix.tree() in [on_a_disk(source, *it) for it in chains]
