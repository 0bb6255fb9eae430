"""Generates the package's messages from the .proto files, whenever a wheel is built."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def generate_messages() -> None:
    root = Path(__file__).parent
    for stale in root.glob("onnxmill/**/*_pb2*"):
        stale.unlink()
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=proto"]
    files = [
        file.relative_to(root / "proto")
        for package in ["v1", "call/v1"]
        for file in root.glob(f"proto/onnxmill/{package}/*.proto")
    ]
    subprocess.run([*protoc, "--python_out=.", "--pyi_out=.", *files], cwd=root, check=True)
    service = "onnxmill/v1/service.proto"
    subprocess.run([*protoc, "--grpc_python_out=.", service], cwd=root, check=True)


class GenerateMessages(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        generate_messages()
