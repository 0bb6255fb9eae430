"""The recipes for language models, on small decoders with random weights."""

import json
import random
import re
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from tests.bench.measuring import with_peak_memory
from tests.models.runtime import relative_error
from tests.support.commands import CLI
from tests.support.decoders import Shape, write_decoder, write_samples

SMALL = Shape(256, 1024, 8, 2, vocabulary=2048, blocks=3)
# Random weights have no task, so no limit of accuracy suits them.
LOOSE = ("--max-kl", "1")
LEVELS = ort.GraphOptimizationLevel


def attempt(model, chain, *flags, name="out", before=()):
    output = model.with_name(name) / "model.onnx"
    output.parent.mkdir(exist_ok=True)
    command = [*before, CLI, "convert", model, "-o", output, "-p", chain, "--report=-", *flags]
    return output, subprocess.run(command, capture_output=True, text=True)


def convert(model, chain, *flags, name="out"):
    output, done = attempt(model, chain, *flags, name=name)
    assert done.returncode == 0, done.stderr
    return output, json.loads(done.stdout)


def bytes_of(output):
    return [it.read_bytes() for it in sorted(output.parent.iterdir())]


def counters(report):
    return {key: int(it) for key, it in report["passes"][-1]["counters"].items()}


def logits(model, level=LEVELS.ORT_ENABLE_ALL):
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    session = ort.InferenceSession(model, options)
    feeds = {"input_ids": np.array([[0, 5, 2047, -1, 700, 335, 336, 511, 512]])}
    for it in session.get_inputs()[1:]:
        is_cache = len(it.shape) == 4
        empty = np.zeros((1, it.shape[1], 0, it.shape[3]), "f") if is_cache else np.array([False])
        feeds[it.name] = empty
    return session.run(["logits"], feeds)[0]


def layers(model):
    """The bits and the outputs of each packed layer, by its weight."""
    found = {}
    for node in onnx.load(model, load_external_data=False).graph.node:
        if node.op_type == "MatMulNBits":
            numbers = {it.name: it.i for it in node.attribute}
            found[node.input[1].removesuffix("_blocks")] = numbers["bits"], numbers["N"]
    return found


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return write_decoder(tmp_path_factory.mktemp("decoder"), SMALL)


@pytest.mark.parametrize("is_fused", [True, False])
def test_int4_spends_what_byte_scales_save_and_errs_less(tmp_path, is_fused):
    model = write_decoder(tmp_path, replace(SMALL, is_fused=is_fused))
    plain, before = convert(
        model, "quantize_weights(bits=4, format=matmul_nbits)", "--no-verify", name="plain"
    )
    mixed, after = convert(model, "@int4", *LOOSE)
    assert int(after["output"]["bytes"]) <= int(before["output"]["bytes"])
    assert int(after["output"]["bytes_added_on_loading"]) > 250_000
    assert after["verification"]["is_on_own_text"]
    assert after["verification"]["standard"] == "STANDARD_ACCURACY"
    wide = {name for name, (bits, _) in layers(mixed).items() if bits == 8}
    assert wide >= {"v0.w", "v1.w", "v2.w", "head_from_0", "down0.w"}
    assert not any(name.startswith(("q", "o", "up", "gate")) for name in wide)
    assert relative_error(logits(mixed), logits(model)) < relative_error(
        logits(plain), logits(model)
    )


@pytest.mark.parametrize(
    "then",
    [
        "check",
        "simplify",
        "to_float16",
        "lower_operators(allow=standard)",
    ],
)
@pytest.mark.parametrize("options", ["", ", symmetric"])
def test_byte_scales_are_right_at_every_level_of_the_optimizer(decoder, options, then):
    chain = f"quantize_weights(bits=4, format=matmul_nbits, byte_scales, mixed{options})"
    first, _ = convert(decoder, chain, "--no-verify", name="first")
    second, report = convert(first, then, "--no-verify")
    keeps_bytes = then in ("check", "simplify")
    assert (int(report["output"]["bytes_added_on_loading"]) > 0) == keeps_bytes
    expected = logits(first)
    assert relative_error(expected, logits(decoder)) < 0.15
    for level in (LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_BASIC, LEVELS.ORT_ENABLE_ALL):
        assert relative_error(logits(second, level), expected) < 0.02


