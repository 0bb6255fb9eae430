"""Converts ONNX models of any size, in constant memory, here or through a server.

report = onnxmill.optimize("model.onnx", "fast.onnx", samples=batches)
small = onnxmill.apply(model, "simplify, to_float16", verify=True)
report = onnxmill.convert("model.onnx", "int8.onnx", "quantize_static", samples=batches)
"""

from importlib import resources as _resources

from onnxmill._chain import Pass
from onnxmill._client import Client
from onnxmill._errors import ConversionWarning, Error, TransientError
from onnxmill._functions import apply, convert, inspect, passes, verify
from onnxmill._optimize import optimize
from onnxmill._verification import Verify
from onnxmill.v1.capabilities_pb2 import Capabilities, PassInfo
from onnxmill.v1.inspection_pb2 import Inspection
from onnxmill.v1.job_pb2 import Progress, Stage
from onnxmill.v1.report_pb2 import Report
from onnxmill.v1.verification_pb2 import Verdict

__version__ = (_resources.files(__name__) / "VERSION").read_text().strip()
__all__ = [
    "Capabilities",
    "Client",
    "ConversionWarning",
    "Error",
    "Inspection",
    "Pass",
    "PassInfo",
    "Progress",
    "Report",
    "Stage",
    "TransientError",
    "Verdict",
    "Verify",
    "__version__",
    "apply",
    "convert",
    "inspect",
    "optimize",
    "passes",
    "verify",
]
