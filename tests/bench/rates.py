"""Measures the bundled runtime's kernels, and prints passes/quantization/kernel_rates.inc.

Each network repeats one kind of layer. Its time is fitted as a sum over what the layers do.
"""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.bench.harness import Bench
from tests.bench.timing import best_times
from tests.models.runtime import Array
from tests.support.commands import run

BLOCKS = "format=matmul_nbits"
MATRIX_FORMS = {
    "Static": "quantize_static",
    "Dynamic": "quantize_dynamic",
    "Int8Blocks": f"quantize_weights({BLOCKS})",
    "Int4": f"quantize_weights(bits=4, {BLOCKS})",
}
# A model that takes one token at a time finds none of its weights in a cache.
COLD_WEIGHTS = 96 << 20
LAYERS = 8


@dataclass
class Network:
    shape: list[int]
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    weights: list[onnx.TensorProto] = field(default_factory=list)
    # The multiply-adds, the weights, the values in and the values out.
    work: Array = field(default_factory=lambda: np.zeros(4))

    def add(self, operator: str, *shapes: tuple[int, ...], **attributes: int | list[int]) -> None:
        at, chance = len(self.nodes), np.random.default_rng(0)
        names = [f"w{at}_{i}" for i in range(len(shapes))]
        for name, shape in zip(names, shapes, strict=True):
            fan = np.prod(shape[1:]) / 2 if len(shape) > 2 else np.prod(shape[:1])
            values = chance.standard_normal(shape, np.float32) / np.float32(fan**0.5)
            self.weights.append(numpy_helper.from_array(values + (shape == ()), name))
        node = helper.make_node(operator, [f"v{at}", *names], [f"v{at + 1}"])
        node.attribute.extend(helper.make_attribute(*it) for it in attributes.items())
        self.nodes.append(node)

    def model(self) -> onnx.ModelProto:
        first, last = (
            helper.make_tensor_value_info(f"v{it}", onnx.TensorProto.FLOAT, self.shape)
            for it in (0, len(self.nodes))
        )
        graph = helper.make_graph(self.nodes, "g", [first], [last], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def times(bench: Bench, network: Network, chain: str) -> tuple[float, float]:
    """In nanoseconds: the network as it is, and after the chain."""
    sample = bench.folder / "sample.npy"
    np.save(sample, np.random.default_rng(1).standard_normal(network.shape, np.float32))
    onnx.save(network.model(), bench.model)
    run(*bench.convert(chain, "--samples", str(sample)))
    before, after = best_times([bench.model, bench.output], {"v0": np.load(sample)}, bench.folder)
    return 1e9 * before, 1e9 * after


def matrices(rows: int, k: int, n: int, pairs: int = LAYERS // 2) -> Network:
    network = Network([1, rows, k])
    for a, b in [(k, n), (n, k)] * pairs:
        network.add("MatMul", (a, b))
        network.add("Add", (b,))
        network.work += (rows * a * b, a * b, rows * a, rows * b)
    return network


def convolutions(channels: int, side: int, size: int, groups: int, *, apart: bool) -> Network:
    network = Network([1, channels, side, side])
    filters, values = (channels, channels // groups, size, size), channels * side * side
    for _ in range(LAYERS):
        network.add("Conv", filters, (channels,), group=groups, pads=[size // 2] * 4)
        network.add("Relu")
        if apart:
            network.add("Mul", ())
        work = np.prod(filters) * side * side
        network.work += (work, np.prod(filters), work / channels * (groups == 1), values)
    return network


def fit(work: list[Array], measured: list[float]) -> tuple[Array, float]:
    """The rates of least relative error, none of them negative, and the median of that error."""
    shares = np.array(work) / np.array(measured)[:, None]
    used = shares.any(axis=0)
    while True:
        rates = np.zeros(len(used))
        rates[used] = np.linalg.lstsq(shares[:, used], np.ones(len(shares)))[0]
        if rates.min() >= 0:
            return rates, float(np.median(abs(shares @ rates - 1)))
        used[rates.argmin()] = False


def print_kernel(name: str, work: list[Array], measured: list[float]) -> None:
    rates, error = fit(work, measured)
    cells = ", ".join(f"{it:.3g}" for it in rates)
    remark = f"  // Off by {error:.0%}." * (len(work) > 1)
    print(f"constexpr KernelRates k{name} = {{{cells}}};{remark}", flush=True)


def operator_rate(bench: Bench, operators: list[str]) -> float:
    """For each value of a result."""
    rates = []
    for rows in (128, 512):
        network = Network([1, rows, 384])
        for operator in operators * LAYERS:
            shape = () if operator == "Mul" else (384,)
            network.add(operator, *[shape] * (operator not in ("Softmax", "Gelu")))
        rates.append(times(bench, network, "check")[0] / (len(network.nodes) * rows * 384))
    return float(np.mean(rates))


def kernel_rates(bench: Bench) -> None:
    bench.output.parent.mkdir()
    print("// Nanoseconds on one x86 thread with VNNI, from `make bench BENCH=kernel_rates`.")
    shapes = product((16, 64, 256), ((128, 512), (384, 1536), (768, 768)))
    networks = [matrices(rows, *sides) for rows, sides in shapes]
    token = matrices(1, 768, 2048, COLD_WEIGHTS // (2 * 768 * 2048))
    for form, chain in MATRIX_FORMS.items():
        both = np.array([times(bench, it, chain) for it in [*networks, token]])
        for name, measured in [("Float", both[:, 0])] * (form == "Static") + [(form, both[:, 1])]:
            print_kernel(f"{name}Matrix", [it.work for it in networks], list(measured[:-1]))
            print_kernel(f"{name}Row", [token.work * (0, 1, 0, 0)], [measured[-1]])

    plain = operator_rate(bench, ["Mul", "Add"])
    heavy = operator_rate(bench, ["Softmax", "LayerNormalization", "Gelu"])
    print(f"constexpr double kPlainOperator = {plain:.3g};")
    print(f"constexpr double kHeavyOperator = {heavy:.3g};")

    sizes = [(16, 112), (32, 56), (64, 56), (96, 14), (128, 28), (256, 14), (512, 7)]
    separator = operator_rate(bench, ["Mul"])
    borders: list[Array] = []
    for kind, widths in (("Conv", (1, 3)), ("Depthwise", (3, 5))):
        work, pairs = [], []
        for (channels, side), size in product(sizes, widths):
            shape = (channels, side, size, channels if kind == "Depthwise" else 1)
            linked, apart = (convolutions(*shape, apart=it) for it in (False, True))
            short, long = (np.array(times(bench, it, "quantize_static")) for it in (linked, apart))
            values = linked.work[-1] / LAYERS
            # Both are converted at their ends, and the second between its layers too.
            border = (long - short - LAYERS * values * separator) / (2 * (LAYERS - 1) * values)
            if size == widths[0]:
                borders.append(border)
            work.append(linked.work)
            pairs.append((short, values))
        ends = np.median(borders, axis=0)
        for i, form in enumerate(("Float", "Static")):
            print_kernel(form + kind, work, [it[i] - 2 * n * ends[i] for it, n in pairs])
    print(f"constexpr double kFloatBorder = {ends[0]:.3g};")
    print(f"constexpr double kStaticBorder = {ends[1]:.3g};")
