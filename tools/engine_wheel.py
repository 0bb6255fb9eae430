"""Hatchling's hooks for the wheel that has the programs in it."""

import os
import platform
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

ROOT = Path(__file__).parents[1]
CLIENT = ROOT / "client" / "python"
# The glibc is that of environment.yml. auditwheel would take our libstdc++ for the system's.
TAG = "py3-none-manylinux_2_28_x86_64"
WITHOUT_PROGRAMS = "To use only a server, add #subdirectory=client/python to the URL."


class TakeThePurePackagesMetadata(MetadataHookInterface):  # type: ignore[misc]
    def update(self, metadata: dict[str, Any]) -> None:
        pure = tomllib.loads((CLIENT / "pyproject.toml").read_text())["project"]
        metadata.update({key: pure[key] for key in metadata["dynamic"] if key in pure})


class AddThePrograms(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            sys.exit(f"error: the programs are for Linux on x86-64. {WITHOUT_PROGRAMS}")
        if not shutil.which("make"):
            sys.exit(f"error: the build needs make, and micromamba. {WITHOUT_PROGRAMS}")
        tree = ROOT / "build" / "wheel"
        shutil.rmtree(tree, ignore_errors=True)
        if subprocess.call(["make", "install", f"PREFIX={tree}", "COMPONENT=runtime"], cwd=ROOT):
            sys.exit(f"error: the programs could not be built: see above. {WITHOUT_PROGRAMS}")
        runpy.run_path(str(CLIENT / "hatch_build.py"))["generate_messages"]()

        # A wheel has no links. Programs ask for the name of a library that no link points to.
        files = [path for path in tree.rglob("*") if path.is_file()]
        linked = {path.parent / path.readlink() for path in files if path.is_symlink()}
        for path in sorted(set(files) - linked):
            place = Path("onnxmill", "engine", path.relative_to(tree))
            build_data["force_include"][os.fspath(path)] = os.fspath(place)
        build_data.update(pure_python=False, tag=TAG)
