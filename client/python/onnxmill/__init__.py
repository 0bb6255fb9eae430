"""Converts ONNX models of any size through an onnxmill server, in constant memory.

client = onnxmill.Client("localhost:50051")
report = client.convert("model.onnx", "small.onnx", passes=["compress_weights"])
"""

from onnxmill._chain import Pass
from onnxmill._client import Client
from onnxmill._errors import Error, TransientError
from onnxmill._verification import Verify
from onnxmill.v1.capabilities_pb2 import Capabilities
from onnxmill.v1.job_pb2 import Progress, Stage
from onnxmill.v1.report_pb2 import Report
from onnxmill.v1.verification_pb2 import Verdict

__all__ = [
    "Capabilities",
    "Client",
    "Error",
    "Pass",
    "Progress",
    "Report",
    "Stage",
    "TransientError",
    "Verdict",
    "Verify",
]
