apiVersion: v2
name: onnxmill
description: A gRPC service that converts ONNX models of any size in constant memory
type: application
version: 0.2.0
appVersion: 0.2.0
# The preStop sleep needs 1.30.
kubeVersion: ">=1.30.0-0"
