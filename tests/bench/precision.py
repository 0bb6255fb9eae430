"""The lossy passes: their speed beside other tools', and what they cost real models."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime as ort

from tests.bench import models
from tests.bench.harness import Bench, mib, print_table
from tests.bench.models import GIB, MIB
from tests.models import exports, real_models, runtime
from tests.models.peer_environment import peer_python
from tests.models.real_models import RealModel
from tests.support.commands import CLI, Command

INT4 = "quantize_weights(bits=4, format=matmul_nbits, accuracy_level=0)"
CHAINS = {
    "float16": "to_float16",
    "int8": "convert_opset(version=21), quantize_weights",
    "int4": f"convert_opset(version=21), {INT4}",
}
CONVERTERS = ("onnxconverter-common", "onnxruntime")
MODELS = (
    exports.resnet,
    real_models.minilm,
    exports.distilgpt2,
    exports.smollm2,
    exports.t5_encoder,
    exports.t5_decoder,
    exports.whisper_encoder,
    exports.whisper_decoder,
    real_models.silero,
    real_models.piper,
    real_models.kokoro,
)


def quantizer(bench: Bench, name: str) -> Command:
    return [peer_python(), *bench.peer(name)[1:]]


def precision(bench: Bench) -> None:
    models.one_file(bench.model, GIB)
    ours: dict[str, Command] = {
        "`cp`": ["cp", bench.model, bench.output],
        "`to_float16`": bench.convert("to_float16"),
        "`quantize_weights`, int8": bench.convert("quantize_weights"),
        "`quantize_weights`, int4": bench.convert(INT4),
    }
    theirs = {f"{name}, float16": bench.peer(name) for name in CONVERTERS}
    theirs["onnxruntime, int4"] = quantizer(bench, "nbits")
    results = bench.in_turn(ours) | bench.in_turn(theirs, rounds=1)
    models.external(bench.model, 4 * GIB)
    del ours["`cp`"]
    large = {name: mib(it.peak_mib) for name, it in bench.in_turn(ours, rounds=1).items()}
    copy = results["`cp`"].seconds
    print_table(
        "1 GiB | time | x `cp` | peak memory | at 4 GiB",
        (
            [
                name,
                f"{it.seconds:.2f} s",
                f"{it.seconds / copy:.2f}",
                mib(it.peak_mib),
                large.get(name, ""),
            ]
            for name, it in results.items()
        ),
    )
    print_table("int4, blocks of 32: weight error | onnxmill | onnxruntime", weight_errors(bench))


def weight_errors(bench: Bench) -> Iterator[list[str]]:
    """A product with the identity gives the weight back."""
    models.one_file(bench.model, 16 * MIB)
    bench.output.parent.mkdir()
    feeds: real_models.Feeds = {
        "h0": np.eye(models.WIDTH, dtype=np.float32),
        "flag": np.array(True),
    }
    (weight,) = runtime.run(bench.model, [feeds])

    def error(command: Command) -> str:
        subprocess.run(command, check=True, capture_output=True)
        return f"{runtime.relative_error(runtime.run(bench.output, [feeds])[0], weight):.6f}"

    yield ["asymmetric", error(bench.convert(INT4)), error(quantizer(bench, "nbits"))]
    symmetric = bench.convert(INT4.replace(")", ", symmetric)"))
    yield ["symmetric", error(symmetric), error(quantizer(bench, "nbits-symmetric"))]


def size_of(model: Path) -> int:
    return sum(file.stat().st_size for file in model.parent.glob(model.name + "*"))


def milliseconds(path: Path, feeds: real_models.Feeds) -> str:
    session = ort.InferenceSession(path)
    times = []
    for _ in range(4):
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return f"{float(f'{1000 * statistics.median(times[1:]):.3g}'):,g}"


def outcome(original: Path, converted: Path, samples: list[str]) -> str:
    """The verdict in a few words, with the lowest cosine similarity."""
    command: Command = [CLI, "verify", original, converted, "--json", *samples]
    found = json.loads(subprocess.run(command, capture_output=True).stdout or "{}")
    if not found.get("outputs") or found["verdict"] == "VERDICT_NOT_VERIFIED":
        return "does not run"
    outputs = found["outputs"] + found["emulated_outputs"]
    if "past float16" in found["reason"] or any(it["new_non_finite"] for it in outputs):
        return "overflows" if found["overflows"] else "NaN"
    if any("cosine" not in it for it in outputs):
        return "another shape"
    cosine = min(it["cosine"] for it in outputs)
    return f"{cosine:.6f}" + ("" if found["verdict"] == "VERDICT_PASSED" else " (differs)")


def measure(bench: Bench, make: Callable[[], RealModel]) -> list[str]:
    model = make()
    samples = model.sample_flags(bench.folder / make.__name__)

    def attempt(command: Command) -> str:
        for file in bench.output.parent.iterdir():
            file.unlink()
        if subprocess.run(command, capture_output=True).returncode != 0:
            return "fails"
        return outcome(model.path, bench.output, samples)

    cells = [
        make.__name__,
        f"{size_of(model.path) / MIB:.0f} MiB, {milliseconds(model.path, model.feeds[0])} ms",
    ]
    for chain in CHAINS.values():
        result = attempt(bench.convert(chain, model=model.path))
        if result == "overflows":
            result = (
                attempt(bench.convert("to_float16(calibrate)", *samples, model=model.path)) + " †"
            )
        if result != "fails":
            share = size_of(bench.output) / size_of(model.path)
            result = f"{share:.0%}, {milliseconds(bench.output, model.feeds[0])} ms, {result}"
        cells.append(result)
    return cells + [attempt(bench.peer(name, model.path)) for name in CONVERTERS]


def quality(bench: Bench) -> None:
    bench.output.parent.mkdir()
    header = " | ".join(["model", "float32", *CHAINS, *CONVERTERS])
    print_table(header, (measure(bench, make) for make in MODELS))
