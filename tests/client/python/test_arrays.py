"""Arrays as people save them, and as they have them in memory."""

import zipfile

import numpy as np
import pytest

import onnxmill
from tests.client.python import exports
from tests.client.python.expectations import fails_with

pytestmark = pytest.mark.only("engine")
X, LABELS = exports.noise(0, 6, 64), np.arange(6)


@pytest.fixture
def model(tmp_path):
    return exports.dense(tmp_path / "model.onnx")


@pytest.fixture
def adder(tmp_path):
    text = "(float[1,64] a, float[1,64] b) => (float[1,64] y) { y = Sub(a, b) }"
    return exports.save(tmp_path / "adder.onnx", text)


def count(model, samples):
    return onnxmill.verify(model, model, samples=samples).verification.samples


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "samples",
    [X, list(X), (X, LABELS), list(zip(X, LABELS, strict=True)), [({"x": it}, "cat") for it in X]],
)
def test_python_takes_arrays_and_pairs(model, samples):
    assert count(model, samples) == 6


def test_a_pair_that_may_be_two_inputs_is_refused(adder):
    with fails_with("BAD_SAMPLE", "two samples, or inputs and their targets"):
        count(adder, (X, X))
    assert count(adder, [((X[0], X[1]), 7)]) == 1
    with fails_with("BAD_SAMPLE", 'may be a label, or be for the input "b"'):
        count(adder, [(X[0], X[1])])


@pytest.mark.filterwarnings("error")
def test_unnamed_arrays_go_by_their_order(adder, tmp_path):
    text = "() => (float[1,64] y) { y = Identity(c) }"
    result = exports.save(tmp_path / "result.onnx", text, c=X[:1] - X[1:2])
    np.savez(tmp_path / "a.npz", X[0], X[1])
    np.savez(tmp_path / "zoo.npz", inputs=X[:2, None], outputs=np.array([None]))
    for name in ("a.npz", "zoo.npz"):
        assert onnxmill.verify(adder, result, samples=tmp_path / name).ok


@pytest.mark.filterwarnings("ignore:no input of the model takes")
def test_labels_are_told_from_samples_or_else_refused(model, tmp_path):
    np.savez(file := tmp_path / "a.npz", images=X, labels=LABELS)
    assert count(model, file) == 6
    np.savez(file, X[0], X[1])
    with fails_with("BAD_SAMPLE", "a further sample, or the result"):
        count(model, file)


@pytest.mark.filterwarnings("ignore:filled in")
def test_a_lone_array_is_for_the_input_that_needs_one(tmp_path):
    text = "(int64[b,n] mask, int64[b,n] input_ids) => (int64[b,n] y) { y = Mul(mask, input_ids) }"
    assert count(exports.save(tmp_path / "m.onnx", text), [LABELS]) == 1


def test_a_plain_number_feeds_a_float(tmp_path):
    text = "(float[1,64] x, float[1] speed) => (float[1,64] y) { y = Mul(x, speed) }"
    assert count(exports.save(tmp_path / "m.onnx", text), {"x": X, "speed": 1}) == 6


def test_a_large_stack_is_read_whole(tmp_path):
    text = "(float[1,n] x) => (float[1,1] y) { y = ReduceMax(x) }"
    one = exports.save(
        tmp_path / "one.onnx", "() => (float[1,1] y) <float[1,1] c = {1}> { y = Identity(c) }"
    )
    stack = np.ones((5, 1 << 20), np.float32)
    stack[3, -1] = 2
    np.savez_compressed(file := tmp_path / "a.npz", x=stack)
    with fails_with("OUTPUTS_DIFFER") as caught:
        onnxmill.verify(exports.save(tmp_path / "m.onnx", text), one, samples=file)
    assert caught.value.report.verification.outputs[0].worst_sample == "a.npz[3]"


def test_an_archive_is_judged_before_it_is_expanded(model, tmp_path):
    np.savez_compressed(file := tmp_path / "a.npz", x=np.zeros(10**7, "S1"))
    content = bytearray(file.read_bytes())
    content[5000:5100] = bytes(range(100))  # Expanding would meet this.
    file.write_bytes(content)
    with fails_with("BAD_SAMPLE", "is string[10000000], but"):
        count(model, file)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", b"")
        archive.getinfo("x.npy").file_size = 1000 << 20
    with fails_with("BAD_SAMPLE", "claims more than it can hold"):
        count(model, file)
