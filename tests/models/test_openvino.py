"""A second judge: OpenVINO loads each lossy form, and agrees with ONNX Runtime."""

import subprocess
import sys

import pytest

from tests.models.real_models import CACHE, RealModel, minilm, noise, paddle_ocr
from tests.models.runtime import relative_error, run

RELEASE = "2026.5.1"
EXACT = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}


@pytest.fixture(scope="module")
def openvino():
    folder = CACHE.with_name(f"openvino-{RELEASE}")
    if not folder.exists():
        # Without its telemetry package, it reports no usage.
        install = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--target",
            folder,
        ]
        subprocess.run([*install, f"openvino=={RELEASE}"], check=True)
    sys.path.append(str(folder))
    import openvino

    return openvino.Core()


def recognizer():
    """Its lines are dark bars of random widths."""
    feeds = [
        {"x": (noise(1, 1, 6, 40, seed=i) < 0.5).repeat(3, 1).repeat(8, 2).repeat(4, 3) * 2 - 1.0}
        for i in range(4)
    ]
    feeds = [{"x": it["x"].astype("float32")} for it in feeds]
    return RealModel(paddle_ocr(4, "rec"), feeds, feeds[0])


@pytest.mark.parametrize(
    ("make", "chain"),
    [
        (recognizer, "quantize_static"),
        (recognizer, "quantize_static(target=tensorrt)"),
        (minilm, "quantize_static(calibrate)"),
        (minilm, "quantize_static(target=tensorrt, calibrate)"),
        (minilm, "quantize_dynamic(calibrate)"),
        (minilm, "quantize_weights(bits=4, method=gptq)"),
    ],
)
def test_agrees_with_onnx_runtime(convert, openvino, tmp_path_factory, make, chain):
    model = make()
    samples = model.sample_flags(tmp_path_factory.mktemp("samples"))
    # Bars are no text, so they only tell whether a form has a gross error.
    flags = ["--verify", "--max-rms-error", "0.6", *samples]
    target, report = convert(model.path, f"convert_opset(version=21), simplify, {chain}", *flags)
    found = report["verification"]
    exact = dict(EXACT)
    if "tensorrt" in chain:
        # Its weights reach 127, on which OpenVINO's integer kernels saturate without VNNI.
        exact["LP_TRANSFORMS_MODE"] = "NO"
    else:
        assert found.get("integer_kernels", 0) == found["quantized_layers"]

    theirs = openvino.compile_model(target, "CPU", exact)(model.feeds[0])[0]
    (ours,), (original,) = run(target, model.feeds[:1]), run(model.path, model.feeds[:1])
    # A value that rounds the other way changes all that follows, as rounding itself does.
    assert relative_error(theirs, ours) < 1.5 * relative_error(ours, original)


@pytest.mark.parametrize(
    ("make", "chain"),
    [
        (recognizer, "lower_operators(op=BatchNormalization HardSigmoid Softmax), to_int32"),
        (
            minilm,
            "convert_opset(version=21), simplify, quantize_weights(bits=4, format=matmul_nbits), "
            "lower_operators(allow=standard, op=Gelu LayerNormalization Softmax)",
        ),
    ],
)
def test_runs_what_was_lowered(convert, openvino, make, chain):
    model = make()
    target, _ = convert(model.path, chain)
    theirs = openvino.compile_model(target, "CPU", EXACT)(model.feeds[0])[0]
    assert relative_error(theirs, run(target, model.feeds[:1])[0]) < 1e-4
