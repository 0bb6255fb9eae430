"""hf:// and https://, against servers of our own."""

import hashlib
import json
from urllib.parse import unquote

import pytest

from tests.support.credentials import Credentials
from tests.support.web import Answer, Web, ranged

TOKEN, SIGNATURE = "hf_dummy_token", "dummy-signature"


class Hub:
    """The repository a/b, whose files come from another host. It lists one on each page."""

    def __init__(self, folder):
        self.commits = [{f"onnx/{it.name}": it.read_bytes() for it in folder.iterdir()}]
        self.api, self.content = Web(self.answer), Web(self.serve)
        self.signed = 0  # A signed address is good for three requests.

    def answer(self, request):
        path, _, query = request.target.partition("?")
        if "/gated/" in path:
            return Answer(403, headers={"X-Error-Code": "GatedRepo"})
        if "/a/b/" not in path or request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Answer(401)
        kind, revision, *name = path.partition("/a/b/")[2].split("/", 2)
        if kind == "revision":
            commit = {"main": len(self.commits) - 1, "refs%2Fpr%2F1": 0}.get(revision)
            if commit is None:
                return Answer(404, headers={"X-Error-Code": "RevisionNotFound"})
            return Answer(200, json.dumps({"sha": f"{commit}"}).encode())
        if kind == "resolve":
            self.signed = 3
            place = f"{self.content.address}/{revision}/{name[0]}?sig={SIGNATURE}"
            return Answer(302, headers={"Location": place})
        files, page = [*self.commits[int(revision)].items()], int(query.partition("page=")[2] or 0)
        name, content = files[page]
        oid = hashlib.sha1(content).hexdigest()
        entry = {"type": "file", "path": name, "size": len(content), "oid": oid}
        link = {"Link": f'<{self.api.address}{path}?page={page + 1}>; rel="next"'}
        return Answer(200, json.dumps([entry]).encode(), link if page + 1 < len(files) else {})

    def serve(self, request):
        self.signed -= 1
        _, commit, name = unquote(request.target.partition("?")[0]).split("/", 2)
        is_old = self.signed == -1 and request.headers["Range"].startswith("bytes=0-")
        return Answer(403) if is_old else ranged(request, self.commits[int(commit)][name])


@pytest.fixture
def hub(export, monkeypatch):
    with (it := Hub(export)).api, it.content:
        monkeypatch.setenv("HF_ENDPOINT", it.api.address + "/")
        monkeypatch.setenv("HF_TOKEN", TOKEN + "\n")
        yield it


def files_in(folder):
    return {it.name: it.read_bytes() for it in folder.iterdir() if not it.name.startswith(".")}


def test_the_token_goes_to_the_hub_alone(where, hub, export, mill, on_a_disk, tmp_path):
    printed = mill("convert", "hf://a/b/onnx", "-o", tmp_path / "out", "--report", "-", *where)
    assert files_in(tmp_path / "out") == on_a_disk(export)
    assert hub.content.requests
    assert not any("Authorization" in it.headers for it in hub.content.requests)
    assert TOKEN not in printed
    assert SIGNATURE not in printed


def test_a_job_stays_at_one_commit(hub, export, mill, on_a_disk, tmp_path):
    def answer(request):
        if "/resolve/" in request.target and len(hub.commits) == 1:
            hub.commits.append({name: bytes(len(it)) for name, it in hub.commits[0].items()})
        return hub.answer(request)

    hub.api.answer = answer
    for index, url in enumerate(["hf://a/b/onnx/", "hf://a/b@refs/pr/1/onnx/"]):
        mill("convert", url, "-o", tmp_path / f"{index}")
        assert files_in(tmp_path / f"{index}") == on_a_disk(export)
    assert "not an ONNX model" in mill("inspect", "hf://a/b@main/onnx/model.onnx", status=1)


def test_the_hubs_refusals_name_their_cause(hub, mill, monkeypatch):
    assert 'nearest file of the repository is "onnx/model.onnx"' in mill(
        "inspect", "hf://a/b/model.onnx", status=1
    )
    assert "no such branch" in mill("inspect", "hf://a/b@v2/onnx/model.onnx", status=1)
    assert "gated repository" in mill("inspect", "hf://a/gated/model.onnx", status=1)
    assert "OWNER/REPO" in mill("inspect", "hf://model.onnx", status=2)
    monkeypatch.delenv("HF_TOKEN")
    assert "set HF_TOKEN" in mill("inspect", "hf://a/b/onnx/model.onnx", status=1)


