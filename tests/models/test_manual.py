"""Every chain that the manual spells out is one that the command line takes."""

import json
import re
import subprocess

import numpy as np

from tests.bench import models
from tests.support.commands import CLI, SOURCE, run

PLACEHOLDER = re.compile(r"=(NAME|SIZE)\b|\.\.\.")


def chains_in_the_manual():
    names = "|".join(it["name"] for it in json.loads(run(CLI, "passes", "--json"))["passes"])
    step = rf"(?:{names})(?:\([^()]*\))?"
    pages = [SOURCE / "README.md", *(SOURCE / "docs").glob("*.md")]
    text = "\n".join(page.read_text() for page in pages)
    found = re.findall(rf"(?:^|[`'\"])({step}(?:, {step})*)(?:$|[`'\"])", text, re.MULTILINE)
    return sorted({chain for chain in found if "," in chain or "(" in chain})


def test_no_chain_is_bad_usage(tmp_path):
    model = models.flat(tmp_path / "model.onnx", 2)
    np.savez(tmp_path / "sample.npz", h0=models.noise(1, 16), flag=True)
    chains = [chain for chain in chains_in_the_manual() if not PLACEHOLDER.search(chain)]
    assert "simplify, to_float16" in chains
    for chain in chains:
        (tmp_path / "lines.chain").write_text(chain)
        passes = f"@{tmp_path / 'lines.chain'}" if "\n" in chain else chain
        command = [CLI, "convert", model, "-o", tmp_path / "out.onnx", "--passes", passes]
        command += ["--samples", tmp_path / "sample.npz"]
        done = subprocess.run(command, capture_output=True, text=True)
        # 1 is for a chain that names what this model lacks.
        assert done.returncode in (0, 1), f"{chain}: {done.stderr}"
