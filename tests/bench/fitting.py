"""The passes that fit a model to its runtime: how they scale, and what they do to real exports."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.bench import models
from tests.bench.harness import Bench, growth, print_beside_copy, print_table
from tests.models.exports import smollm2, with_fixed_batch
from tests.models.real_models import Feeds, noise
from tests.models.runtime import largest_error, run
from tests.support import commands

CHAINS = (
    "lower_operators(op=Softmax)",
    "to_int32",
    "to_float32(float64)",
    "make_batch_dynamic",
    "add_preprocessing(mean=128, std=64)",
)
IMAGE = [1, 4, 32, 32]


def blocks(path: Path, count: int) -> Path:
    """Blocks of seven nodes on an image of a fixed batch, with work for each of the passes."""
    nodes, constants = [], []
    for i in range(count // 7):
        nodes += [
            helper.make_node("Softmax", [f"h{i}"], [f"a{i}"]),
            helper.make_node("Cast", [f"a{i}"], [f"b{i}"], to=TensorProto.DOUBLE),
            helper.make_node("Neg", [f"b{i}"], [f"c{i}"]),
            helper.make_node("Cast", [f"c{i}"], [f"d{i}"], to=TensorProto.FLOAT),
            helper.make_node("Abs", [f"order{i}"], [f"e{i}"]),
            helper.make_node("Gather", [f"d{i}", f"e{i}"], [f"f{i}"], axis=1),
            helper.make_node("Reshape", [f"f{i}", f"shape{i}"], [f"h{i + 1}"]),
        ]
        constants += [
            numpy_helper.from_array(np.arange(4), f"order{i}"),
            numpy_helper.from_array(np.array(IMAGE), f"shape{i}"),
        ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, IMAGE)]
        for name in ("h0", nodes[-1].output[0])
    ]
    graph = helper.make_graph(nodes, "bench", ends[0], ends[1], constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
    return path


def heavy(path: Path, size: int) -> Path:
    """One such block, before layers that have `size` bytes of weights."""
    layers = onnx.load(models.external(path, size), load_external_data=False).graph
    model = onnx.load(blocks(path, 7))
    for node in layers.node:
        node.input[0], node.output[0] = f"l{node.input[0]}", f"l{node.output[0]}"
    model.graph.initializer.append(numpy_helper.from_array(np.array([1, -1, models.WIDTH]), "rows"))
    model.graph.node.append(helper.make_node("Reshape", ["h1", "rows"], ["lh0"]))
    model.graph.node.extend(layers.node)
    model.graph.initializer.extend(layers.initializer)
    dims = [1, int(np.prod(IMAGE)) // models.WIDTH, models.WIDTH]
    last = helper.make_tensor_value_info(layers.node[-1].output[0], TensorProto.FLOAT, dims)
    model.graph.output[0].CopyFrom(last)
    path.write_bytes(model.SerializeToString())
    return path


def fitting_scale(bench: Bench) -> None:
    pair = [blocks(bench.folder / f"{count}.onnx", count) for count in (10_000, 100_000)]

    def row(chain: str) -> list[str]:
        return growth(bench, f"`{chain}`", lambda path: bench.convert(chain, model=path), pair)

    print_table("nodes | 10,000 | 100,000 | ratio", map(row, CHAINS))
    data = models.data_file(heavy(bench.model, 4 * models.GIB))
    jobs: dict[str, commands.Command] = {"`cp`": ["cp", data, bench.output]}
    jobs |= {f"`{chain}`": bench.convert(chain) for chain in CHAINS}
    print_beside_copy("4 GiB", bench.in_turn(jobs))


def one_row(path: Path, seed: int) -> Feeds:
    feeds: Feeds = {}
    for value in onnx.load(path).graph.input:
        dims = [it.dim_value for it in value.type.tensor_type.shape.dim]
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            feeds[value.name] = noise(*dims, seed=seed)
        elif not feeds:  # The tokens come first, and then their mask.
            feeds[value.name] = np.random.default_rng(seed).integers(1000, 9000, dims)
        else:
            feeds[value.name] = (np.arange(dims[1]) < dims[1] - seed)[None].astype(np.int64)
    return feeds


def freed_batches(bench: Bench) -> Iterator[list[str]]:
    for name in ("minilm", "resnet", "vit", "whisper"):
        errors = []
        for exporter in ("torchscript", "dynamo"):
            source = with_fixed_batch(name, exporter)
            commands.run(*bench.convert("make_batch_dynamic", model=source))
            rows = [one_row(source, seed) for seed in range(3)]
            batch = {key: np.concatenate([it[key] for it in rows]) for key in rows[0]}
            alone = [np.concatenate(run(source, rows))]
            errors.append(f"{largest_error(run(bench.output, [batch]), alone):.0e}")
        yield [name, *errors]


def fitting(bench: Bench) -> None:
    bench.output.parent.mkdir()
    print_table("error of a batch of 3 | TorchScript's export | Dynamo's", freed_batches(bench))
    model = smollm2()
    commands.run(*bench.convert("lower_operators(allow=standard)", model=model.path))
    feeds = [*model.feeds, model.resized]
    error = largest_error(run(bench.output, feeds), run(model.path, feeds))
    print(f"\nSmolLM2 in standard operators has an error of {error:.0e}.")