@pytest.mark.parametrize("shape", [SMALL, replace(SMALL, is_fused=False, is_merged=True)])
def test_own_text_and_gptq_depend_on_neither_threads_nor_budget(tmp_path, shape):
    model = write_decoder(tmp_path, replace(shape, blocks=1))
    first, report = convert(model, "@int4-gptq", "--no-verify", "--threads=1", name="first")
    assert counters(report)["own_texts"] == 72
    assert counters(report)["searched_without_samples"] == 1  # The table.
    nearest, _ = convert(model, "@int4", "--no-verify", name="nearest")
    assert relative_error(logits(first), logits(model)) < relative_error(
        logits(nearest), logits(model)
    )
    for flags in (["--threads=8"], ["--threads=2", "--run-memory=24MiB"]):
        assert bytes_of(convert(model, "@int4-gptq", "--no-verify", *flags)[0]) == bytes_of(first)


@pytest.mark.parametrize(
    "chain",
    [
        "@int4-gptq",
        "quantize_static",
        "quantize_dynamic(calibrate, max_rms_error=0.02)",
        "optimize",
    ],
)
def test_a_calibrated_chain_writes_the_same_bytes_on_any_threads(tmp_path, chain):
    shape = Shape(384, 384, 6, 6, is_fused=False)
    model = write_decoder(tmp_path, shape)
    samples = write_samples(tmp_path / "samples", shape, [(1, 64), (1, 3), (2, 17)] * 3)
    results = [
        bytes_of(convert(model, chain, "--samples", samples, "--no-verify", f"--threads={it}")[0])
        for it in (1, 2, 8)
    ]
    assert results[0] == results[1] == results[2]


def test_samples_go_with_own_text_and_are_enough_without_it(decoder, tmp_path):
    samples = write_samples(tmp_path / "samples", SMALL, [(1, 8)] * 4)
    both, report = convert(decoder, "@int4-gptq", "--samples", samples, *LOOSE, name="both")
    assert (counters(report)["own_texts"], counters(report)["calibration_samples"]) == (72, 4)
    assert not report["verification"]["is_on_own_text"]
    alone, report = convert(
        decoder, "@int4-gptq", "--samples", samples, *LOOSE, "--run-memory=5MiB"
    )
    assert "own_texts" not in counters(report)
    assert any("on the samples alone" in it for it in report["warnings"])
    assert bytes_of(alone) != bytes_of(both)


def test_optimize_needs_no_samples_and_its_chain_gives_the_same_bytes(tmp_path):
    model = write_decoder(tmp_path, replace(SMALL, blocks=1))
    best, report = convert(model, "optimize(for=size)", name="best")
    assert int(report["output"]["bytes"]) < 0.3 * int(report["input"]["bytes"])
    again, _ = convert(model, report["optimization"]["chain"], "--no-verify")
    assert bytes_of(again) == bytes_of(best)


def without_a_cache(path, is_causal):
    model = onnx.load(path, load_external_data=False)
    del model.graph.input[1:], model.graph.output[1:]
    for node in model.graph.node:
        if node.op_type == "Attention":
            del node.input[3:], node.output[1:]
            next(it for it in node.attribute if it.name == "is_causal").i = int(is_causal)
    path.write_bytes(model.SerializeToString())
    return path


