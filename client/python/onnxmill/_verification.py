"""Asking for verification, and holding the server to it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from onnxmill._errors import error, file_errors, printable, quote
from onnxmill._inputs import InputFile
from onnxmill.v1 import job_pb2, verification_pb2
from onnxmill.v1.report_pb2 import Report


@dataclass(frozen=True, kw_only=True)
class Verify:
    """How far the outputs may differ. What is left out gets a default that suits the chain.

    Attributes:
        max_error: The largest relative error.
        min_cosine: The least cosine similarity.
        max_mismatch: The share of integers, booleans and strings that may differ.
        abs_error: An output that errs by no more passes, whatever the other figures are.
        allow_unverified: Write the output even if a model cannot be run, or is random.
    """

    max_error: float | None = None
    min_cosine: float | None = None
    max_mismatch: float | None = None
    abs_error: float | None = None
    allow_unverified: bool = False


def to_request(verify: bool | Verify) -> verification_pb2.Verify | None:
    if not verify:
        return None
    limits = asdict(verify if isinstance(verify, Verify) else Verify())
    return verification_pb2.Verify(
        allow_unverified=limits.pop("allow_unverified"), tolerance=limits
    )


def find_samples(folders: Iterable[Path]) -> list[InputFile]:
    """Each folder holds the inputs of one run."""
    samples: list[InputFile] = []
    sets: set[str] = set()
    for folder in folders:
        with file_errors("list the samples in", folder):
            paths = sorted(path for path in folder.iterdir() if _is_sample(path.name.lower()))
        if not paths:
            raise error(
                "BAD_SAMPLE",
                f"{quote(folder)} holds no NAME.npy and no input_N.pb.\n"
                "List in samples each folder that holds one set of inputs.",
            )
        name = folder.resolve().name
        name += f" ({len(samples)})" if name in sets else ""
        sets.add(name)
        samples += [
            InputFile(printable(f"{name}/{path.name}", 1024), path, job_pb2.FILE_ROLE_SAMPLE)
            for path in paths
        ]
    return samples


def check_verdict(report: Report, request: verification_pb2.Verify) -> None:
    # A server that predates verification ignores the request for it.
    if not report.HasField("verification"):
        report.verification.verdict = verification_pb2.VERDICT_NOT_VERIFIED
        report.verification.reason = "the server is too old to verify."
        report.warnings.append(f"not verified: {report.verification.reason}")
    verdict, why = report.verification.verdict, report.verification.reason
    if verdict == verification_pb2.VERDICT_DIFFERS:
        raise error("OUTPUTS_DIFFER", why)
    if verdict != verification_pb2.VERDICT_PASSED and not request.allow_unverified:
        raise error(
            "NOT_VERIFIED",
            f"not verified: {why}\nTo write it anyway, give Verify(allow_unverified=True).",
        )


def _is_sample(name: str) -> bool:
    # macOS leaves a hidden ._NAME.npy beside each file that it copies to another system.
    return (name.endswith(".npy") and not name.startswith("._")) or (
        name.startswith("input_") and name.endswith(".pb")
    )
