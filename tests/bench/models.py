"""Generated models, written with ONNX's Python package and so apart from the code under test."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MIB = 1 << 20
GIB = 1 << 30
WIDTH = 2048  # A square weight has 16 MiB.


def noise(*shape: int) -> np.typing.NDArray[np.float32]:
    return np.random.default_rng(1).standard_normal(shape, np.float32) * np.float32(0.02)


def row(name: str, width: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])


def save(
    path: Path, nodes: list[onnx.NodeProto], weights: list[TensorProto], widths: tuple[int, int]
) -> Path:
    """The model's input is h0, and its output that of the last node."""
    inputs = [row("h0", widths[0]), helper.make_tensor_value_info("flag", TensorProto.BOOL, [])]
    graph = helper.make_graph(
        nodes, "bench", inputs, [row(nodes[-1].output[0], widths[1])], weights
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


def layers(count: int) -> list[onnx.NodeProto]:
    return [helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"h{i + 1}"]) for i in range(count)]


def one_file(path: Path, size: int, width: int = WIDTH) -> Path:
    weight = noise(width, width)
    weights = [numpy_helper.from_array(weight, f"w{i}") for i in range(size // weight.nbytes)]
    return save(path, layers(len(weights)), weights, (width, width))


def data_file(model: Path) -> Path:
    return model.with_name(model.name + ".data")


def external(path: Path, size: int, one_tensor: bool = False, keeps_scale: bool = False) -> Path:
    """With `keeps_scale`, the weight is orthogonal, so that values neither fade nor overflow."""
    square = noise(WIDTH, WIDTH)
    block = (np.linalg.qr(square).Q if keeps_scale else square).tobytes()
    with data_file(path).open("wb") as data:
        for _ in range(size // len(block)):
            data.write(block)
    length = size if one_tensor else len(block)
    columns = length // (4 * WIDTH)
    weights = []
    for i in range(size // length):
        weight = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[WIDTH, columns])
        weight.data_location = TensorProto.EXTERNAL
        keys = {"location": data_file(path).name, "offset": i * length, "length": length}
        for key, value in keys.items():
            weight.external_data.add(key=key, value=str(value))
        weights.append(weight)
    return save(path, layers(len(weights)), weights, (WIDTH, columns))


def transposed(path: Path, size: int) -> Path:
    """As `external`, with a Transpose before each MatMul, a Mul after it, and no equal weights."""
    weights = list(onnx.load(external(path, size), load_external_data=False).graph.initializer)
    nodes = []
    with data_file(path).open("r+b") as data:
        for i in range(len(weights)):
            data.seek(i * size // len(weights))
            data.write(np.float32(i / 1000).tobytes())
            nodes += [
                helper.make_node("Transpose", [f"w{i}"], [f"t{i}"]),
                helper.make_node("MatMul", [f"h{i}", f"t{i}"], [f"p{i}"]),
                helper.make_node("Mul", ["gain", f"p{i}"], [f"h{i + 1}"]),
            ]
    gain = numpy_helper.from_array(1 + noise(WIDTH), "gain")
    return save(path, nodes, [*weights, gain], (WIDTH, WIDTH))


def redundant(path: Path, count: int) -> Path:
    """Of each ten nodes, two are needed. The rest is shape arithmetic, no-ops and constants."""
    step = onnx.parser.parse_graph("""step () => () {
        s = Shape(x)  n = Slice(s, zero, one)  t = Concat <axis = 0> (n, square)  r = Reshape(x, t)
        f = Flatten(r)  c = Constant <value_float = 0.5> ()  e = Exp(c)  a = Add(f, e)
        i = Identity(a)  y = Tanh(i)
    }""").node
    lists = {"zero": [0], "one": [1], "square": [4, 4]}
    nodes = []
    for i in range(count // len(step)):
        names = {"x": f"h{i}", "y": f"h{i + 1}"} | {name: name for name in lists}
        for pattern in step:
            nodes.append(node := onnx.NodeProto())
            node.CopyFrom(pattern)
            for values in (node.input, node.output):
                values[:] = [names.get(name, f"{name}{i}") for name in values]
    weights = [numpy_helper.from_array(np.array(values), name) for name, values in lists.items()]
    return save(path, nodes, weights, (16, 16))


def flat(path: Path, count: int) -> Path:
    """Add and Relu in turn, each Add with a small weight of its own."""
    nodes = [
        helper.make_node("Relu", [f"h{i}"], [f"h{i + 1}"], f"n{i}")
        if i % 2
        else helper.make_node("Add", [f"h{i}", f"w{i}"], [f"h{i + 1}"], f"n{i}")
        for i in range(count)
    ]
    weight = noise(16)
    weights = [numpy_helper.from_array(weight, f"w{i}") for i in range(0, count, 2)]
    return save(path, nodes, weights, (16, 16))


def many_ifs(path: Path, count: int) -> Path:
    """`count` nodes in all: a third are Ifs, with one node and one weight in each branch."""
    weight = noise(16)

    def branch(op: str, i: int) -> onnx.GraphProto:
        node = helper.make_node(op, [f"h{i}", f"{op}_w{i}"], [f"{op}{i}"])
        weights = [numpy_helper.from_array(weight, node.input[1])]
        return helper.make_graph([node], op, [], [row(node.output[0], 16)], weights)

    nodes = [
        helper.make_node(
            "If",
            ["flag"],
            [f"h{i + 1}"],
            then_branch=branch("Add", i),
            else_branch=branch("Mul", i),
        )
        for i in range(count // 3)
    ]
    return save(path, nodes, [], (16, 16))
