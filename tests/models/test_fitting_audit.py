"""Takes ONNX's operator tests through the passes that fit a model, judged by ONNX Runtime.

A pass may refuse a model. One that it takes has to load, and compute what the original does.
"""

import json
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from tests.models.runtime import run
from tests.models.test_opset_audit import RANDOM, TESTS, agree, load, stored_outputs
from tests.support.commands import CLI


def with_feeds(test):
    """The model, its feeds and its stored outputs; or None, unless all are tensors."""
    model = onnx.load(test / "model.onnx")
    interface = [*model.graph.input, *model.graph.output]
    if not all(it.type.HasField("tensor_type") for it in interface):
        return None
    if any(it.op_type in RANDOM for it in model.graph.node):
        return None
    tensors = [onnx.load_tensor(file) for file in test.glob("*_0/input_*.pb")]
    return model, {it.name: numpy_helper.to_array(it) for it in tensors}, stored_outputs(test)


def converted(model, chain, path):
    """The model after the chain; or "refused", or "unchanged"."""
    onnx.save(model, path)
    command = [CLI, "convert", path, "-o", path, "-q", "-p", chain, "--report", "-"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 1 and f"error: {chain.split('(')[0]}" in done.stderr:
        return "refused"
    if done.returncode != 0:
        return f"WRONG: {path.name}: {done.stderr}"
    return onnx.load(path) if json.loads(done.stdout)["passes"][0].get("changed") else "unchanged"


def outputs_of(model, feeds):
    try:
        return run(model.SerializeToString(), [feeds])
    except Exception as error:
        return error


def judge(name, result, feeds, *expected):
    """Any of `expected` will do. The first is an error if the original does not run."""
    if isinstance(result, str):
        return result
    try:
        onnx.checker.check_model(result, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return f"WRONG: {name}: {error}"
    actual = outputs_of(result, feeds)
    if isinstance(actual, Exception):
        if isinstance(expected[0], Exception):
            return "does not run"
        return f"{'NO KERNEL' if isinstance(actual, NoKernel) else 'WRONG'}: {name}: {actual}"
    is_right = any(agree(actual, it) for it in expected if not isinstance(it, Exception))
    return "same" if is_right else f"WRONG: {name}"


def audit(one):
    with ThreadPoolExecutor(2) as pool:
        outcomes = Counter(pool.map(one, sorted(TESTS.iterdir())))
    print(outcomes)
    assert [it for it in outcomes if it and it.startswith(("WRONG", "NO KERNEL"))] == []
    return outcomes


def test_lowering_changes_no_result(tmp_path):
    def one(test):
        if "expanded" in test.name or not (loaded := with_feeds(test)):
            return None
        model, feeds, stored = loaded
        chain = f"lower_operators(op={model.graph.node[-1].op_type})"
        result = converted(model, chain, tmp_path / f"{test.name}.onnx")
        if isinstance(result, str):
            return result
        assert model.graph.node[-1].op_type not in {it.op_type for it in result.graph.node}
        return judge(test.name, result, feeds, outputs_of(model, feeds), stored)

    assert audit(one)["same"] > 300


@pytest.mark.parametrize("loader", [with_feeds, load], ids=["inputs", "constants"])
def test_int32_changes_no_result(tmp_path, loader):
    def one(test):
        if not (loaded := loader(test)) or "int64" not in onnx.printer.to_text(loaded[0]):
            return None
        model, feeds, _ = loaded
        result = converted(model, "to_int32", tmp_path / f"{test.name}.onnx")
        return judge(test.name, result, feeds, outputs_of(model, feeds))

    outcomes = audit(one)
    assert outcomes["same"] > 50
    assert "refused" not in outcomes


def test_each_row_of_a_freed_batch_gives_what_it_gave_alone(tmp_path):
    def one(test):
        if not (loaded := load(test)) or len(loaded[1]) != 1:
            return None
        model, feeds, _ = loaded
        result = converted(model, "make_batch_dynamic", tmp_path / f"{test.name}.onnx")
        if isinstance(result, str):
            return result
        ((name, first),) = feeds.items()
        random = np.random.default_rng(0)
        rows = [
            first,
            *(random.permutation(first.flatten()).reshape(first.shape) for _ in range(2)),
        ]
        alone = [outputs_of(model, {name: it}) for it in rows]
        if any(isinstance(it, Exception) for it in alone):
            return None

        def joined(value, parts):
            if value.name == "selected_indices":  # Each names its row of the batch.
                return np.concatenate([it + np.array([i, 0, 0]) for i, it in enumerate(parts)])
            dims = value.type.tensor_type.shape.dim
            axes = [axis for axis, it in enumerate(dims) if "batch" in it.dim_param]
            return np.concatenate(parts, axes[0]) if axes else parts[-1]

        expected = list(map(joined, result.graph.output, zip(*alone, strict=True)))
        return judge(test.name, result, {name: joined(result.graph.input[0], rows)}, expected)

    assert audit(one)["same"] > 300
