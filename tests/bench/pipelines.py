"""A ModelProto in Python, and several variants from one upload."""

import json
from pathlib import Path

from tests.bench import models
from tests.bench.harness import Bench, mib, print_table
from tests.bench.measuring import measured_service
from tests.models.peer_environment import peer_python
from tests.models.real_models import minilm
from tests.support.commands import BUILD, Command, run

VARIANTS = {
    "fp16": "to_float16",
    "q8": "quantize_dynamic",
    "q4": "quantize_weights(bits=4, format=matmul_nbits)",
    "q4f16": "quantize_weights(bits=4, format=matmul_nbits), to_float16",
}


def python(bench: Bench) -> None:
    wheel, packages = next(BUILD.glob("onnxmill-*.whl")), bench.folder / "packages"
    run(peer_python(), "-m", "pip", "install", "--target", packages, wheel)
    script = Path(__file__).with_name("in_process.py")
    rows = run(
        peer_python(), "-P", script, minilm().path, str(bench.rounds), env={"PYTHONPATH": packages}
    )
    print_table(
        "`simplify` on MiniLM, as a ModelProto | time | further memory",
        (row.split(";") for row in rows.splitlines()),
    )


def variants(bench: Bench) -> None:
    size = models.data_file(models.external(bench.model, models.GIB)).stat().st_size
    flags = [f"--variant={name}={chain}" for name, chain in VARIANTS.items()]
    chains = ["simplify", *(f"simplify, {chain}" for chain in VARIANTS.values())]
    with measured_service(bench.folder / "scratch") as server:
        commands: dict[str, Command] = {"all": bench.convert("simplify", *flags)}
        commands |= {f"alone{index}": bench.convert(chain) for index, chain in enumerate(chains)}
        results = bench.in_turn(
            {
                name: [*command, "--server", server.address, "--report", bench.folder / name]
                for name, command in commands.items()
            }
        )

    def row(title: str, names: list[str]) -> list[str]:
        sent = sum(json.loads((bench.folder / it).read_text())["sent_bytes"] for it in names)
        return [
            title,
            f"{sum(results[it].seconds for it in names):.2f} s",
            f"{sent / size:.3f} GiB",
        ]

    print_table(
        "1 GiB and four variants, through a server | time | sent",
        [row("one job", ["all"]), row("five jobs", list(commands)[1:])],
    )
    print(f"\nThe server or its worker peaked at {mib(server.peak_mib)}.")
