"""An export's folder as the input, here and through a server."""

import json
import subprocess

import onnx
import pytest

import onnxmill
from tests.client.python import exports
from tests.client.python.expectations import fails_with
from tests.support.commands import CLI, run

pytestmark = pytest.mark.only("engine")
ROUND = "quantize_weights(bits=4)"


def tree(folder):
    files = (it for it in folder.rglob("*") if it.is_file())
    return {str(it.relative_to(folder)): it.read_bytes() for it in files}


@pytest.fixture
def export(tmp_path):
    folder = tmp_path / "export"
    exports.dense(folder / "onnx" / "model.onnx", "model.onnx_data")
    exports.dense(folder / "onnx" / "other.onnx", "other.bin")
    (folder / "config.json").write_text("{}")
    (folder / ".git").mkdir()
    (folder / ".git" / "config").write_text("secret")
    return folder


def test_converts_each_model_and_carries_the_rest(export, tmp_path, server):
    report = onnxmill.convert(export, target := tmp_path / "repo" / "m" / "1", "compress_weights")
    assert [it.model for it in report.models] == ["onnx/model.onnx", "onnx/other.onnx"]
    written = tree(target)
    names = {"model.onnx", "model.onnx_data", "other.onnx", "other.bin"}
    assert set(written) == {"config.json"} | {f"onnx/{it}" for it in names}
    assert len(written["onnx/model.onnx_data"]) == 64 * 64 * 2
    flags = ["-p", "compress_weights", "--server", server.address, "--html", tmp_path / "r.html"]
    summary = run(CLI, "convert", f"{export}/", "-o", f"{tmp_path}/remote/", *flags)
    assert "== onnx/other.onnx" in summary
    assert "<h1>onnx/other.onnx" in (tmp_path / "r.html").read_text()
    assert tree(tmp_path / "remote") == written


def test_only_chooses_and_the_others_are_copied(export, tmp_path):
    onnxmill.convert(export, target := tmp_path / "out", "compress_weights", only="mod*")
    before, after = tree(export), tree(target)
    changed = {name for name in after if after[name] != before[name]}
    assert changed == {"onnx/model.onnx", "onnx/model.onnx_data"}
    assert "onnx/other.bin" in after
    assert [it.model for it in onnxmill.inspect(export, only="other").models] == ["onnx/other.onnx"]
    with fails_with("BAD_USAGE", '"onnx/other.onnx"'):
        onnxmill.convert(export, target, only="nothing")


def test_a_failure_leaves_nothing_and_foreign_files_stay(export, tmp_path):
    target = tmp_path / "out"
    (target / "onnx").mkdir(parents=True)
    (target / "onnx" / "model.onnx").write_text("old")
    (target / "notes").write_text("mine")
    before = tree(target)
    exports.save(export / "z.onnx", "(float[1] a) => (float[1] b) { b = Neg(a) }")
    for output in (target, tmp_path / "new" / "deep"):
        with fails_with("CANNOT_CONVERT", '"z.onnx": ') as caught:
            onnxmill.convert(export, output, "rename(from=y, to=result)")
        assert caught.value.report.model == "z.onnx"
    assert tree(target) == before
    assert sorted(it.name for it in tmp_path.iterdir()) == ["export", "out"]
    onnxmill.convert(export, target)
    assert (target / "notes").read_text() == "mine"
    assert onnx.load(target / "onnx" / "model.onnx").graph.node


def test_an_output_inside_the_input_is_no_input(export):
    for _ in range(2):
        report = onnxmill.convert(export, export / "fast")
    assert len(report.models) == 2
    with fails_with("BAD_PATH", "own folder"):
        onnxmill.convert(export, export)


