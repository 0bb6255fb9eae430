"""What `fuse_attention` gains, what it recognizes beside other tools, and how it scales."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from tests.bench.harness import Bench, growth, print_beside_copy, print_table
from tests.bench.simplifiers import TOLERANCE, all_nodes
from tests.bench.timing import best_times
from tests.models import exports, real_models, runtime
from tests.models.peer_environment import peer_python
from tests.models.real_models import Feeds, noise
from tests.support import commands
from tests.support.decoders import Shape, write_decoder

FOUR_BITS = "simplify, quantize_weights(bits=4, format=matmul_nbits)"
INT8 = "convert_opset(version=20), simplify, quantize_dynamic"
PEERS = ("onnxruntime-fusions", "onnxscript-fusions", "onnxsim")


def converted(bench: Bench, model: Path, chain: str, name: str) -> Path:
    shutil.rmtree(folder := bench.folder / name, ignore_errors=True)
    bench.output.parent.mkdir()
    commands.run(*bench.convert(chain, model=model))
    return bench.output.parent.rename(folder) / bench.output.name


def both_ways(bench: Bench, model: Path, chain: str) -> list[Path]:
    fusing = "fuse_attention, " + chain.removeprefix("convert_opset(version=20), ")
    return [converted(bench, model, *it) for it in ((chain, "plain"), (fusing, "fused"))]


def step(past: int, layers: int, groups: int) -> Feeds:
    cache = noise(1, groups, past, 64)
    return {
        "input_ids": exports.tokens(1, 1),
        "attention_mask": np.ones((1, past + 1), np.int64),
        "position_ids": np.array([[past]]),
        **{f"past_key_values.{i}.{it}": cache for i in range(layers) for it in ("key", "value")},
    }


def text(length: int) -> Feeds:
    ids = exports.tokens(1, length)
    return {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}


def speed_rows(bench: Bench) -> Iterator[list[str]]:
    def row(title: str, models: list[Path], feeds: Feeds) -> list[str]:
        plain, fused, *others = best_times(models, feeds, bench.folder)
        shares = [f"{fused / it:.2f}" for it in (plain, *others)]
        return [title, f"{1e3 * plain:.1f} ms", f"{1e3 * fused:.1f} ms", *shares, ""][:5]

    def export(name: str, file: str = "model.onnx") -> Path:
        return exports.exported(name) / file

    models = both_ways(bench, export("smollm2-optimum"), FOUR_BITS)
    models.append(converted(bench, exports.smollm2().path, FOUR_BITS, "built"))
    for past in (128, 1024, 4096):
        yield row(f"SmolLM2 in 4 bits, a token at {past:,}", models, step(past, 30, 3))
    models = both_ways(bench, export("distilgpt2"), FOUR_BITS)
    yield row("distilgpt2 in 4 bits, a token at 512", models, step(512, 6, 12))
    models = both_ways(bench, real_models.minilm().path, INT8)
    for length in (128, 512):
        yield row(f"MiniLM in int8, {length} tokens", models, text(length))
    heard = {"input_features": noise(1, 80, 3000)}
    for title, model, feeds in (
        ("DINOv2", export("dinov2-small"), exports.image(1, 8)),
        ("Whisper's encoder", export("whisper-tiny-cached", "encoder_model.onnx"), heard),
        ("T5's encoder", export("flan-t5-small-cached", "encoder_model.onnx"), text(128)),
    ):
        yield row(f"{title} in int8", both_ways(bench, model, INT8), feeds)


def attention_speed(bench: Bench) -> None:
    print_table("model | spelled out | fused | ratio | x the builder's graph", speed_rows(bench))


def softmaxes(model: Path) -> int:
    return sum(node.op_type == "Softmax" for node in all_nodes(onnx.load(model).graph))


def fused_by(command: commands.Command, source: Path, output: Path, feeds: list[Feeds]) -> int:
    """None count if the tool fails, or if its result gives other outputs."""
    output.unlink(missing_ok=True)
    subprocess.run(list(map(str, command)), capture_output=True)
    expected = runtime.run(source, feeds)
    try:
        is_right = runtime.largest_error(runtime.run(output, feeds), expected) < TOLERANCE
    except Exception:  # It is not there, does not load, or does not run.
        return 0
    return softmaxes(source) - softmaxes(output) if is_right else 0


def coverage_rows(bench: Bench) -> Iterator[list[str]]:
    script: commands.Command = [peer_python(), "-P", Path(__file__).with_name("peers.py")]
    totals = np.zeros(2 + len(PEERS), int)
    for name in exports.TINY:
        sources, feeds = exports.tiny(name)
        counts = np.zeros_like(totals)
        for it in sources:
            ours = fused_by(bench.convert("fuse_attention", model=it), it, bench.output, feeds)
            # The last inputs have no padding, and so no row that sees nothing.
            tools = ([*script, peer, it, bench.output] for peer in PEERS)
            theirs = [fused_by(tool, it, bench.output, feeds[-1:]) for tool in tools]
            counts += [softmaxes(it), ours, *theirs]
        totals += counts
        yield [name, *map(str, counts)]
    yield ["all", *map(str, totals)]


def attention_coverage(bench: Bench) -> None:
    bench.output.parent.mkdir()
    print_table(f"model | attentions | onnxmill | {' | '.join(PEERS)}", coverage_rows(bench))


def attention_scale(bench: Bench) -> None:
    def decoder(width: int, blocks: int) -> Path:
        (folder := bench.folder / f"{blocks}").mkdir()
        shape = Shape(width, 4 * width, 8, 2, 256, blocks, is_fused=False)
        return write_decoder(folder, shape).rename(folder / f"{blocks}.onnx")

    def fuse(model: Path) -> commands.Command:
        return bench.convert("fuse_attention", model=model)

    pair = [decoder(64, 100), decoder(64, 1000)]
    print_table("layers | 100 | 1,000 | ratio", [growth(bench, "`fuse_attention`", fuse, pair)])
    large = decoder(2048, 18)
    copy: commands.Command = ["cp", large.with_name("model.data"), bench.output]
    print_beside_copy("4 GiB", bench.in_turn({"`cp`": copy, "`fuse_attention`": fuse(large)}))
