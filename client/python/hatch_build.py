"""Generates onnxmill.v1 from the service's own .proto files, whenever a wheel is built."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateStubs(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for stale in root.glob("onnxmill/v1/*_pb2*"):
            stale.unlink()
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=onnxmill/v1=proto"]
        files = [f"onnxmill/v1/{file.name}" for file in root.glob("proto/*.proto")]
        subprocess.run([*protoc, "--python_out=.", "--pyi_out=.", *files], cwd=root, check=True)
        service = "onnxmill/v1/service.proto"
        subprocess.run([*protoc, "--grpc_python_out=.", service], cwd=root, check=True)
