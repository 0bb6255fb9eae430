"""Takes ONNX's operator tests across every version of their operators, judged by ONNX Runtime.

A conversion may be refused. One that succeeds has to load, and compute what the original does.
"""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from tests.models.runtime import run
from tests.support.commands import CLI

TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
RANDOM = {"Bernoulli", "Dropout", "RandomUniformLike"}
OLDEST, NEWEST = 7, 25


def load(test):
    """The model with all inputs but the first as constants, its feeds and its outputs; or None."""
    model = onnx.load(test / "model.onnx")
    if len(model.graph.node) > 2 or model.graph.node[-1].op_type in RANDOM:
        return None
    try:
        tensors = [onnx.load_tensor(file) for file in sorted(test.glob("*_0/input_*.pb"))]
        model.graph.initializer.extend(tensors[1:])
        del model.graph.input[1:]
        feeds = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors[:1]}
        onnx.checker.check_model(model, full_check=True)
        outputs = run(model.SerializeToString(), [feeds])
    except Exception:
        return None
    return (model, feeds, outputs) if all(isinstance(it, np.ndarray) for it in outputs) else None


def older_versions(node, opset):
    """For each version of the operator, the opset just below it; newest first."""
    while onnx.defs.has(node.op_type, opset):
        opset = onnx.defs.get_schema(node.op_type, opset).since_version - 1
        if opset < OLDEST:
            return
        yield opset


def stored_outputs(test):
    files = sorted(test.glob("*_0/output_*.pb"))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def agree(actual, expected):
    def is_close(got, want):
        if want.dtype.kind != "f":
            return (got == want).all()
        return np.allclose(got, want, 1e-2 if want.dtype == np.float16 else 1e-3, 1e-5, True)

    pairs = zip(actual, expected, strict=True)
    return all(got.shape == want.shape and is_close(got, want) for got, want in pairs)


def audit(test, folder):
    """The outcome of each step down through the versions, and of going back up from the last."""
    if not (loaded := load(test)) or loaded[0].opset_import[0].domain:
        return []
    model, feeds, expected = loaded
    path = folder / f"{test.name}.onnx"
    onnx.save(model, path)

    def step(version):
        chain = f"convert_opset(version={version}), check"
        command = [CLI, "convert", path, "-o", path.with_suffix(".next"), "-q", "-p", chain]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 1 and "error: convert_opset" in done.stderr:
            return "refused"
        assert done.returncode == 0, (test.name, version, done.stderr)
        path.with_suffix(".next").replace(path)
        try:
            actual = run(path, [feeds])
        except NoKernel:
            return "no kernel"
        except Exception as error:
            return f"WRONG: {test.name} at opset {version}: {error}"
        # Where the runtime's own kernel strays from ONNX's definition, ONNX's stored result counts.
        is_right = agree(actual, expected) or agree(actual, stored_outputs(test))
        return "same" if is_right else f"WRONG: {test.name} at opset {version}"

    outcomes = []
    for version in older_versions(model.graph.node[-1], model.opset_import[0].version):
        outcomes.append(step(version))
        if outcomes[-1] == "refused":
            break
    return [*outcomes, step(NEWEST)] if "same" in outcomes else outcomes


def test_no_conversion_changes_a_result(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        per_test = pool.map(lambda test: audit(test, tmp_path), sorted(TESTS.iterdir()))
        outcomes = [outcome for some in per_test for outcome in some]
    print({kind: outcomes.count(kind) for kind in ("same", "refused", "no kernel")})
    assert [outcome for outcome in outcomes if outcome.startswith("WRONG")] == []
    assert outcomes.count("same") > 1000
