"""Variants, chain files, checksums, and commands as people type them."""

import hashlib
import json
import subprocess

import numpy as np
import onnx
import pytest

from tests.bench import models
from tests.client.python.expectations import cli_report, contents
from tests.client.python.fake_server import SUCCEED, FakeServer
from tests.support.commands import CLI, SOURCE, run
from tests.support.service import serve

VARIANTS = {"fp16": "to_float16", "q8": "quantize_dynamic", "named": "name_nodes"}
VARIANT_FLAGS = [f"--variant={name}={chain}" for name, chain in VARIANTS.items()]
RECIPES = sorted((SOURCE / "recipes").iterdir())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("scratch")) as running:
        yield running


@pytest.fixture(params=["local", "remote"])
def place(request, server):
    return ["--server", server.address] if request.param == "remote" else []


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    path = models.one_file(tmp_path / "in" / "model.onnx", 2 * models.MIB, width=512)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="model.onnx.data")
    return path


@pytest.fixture
def target(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "model.onnx"


def refusal(*arguments, code=2, **options):
    done = subprocess.run([CLI, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    return done.stderr


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("verify", [[], ["--verify"]])
def test_each_variant_can_be_made_again_from_its_report(source, target, place, verify, tmp_path):
    flags = ["-p", "simplify", *VARIANT_FLAGS, "--checksums", *verify, *place]
    report = cli_report(source, target, *flags)
    assert [it["variant"] for it in report["variants"]] == list(VARIANTS)
    assert report["input"]["sha256"] == {it.name: sha256(it) for it in source.parent.iterdir()}
    assert report["sent_bytes"] <= report["input"]["bytes"]
    assert "to_float16(keep_io=true" in report["variants"][0]["chain"]

    again = tmp_path / "again"
    again.mkdir()
    for result in [report, *report["variants"]]:
        name = f"model_{result['variant']}.onnx" if result["variant"] else "model.onnx"
        run(CLI, "convert", source, "-o", again / name, "-p", result["chain"])
        sums = {it: sha256(again / it) for it in [name, f"{name}.data"]}
        assert result["output"]["sha256"] == sums
    assert contents(target.parent) == contents(again)


def test_variants_that_read_no_weights_move_none(source, target, server):
    flags = ["--variant=a=name_nodes", "--variant=b=strip_doc_strings", "--server", server.address]
    report = cli_report(source, target, *flags)
    assert report["sent_bytes"] + report["received_bytes"] < 10_000
    for name in ["model", "model_a", "model_b"]:
        assert sha256(target.with_name(f"{name}.onnx.data")) == sha256(models.data_file(source))


def test_the_summary_is_one_table_and_the_page_plots_it(source, target, tmp_path):
    page = tmp_path / "page.html"
    text = run(CLI, "convert", source, "-o", target, *VARIANT_FLAGS, "--verify", "--html", page)
    table = [line.split() for line in text.split("\n\n")[1].splitlines()]
    assert " ".join(table[0]) == "model size share RMS error cosine top class one run"
    assert [row[0] for row in table[2:]] == ["model.onnx", *(f"model_{it}.onnx" for it in VARIANTS)]
    assert page.read_text().count("<rect") == 3 * 5


def test_after_a_failure_of_one_every_earlier_file_stays(source, target, place):
    assert cli_report(source, target, "--variant=fp16=name_nodes")["ok"]
    before = contents(target.parent)
    flags = ["-p", "simplify", *VARIANT_FLAGS, "--verify", "--max-error=1e-7", *place]
    report = cli_report(source, target, *flags)
    assert report["error"]["reason"] == "OUTPUTS_DIFFER"
    assert report["error"]["message"].startswith('variant "fp16": ')
    assert report["variants"][2]["verification"]["verdict"] == "VERDICT_PASSED"
    assert contents(target.parent) == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--variant=to_float16"], "NAME=CHAIN"),
        (["--variant=to_float16(keep_io=false)"], "NAME=CHAIN"),
        (["--variant=../a=check"], "cannot be the name"),
        (["--variant=a="], "has no passes"),
        (["--variant=a=check", "--variant=A=check"], "two results"),
        (["--variant=a=fp16"], 'variant "a": there is no pass "fp16".\nDid you mean to_float16?'),
        (["--variant=a=fix_shapes(dim=n)"], 'variant "a": fix_shapes: '),
        (["--variant=a=quantize_static"], "--samples"),
        (["--variant=a=check", "-p", "convert_onnx_to_mpsx"], "no pass can follow"),
        (["--variant=a=check", "--report=model_a.onnx"], "would overwrite"),
        (["--variant=a=check", "--report=model_a.onnx.data_2"], "would overwrite"),
        (["--checksums"], "--report"),
        (["-p", "fix_shapes(input=x:1,3,48,192)"], "Write input=x:1x3x48x192,"),
        (["-p", "@absent"], "The recipes are: float16, "),
    ],
)
def test_bad_usage_is_refused(source, target, place, flags, words):
    assert words in refusal("convert", source, "-o", target, *flags, *place, cwd=target.parent)
    assert contents(target.parent) == {}


def test_a_variant_does_not_replace_the_input(tmp_path):
    source = models.flat(tmp_path / "model_a.onnx", 2)
    error = cli_report(source, tmp_path / "model.onnx", "--variant=a=check")["error"]
    assert "which the input needs" in error["message"]


@pytest.mark.parametrize(
    "command",
    [["convert", "-o", "out.onnx", "--variant=a=check"], ["inspect"], ["verify", "in/model.onnx"]],
)
def test_a_server_that_accepts_another_job_is_refused_before_the_upload(source, tmp_path, command):
    steps = []

    def noting(requests, context):
        return SUCCEED((steps.append(it.WhichOneof("step")) or it for it in requests), context)

    with FakeServer(noting) as fake:
        done = subprocess.run(
            [CLI, *command, source, "--server", fake.address], cwd=tmp_path, capture_output=True
        )
    assert (done.returncode, b"another job" in done.stderr) == (5, True)
    assert steps == ["start"]


def test_inspect_and_verify_give_the_same_through_a_server(source, target, server):
    assert cli_report(source, target, "-p", "compress_weights")["ok"]
    results = []
    for place in [[], ["--server", server.address]]:
        verification = json.loads(run(CLI, "verify", source, target, "--json", *place))
        inspection = json.loads(run(CLI, "inspect", source, "--json", *place))
        results.append((verification["outputs"], inspection))
    assert results[0] == results[1]
    assert results[0][0][0]["rms_error"] > 0
    assert results[0][1]["parameters"] == results[0][1]["multiply_adds"] == 2 * 512 * 512
    assert server.events("job")[-1].get("received_bytes", 0) < 10_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_chain_file_is_read_as_any_editor_saves_it(source, target, tmp_path, encoding):
    file = tmp_path / "my chain.txt"
    file.write_text("# Why\nname_nodes\nset_metadata(\nkey=k\nvalue=é)\n", encoding, newline="\r\n")
    chain = cli_report(source, target, "-p", f"@{file}", "-p", "check")["chain"]
    assert chain.startswith("name_nodes(")
    assert chain.endswith("set_metadata(key=k, value=é), check")


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_makes_a_smaller_model_that_is_verified(source, target, tmp_path, recipe):
    draw = np.random.default_rng(1)
    for index in range(8):
        np.savez(tmp_path / f"{index}.npz", h0=draw.standard_normal((1, 512), "f"), flag=True)
    samples = ["--samples", *tmp_path.glob("*.npz")] if "--samples" in recipe.read_text() else []
    report = cli_report(source, target, "-p", f"@{recipe.stem.upper()}", *samples)
    assert report["ok"], report["error"]
    assert report["output"]["bytes"] < 0.51 * report["input"]["bytes"]
    run(CLI, "verify", source, target)
    assert f"`@{recipe.stem}`" in (SOURCE / "docs" / "cli.md").read_text()


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("simplify a.onnx b.onnx", "onnxmill convert a.onnx -o b.onnx -p simplify"),
        ("fp16 a.onnx", "onnxmill convert a.onnx -o OUT -p to_float16"),
        ("a.onnx b.onnx", "onnxmill convert a.onnx -o b.onnx -p simplify"),
        ("convert a.onnx b.onnx", "onnxmill convert a.onnx -o b.onnx -p CHAIN"),
        ("simplify -o b.onnx a.onnx", "onnxmill convert IN -o OUT -p simplify"),
        ("inspcet a.onnx", "Did you mean: onnxmill inspect"),
        ("convert a -o b --input-shape x:1,3,48,192", "-p 'fix_shapes(input=x:1x3x48x192)'"),
        ("convert a -o b --dim x:1,3,48,192", "-p 'fix_shapes(input=x:1x3x48x192)'"),
    ],
)
def test_a_command_of_another_tool_gets_ours(typed, advice):
    assert advice in refusal(*typed.split())


@pytest.mark.parametrize(
    "typed",
    ["inspect az://b/m.onnx", "convert a -o az://b/m.onnx", "verify a b --samples az://b/c"],
)
def test_a_url_of_another_kind_is_refused(typed):
    assert "Use s3://" in refusal(*typed.split(), code=1)


def test_tables_fit_80_columns(source, target):
    summary = run(CLI, "convert", source, "-o", target, "-p", "simplify, to_float16", "--verify")
    outputs = [
        run(CLI, *it) for it in [["passes"], ["passes", "quantize_weights"], ["inspect", source]]
    ]
    for text in [summary.rsplit("Wrote", 1)[0], *outputs]:
        assert max(map(len, text.splitlines())) <= 80, text
