"""Times functions that take a ModelProto, in one process, and prints a row for each.

Usage: in_process.py MODEL ROUNDS
"""

import ctypes
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxslim

import onnxmill


def resident_mib(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def measure(function: Callable[[], object]) -> tuple[float, float]:
    """The time, and how far the process's memory rises meanwhile."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = resident_mib("VmRSS"), time.perf_counter()
    function()
    return time.perf_counter() - start, resident_mib("VmHWM") - before


def main() -> None:
    model = onnx.load(sys.argv[1])
    functions: dict[str, Callable[[], object]] = {
        "serializing and parsing alone": lambda: model.FromString(model.SerializeToString()),
        "`onnxmill.apply`": lambda: onnxmill.apply(model, "simplify"),
        "`onnxslim.slim`": lambda: onnxslim.slim(model),
    }
    rounds = [[measure(it) for it in functions.values()] for _ in range(int(sys.argv[2]) + 1)]
    for name, runs in zip(functions, zip(*rounds[1:], strict=True), strict=True):
        seconds, peak = statistics.median(it[0] for it in runs), max(it[1] for it in runs)
        print(f"{name};{seconds:.2f} s;{peak:,.0f} MiB")


if __name__ == "__main__":
    main()
