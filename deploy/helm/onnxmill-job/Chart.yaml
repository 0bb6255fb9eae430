apiVersion: v2
name: onnxmill-job
description: Converts ONNX models from store to store, in a Job that outlasts evictions
type: application
version: 0.2.0
appVersion: 0.2.0
# backoffLimitPerIndex needs 1.29.
kubeVersion: ">=1.29.0-0"
