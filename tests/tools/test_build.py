"""What a configure of the CMake project gives."""

import re

from tests.support.commands import BUILD, CLI, SOURCE, run

TOOLCHAIN = SOURCE / ".deps" / "toolchain" / "bin"


def test_a_second_configure_changes_no_command(tmp_path):
    def commands():
        run(TOOLCHAIN / "cmake", "--preset=release", "-S", SOURCE, "-B", tmp_path)
        return run(TOOLCHAIN / "ninja", "-C", tmp_path, "-t", "commands").splitlines()

    first = commands()
    assert any("unit-tests" in command for command in first)
    assert commands() == first


def test_the_programs_name_a_commit_of_this_checkout():
    for program in (CLI, BUILD / "bin" / "onnxmill-server"):
        found = re.fullmatch(r"\S+ [\d.]+ \((\w+)(-dirty)?\)\n", run(program, "--version"))
        assert run("git", "-C", SOURCE, "cat-file", "-t", found[1]).strip() == "commit"
