"""What the sections of the benchmark share."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from tests.bench.measuring import Samples, measure_run
from tests.support.commands import CLI, Command


class NeedsPhotosError(Exception):
    pass


class Bench:
    """A folder for one section's files."""

    def __init__(self, folder: Path, rounds: int, photos: Path | None) -> None:
        self._photos = photos
        self.folder = folder
        self.rounds = rounds
        self.model = folder / "model.onnx"
        self.output = folder / "out" / "model.onnx"

    @property
    def photos(self) -> Path:
        if self._photos is None:
            raise NeedsPhotosError
        return self._photos

    def convert(self, chain: str, *flags: str, model: Path | None = None) -> Command:
        """The conversion alone."""
        return self.checked(chain, "--no-verify", *flags, model=model)

    def checked(self, chain: str, *flags: str, model: Path | None = None) -> Command:
        return [CLI, "convert", model or self.model, "-o", self.output, "--passes", chain, *flags]

    def peer(self, name: str, model: Path | None = None) -> Command:
        script = Path(__file__).with_name("peers.py")
        return [sys.executable, script, name, model or self.model, self.output]

    def in_turn(self, commands: Mapping[str, Command], rounds: int = 0) -> dict[str, Samples]:
        """Takes turns, so that drift hits all alike. With several rounds, a warm-up comes first."""
        rounds = rounds or self.rounds
        results = {name: Samples() for name in commands}
        os.sync()
        for is_measured in [False] * (rounds > 1) + [True] * rounds:
            for name, command in commands.items():
                self.output.parent.mkdir()
                measure_run(command, results[name] if is_measured else Samples())
                shutil.rmtree(self.output.parent)
        return results


def print_table(header: str, rows: Iterable[Iterable[str]]) -> None:
    print(f"\n| {header} |\n|{'---|' * (header.count('|') + 1)}", flush=True)
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def mib(amount: float) -> str:
    return f"{amount:,.0f} MiB"


def print_beside_copy(title: str, results: Mapping[str, Samples]) -> None:
    copy = results["`cp`"].seconds
    print_table(
        f"{title} | time | x `cp` | peak memory",
        (
            [name, f"{it.seconds:.2f} s", f"{it.seconds / copy:.2f}", mib(it.peak_mib)]
            for name, it in results.items()
        ),
    )


def growth(
    bench: Bench, title: str, command: Callable[[Path], Command], pair: list[Path]
) -> list[str]:
    small, large = bench.in_turn({path.name: command(path) for path in pair}, 3).values()
    figures = [f"{it.seconds:.2f} s, {mib(it.peak_mib)}" for it in (small, large)]
    return [title, *figures, f"{large.seconds / small.seconds:.1f}"]
