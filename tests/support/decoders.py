"""Decoders with Llama's shape and random weights, at any size."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


@dataclass(frozen=True)
class Shape:
    width: int
    inner: int
    heads: int
    groups: int  # Of keys and values.
    vocabulary: int = 0  # Without one, it takes and gives hidden states, and has no cache.
    blocks: int = 1
    is_fused: bool = True  # Whether its attention is one node.
    is_merged: bool = False  # Whether all of it is in each branch of an If.

    @property
    def head_size(self) -> int:
        return self.width // self.heads


class Writer:
    def __init__(self, shape: Shape, data: BinaryIO) -> None:
        self.shape, self.data = shape, data
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, TensorProto] = {}
        self.count = 0

    def op(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        self.count += 1
        names = [f"v{self.count}{'_' * i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0]

    def numbers(self, values: Any, dtype: type = np.int64) -> str:
        name = f"c{len(self.weights)}"
        self.weights[name] = numpy_helper.from_array(np.array(values, dtype), name)
        return name

    def weight(self, name: str, rows: int, columns: int, scale: float) -> str:
        if name not in self.weights:
            chance, start = np.random.default_rng(len(self.weights)), self.data.tell()
            for top in range(0, rows, 256):
                block = chance.random((min(256, rows - top), columns), np.float32)
                self.data.write(((block - 0.5) * np.float32(3.5 * scale)).tobytes())
            weight = self.weights[name] = TensorProto(
                name=name, data_type=FLOAT, dims=[rows, columns]
            )
            weight.data_location = TensorProto.EXTERNAL
            place = {"location": "model.data", "offset": start, "length": 4 * rows * columns}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
        return name

    def layer(self, x: str, name: str, inputs: int, outputs: int, gain: float = 1) -> str:
        return self.op("MatMul", x, self.weight(name, inputs, outputs, gain * inputs**-0.5))

    def norm(self, x: str) -> str:
        return self.op("LayerNormalization", x, self.numbers(np.ones(self.shape.width), np.float32))

    def spelled_out(self, query: str, key: str, value: str, past: list[str]) -> list[str]:
        def by_head(x: str, count: int) -> str:
            split = self.op("Reshape", x, self.numbers([0, 0, count, self.shape.head_size]))
            return self.op("Transpose", split, perm=[0, 2, 1, 3])

        it = self.shape
        present = [by_head(x, it.groups) for x in (key, value)]
        if past:
            present = [self.op("Concat", *pair, axis=2) for pair in zip(past, present, strict=True)]
        owners = self.numbers(np.arange(it.heads) * it.groups // it.heads)
        key, value = (self.op("Gather", x, owners, axis=1) for x in present)
        query = self.op(
            "Mul", by_head(query, it.heads), self.numbers(it.head_size**-0.5, np.float32)
        )
        lengths = [self.op("Shape", x, start=2, end=3) for x in (query, key)]
        low = numpy_helper.from_array(np.array([-1e9], np.float32))
        full = self.op("ConstantOfShape", self.op("Concat", *lengths, axis=0), value=low)
        ahead = self.op("Add", self.op("Sub", lengths[1], lengths[0]), self.numbers([1]))
        mask = self.op("Trilu", full, self.op("Squeeze", ahead))
        scores = self.op("MatMul", query, self.op("Transpose", key, perm=[0, 1, 3, 2]))
        mixed = self.op("MatMul", self.op("Softmax", self.op("Add", scores, mask)), value)
        rows = self.op("Transpose", mixed, perm=[0, 2, 1, 3])
        return [self.op("Reshape", rows, self.numbers([0, 0, it.width])), *present]

    def fused(self, query: str, key: str, value: str, past: list[str]) -> list[str]:
        heads = {"q_num_heads": self.shape.heads, "kv_num_heads": self.shape.groups}
        inputs = [query, key, value, *(["", *past] if past else [])]
        mixed = self.op("Attention", *inputs, outputs=1 + len(past), is_causal=1, **heads)
        return [mixed, mixed + "_", mixed + "__"]

    def block(self, x: str, number: int, past: list[str]) -> list[str]:
        it, normal = self.shape, self.norm(x)
        widths = {"q": it.width, "k": it.groups * it.head_size, "v": it.groups * it.head_size}
        query, key, value = (
            self.layer(normal, f"{n}{number}.w", it.width, w) for n, w in widths.items()
        )
        mixed, *present = (self.fused if it.is_fused else self.spelled_out)(query, key, value, past)
        x = self.op("Add", x, self.layer(mixed, f"o{number}.w", it.width, it.width, 0.3))
        normal = self.norm(x)
        gate = self.op("Sigmoid", self.layer(normal, f"gate{number}.w", it.width, it.inner))
        inner = self.op("Mul", gate, self.layer(normal, f"up{number}.w", it.width, it.inner))
        return [
            self.op("Add", x, self.layer(inner, f"down{number}.w", it.inner, it.width, 0.3)),
            *present,
        ]

    def body(self) -> list[str]:
        it, x, caches = self.shape, "states", []
        if it.vocabulary:
            x = self.op("Gather", self.weight("table", it.vocabulary, it.width, 1), "input_ids")
        for number in range(it.blocks):
            past = [f"past_key_values.{number}.{kind}" for kind in ("key", "value")]
            x, *present = self.block(x, number, past if it.vocabulary else [])
            caches += present
        if not it.vocabulary:
            return [x]
        return [self.layer(self.norm(x), "head", it.width, it.vocabulary, 2), *caches]


def interface(it: Shape) -> tuple[list[onnx.ValueInfoProto], list[onnx.ValueInfoProto]]:
    info, rows = helper.make_tensor_value_info, ["batch", "length"]
    if not it.vocabulary:
        return [info("states", FLOAT, [*rows, it.width])], [info("y", FLOAT, [*rows, it.width])]
    inputs, outputs = (
        [info("input_ids", INT64, rows)],
        [info("logits", FLOAT, [*rows, it.vocabulary])],
    )
    for name in (f"{number}.{kind}" for number in range(it.blocks) for kind in ("key", "value")):
        inputs.append(
            info(f"past_key_values.{name}", FLOAT, ["batch", it.groups, "past", it.head_size])
        )
        outputs.append(info(f"present.{name}", FLOAT, ["batch", it.groups, "total", it.head_size]))
    return inputs, outputs


def write_decoder(folder: Path, shape: Shape) -> Path:
    inputs, outputs = interface(shape)
    with (folder / "model.data").open("wb") as data:
        writer = Writer(shape, data)
        results = writer.body()
        if shape.is_merged:
            branches = {}
            for name in ("then_branch", "else_branch"):
                returned = [helper.make_tensor_value_info(it, FLOAT, None) for it in results]
                branches[name] = helper.make_graph(writer.nodes, name, [], returned)
                writer.nodes = []
                results = writer.body() if len(branches) == 1 else results
            first = writer.op("If", "use_cache_branch", outputs=len(results), **branches)
            results = [first + "_" * i for i in range(len(results))]
            inputs.append(helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1]))
    names = {result: output.name for result, output in zip(results, outputs, strict=True)}
    for node in writer.nodes:
        node.input[:] = [names.get(it, it) for it in node.input]
        node.output[:] = [names.get(it, it) for it in node.output]
    graph = helper.make_graph(
        writer.nodes, "decoder", inputs, outputs, list(writer.weights.values())
    )
    model = helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", 23)])
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return path


def write_samples(folder: Path, shape: Shape, sizes: list[tuple[int, int]]) -> Path:
    """Each size is a batch and a length."""
    folder.mkdir()
    chance = np.random.default_rng(0)
    for number, size in enumerate(sizes):
        if shape.vocabulary:
            np.savez(folder / f"{number}.npz", input_ids=chance.integers(0, shape.vocabulary, size))
        else:
            states = chance.standard_normal((*size, shape.width), np.float32)
            np.savez(folder / f"{number}.npz", states=states)
    return folder
