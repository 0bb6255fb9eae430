"""python mlflow_step.py s3://models/chat/v3/ @int4

The result becomes an artifact of a new run, in an experiment that keeps those in a bucket.
"""

import sys

import mlflow
from google.protobuf.json_format import MessageToDict

import onnxmill

source, passes = sys.argv[1:]
with mlflow.start_run():
    mlflow.log_params({"source": source, "passes": passes})
    report = onnxmill.convert(source, mlflow.get_artifact_uri("model"), passes)
    mlflow.log_metric("bytes", sum(it.output.bytes for it in report.models))
    mlflow.log_dict(MessageToDict(report, preserving_proto_field_name=True), "report.json")