def test_a_model_without_a_cache_writes_text_only_if_it_is_causal(tmp_path):
    shape = replace(SMALL, blocks=1)
    _, report = convert(without_a_cache(write_decoder(tmp_path, shape), True), "@int4-gptq", *LOOSE)
    assert report["verification"]["is_on_own_text"]
    masked = without_a_cache(write_decoder(tmp_path, shape), False)
    _, done = attempt(masked, "@int4-gptq")
    assert done.returncode == 2
    assert "--samples" in done.stderr
    assert convert(masked, "@int4")[1]["verification"]["standard"] == "STANDARD_GROSS_ERRORS"


def test_harm_that_own_text_shows_is_refused_with_a_recipe_that_works(tmp_path):
    """One huge channel leaves a grid for a whole activation no steps for the others."""
    model = onnx.load(write_decoder(tmp_path, replace(SMALL, blocks=1)))
    weights = {it.name: it for it in model.graph.initializer}
    last_norm = [it for it in model.graph.node if it.op_type == "LayerNormalization"][-1]
    for name, factor in ((last_norm.input[1], 60), ("head", 1 / 60)):
        values = onnx.numpy_helper.to_array(weights[name]).copy()
        values[0] *= factor
        weights[name].CopyFrom(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, harmed := tmp_path / "outlier.onnx")
    _, done = attempt(harmed, "quantize_dynamic")
    assert done.returncode == 1
    assert "@int8-weights" in done.stderr
    assert convert(harmed, "@int8-weights")[1]["verification"]["verdict"] == "VERDICT_PASSED"


def within_the_budget(model, budget, *flags):
    """Returns the size that a refusal asks for, or nothing."""
    record = model.with_name("peak")
    flags = (f"--run-memory={budget}MiB", *flags)
    _, done = attempt(model, "@int4-gptq", *flags, before=with_peak_memory([], record))
    assert int(record.read_text()) / 1024 <= budget + 128
    if done.returncode == 0:
        return None
    assert done.returncode == 1, done.stderr
    return int(re.search(r"--run-memory (\d+)MiB", done.stderr)[1])


@pytest.mark.parametrize("seed", range(8))
def test_a_job_keeps_to_its_budget_or_names_one_that_works(tmp_path, seed):
    chance = random.Random(seed)
    heads = chance.choice([4, 16])
    shape = Shape(
        width=chance.choice([128, 256]),
        inner=chance.choice([256, 3072]),
        heads=heads,
        groups=chance.choice([heads, heads // 2]),
        vocabulary=chance.choice([0, 0, 512]),
        blocks=chance.randint(1, 2),
        is_fused=seed % 2 == 0,
        is_merged=seed % 3 == 0,
    )
    sizes = chance.sample([(1, 1500), (12, 128), (3, 500), (1, 7), (2, 760), (1, 300)], 4)
    model = write_decoder(tmp_path, shape)
    samples = write_samples(tmp_path / "samples", shape, sizes)
    flags = ["--samples", samples, "--max-rms-error=1", f"--threads={chance.choice([1, 2, 8])}"]
    needed = within_the_budget(model, chance.choice([16, 64, 128, 400]), *flags)
    assert needed is None or within_the_budget(model, needed, *flags) is None


def test_a_head_and_its_logits_that_exceed_the_budget_go_in_tiles(tmp_path):
    shape = Shape(512, 512, 4, 4, vocabulary=140_000)
    model = write_decoder(tmp_path, shape)
    samples = write_samples(tmp_path / "samples", shape, [(1, 128)])
    output, report = convert(model, "@int4", "--samples", samples, "--run-memory=128MiB", *LOOSE)
    figures = next(it for it in report["verification"]["outputs"] if it["name"] == "logits")
    feeds = {"input_ids": np.load(samples / "0.npz")["input_ids"]}
    feeds |= {f"past_key_values.0.{it}": np.zeros((1, 4, 0, 128), "f") for it in ("key", "value")}
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_prepacking", "1")
    expected, actual = (
        ort.InferenceSession(it, options).run(["logits"], feeds)[0] for it in (model, output)
    )
    assert figures["rms_error"] == pytest.approx(relative_error(actual, expected), rel=0.02)
