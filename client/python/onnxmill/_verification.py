"""Asking for verification, and holding the server to it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from onnxmill._errors import broken_protocol, error, quote
from onnxmill.v1 import verification_pb2
from onnxmill.v1.report_pb2 import Report


@dataclass(frozen=True, kw_only=True)
class Verify:
    """How far the outputs may differ. What is left out gets a default that suits the chain.

    Attributes:
        max_error: The largest relative error of any one value.
        min_cosine: The least cosine similarity.
        max_mismatch: The share of integers, booleans and strings that may differ.
        abs_error: An output that errs by no more passes, whatever the other figures are.
        allow_unverified: Write the output even if a model cannot be run, or is random.
        min_agreement: The least share of positions whose top class stays.
        min_confident_agreement: The same, where the original gives that class more than 0.9.
        max_kl: The largest mean KL divergence of scores.
        max_rms_error: The largest relative error of an output as a whole.
        outputs: The names of those that decide, in which * stands for any text. By default all
            do but caches.
        explain: Compare the layers even if the outputs agree.
    """

    max_error: float | None = None
    min_cosine: float | None = None
    max_mismatch: float | None = None
    abs_error: float | None = None
    allow_unverified: bool = False
    min_agreement: float | None = None
    min_confident_agreement: float | None = None
    max_kl: float | None = None
    max_rms_error: float | None = None
    outputs: str | Sequence[str] = ()
    explain: bool = False


def to_request(verify: bool | Verify | None) -> verification_pb2.Verify | None:
    if not isinstance(verify, Verify) and verify not in (None, False, True):
        raise error(
            "BAD_USAGE",
            f"the limits of a verification cannot be of the type {type(verify).__name__}.\n"
            "Give True, or a Verify such as Verify(max_error=1e-3).",
        )
    if not verify:
        return None
    limits = asdict(verify if isinstance(verify, Verify) else Verify())
    outputs = limits.pop("outputs")
    return verification_pb2.Verify(
        allow_unverified=limits.pop("allow_unverified"),
        explain=limits.pop("explain"),
        outputs=[outputs] if isinstance(outputs, str) else outputs,
        tolerance=limits,
    )


def check_verdict(report: Report, request: verification_pb2.Verify) -> None:
    if not report.HasField("verification"):
        raise broken_protocol("its report lacks the verification that was asked for")
    verdict, why = report.verification.verdict, report.verification.reason
    whose = f"variant {quote(report.variant)}: " if report.variant else ""
    whose = f"{quote(report.model)}: " if report.model else whose
    if verdict == verification_pb2.VERDICT_DIFFERS:
        raise error("OUTPUTS_DIFFER", whose + why)
    if verdict != verification_pb2.VERDICT_PASSED and not request.allow_unverified:
        raise error(
            "NOT_VERIFIED",
            f"{whose}not verified: {why}\n"
            "To go on all the same, give Verify(allow_unverified=True).",
        )
