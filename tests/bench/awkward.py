"""Sends the passes through awkward graphs and tensors, to find what grows faster than the job."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.bench.harness import Bench, growth, mib, print_table
from tests.bench.models import MIB, noise, save
from tests.support.commands import Command

Maker = Callable[[Path, int], Path]

CHAINS = (
    "simplify",
    "to_float16",
    "compress_weights, compress_exact_constants, to_float32",
    "quantize_weights",
    "convert_opset(version=21), convert_opset(version=13)",
    "fix_shapes(dim=batch:1), infer_shapes, check",
    "eliminate_dead_nodes, eliminate_unused_protos, name_nodes, rebuild_model",
)


def dead_readers(path: Path, count: int) -> Path:
    parts = [f"p{i}" for i in range(count)]
    nodes = [helper.make_node("Split", ["h0"], parts, axis=1)]
    nodes += [helper.make_node("Neg", [part], [f"n{part}"]) for part in parts]
    return save(path, nodes, [], (count, 1))


def long_chain(path: Path, count: int) -> Path:
    nodes = [helper.make_node("Sigmoid", [f"h{i}"], [f"h{i + 1}"]) for i in range(count)]
    return save(path, nodes, [], (4, 4))


def growing_shape(path: Path, count: int) -> Path:
    nodes = [helper.make_node("Shape", ["h0"], ["s0"])]
    nodes += [
        helper.make_node("Concat", [f"s{i}", "one"], [f"s{i + 1}"], axis=0) for i in range(count)
    ]
    nodes += [
        helper.make_node("Reshape", ["h0", f"s{count}"], ["deep"]),
        helper.make_node("Flatten", ["deep"], ["y"]),
    ]
    return save(path, nodes, [numpy_helper.from_array(np.array([1]), "one")], (4, 4))


def many_readers(path: Path, count: int) -> Path:
    parts = [f"p{i}" for i in range(count)]
    nodes = [helper.make_node("Elu", ["h0"], [part], alpha=1.0 + i) for i, part in enumerate(parts)]
    return save(path, [*nodes, helper.make_node("Sum", parts, ["y"])], [], (4, 4))


GRAPHS: dict[str, tuple[Maker, int]] = {
    "a Split with dead readers": (dead_readers, 2_000),
    "one long chain": (long_chain, 1_000),
    "Concats that each extend a shape": (growing_shape, 200),
    "one value with many readers": (many_readers, 2_000),
}


def product(path: Path, rows: int, columns: int, is_turned: bool) -> Path:
    """A MatMul with a weight of these dims, or with a Transpose of the weight's transpose."""
    nodes = [helper.make_node("Transpose", ["w"], ["t"])] * is_turned
    nodes.append(helper.make_node("MatMul", ["h0", "t" if is_turned else "w"], ["y"]))
    weight = noise(columns, rows) if is_turned else noise(rows, columns)
    return save(path, nodes, [numpy_helper.from_array(weight, "w")], (rows, columns))


def growth_rows(bench: Bench) -> Iterator[list[str]]:
    def chain(text: str, *flags: str) -> Callable[[Path], Command]:
        command = bench.checked if "--verify" in flags else bench.convert
        return lambda path: command(text, *flags, model=path)

    for title, (make, count) in GRAPHS.items():
        pair = [make(bench.folder / f"{n}.onnx", n) for n in (count, 10 * count)]
        rows = [growth(bench, f"{title}, {count:,} | `{it}`", chain(it), pair) for it in CHAINS]
        yield max(rows, key=lambda row: float(row[-1]))
        if make is long_chain:
            name = f"{title}, {count:,} | `to_float16 --verify`"
            yield growth(bench, name, chain("to_float16", "--verify"), pair)


def transposing_rows(bench: Bench) -> Iterator[list[str]]:
    for rows, columns, chain in [
        (4096, 4096, "simplify, quantize_weights(bits=4, format=matmul_nbits)"),
        (512, 150_000, "simplify"),
    ]:
        models = [product(bench.folder / f"{it}.onnx", rows, columns, it) for it in (False, True)]
        commands = {it.name: bench.convert(chain, model=it) for it in models}
        plain, turned = (it.cpu_seconds for it in bench.in_turn(commands).values())
        figures = [f"{plain:.2f} s", f"{turned:.2f} s", f"{turned / plain:.1f}"]
        yield [f"{columns:,} x {rows:,}", f"`{chain}`", *figures]


def bulky_nodes(size: int) -> dict[str, list[onnx.NodeProto]]:
    """Each has about `size` bytes that are no numeric tensor."""
    floats = helper.make_node("Constant", [], ["w"], value_floats=noise(size // 4).tolist())
    words = np.array([f"{i:030}" for i in range(size // 32)], object)
    text = helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(words))
    # Trees of one split and two leaves.
    count = size // 106
    ids, trees = np.arange(3 * count), np.arange(count)
    forest = helper.make_node(
        "TreeEnsembleRegressor",
        ["h0"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=trees.repeat(3).tolist(),
        nodes_nodeids=(ids % 3).tolist(),
        nodes_featureids=(0 * ids).tolist(),
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"] * count,
        nodes_values=noise(3 * count).tolist(),
        nodes_truenodeids=[1, 0, 0] * count,
        nodes_falsenodeids=[2, 0, 0] * count,
        target_treeids=trees.repeat(2).tolist(),
        target_nodeids=[1, 2] * count,
        target_ids=[0, 0] * count,
        target_weights=noise(2 * count).tolist(),
    )
    return {
        "`value_floats`": [floats, helper.make_node("Add", ["h0", "w"], ["y"])],
        "a string tensor": [
            text,
            helper.make_node("Cast", ["w"], ["n"], to=1),
            helper.make_node("Add", ["h0", "n"], ["y"]),
        ],
        "a tree ensemble": [forest],
    }


def bulky_rows(bench: Bench) -> Iterator[list[str]]:
    for title, nodes in bulky_nodes(40 * MIB).items():
        model = onnx.load(save(bench.model, nodes, [], (1, 1)))
        model.opset_import.add(domain="ai.onnx.ml", version=1)
        model.graph.output[0].type.tensor_type.shape.dim[1].Clear()
        onnx.save(model, bench.model)
        size = bench.model.stat().st_size / MIB
        (it,) = bench.in_turn({"": bench.convert("eliminate_dead_nodes")}, 1).values()
        yield [title, mib(size), mib(it.peak_mib), f"{it.peak_mib / size:.1f}"]


def awkward(bench: Bench) -> None:
    print_table("graph, N | the chain that grows most | N | 10 N | ratio", growth_rows(bench))
    print_table("weight | chain | CPU time | with a Transpose | ratio", transposing_rows(bench))
    print_table("in the graph | file | peak memory | ratio", bulky_rows(bench))
