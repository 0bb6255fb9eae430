import zipfile

import numpy as np
import pytest

import onnxmill
from onnxmill import Verdict, Verify
from onnxmill.v1.service_pb2 import ConvertResponse
from tests.bench import models
from tests.client.python.expectations import contents, fails_with
from tests.client.python.fake_server import SUCCEED, FakeServer, answer, chunk, files


def test_made_up_inputs_have_the_given_dims(client, source, target):
    report = client.convert(source, target, "compress_weights", verify=True, dims={"batch": 7})
    assert report.verification.verdict == Verdict.VERDICT_PASSED
    assert report.verification.dims == {"batch": 7}
    assert report.verification.outputs[0].max_abs_error > 0


def test_a_difference_past_the_tolerance_writes_nothing(client, source, target):
    with pytest.raises(onnxmill.Error, match="OUTPUTS_DIFFER") as failure:
        client.convert(source, target, "compress_weights", verify=Verify(max_error=0, abs_error=0))
    assert failure.value.report.verification.outputs[0].rms_error > 0
    assert failure.value.report.verification.layers[0].suspect
    assert contents(target.parent) == {}


def test_each_folder_of_samples_is_one_run(client, source, target, tmp_path):
    folders = [tmp_path / parent / "inputs" for parent in "ab"]
    for folder in folders:
        folder.mkdir(parents=True)
        np.save(folder / "h0.npy", models.noise(2, 512))
        np.save(folder / "flag.npy", np.array(True))
        (folder / "._h0.npy").write_text("not a sample")
    for samples, count in [(folders, 2), (str(folders[0]), 1)]:
        report = client.convert(source, target, verify=True, samples=samples)
        assert (report.verification.samples, report.warnings) == (count, [])
    np.savez(folders[0] / "more.npz", h0=models.noise(2, 512), flag=True)
    (warning,) = client.convert(source, target, verify=True, samples=folders).warnings
    assert 'more.npz" is no sample' in warning
    with fails_with("BAD_SAMPLE", "holds no NAME.npy"):
        client.convert(source, target, verify=True, samples=source.parent)


def test_archives_are_read_as_numpy_saves_them(client, source, target, tmp_path):
    (folder := tmp_path / "samples").mkdir()
    np.savez(folder / "a.npz", h0=models.noise(2, 512), flag=True)
    np.savez_compressed(folder / "b.npz", h0=models.noise(3, 512).astype(float), flag=0)
    for samples, count in [(folder, 2), (folder / "b.npz", 1)]:
        report = client.convert(
            source, target, verify=True, samples=samples, run_memory_bytes=3 << 19
        )
        assert (report.verification.samples, report.verification.pieces) == (count, 3)


def test_a_bad_archive_is_refused_by_name(client, source, target, tmp_path):
    def refusal(text):
        with fails_with("BAD_SAMPLE", text):
            client.convert(source, target, verify=True, samples=path, run_memory_bytes=8 << 20)

    path = tmp_path / "bad.npz"
    np.savez(path, h0=np.array([{}], object), flag=True)
    refusal('"bad.npz/h0.npy" holds pickled')
    np.savez(path, h0=models.noise(2, 512), flag=True)
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    refusal('"bad.npz" is not what numpy.savez writes')
    path.write_bytes(whole[:1000] + bytes(8) + whole[1008:])
    refusal("fails its checksum")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("h0.npy", bytes(9 << 20))
    refusal('"bad.npz" expands to more than 8.0 MiB')


@pytest.mark.parametrize("verify", [True, Verify(allow_unverified=True)])
def test_a_report_that_lacks_the_verification_is_an_error(source, target, verify):
    with FakeServer(SUCCEED) as server, fails_with("INTERNAL_ERROR", "lacks the verification"):
        onnxmill.Client(server.address).convert(source, target, verify=verify)
    assert contents(target.parent) == {}


@pytest.mark.parametrize("verify", [True, Verify(allow_unverified=True)])
def test_an_output_that_differs_is_never_written(source, target, verify):
    report = ConvertResponse(report={"ok": True, "verification": {"verdict": "VERDICT_DIFFERS"}})
    script = answer(files(("model.onnx", 1)), chunk(b"x"), report)
    with FakeServer(script) as server, fails_with("OUTPUTS_DIFFER"):
        onnxmill.Client(server.address).convert(source, target, verify=verify)
    assert contents(target.parent) == {}
