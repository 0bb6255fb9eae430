"""One call to a server, on a connection of its own."""

import contextlib
import time
from typing import Any

import grpc

from onnxmill._access import Access
from onnxmill._errors import Error, error, peer_error, printable, quote
from onnxmill.v1.service_pb2_grpc import ConversionServiceStub

_OPTIONS: dict[str, int | str] = {
    # A fixed window, or gRPC buffers hundreds of MiB whenever the disk lags.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": 4 << 20,
    "grpc.http2.max_frame_size": 4 << 20,
    # The server permits a ping every 20 s.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.keepalive_timeout_ms": 60_000,
    "grpc.http2.max_pings_without_data": 0,
    # A shared connection would take each retry to the same replica.
    "grpc.use_local_subchannel_pool": 1,
    # Otherwise each retry would go to the first address of a name.
    "grpc.service_config": '{"loadBalancingConfig":[{"pick_first":{"shuffleAddressList":true}}]}',
    # gRPC's own retries cannot replay an upload.
    "grpc.enable_retries": 0,
    # Despite its name, this is how long to wait for a connection.
    "grpc.min_reconnect_backoff_ms": 5000,
}


class Connection(contextlib.AbstractContextManager["Connection"]):
    """Turns whatever ends the call into an Error with the job's id."""

    def __init__(self, access: Access, deadline: float | None) -> None:
        self._access = access
        self.job_id = ""
        self.retry_hint_seconds = 0.0
        self.scratch_bytes = 0  # What the next try should ask for.
        self.call_options: dict[str, Any] = {
            "metadata": access.metadata(),
            "timeout": None if deadline is None else deadline - time.monotonic(),
        }
        options = dict(_OPTIONS)
        # Otherwise http_proxy would carry a plaintext token off the machine.
        if access.is_loopback():
            options["grpc.enable_http_proxy"] = 0
        if access.server_name:
            options["grpc.ssl_target_name_override"] = access.server_name
        self._channel = (
            grpc.secure_channel(access.address, access.credentials(), list(options.items()))
            if access.uses_tls
            else grpc.insecure_channel(access.address, list(options.items()))
        )
        self.stub = ConversionServiceStub(self._channel)

    def __exit__(self, kind: object, failure: BaseException | None, trace: object) -> None:
        self._channel.close()
        if isinstance(failure, Error):
            failure.job_id = failure.job_id or printable(self.job_id, 64)

    def explain(self, failure: grpc.RpcError) -> Error:
        pairs: Any = failure.trailing_metadata() or ()
        trailers: dict[str, str] = dict(pairs)
        self.job_id = trailers.get("onnxmill-job-id", self.job_id)
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            self.retry_hint_seconds = int(trailers["grpc-retry-pushback-ms"]) / 1000
        if (size := trailers.get("onnxmill-scratch-bytes", "")).isdecimal() and len(size) < 20:
            self.scratch_bytes = int(size)
        code, cause = failure.code().name, failure.details() or ""
        if reason := trailers.get("onnxmill-reason"):
            return peer_error(code, reason, cause)

        # Without a reason, the error is gRPC's or a proxy's, not the service's.
        if code == "DEADLINE_EXCEEDED":
            return error("TIMEOUT", "the job ran out of time.\nAllow it a longer timeout.")
        address = quote(self._access.address)
        # A proxy that loses its server resets the stream, which gRPC calls INTERNAL.
        is_lost = code in ("UNAVAILABLE", "CANCELLED") or "RST_STREAM" in cause
        if is_lost and self.job_id:
            return error(
                "UNREACHABLE",
                f"the call to {address} broke off: {cause}\n"
                "The server stopped, or gave up on a connection that was too slow.",
            )
        if is_lost or code == "UNIMPLEMENTED":
            advice = "the certificates" if self._access.uses_tls else "whether it needs tls=True"
            return error(
                "UNREACHABLE",
                f"no onnxmill server answers at {address}: {cause}\n"
                f"Check the address, that onnxmill-server is running there, and {advice}.",
            )
        return peer_error(code, code, cause)