def test_follows_the_links_of_a_cache_and_no_others(export, tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    for number, file in enumerate(it for it in list(export.rglob("*")) if it.is_file()):
        file.rename(blobs / str(number))
        file.symlink_to(blobs / str(number))
    onnxmill.convert(export, target := tmp_path / "out")
    assert (target / "config.json").read_text() == "{}"
    assert not (target / "config.json").is_symlink()
    (export / "aside").symlink_to(target)
    with fails_with("BAD_LOCATION", "aside"):
        onnxmill.convert(export, tmp_path / "other")
    (export / "aside").unlink()
    (tmp_path / "key").write_text("secret")
    (export / "vocab.txt").symlink_to(tmp_path / "key")
    with fails_with("BAD_LOCATION", "vocab.txt"):
        onnxmill.convert(export, target)


@pytest.mark.filterwarnings("ignore::onnxmill.ConversionWarning")
def test_a_recipe_writes_what_transformers_js_loads(export, tmp_path):
    exports.dense(export / "onnx" / "model_fp16.onnx")
    with fails_with("BAD_USAGE", "would come of both"):
        onnxmill.convert(export, tmp_path / "a", "@transformers-js")
    onnxmill.convert(export, tmp_path / "a", "@transformers-js", only="model.onnx")
    run(CLI, "convert", export, "-o", tmp_path / "b", "-p", "@transformers-js", "--only", "model")
    written = tree(tmp_path / "a")
    assert written == tree(tmp_path / "b")
    for ending in ("", "_quantized", "_fp16", "_q4", "_q4f16"):
        assert f"model{ending}.onnx_data".encode() in written[f"onnx/model{ending}.onnx"]
        assert f"onnx/model{ending}.onnx_data" in written


def test_what_genai_config_names_stays(export, tmp_path):
    decoder = {"filename": "model.onnx", "inputs": {"a": "x"}, "outputs": {"logits": "y"}}
    (export / "onnx" / "genai_config.json").write_text(json.dumps({"model": {"decoder": decoder}}))
    onnxmill.convert(export, tmp_path / "out", "simplify")
    with fails_with("CANNOT_CONVERT", 'genai_config.json names "y"'):
        onnxmill.convert(export, tmp_path / "out", "rename(from=y, to=z)")


@pytest.fixture
def translator(tmp_path):
    return exports.translator(tmp_path / "translator")


@pytest.fixture
def texts(tmp_path):
    return exports.texts(tmp_path / "texts.txt")


def test_each_decoder_meets_what_generating_gives_it(translator, texts, tmp_path, server):
    report = onnxmill.convert(
        translator, tmp_path / "a", "to_float16(calibrate)", samples=texts, only="decoder*"
    )
    counts = {it.model: it.verification.samples for it in report.models}
    assert counts["decoder_model.onnx"] == 12
    assert 12 < counts["decoder_model_merged.onnx"] < counts["decoder_with_past_model.onnx"]
    roles = {it.name: it.fed_to for it in report.models[0].verification.outputs}
    assert roles["present.0.key"] == "past_key_values.0.key"
    cached = report.models[-1].verification
    assert ", token " in cached.outputs[0].worst_sample
    onnxmill.convert(
        translator,
        tmp_path / "b",
        "to_float16(calibrate)",
        samples=texts,
        only="decoder*",
        server=server.address,
    )
    assert tree(tmp_path / "a") == tree(tmp_path / "b")


def test_an_encoder_is_judged_by_the_tokens(translator, texts, tmp_path):
    encoder = translator / "encoder_model.onnx"
    onnxmill.convert(
        encoder, tmp_path / "alone.onnx", ROUND, samples=texts, preprocessor=translator
    )
    with fails_with("OUTPUTS_DIFFER", "the decoder's logits"):
        onnxmill.convert(translator, tmp_path / "out", ROUND, samples=texts, only="encoder*")


def test_a_pair_is_judged_as_one(translator, texts, tmp_path, server):
    target = tmp_path / "out"
    only = ["encoder*", "*merged*"]
    report = onnxmill.convert(
        translator,
        target,
        "quantize_weights(keep_op=Gather)",
        samples=texts,
        only=only,
    )
    (pair,) = report.pairs
    assert pair.model == "encoder_model.onnx with decoder_model_merged.onnx"

    def error(result):
        runs = [*result.verification.outputs, *result.verification.optimized_outputs]
        return max(it.rms_error for it in runs if "logits" in it.name)

    alone = max(map(error, report.models))
    assert 0 < alone < error(pair)
    between = onnxmill.Verify(max_rms_error=(alone + error(pair)) / 2)
    with fails_with("OUTPUTS_DIFFER", pair.model):
        onnxmill.verify(
            translator, target, between, samples=texts, only=only, server=server.address
        )
    with fails_with("OUTPUTS_DIFFER", pair.model):
        onnxmill.convert(
            translator,
            tmp_path / "no",
            "quantize_weights(keep_op=Gather)",
            samples=texts,
            only=only,
            verify=between,
        )
    assert not (tmp_path / "no").exists()


def test_samples_in_the_folder_are_not_copied(translator, tmp_path):
    (translator / "private").mkdir()
    texts = exports.texts(translator / "private" / "texts.txt", 4)
    onnxmill.convert(translator, tmp_path / "out", samples=texts.parent, only="encoder*")
    assert set(tree(translator)) - set(tree(tmp_path / "out")) == {"private/texts.txt"}


def test_a_decoder_needs_its_first_token(translator, texts, tmp_path):
    (translator / "generation_config.json").unlink()
    with fails_with("BAD_PATH", "decoder_start_token_id"):
        onnxmill.convert(translator, tmp_path / "out", samples=texts)


def test_the_commands_describe_and_compare_folders(export, tmp_path):
    assert len(json.loads(run(CLI, "inspect", export, "--json"))["models"]) == 2
    run(CLI, "convert", export, "-o", tmp_path / "out", "-p", "to_float16")
    assert "== onnx/model.onnx" in run(CLI, "verify", export, tmp_path / "out")
    exports.save(
        tmp_path / "out/onnx/other.onnx",
        "(float[batch,64] x) => (float[batch,64] y) { y = Neg(x) }",
    )
    done = subprocess.run([CLI, "verify", export, tmp_path / "out"], capture_output=True, text=True)
    assert done.returncode == 1
    assert '"onnx/other.onnx": ' in done.stderr


@pytest.mark.only("pure")
def test_the_pure_package_says_what_to_install(export, tmp_path, client):
    with fails_with("BAD_PATH", "Install the wheel"):
        client.convert("s3://bucket/model.onnx", tmp_path / "m.onnx")
    with fails_with("BAD_PATH", "the wheel that has the engine"):
        onnxmill.convert(export, tmp_path / "out", server=client)