@pytest.fixture
def site(export, tmp_path, monkeypatch):
    """The export, over TLS and at signed addresses."""

    def answer(request):
        path, _, query = request.target.partition("?")
        if query != f"sig={SIGNATURE}":
            return Answer(403)
        file = export / unquote(path).removeprefix("/a b/")
        if not file.exists():
            return Answer(404)
        return ranged(request, file.read_bytes(), ETag=str(file.stat().st_mtime_ns))

    credentials = Credentials(tmp_path / "tls")
    monkeypatch.setenv("SSL_CERT_FILE", str(credentials.ca))
    with Web(answer, credentials) as web:
        web.url, web.usual = f"{web.address}/a%20b/model.onnx?sig={SIGNATURE}", answer
        yield web


def test_a_signed_query_is_sent_and_never_shown(where, site, export, mill, on_a_disk, tmp_path):
    (out := tmp_path / "out").mkdir()
    flags = ["-o", out / "model.onnx", "--if-changed", "--html", tmp_path / "r.html", *where]
    printed = mill("convert", site.url, *flags, "--report", "-")
    assert files_in(out) == on_a_disk(export / "model.onnx")
    printed += (tmp_path / "r.html").read_text()
    printed += mill("convert", site.url, site.url, *flags, status=2)
    printed += mill("inspect", site.url.replace("model.onnx", "other.onnx"), status=1)
    printed += mill("inspect", site.url.replace("//", f"//user:{SIGNATURE}@"), status=1)
    assert SIGNATURE not in printed
    assert not any(SIGNATURE.encode() in it.read_bytes() for it in out.iterdir())
    assert "status 403" in mill("inspect", site.url.partition("?")[0], status=1)


def test_a_query_may_pick_another_file(site, export, mill, tmp_path):
    def answer(request):
        content = (export / request.target.partition("?")[0].rpartition("/")[2]).read_bytes()
        return ranged(request, content, ETag="the same")

    site.answer = answer
    first, second = (f"{site.address}/model.onnx?version={it}" for it in (1, 2))
    assert "two different queries" in mill("verify", first, second, status=2)
    words = ["convert", "--print-key", "-o", tmp_path / "m.onnx"]
    assert mill(*words, first) == mill(*words, first) != mill(*words, second)


def test_a_file_that_changes_on_the_web_fails_the_job(site, export, mill, tmp_path):
    def answer(request):
        if request.headers["Range"].startswith(f"bytes={8 << 20}-"):
            (export / "model.onnx.data").touch()
        return site.usual(request)

    site.answer = answer
    assert "changed" in mill("convert", site.url, "-o", tmp_path / "m.onnx", status=1)


def test_a_server_is_held_to_tls_and_to_ranges(site, mill, monkeypatch):
    for answer, cause in [
        (Answer(302, headers={"Location": "http://127.0.0.1:1/"}), "from HTTPS to HTTP"),
        (Answer(302, headers={"Location": "again"}), "in a circle"),
        (Answer(200, bytes(100)), "does not send ranges"),
        (Answer(200, b"<html>", {"Content-Type": "text/html"}), "a web page"),
    ]:
        site.answer = lambda _, answer=answer: answer
        assert cause in mill("inspect", site.url, status=1)
    site.answer = site.usual
    once = ["--retries", "0"]
    assert "SSL_CERT_FILE" in mill(
        "inspect", site.url.replace("localhost", "127.0.0.1"), *once, status=3
    )
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "SSL_CERT_FILE" in mill("inspect", site.url, *once, status=3)


def test_the_proxy_variables_are_heeded(export, mill, monkeypatch):
    def answer(request):
        return ranged(request, (export / request.target.rpartition("/")[2]).read_bytes())

    with Web(answer) as proxy, Web(lambda _: Answer(404)) as direct:
        monkeypatch.setenv("http_proxy", proxy.address)
        assert "MatMul" in mill("inspect", direct.address + "/model.onnx")
        assert proxy.requests[0].target == direct.address + "/model.onnx"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert "does not exist" in mill("inspect", direct.address + "/model.onnx", status=1)
