"""Errors, with the same codes and reasons as the command line's."""

import contextlib
import errno
import os
from collections.abc import Iterator

from onnxmill.v1.report_pb2 import Report

# The reasons that this client finds by itself. The server sends a code with each of its own.
_CODES = {
    "NOT_A_MODEL": "INVALID_ARGUMENT",
    "TRUNCATED_MODEL": "INVALID_ARGUMENT",
    "INVALID_MODEL": "INVALID_ARGUMENT",
    "MISSING_DATA_FILE": "INVALID_ARGUMENT",
    "BAD_LOCATION": "INVALID_ARGUMENT",
    "BAD_PATH": "INVALID_ARGUMENT",
    "BAD_USAGE": "INVALID_ARGUMENT",
    "BAD_SAMPLE": "INVALID_ARGUMENT",
    "OUTPUTS_DIFFER": "FAILED_PRECONDITION",
    "NOT_VERIFIED": "FAILED_PRECONDITION",
    "CHECK_FAILED": "FAILED_PRECONDITION",
    "INPUT_CHANGED": "FAILED_PRECONDITION",
    "LIMIT_EXCEEDED": "RESOURCE_EXHAUSTED",
    "DISK_FULL": "RESOURCE_EXHAUSTED",
    "UNREACHABLE": "UNAVAILABLE",
    "CHECKSUM_MISMATCH": "DATA_LOSS",
    "TIMEOUT": "DEADLINE_EXCEEDED",
    "IO_ERROR": "INTERNAL",
    "WORKER_CRASHED": "INTERNAL",
    "INTERNAL_ERROR": "INTERNAL",
}
_TRANSIENT_CODES = {"UNAVAILABLE", "DATA_LOSS", "DEADLINE_EXCEEDED"}
_ERRNO_REASONS: dict[int | None, str] = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "DISK_FULL"),
    **dict.fromkeys([errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM], "IO_ERROR"),
}


class Error(Exception):
    """A call failed. The input and any earlier output are as they were.

    Attributes:
        code: The canonical gRPC code, such as "INVALID_ARGUMENT".
        reason: The stable reason, such as "NOT_A_MODEL".
        message: For people; its wording may change.
        job_id: The id in the server's log. Empty if no server saw the job.
        report: The job's report, with the figures of a failed verification. A Client gives one
            only after a verification.
    """

    def __init__(self, code: str, reason: str, message: str) -> None:
        super().__init__(code, reason, message)
        self.code = code
        self.reason = reason
        self.message = message
        self.job_id = ""
        self.report: Report | None = None

    def __str__(self) -> str:
        job = f"\nThe server logged this as job {self.job_id}." if self.job_id else ""
        return f"{self.reason}: {self.message}{job}"


class TransientError(Error):
    """The same call may succeed later: the server was busy or away, or the time ran out."""


class ConversionWarning(UserWarning):
    """One of a report's warnings."""


def printable(text: str, limit: int) -> str:
    """Text from a model or a peer, made safe for a terminal or a log."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])


def quote(name: str | os.PathLike[str]) -> str:
    return '"' + printable(os.fspath(name), 200).replace('"', '\\"') + '"'


def peer_error(code: str, reason: str, message: str) -> Error:
    kind = TransientError if code in _TRANSIENT_CODES else Error
    text = message[:1000].replace("`no_verify`", "verify=False")
    lines = [printable(line, 1000) for line in text.split("\n")]
    return kind(code, printable(reason, 64), "\n".join(lines))


def error(reason: str, message: str) -> Error:
    """A message says what is wrong and where; a second line says what to do."""
    return peer_error(_CODES[reason], reason, message)


def broken_protocol(what: str) -> Error:
    return error("INTERNAL_ERROR", f"the server broke the protocol: {what}.")


def encoded(path: str | os.PathLike[str]) -> bytes:
    """As the system takes it. The system would take a NUL for the end of the path."""
    if "\0" in os.fspath(path):
        raise error(
            "BAD_PATH", f"the path {quote(path)} has a NUL in it, which no file's name can."
        )
    return os.fsencode(path)


@contextlib.contextmanager
def file_errors(action: str, name: str | os.PathLike[str]) -> Iterator[None]:
    encoded(name)
    try:
        yield
    except OSError as cause:
        reason = _ERRNO_REASONS.get(cause.errno, "BAD_PATH")
        advice = "\nFree some space, or write to another disk." if reason == "DISK_FULL" else ""
        raise error(reason, f"cannot {action} {quote(name)}: {cause.strerror}.{advice}") from cause
